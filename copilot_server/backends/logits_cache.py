"""Keeps recent logits by the tokens that led to them. Typing along a suggestion then needs no pass at all."""

from collections import OrderedDict
from collections.abc import Sequence

from copilot_server.backends.base import Logits

_MAX_ROWS = 192  # 38 MB for a vocabulary of 49,000 tokens, 117 MB for Qwen's


class LogitsCache:
    def __init__(self) -> None:
        self._rows: OrderedDict[tuple[str, tuple[int, ...]], Logits] = OrderedDict()

    def get(self, owner: str, tokens: Sequence[int]) -> Logits | None:
        key = owner, tuple(tokens)
        row = self._rows.get(key)
        if row is not None:
            self._rows.move_to_end(key)
        return row

    def put(self, owner: str, tokens: Sequence[int], row: Logits) -> None:
        self._rows[owner, tuple(tokens)] = row.copy()
        if len(self._rows) > _MAX_ROWS:
            self._rows.popitem(last=False)
