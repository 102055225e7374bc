"""A commit's hunks, in the order in which a person would make them, each with its kind."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from copilot_server.analysis.next_edit import Change, Document, NextEdit, changes_between
from copilot_server.analysis.next_edit.changes import count_lines
from copilot_server.analysis.symbols.imports import imports_of
from copilot_server.analysis.text import IDENTIFIER
from copilot_server.evaluation.commits import ModifiedFile
from copilot_server.evaluation.token_diff import Substitution, substitutions

MAX_HUNKS = 30  # a larger commit is more often a tool's work, and would outweigh the rest
KINDS = FIRST, IMPORTS, KNOWN_NAMES, NEW_NAMES, LONG = "first", "imports", "known_names", "new_names", "long"
_SHORT_LINES = 2
_AROUND_IMPORTS = re.compile(r"\s*(?:import\s*\(|\))?\s*")


@dataclass(eq=False)
class Hunk:
    change: Change
    edit: NextEdit  # the same, by offsets in the file as it is so far
    kind: str
    repeats: bool = False  # earlier hunks of the commit made all of its substitutions
    repeats_in_file: bool = False
    is_offered: bool = False  # a right offer lay in it, before it was made


def hunks_of(files: Iterable[ModifiedFile]) -> list[Hunk]:
    """Returns each file's hunks from the top down, but its imports last. A commit with too many has none."""
    hunks: list[Hunk] = []
    for file in files:
        hunks += sorted(_in_file(file), key=lambda hunk: hunk.kind == IMPORTS)
        if len(hunks) > MAX_HUNKS:
            return []
    in_commit, in_file, names = set[Substitution](), dict[str, set[Substitution]](), set[str]()
    for hunk in hunks:
        change = hunk.change
        own, earlier = substitutions(change), in_file.setdefault(change.path, set())
        hunk.repeats, hunk.repeats_in_file = bool(own) and own <= in_commit, bool(own) and own <= earlier
        written = set(IDENTIFIER.findall(change.after))
        if hunk is hunks[0]:
            hunk.kind = FIRST
        elif hunk.kind == NEW_NAMES and written <= names.union(IDENTIFIER.findall(change.before)):
            hunk.kind = KNOWN_NAMES
        in_commit |= own
        earlier |= own
        names |= written
    return hunks


def _in_file(file: ModifiedFile) -> Iterator[Hunk]:
    old, new, added = Document(file.path, file.old), Document(file.path, file.new), 0
    old_imports, new_imports = _import_rows(old), _import_rows(new)
    for change in changes_between(file.path, file.old, file.new):
        row, size = change.row - added, count_lines(change.before)
        added += count_lines(change.after) - size
        lines = [(old, each) for each in range(row, row + size) if each not in old_imports]
        lines += [(new, each) for each in range(change.row, change.end_row) if each not in new_imports]
        kind = NEW_NAMES if max(size, count_lines(change.after)) <= _SHORT_LINES else LONG
        is_import = len(lines) < size + count_lines(change.after) and all(
            _AROUND_IMPORTS.fullmatch(document.lines(each, each + 1)) for document, each in lines
        )
        start = old.offset(row)
        yield Hunk(change, NextEdit(start, start + len(change.before), change.after), IMPORTS if is_import else kind)


def _import_rows(document: Document) -> set[int]:
    rows, start = set[int](), 0
    for each in imports_of(document.text, document.path):
        start = max(start, document.text.find(each.statement, start))
        rows.update(range(document.row(start), document.row(start + len(each.statement.rstrip())) + 1))
    return rows
