"""Heals tokens: it takes back a half-typed word's tokens, and has the model write that text again in its own."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from copilot_server.vocabulary import Vocabulary

# A longer word is not one token in any vocabulary.
_MAX_HEALED_TOKENS = 6


class Healer:
    """Finds the tokens at the end of a text that more typing could change."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        order = sorted(range(len(vocabulary.pieces)), key=vocabulary.pieces.__getitem__)
        self._sorted_pieces = [vocabulary.pieces[token] for token in order]
        self._sorted_tokens = np.array(order, np.intp)

    def heal(self, text: str) -> tuple[list[int], "Healing | None"]:
        """Returns the tokens of `text` that no continuation would change, and the constraint for the rest."""
        vocabulary = self.vocabulary
        tokens = vocabulary.encode(text)
        # White space is cut differently once a word follows: its last space joins the word.
        before_word = vocabulary.encode(text + "x") if text[-1:].isspace() else tokens

        def may_change(index: int) -> bool:
            rest = vocabulary.decode(tokens[index:])
            longer = (vocabulary.pieces[token] != rest for token in self.starting_with(rest)[-1:])
            return any(longer) or before_word[index : index + 1] != [tokens[index]]

        candidates = range(max(0, len(tokens) - _MAX_HEALED_TOKENS), len(tokens))
        kept = next(filter(may_change, candidates), len(tokens))
        if kept == len(tokens):
            return tokens, None
        steps: dict[int, set[int]] = {}
        typed = vocabulary.decode(tokens[kept:])
        for spelling in (tokens[kept:], before_word[kept:]):
            offset = 0
            for token in spelling:
                piece = vocabulary.pieces[token]
                if offset + len(piece) < len(typed) and typed.startswith(piece, offset):
                    steps.setdefault(offset, set()).add(token)
                offset += len(piece)
        return tokens[:kept], Healing(self, typed, steps)

    def starting_with(self, start: bytes) -> NDArray[np.intp]:
        """Returns the tokens whose bytes begin with `start`, in the order of their bytes."""
        first = bisect_left(self._sorted_pieces, start)
        last = bisect_left(self._sorted_pieces, start + b"\xff" * 8, first)
        return self._sorted_tokens[first:last]


@dataclass(frozen=True)
class Healing:
    """Constrains the output to begin with `typed`.

    A token that covers only part of it is allowed only where the tokenizer itself would cut (`steps`, by offset).
    Otherwise a likely short token, such as a lone space, would win and force a spelling the model never saw.
    """

    healer: Healer
    typed: bytes
    steps: Mapping[int, set[int]]

    @property
    def max_tokens(self) -> int:
        """Returns how many tokens writing `typed` again can take."""
        return len(self.steps) + 1

    def allowed(self, generated: Sequence[int]) -> NDArray[np.intp] | None:
        # Each allowed token has at least one byte, so no more than this many can matter.
        offset = len(self.healer.vocabulary.decode(generated[: len(self.typed)]))
        if offset >= len(self.typed):
            return None
        partial = np.fromiter(self.steps.get(offset, ()), np.intp)
        return np.concatenate([self.healer.starting_with(self.typed[offset:]), partial])
