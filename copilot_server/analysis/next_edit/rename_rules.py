"""These rules carry a rename on: to a tag's partner, through its file, and to other files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.importers import importer_edits
from copilot_server.analysis.next_edit.renames import is_safe, rename_edits
from copilot_server.analysis.next_edit.replacements import Replacement
from copilot_server.analysis.next_edit.tags import partner_edits
from copilot_server.analysis.next_edit.workspace import Workspace

_RECENT_CHANGES = 8  # an unfinished rename is offered until so many other changes have been made
_MAX_RENAMES = 4  # of one file


def tag_edits(workspace: Workspace) -> Iterator[NextEdit]:
    for tag in workspace.tags(workspace.document)[:_MAX_RENAMES]:
        if tag.age < _RECENT_CHANGES:
            yield from _marked_if_early(workspace, tag, partner_edits(workspace.syntax(workspace.document), tag))


def own_rename_edits(workspace: Workspace) -> Iterator[NextEdit]:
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


def imported_rename_edits(workspace: Workspace) -> Iterator[NextEdit]:
    document = workspace.document
    for source in workspace.documents.values() if document.language.scopes else ():
        if source is document or source.language.family != document.language.family:
            continue
        for replacement in workspace.replacements(source)[:_MAX_RENAMES]:
            for binding in workspace.renamed(source, replacement) if replacement.stands_in(document) else ():
                names = workspace.names(source, replacement.old, replacement.new)
                if not binding.span and is_safe(names, replacement, binding):
                    syntax = workspace.syntax(document)
                    here = replacement.continued_by(workspace.replacements(document))
                    yield from importer_edits(workspace.sources, syntax, source, here, binding, workspace.cursor)


def renamed_words(workspace: Workspace) -> Iterator[str]:
    """Yields the old names that other files may still use."""
    for source in workspace.documents.values():
        for replacement in workspace.replacements(source)[:_MAX_RENAMES]:
            if any(not binding.span for binding in workspace.renamed(source, replacement)):
                yield replacement.old
