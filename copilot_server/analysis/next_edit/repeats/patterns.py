"""Token patterns with holes, and where they match."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import split_lines
from copilot_server.analysis.next_edit.tokens import is_word

INDENT = "\0"  # then a number: how much deeper the line starts than the first
_OPERATORS = r"[=!<>]==?|&&|\|\||->|=>|::|\+\+|--|[-+*/:|&]=|\.\.\.|[ \t]+|\\.|[^\r]"
_NUMBER = r"\bv?\d+(?:\.\d+)+\b"  # a version is one value: 1.2.3 is no example for 4.2.3
_TOKENS = re.compile(rf"{_NUMBER}|\w+|{_OPERATORS}")
_WORD_PARTS = re.compile(rf"{_NUMBER}|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|{_OPERATORS}")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
QUOTES = ('"', "'", "`")
_IN_OPERAND = (".", "->", "::", "$", "@")
_MAX_STEPS = 3000  # of one search, which could otherwise try every way to fill the holes


@dataclass(frozen=True)
class Hole:
    """A part of a pattern that stands for any tokens whose brackets are balanced."""

    number: int
    marks: frozenset[str] | None = frozenset()  # what it may hold outside brackets, besides an operand. None is all
    commas: bool = False
    optional: bool = False
    case: str = ""  # in a replacement, a key of `CASES`

    def admits(self, token: str) -> bool:
        if token == ",":
            return self.commas
        return self.marks is None or is_word(token) or token in _IN_OPERAND or token in self.marks


Piece = str | Hole
CASES: dict[str, Callable[[str], str]] = {
    "": str,
    "upper first": lambda text: text[:1].upper() + text[1:],
    "lower first": lambda text: text[:1].lower() + text[1:],
    "upper": str.upper,
    "lower": str.lower,
}


class Tokens:
    """Holds whole lines, as tokens that depend neither on the line ends nor on how deep the lines stand."""

    def __init__(self, text: str, depth: int, word_parts: bool) -> None:
        self.items: list[str] = []
        self.offsets: list[int] = []  # one more than there are items
        at = 0
        for line in split_lines(text):
            indent = len(margin(line))
            if line.strip():
                self.items.append(f"{INDENT}{indent - depth}")
                self.offsets.append(at)
            for match in (_WORD_PARTS if word_parts else _TOKENS).finditer(line.rstrip("\r\n"), indent):
                self.items.append(match[0].replace(INDENT, " "))
                self.offsets.append(at + match.start())
            self.items.append("\n")
            self.offsets.append(at + len(line.rstrip("\r\n")))
            at += len(line)
        self.offsets.append(at)

    @cached_property
    def partners(self) -> dict[int, int]:
        return pair_brackets(self.items)


def pair_brackets(items: Sequence[str]) -> dict[int, int]:
    """Returns the index of each bracket's or quote's partner, both ways. Brackets in a string have none."""
    partners: dict[int, int] = {}
    stack: list[int] = []
    quote = None
    for index, item in enumerate(items):
        if quote is not None:
            if item == items[quote]:
                partners |= {quote: index, index: quote}
            if item in (items[quote], "\n"):
                quote = None
        elif item in QUOTES and not (item == "'" and index and items[index - 1] in ("&", "<")):
            quote = index
        elif item in _CLOSERS:
            stack.append(index)
        elif stack and item == _CLOSERS[items[stack[-1]]]:
            opener = stack.pop()
            partners |= {opener: index, index: opener}
    return partners


@dataclass(frozen=True)
class Match:
    bounds: list[int]  # the index at which each piece starts, and where the last one ends
    values: dict[int, tuple[int, int]]  # of each hole


class Matcher:
    def __init__(self, pieces: Sequence[Piece], tokens: Tokens) -> None:
        self._pieces, self._items, self._tokens = pieces, tokens.items, tokens
        self._steps = 0

    def matches(self, end: int) -> Iterator[Match]:
        """Yields the matches that start before an index, from the left. They may overlap."""
        first = self._pieces[0]
        for start in range(min(end, len(self._items))):
            if (isinstance(first, Hole) or first == self._items[start]) and (match := self._from(0, start, {})):
                yield match

    def _from(self, piece: int, index: int, values: dict[int, tuple[int, int]]) -> Match | None:
        pieces, items, bounds = self._pieces, self._items, []
        self._steps += 1
        while piece < len(pieces) and not isinstance(hole := pieces[piece], Hole):
            if index == len(items) or items[index] != hole:
                return None
            bounds.append(index)
            piece, index = piece + 1, index + 1
        if piece == len(pieces):
            return Match([*bounds, index], values)
        assert isinstance(hole, Hole)
        ends = self._ends(hole, index)
        for end in reversed(list(ends)) if piece == len(pieces) - 1 else ends:
            if items[slice(*values.get(hole.number, (index, end)))] != items[index:end]:
                continue
            if rest := self._from(piece + 1, end, {**values, hole.number: (index, end)}):
                return Match([*bounds, index, *rest.bounds], rest.values)
        return None

    def _ends(self, hole: Hole, index: int) -> Iterator[int]:
        items, partners = self._items, self._tokens.partners
        if hole.optional:
            yield index
        while index < len(items) and self._steps < _MAX_STEPS:
            self._steps += 1
            partner = partners.get(index)
            if partner is not None and partner > index:
                index = partner
            elif partner is not None or items[index] in _CLOSERS or not hole.admits(items[index]):
                return
            index += 1
            yield index
