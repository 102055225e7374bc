"""Text as words, spaces and single marks, and the places where two such texts differ."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from copilot_server.analysis.text import changed_span

TOKEN = re.compile(r"\w+|[ \t]+|\r?\n|.", re.DOTALL)
LITERAL = r"""(?:-?\d[\w.]*|"[^"]*"|'[^']*'|[Tt]rue|[Ff]alse|None|null|nil|undefined)"""
MAX_COMPARED_CHARS = 4000  # comparing is quadratic
_VALUE = re.compile(r"v?\d|(?:true|false|null|none|nil|undefined|_)$", re.IGNORECASE)


class Difference(NamedTuple):
    """A place where the tokens `old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


def is_word(token: str) -> bool:
    return token[:1].isalnum() or token[:1] == "_"


def is_value(word: str) -> bool:
    """Returns whether a word is a value and no name. The same value in two places says little."""
    return _VALUE.match(word) is not None


def compare(old: Sequence[str], new: Sequence[str]) -> list[Difference]:
    if len(old) == len(new):
        places = [i for i, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]
        if all(is_word(old[i]) and is_word(new[i]) for i in places):  # a search could align repeated words askew
            return [Difference(i, i + 1, i, i + 1) for i in places]
    found, i, j = [], 0, 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if (i, j) != (block.a, block.b):
            found.append(Difference(i, block.a, j, block.b))
        i, j = block.a + block.size, block.b + block.size
    return found


def extent(old: Sequence[str], new: Sequence[str]) -> Difference:
    """Returns the stretch from the first token that differs to the last."""
    start, end, new_end = changed_span(old, new)
    return Difference(start, end, start, new_end)


@lru_cache(maxsize=256)
def _differences(before: str, after: str) -> frozenset[tuple[str, str]]:
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    parts = [*compare(old, new), extent(old, new)]
    return frozenset(("".join(old[a:b]).strip(), "".join(new[c:d]).strip()) for a, b, c, d in parts) - {("", "")}


def differences(before: str, after: str) -> frozenset[tuple[str, str]]:
    """Returns each text that was replaced, with its replacement, wherever it stood."""
    too_long = max(len(before), len(after)) > MAX_COMPARED_CHARS
    return frozenset({(before, after)}) if too_long else _differences(before, after)
