"""Which of the places that a repeated rewrite fits are worth offering."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from heapq import merge
from itertools import groupby, islice
from typing import NamedTuple

from copilot_server.languages.lexer import margin
from copilot_server.next_edit.changes import Document, NextEdit
from copilot_server.next_edit.grammars import GRAMMARS
from copilot_server.next_edit.occurrences import DECLARING
from copilot_server.next_edit.patterns import Piece
from copilot_server.next_edit.rewrites import Example, Rewrite, Site, rewrites, sites
from copilot_server.next_edit.scopes import Binding
from copilot_server.next_edit.tokens import is_word
from copilot_server.next_edit.workspace import Workspace

_RECENT_CHANGES = 3  # a rewrite is offered until so many other changes have been made
_MAX_REWRITES = 8
_MAX_SITES = 40  # of one rule, that are weighed


def repeat_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """From the cursor's line down, then from the top."""
    document = workspace.document
    row = document.row(workspace.cursor)
    found = [_Repeat(workspace, each) for each in islice(rewrites(workspace.changes, _RECENT_CHANGES), _MAX_REWRITES)]
    for rows in ((row, document.row(len(document.text)) + 1), (max(row - 60, 0), row)):
        yield from merge(*(each.edits(*rows) for each in found), key=lambda edit: edit.start)


class _Place(NamedTuple):
    """What a place must have in common with an example: code is no string, and a name is not its namesake."""

    kind: str
    declares: bool = False
    local: Binding | None = None


class _Repeat:
    def __init__(self, workspace: Workspace, rewrite: Rewrite) -> None:
        self._workspace, self._document = workspace, workspace.document
        self._rule, self._examples, self._age = rewrite.rule, rewrite.examples, rewrite.age

    def edits(self, first_row: int, end_row: int) -> Iterator[NextEdit]:
        """One for each line."""
        document, latest = self._document, self._examples[0]
        found = islice(sites(self._rule, document, first_row, end_row), _MAX_SITES)
        fitting = (site.edit for site in found if self._fits(site))
        for _, in_line in groupby(fitting, lambda edit: document.row(edit.start)):
            first, *rest = in_line
            for edit in rest:
                first = replace(
                    first, end=edit.end, text=first.text + document.text[first.end : edit.start] + edit.text
                )
            rule = f"repeat {latest.row} {latest.before} {latest.after}"
            yield replace(first, rule=rule, is_guess=True, examples=len(self._examples))

    def _fits(self, site: Site) -> bool:
        document, cursor = self._document, self._workspace.cursor
        is_passed = document.offset(document.row(cursor)) <= site.edit.start <= cursor
        if is_passed and (document.path, document.row(cursor)) in ((e.path, e.row) for e in self._examples):
            return False
        return self._is_likely(site) and not self._is_rename and self._is_like_an_example(site)

    def _is_likely(self, site: Site) -> bool:
        return len(self._examples) > 1

    @cached_property
    def _is_rename(self) -> bool:
        """Whether the examples are steps of a rename, which knows better where it ends."""
        workspace, steps = self._workspace, set[Example]()
        for document in workspace.documents.values():
            for each in workspace.replacements(document):
                own = {e for e in self._examples if each.is_made_by(e.before, e.after)}
                steps |= own if own - steps and workspace.renamed(document, each) else set()
        return len(self._examples) - len(steps) < min(len(self._examples), 2)

    def _is_like_an_example(self, site: Site) -> bool:
        return self._place(self._document, site.edit.start, self._rule.old) in self._example_places

    @cached_property
    def _example_places(self) -> set[_Place]:
        return {self._example_place(each) for each in self._examples}

    def _example_place(self, example: Example) -> _Place:
        if document := self._workspace.documents.get(example.path):
            return self._place(document, document.offset(example.row) + example.column, self._rule.new)
        return self._place(Document(example.path, example.after), example.column, self._rule.new)

    def _place(self, document: Document, offset: int, side: Sequence[Piece]) -> _Place:
        """`side` is the side of the rule that stands there."""
        rule, grammar = self._rule, GRAMMARS.get(document.language.name)
        if "\n" in rule.old or "\n" in rule.new:  # whole lines
            first = document.offset(document.row(offset) - (not rule.old and rule.left[-1:] == ("\n",)))
            inside = first + len(margin(document.text[first : first + 200])) + 1
            return _Place(self._workspace.syntax(document).kind(inside) if rule.new else "code")
        kind = self._workspace.syntax(document).kind(offset)
        leads = [piece for pieces in (rule.old, rule.new) for piece in pieces[:1] if isinstance(piece, str)]
        if kind != "code" or not grammar or rule.word_parts or len(leads) < 2 or not all(map(is_word, leads)):
            return _Place(kind)
        names = self._workspace.names(document, *leads)
        lead, line_start = str(side[0]), document.offset(document.row(offset))
        occurrence = names.at(document.text.rfind(lead, line_start, offset + len(lead)))
        binding = names.binding(occurrence) if occurrence and len(rule.old) == 1 else None
        declares = bool(occurrence and occurrence.role in DECLARING and (len(rule.old) == 1 or leads[0] == leads[1]))
        return _Place(kind, declares, binding if binding and binding.span else None)
