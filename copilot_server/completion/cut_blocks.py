"""Remembers blocks that the deadline or the token limit cut, so that accepting one brings its next lines."""

from collections import deque
from typing import NamedTuple

from copilot_server.request import CompletionRequest, Edit

_MAX_BLOCKS = 64
_LANDMARK_CHARS = 200


class _Block(NamedTuple):
    place: tuple[str, str | None, str]
    before: str
    text: str


class CutBlocks:
    """Holds the latest blocks that were offered unfinished."""

    def __init__(self) -> None:
        self._blocks: deque[_Block] = deque(maxlen=_MAX_BLOCKS)

    def note(self, request: CompletionRequest, edit: Edit) -> None:
        if edit.finish == "length" and edit.text and not (edit.end or edit.cut_by == "doubt" or request.prefetch):
            start = self.accepted_in(request)
            before = request.prefix.removesuffix(start)[-_LANDMARK_CHARS:]
            self._blocks.appendleft(_Block(_place(request), before, start + edit.text))

    def accepted_in(self, request: CompletionRequest) -> str:
        """Returns the cut block that the request's prefix ends in, or ""."""
        here = (block for block in self._blocks if block.place == _place(request))
        return next((block.text for block in here if request.prefix.endswith(block.before + block.text)), "")


def _place(request: CompletionRequest) -> tuple[str, str | None, str]:
    return request.user, request.path, (request.suffix or "")[:_LANDMARK_CHARS]
