"""LSP positions, and the text on either side of one.

pygls has its own arithmetic, but it also ends lines at form feeds and U+2028, which editors do not.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

from lsprotocol.types import Position, TextDocumentContentChangePartial

# More than the server puts in a prompt, and little enough that a huge file costs no more than a small one.
PREFIX_CHARACTERS = 32_000
SUFFIX_CHARACTERS = 8_000

_BLOCK_CHARS = 16_384  # lines are counted a block at a time, which is quicker than splitting them all
LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}  # and bytes in a unit


@dataclass(frozen=True)
class Cursor:
    """A whole document, split in two."""

    prefix: str
    suffix: str

    @classmethod
    def at(cls, text: str, position: Position, encoding: str) -> Self:
        """Returns the cursor at a position. One past the end of its line or of the text means that end."""
        start = _line_start(text, position.line)
        end = LINE_END.search(text, start)
        line = text[start : end.start() if end else None]
        offset = start + _characters_within(line, position.character, encoding)
        cursor = cls(text[:offset], text[offset:])
        if end and "\r" not in text:  # which saves counting a long file's lines again
            vars(cursor)["row"] = position.line
        return cursor

    @cached_property
    def row(self) -> int:
        """Returns the number of line feeds before the cursor."""
        return self.prefix.count("\n")

    @property
    def line_before(self) -> str:
        return self.prefix[self.prefix.rfind("\n") + 1 :].rpartition("\r")[2]

    @property
    def line_after(self) -> str:
        end = LINE_END.search(self.suffix)
        return self.suffix[: end.start() if end else None]

    def position(self, encoding: str) -> Position:
        breaks = self.row
        if "\r" in self.prefix:
            breaks += self.prefix.count("\r") - self.prefix.count("\r\n")
        return Position(breaks, width(self.line_before, encoding))

    def typed_in(self, later: str) -> str | None:
        """Returns what was inserted here to give the document `later`; None if it changed in any other way."""
        end = len(later) - len(self.suffix)
        if end >= len(self.prefix) and later.startswith(self.prefix) and later.endswith(self.suffix):
            return later[len(self.prefix) : end]
        return None

    def nearby(self, below: int = SUFFIX_CHARACTERS) -> tuple[str, str]:
        """Returns the text before and after that is worth sending, cut between lines where there are any."""
        before, after = self.prefix[-PREFIX_CHARACTERS:], self.suffix[:below]
        if len(before) < len(self.prefix):
            before = before[before.find("\n", 0, PREFIX_CHARACTERS // 2) + 1 :]
        if len(after) < len(self.suffix):
            after = after[: after.rfind("\n", below // 2) + 1 or None]
        return before, after


def width(text: str, encoding: str) -> int:
    """Returns a text's length in code units."""
    codec, unit_bytes = _CODECS[encoding]
    return len(text.encode(codec, "surrogatepass")) // unit_bytes


def with_change(text: str, change: TextDocumentContentChangePartial, encoding: str) -> str:
    start, end = (Cursor.at(text, each, encoding) for each in (change.range.start, change.range.end))
    return start.prefix + change.text + end.suffix


def _line_start(text: str, line: int) -> int:
    if line == 0:
        return 0
    if "\r" not in text or text.count("\r") == text.count("\r\n"):  # ten times faster than the pattern
        start = 0
        while start < len(text) and (passed := text.count("\n", start, start + _BLOCK_CHARS)) < line:
            start, line = start + _BLOCK_CHARS, line - passed
        block = text[start : start + _BLOCK_CHARS]
        return start + len(block) - len(block.split("\n", line)[-1]) if block else len(text)
    previous_end = next(islice(LINE_END.finditer(text), line - 1, None), None)
    return previous_end.end() if previous_end else len(text)


def _characters_within(line: str, units: int, encoding: str) -> int:
    """Returns how many whole characters fit in so many code units."""
    if line.isascii():
        return min(units, len(line))
    counts = range(1, min(units, len(line)) + 1)
    # By halving: a minified file is one line, and a step for each of its characters would take seconds.
    return bisect_right(counts, units, key=lambda count: width(line[:count], encoding))
