"""A source file's text, with its language and the places where its lines start."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from copilot_server.analysis.languages.grammars.base import Grammar
from copilot_server.analysis.languages.table import Language, row_for

_NO_GRAMMAR = Grammar()


@dataclass(frozen=True)
class Document:
    path: str
    text: str
    language_id: str | None = None  # the client's; without it, the path tells

    @cached_property
    def language(self) -> Language:
        return row_for(self.language_id, self.path)

    @cached_property
    def grammar(self) -> Grammar:
        return self.language.scopes or _NO_GRAMMAR

    @cached_property
    def line_end(self) -> str:
        return "\r\n" if "\r" in self.text and "\r\n" in self.text else "\n"

    @cached_property
    def indent_unit(self) -> str:
        return "\t" if "\t" in self.text and "\n\t" in self.text else " "

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate([len(line) + 1 for line in self.text.split("\n")])]

    def offset(self, row: int) -> int:
        """Returns where a row starts. Rows outside the text are at its ends."""
        return min(self._starts[min(max(row, 0), len(self._starts) - 1)], len(self.text))

    def row(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def lines(self, first: int, end: int) -> str:
        return self.text[self.offset(first) : self.offset(end)]
