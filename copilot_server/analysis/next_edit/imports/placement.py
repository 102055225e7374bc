"""Finds the place for a new import statement: its group, and its rank in that group."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from rapidfuzz.distance import Prefix

from copilot_server.analysis.languages.grammars.base import NEVER
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.imports.layout import Layout
from copilot_server.analysis.next_edit.imports.lists import ListStyle, Span, list_orders, misplaced, position, with_item
from copilot_server.analysis.next_edit.undefined import Undefined
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.modules import modules_of, place_of
from copilot_server.analysis.symbols.neighbours import imports_in
from copilot_server.analysis.symbols.origins import Origin
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Syntax

# The nodes that come before a file's first import, unless they are comments that belong to what follows.
_PREAMBLE = re.compile(r"comment|package_|inner_attribute|hash_bang|extern_crate|mod_item")
_CODE = re.compile(r"^(?:def|class|async def|fn|impl|(?:export )?(?:function|class))\b", re.MULTILINE)


class Entry(NamedTuple):
    """A statement, as far as its place among others depends on it."""

    module: str
    text: str


class Writer:
    """What the languages share in writing one import into one file."""

    style = ListStyle()
    statement_orders: Sequence[Callable[[Entry], Any]] = ()  # the usual ones
    spaced_code = NEVER  # a pattern for code that has two blank lines above it
    parts_groups = True  # by a blank line, unless the file shows otherwise
    sorts_blocks = False  # its formatter sorts all that no blank line parts, whatever the groups

    def __init__(self, sources: Sources, syntax: Syntax, name: Undefined, origin: Origin) -> None:
        self.sources, self.syntax, self.document, self.origin = sources, syntax, syntax.document, origin
        self.name, self.uses, self.module = name.wanted.name, name.uses, origin.module
        self.item = self.name if origin.member in (self.name, None) else f"{origin.member} as {self.name}"
        self.statements = [each for each in imports_in(self.document) if syntax.kind(each.start) == "code"]
        self.orders = list_orders(self.style, (*self.statements, *origin.others))
        code = _CODE.search(self.document.text)
        self.header = [s for s in self.statements if self.is_in_header(s) and (not code or s.start < code.start())]

    @property
    def samples(self) -> list[Sequence[Import]]:
        """Returns the statements that show the style: this file's, and then those of another."""
        return [self.header, self.origin.others]

    def has_one_name_a_line(self, is_list: Callable[[Import], bool]) -> bool | None:
        """Returns whether a module gets a statement for each name, or None if no sample shows it."""
        for statements in ([*filter(is_list, each)] for each in self.samples):
            if any(len(each.bindings) > 1 for each in statements):
                return False
            if len({each.module for each in statements}) < len(statements):
                return True
        return None

    def listed(self, statement: Import, spans: Sequence[Span], item: str) -> NextEdit:
        """Returns the edit that adds an item to one of a statement's lists."""
        return with_item(self.document, statement, spans, item, self.orders, self.style)

    def edit(self) -> NextEdit | None:
        raise NotImplementedError

    def is_in_header(self, statement: Import) -> bool:
        return not statement.indent and not statement.is_export

    def group(self, entry: Entry) -> int:
        """Returns the rank of the group that such a statement is in: the standard library, others, the project.

        A group of negative rank stays first, even where the others are mixed.
        """
        if place_of(self.sources, entry.module, self.document.path).startswith("/"):
            return 2
        return 0 if modules_of(self.document).is_standard(entry.module) else 1

    def inserted(self, text: str) -> NextEdit:
        """Returns the edit that adds a statement to the header."""
        header, new = self.header, Entry(self.module, text)
        if not header:
            return self._first(text)
        entries, layout = [*map(_entry, header)], self._layout(header)
        alike = (each for each in self.origin.others if each.indent == header[0].indent)
        sample = self._layout([each for each in alike if self.is_in_header(each._replace(indent=""))])
        groups, own = layout.groups, self.group(new)
        company = layout.company(own, sample, not self.parts_groups) if self.sorts_blocks else {own}
        if layout.is_interleaved and own >= 0:
            company |= {group for group in groups if group >= 0}
        if peers := [at for at, group in enumerate(groups) if group in company]:
            best = layout.best_blocks({at: (_likeness(entries[at], new)[0], groups[at] == own) for at in peers})
            peers = [at for at in (range(len(header)) if self.sorts_blocks else peers) if layout.blocks[at] in best]
            index = position([entries[at] for at in peers], new, self._orders_in_use())
            around = [(at, at == peers[index - 1] and index > 0) for at in peers[max(index - 1, 0) : index + 1]]
            if len(around) == 2 and layout.blocks[around[0][0]] == layout.blocks[around[1][0]]:
                del around[1]
            at, is_after = max(around, key=lambda each: _likeness(entries[each[0]], new))
            return self._beside(header[at], text, is_after, False)
        borders = layout.borders or sample.borders or [self.parts_groups]
        lower = [at for at, group in enumerate(groups) if sample.precedes(group, own)]
        return self._beside(header[lower[-1] if lower else 0], text, bool(lower), self.sorts_blocks or any(borders))

    def _layout(self, statements: Sequence[Import]) -> Layout:
        blocks = accumulate(each.follows_a_gap and at > 0 for at, each in enumerate(statements))
        return Layout([self.group(_entry(each)) for each in statements], [*blocks])

    def _orders_in_use(self) -> list[Callable[[Entry], Any]]:
        """Returns the usual orders, first the one that this file and another of the project keep best."""
        files = ([_entry(s) for s in each if self.is_in_header(s)] for each in self.samples)
        runs = [[*run] for entries in files for _, run in groupby(entries, self.group)]
        return sorted(self.statement_orders, key=lambda order: sum(misplaced(run, order) for run in runs))

    def _beside(self, other: Import, text: str, is_after: bool, is_apart: bool) -> NextEdit:
        document, gap = self.document, self.document.line_end * is_apart
        line = other.indent + text + document.line_end
        if is_after:
            at = document.offset(document.row(other.end) + 1)
            return NextEdit(at, at, document.line_end * (document.text[at - 1] != "\n") + gap + line)
        row = document.row(other.start)
        while re.match(r"\s*(?:#\[|// (?:@ts-|eslint-disable-next))", document.lines(row - 1, row)):
            row -= 1
        return NextEdit(document.offset(row), document.offset(row), line + gap)

    def _first(self, text: str) -> NextEdit:
        """Returns the edit that adds a file's first import, below its opening comments and its package."""
        document, row, end = self.document, 0, self.document.line_end
        for node in self.syntax.tree.root_node.children if self.syntax.tree else ():
            source = document.text[node.start_byte : node.end_byte].rstrip()
            below = document.row(node.start_byte + len(source)) + 1
            is_string = node.type == "expression_statement" and node.children[0].type == "string"
            if not (is_string or _PREAMBLE.search(node.type)) or (node.type == "mod_item" and source[-1] != ";"):
                break
            if (
                "comment" not in node.type
                or not document.lines(below, below + 1).strip()
                or source[:3] in ("#!/", "//!")
            ):
                row = below
        at = document.offset(row)
        rest = document.text[at : at + 200]
        blank = rest[: len(rest) - len(rest.lstrip())].count("\n")
        wanted = 1 + bool(re.match(self.spaced_code, rest))
        return NextEdit(at, at, end * bool(row) + text + end + end * max(wanted - blank, 0))


def _entry(statement: Import) -> Entry:
    return Entry(statement.module, statement.statement)


def _likeness(entry: Entry, new: Entry) -> tuple[int, bool]:
    """Returns how many steps two statements' modules share, and whether they start with the same word."""
    return Prefix.similarity(entry.module.split("/"), new.module.split("/")), entry.text[:4] == new.text[:4]
