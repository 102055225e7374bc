"""Runs the rules in order: tags, renames, then repeated rewrites."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars import GRAMMARS
from copilot_server.analysis.next_edit.changes import Change, NextEdit, undoes
from copilot_server.analysis.next_edit.importers import importer_edits
from copilot_server.analysis.next_edit.renames import Replacement, rename_edits
from copilot_server.analysis.next_edit.repeats import repeat_edits
from copilot_server.analysis.next_edit.tags import partner_edits
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.syntax import Trees

_MAX_CHARS = 1_000_000
_RECENT_CHANGES = 8  # an unfinished rename is offered until so many other changes have been made
_MAX_RENAMES = 4  # of one file


class Predictor:
    """It keeps the trees of a few files, so one thread should keep using one."""

    def __init__(self) -> None:
        self._trees = Trees()

    def predict(
        self, document: Document, cursor: int, changes: Sequence[Change], others: Iterable[Document] = ()
    ) -> Iterator[NextEdit]:
        """Edits of `document`, best first, worked out as they are taken. `others` are the other changed files."""
        if len(document.text) > _MAX_CHARS:
            return
        offered = set()
        with closing(Workspace(self._trees, document, cursor, changes, others)) as workspace:
            for rule in (_tags, _renames, _imported_renames, repeat_edits):
                for edit in rule(workspace):
                    if edit.start not in offered and not undoes(changes, document, edit):
                        offered.add(edit.start)
                        yield edit


def _tags(workspace: Workspace) -> Iterator[NextEdit]:
    for tag in workspace.tags(workspace.document)[:_MAX_RENAMES]:
        if tag.age < _RECENT_CHANGES:
            yield from _marked_if_early(workspace, tag, partner_edits(workspace.syntax(workspace.document), tag))


def _renames(workspace: Workspace) -> Iterator[NextEdit]:
    document = workspace.document
    for replacement in workspace.replacements(document)[:_MAX_RENAMES]:
        if workspace.is_typing and replacement.may_be_two_words(workspace.cursor):
            continue
        if replacement.age < _RECENT_CHANGES and replacement.stands_in(document):
            names = workspace.names(document, replacement.old, replacement.new)
            for binding in workspace.renamed(document, replacement):
                edits = rename_edits(names, replacement, binding, document, workspace.cursor)
                yield from _marked_if_early(workspace, replacement, edits)


def _marked_if_early(workspace: Workspace, replacement: Replacement, edits: Iterable[NextEdit]) -> Iterator[NextEdit]:
    is_early = workspace.is_typing and replacement.may_be_unfinished(workspace.document, workspace.cursor)
    return (replace(edit, needs_pause=is_early) for edit in edits)


def _imported_renames(workspace: Workspace) -> Iterator[NextEdit]:
    document = workspace.document
    for source in workspace.documents.values() if document.language.name in GRAMMARS else ():
        if source is document or _family(source) != _family(document):
            continue
        for replacement in workspace.replacements(source)[:_MAX_RENAMES]:
            for binding in workspace.renamed(source, replacement) if replacement.stands_in(document) else ():
                if not binding.span:
                    syntax = workspace.syntax(document)
                    yield from importer_edits(syntax, source, replacement, binding, workspace.cursor)


def _family(document: Document) -> str:
    return document.language.kin or document.language.name
