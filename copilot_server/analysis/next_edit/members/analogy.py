"""Writing for one name what is written for its siblings, in whatever spelling they have there."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from copilot_server.analysis.next_edit.tokens import TOKEN
from copilot_server.analysis.text import changed_span

_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")
_PAIRS = re.compile(r"\(\)|\[\]|\{\}")


class Mention(NamedTuple):
    """A place where a name is written, alone or inside a longer word."""

    start: int
    end: int
    name: str  # as it is declared


class Spellings:
    """The names of one list. `pageCount` is also written `page_count`, `PAGE_COUNT` and `getPageCount`."""

    def __init__(self, names: Iterable[str], is_prefixed: bool = False) -> None:
        """Splits the names into parts.

        With `is_prefixed`, a first part that all have, as in `StateIdle` and `StateBusy`, may be left out.
        """
        parts = {name: [part.lower() for part in _PART.findall(name)] or [name] for name in names}
        while is_prefixed and len({each[0] for each in parts.values()}) == 1 < min(map(len, parts.values())):
            parts = {name: each[1:] for name, each in parts.items()}
        self._parts = parts
        self._names = {"".join(each): name for name, each in parts.items()}
        longest_first = sorted(parts.values(), key=lambda each: -len("".join(each)))
        self._pattern = re.compile(
            "|".join("[-_]?".join(map(re.escape, each)) for each in longest_first), re.IGNORECASE
        )

    def mentions(self, text: str, start: int = 0, end: int | None = None) -> list[Mention]:
        found = self._pattern.finditer(text, start, len(text) if end is None else end)
        named = ((each, self._names.get(re.sub("[-_]", "", each[0].lower()))) for each in found)
        return [Mention(*m.span(), name) for m, name in named if name and all(_is_seam(text, at) for at in m.span())]

    def size(self, name: str) -> int:
        """Returns the number of parts that a name has."""
        return len(self._parts[name])

    def spelt(self, name: str, like: Mention, text: str, in_string: bool) -> str:
        """Returns `name` in the spelling that another has at a mention."""
        written, parts = text[like.start : like.end], self._parts[name]
        beside = text[like.start - 1 : like.start] + text[like.end : like.end + 1]
        joiner = re.search("[-_]", written) or re.search("-" if in_string else "_", beside.replace("->", ""))
        if written == like.name.strip("_#") and not joiner and len(_PART.findall(name)) == len(parts):
            return name.strip("_#")
        if written.isupper() and (len(written) > 1 or like.name.isupper()) and not _is_acronym(written, like.name):
            return (joiner[0] if joiner else "_").join(parts).upper()
        own = _PART.findall(name)[-len(parts) :]
        capitals = [part.capitalize() if name.isupper() else part[0].upper() + part[1:] for part in own]
        if written[0].isupper() and not _is_acronym(written, like.name):
            return "".join(capitals)
        is_camel = written != written.lower() or (self.size(like.name) == 1 and not in_string and "_" not in name)
        if joiner or not is_camel:
            return (joiner[0] if joiner else "_" * (self.size(like.name) == 1)).join(parts)
        return "".join(capitals if written[0].isupper() else [parts[0], *capitals[1:]])


def _is_acronym(written: str, declared: str) -> bool:
    return len(written) <= 4 and written.isupper() and written in declared != declared.upper()


def _is_seam(text: str, offset: int) -> bool:
    """Returns whether one part of a word ends here, or the word itself."""
    before, after, next_but_one = text[offset - 1 : offset], text[offset : offset + 1], text[offset + 1 : offset + 2]
    if not (before.isalnum() and after.isalnum()):
        return True
    return after.isupper() and (not before.isupper() or next_but_one.islower())


def common(texts: Sequence[str]) -> tuple[str, int | None]:
    """Returns what the texts start and end with, and the offset of the part in which they differ, if there is one.

    `case A: return f(1);` and `case A: return g(2, 3);` give `case A: return ;`.
    """
    first, *others = (TOKEN.findall(text) for text in texts)
    spans = [changed_span(first, each) for each in others if each != first]
    if not spans:
        return texts[0], None
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    for wider in range(len(first) + 1):
        for left in range(min(wider, start) + 1):
            head, tail = "".join(first[: start - left]), "".join(first[end + wider - left :])
            is_member = first[end + wider - left - 1 : end + wider - left] == ["."]  # the tail starts with one
            if not (is_member or head.endswith(".")) and not tail.startswith((".", "(")) and _is_closed(head + tail):
                return head + tail, len(head)
    return "", 0


def _is_closed(text: str) -> bool:
    brackets, pairs = re.sub(r"[^()\[\]{}]", "", text), 1
    while pairs:
        brackets, pairs = _PAIRS.subn("", brackets)
    return not brackets and all(text.count(quote) % 2 == 0 for quote in '"`')
