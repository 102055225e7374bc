"""Plain text: its identifiers, the words that they are made of, and where two texts differ."""

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache

from rapidfuzz.distance import Indel, Postfix, Prefix

IDENTIFIER = re.compile(r"[^\W\d]\w*")
_TERM = re.compile(r"[^\W\d]\w{2,63}")
_ASCII_TERM = re.compile(r"[A-Za-z_]\w{2,63}", re.ASCII)  # twice as fast
_MAX_COMPARED_LINES = 5000  # comparing is quadratic, so a longer stretch is one difference
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def terms(text: str) -> set[str]:
    return set((_ASCII_TERM if text.isascii() else _TERM).findall(text))


@lru_cache(maxsize=8192)
def parts(name: str) -> frozenset[str]:
    """Returns the words in a name: `parseHTTPHeaders` has parse, http and header."""
    return frozenset(part.lower().removesuffix("s") for part in _PART.findall(name) if len(part) > 1)


def changed_span(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int, int]:
    """Returns where the two begin to differ, and where the difference ends in each."""
    start = Prefix.similarity(old, new)
    kept = Postfix.similarity(old[start:], new[start:])
    return start, len(old) - kept, len(new) - kept


def differing_rows(old: Sequence[str], new: Sequence[str]) -> list[tuple[range, range]]:
    """Returns each run of lines that differs, from the top, as its rows in `old` and in `new`."""
    start, old_end, new_end = changed_span(old, new)
    if max(old_end, new_end) - start > _MAX_COMPARED_LINES:
        return [(range(start, old_end), range(start, new_end))]
    runs, i, j = [], 0, 0
    for block in Indel.opcodes(old[start:old_end], new[start:new_end]).as_matching_blocks():
        if (i, j) != (block.a, block.b):
            runs.append((range(start + i, start + block.a), range(start + j, start + block.b)))
        i, j = block.a + block.size, block.b + block.size
    return runs
