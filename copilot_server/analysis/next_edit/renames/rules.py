"""These rules carry a rename on: to a tag's partner, through its file, and to other files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.renames.importers import Importer, is_seen_outside
from copilot_server.analysis.next_edit.renames.replacements import Replacement
from copilot_server.analysis.next_edit.renames.tags import partner_edits
from copilot_server.analysis.next_edit.renames.uses import rename_edits, unfinished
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
                if not workspace.is_safe(document, replacement, binding):
                    workspace.refusals.append(replacement.refusal)
                    continue
                edits = rename_edits(names, replacement, binding, document, workspace.cursor)
                yield from _marked_if_early(workspace, replacement, edits)
                is_quoted = re.search(rf"{re.escape(replacement.old)}[\w., ]{{0,80}}['\"]", document.text)
                if workspace.findings.paths or is_quoted or "fixture" in document.text:
                    edits = Importer(workspace, document, replacement, binding).unbound_edits()
                    yield from _marked_if_early(workspace, replacement, edits)
                is_first_step = not replacement.age and not workspace.changes[-1].is_accepted  # else an offer said it
                if is_first_step and (sentence := unfinished(names, replacement, binding)):
                    workspace.refusals.append(sentence)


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
                if is_seen_outside(names, source, binding) and workspace.is_safe(source, replacement, binding):
                    yield from Importer(workspace, source, replacement, binding).edits()


def renamed_words(workspace: Workspace) -> Iterator[str]:
    """Yields the old names that other files may still use."""
    for source in workspace.documents.values():
        for replacement in workspace.replacements(source)[:_MAX_RENAMES]:
            names = workspace.names(source, replacement.old, replacement.new)
            if any(is_seen_outside(names, source, each) for each in workspace.renamed(source, replacement)):
                yield replacement.old
