"""The rules that keep a file's imports in step with its code. What lies side by side is offered as one edit."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.faults import edited
from copilot_server.analysis.next_edit.imports.removal import removal_edit
from copilot_server.analysis.next_edit.imports.unused import unused_imports
from copilot_server.analysis.next_edit.imports.writers import import_edit
from copilot_server.analysis.next_edit.tokens import differences
from copilot_server.analysis.next_edit.undefined import (
    Undefined,
    growth,
    lost_definitions,
    lost_imports,
    undefined_name,
)
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.imports import ImportedName
from copilot_server.analysis.symbols.modules import place_of, place_of_file
from copilot_server.analysis.symbols.neighbours import export_of, files_near, imports_in
from copilot_server.analysis.symbols.origins import Origin, Wanted, origin_of
from copilot_server.analysis.symbols.syntax import Syntax
from copilot_server.analysis.text import changed_span, parts

_MAX_SEARCHES = 12  # of the project, for one prediction
_RECENT_CHANGES = 2
_MAX_JOINED = 6  # names in one edit, each of which costs a parse
_IMPORT_BY_HAND = re.compile(r"\s*(?:use|import|from)\b")


class _Task(NamedTuple):
    """One name's import to add, move or remove."""

    write: Callable[[Syntax], NextEdit | None]  # in the document, or in what other tasks made of it
    why: str
    is_guess: bool
    needs_pause: bool
    is_removal: bool = False


def import_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields nothing unless an import is missing or has moved. Then those that are unused go too."""
    row = workspace.document.row(workspace.cursor)
    if workspace.is_typing and _IMPORT_BY_HAND.match(workspace.document.lines(row, row + 1)):
        return
    if tasks := _wanted(workspace, [*_missing(workspace), *_moved(workspace), *_needed_as_values(workspace)]):
        yield from _edits(workspace, tasks if workspace.is_typing else [*tasks, *_unused(workspace)])


def unused_import_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields the removals that the latest few changes call for. One who works on has seen the others."""
    own = [index for index, each in enumerate(workspace.own_changes()) if not each.is_accepted]
    return _edits(workspace, [*_unused(workspace, min(own[-_RECENT_CHANGES:], default=0))])


def moved_words(workspace: Workspace) -> Iterator[str]:
    return (word for source in workspace.documents.values() for word in _moved_out(workspace, source))


def _origin(workspace: Workspace, document: Document, wanted: Wanted) -> Origin | None:
    return origin_of(workspace.sources, document, wanted, workspace.documents.keys() - {document.path})


def _missing(workspace: Workspace) -> Iterator[_Task]:
    for name in workspace.undefined()[:_MAX_SEARCHES]:
        word, origin = name.wanted.name, _origin(workspace, workspace.document, name.wanted)
        removed = (lost_imports(each).get(word) for each in workspace.own_changes() if word in each.before)
        if origin and all(module is None or (module != origin.module and origin.is_defined) for module in removed):
            is_at_cursor = any(use.start <= workspace.cursor <= use.end + 1 for use in name.uses)
            write = partial(import_edit, workspace.sources, name=name, origin=origin)
            yield _Task(
                write, f"`{word}` is not imported.", not origin.is_certain, workspace.is_typing and is_at_cursor
            )


def _unused(workspace: Workspace, since: int = 0) -> Iterator[_Task]:
    """Yields a task for each import that has lost a use to the document's changes from this index on, and has none."""
    for name in unused_imports(workspace, workspace.own_changes()[since:]):
        if workspace.is_typing and name.name not in workspace.changes[-1].before:  # it would come up at every pause
            continue
        write = partial(removal_edit, module=name.module, word=name.name)
        removal = _Task(write, f"`{name.name}` is no longer used.", True, workspace.is_typing, is_removal=True)
        if not (heir := _heir(workspace, name)):
            yield removal
        elif not place_of(workspace.sources, name.module, workspace.document.path).startswith("/"):
            # A library may well have it. The project has not, so the user has more to do first.
            word = heir.wanted.name
            model = next(each for each in imports_in(workspace.document) if name in each.bindings)
            origin = Origin(name.module, word if name.member == name.name else name.member, False, False, model, ())
            swap = partial(import_edit, workspace.sources, name=heir, origin=origin)
            yield from (_Task(swap, f"`{word}` may come from the same module.", True, workspace.is_typing), removal)


def _heir(workspace: Workspace, old: ImportedName) -> Undefined | None:
    """Returns the like name with no known origin that took an imported name's place."""
    for name in workspace.undefined()[:_MAX_SEARCHES] if old.member else ():
        word = name.wanted.name
        is_alike = parts(word) & parts(old.name) and word[0].isupper() == old.name[0].isupper()
        if is_alike and any((old.name, word) in differences(c.before, c.after) for c in workspace.own_changes()):
            return None if _origin(workspace, workspace.document, name.wanted) else name
    return None


def _moved(workspace: Workspace) -> Iterator[_Task]:
    document = workspace.document
    for source in workspace.documents.values():
        if source.path != document.path and (words := _moved_out(workspace, source)):
            names = (name for each in imports_in(document) if not each.is_export for name in each.bindings)
            for name in (each for each in names if each.name == each.member in words):
                if place_of(workspace.sources, name.module, document.path) == place_of_file(source.path):
                    yield _Task(partial(_move, workspace, name), f"`{name.name}` has moved.", False, False)


def _needed_as_values(workspace: Workspace) -> Iterator[_Task]:
    """Yields a task for each name that TypeScript imports as a type, and a change calls or makes an instance of."""
    document = workspace.document
    for statement in imports_in(document):
        for name in (each for each in statement.bindings if each.is_type and not statement.is_export):
            use = re.compile(rf"^[^/*'\"`\n]*\b(?:new|instanceof) {re.escape(name.name)}\b(?!\.)", re.MULTILINE)
            changes = (each for each in workspace.own_changes() if name.name in each.after)
            if any(use.search(document.lines(each.row, each.end_row)) for each in changes):
                move = partial(_move, workspace, name, known=Origin(name.module, name.member, True, True, None, ()))
                yield _Task(move, f"`{name.name}` is imported only as a type.", False, workspace.is_typing)


def _moved_out(workspace: Workspace, source: Document) -> list[str]:
    """Returns the names that a file has lost, and just one other defines."""
    changes = [each for each in workspace.changes if each.path == source.path]
    deleted = {word for each in changes if not each.after.strip() for word in lost_definitions(each)}
    gone = [word for word in sorted(deleted) if growth(changes)[word] < 0 and word not in source.text]
    homes = {word: files_near(workspace.sources, source, word, workspace.documents) for word in gone[:_MAX_SEARCHES]}
    return [word for word, files in homes.items() if sum(bool(export_of(each, word)) for each in files) == 1]


def _move(workspace: Workspace, old: ImportedName, syntax: Syntax, known: Origin | None = None) -> NextEdit | None:
    """Returns the one edit that removes an import, and writes it anew if the name is still used."""
    if not (removal := removal_edit(syntax, old.module, old.name)):
        return None
    without = workspace.syntax(edited(syntax.document, removal))
    if name := undefined_name(without, old.name):
        origin = known or _origin(workspace, without.document, name.wanted._replace(is_called=True))
        origin = origin and origin._replace(others=origin.others or imports_in(syntax.document))
        addition = origin and origin.is_defined and import_edit(workspace.sources, without, name, origin)
        return _between(syntax.document.text, addition.applied(without.document.text)) if addition else None
    return removal


def _wanted(workspace: Workspace, tasks: Sequence[_Task]) -> list[_Task]:
    """Returns the tasks that were part of no dismissed edit, so that none comes back in the company of another."""
    return [task for task in tasks if not any(task.why in rule for rule in workspace.dismissed)]


def _edits(workspace: Workspace, tasks: Sequence[_Task]) -> Iterator[NextEdit]:
    """Yields them from the top down."""
    document, groups = workspace.document, list[list[tuple[NextEdit, _Task]]]()
    written = [(edit, task) for task in _wanted(workspace, tasks) if (edit := task.write(workspace.syntax(document)))]
    for edit, task in sorted(written, key=lambda each: each[0].start):
        if groups and any(_are_together(document, other, edit) for other, _ in groups[-1]):
            groups[-1].append((edit, task))
        else:
            groups.append([(edit, task)])
    for group in groups:
        (edit, _), *rest = group = sorted(group, key=lambda each: each[1].is_removal)[:_MAX_JOINED]
        result = edited(document, edit)
        for _, task in rest:
            result = edited(result, more) if (more := task.write(workspace.syntax(result))) else result
        whole, why = _between(document.text, result.text) if rest else edit, " ".join(task.why for _, task in group)
        leading = [task for _, task in group if task.is_removal == group[0][1].is_removal]
        is_guess, needs_pause = any(each.is_guess for each in leading), any(each.needs_pause for each in leading)
        yield NextEdit(
            whole.start, whole.end, whole.text, why, is_guess, needs_pause=needs_pause, why=why, keeps_cursor=True
        )


def _are_together(document: Document, first: NextEdit, second: NextEdit) -> bool:
    """Returns whether two edits, the upper first, touch each other or one statement."""
    if document.row(second.start) <= document.row(first.end):
        return True
    return any(each.start <= first.start and second.start <= each.end for each in imports_in(document))


def _between(old: str, new: str) -> NextEdit:
    """Returns the whole lines that differ."""
    lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    start, end, new_end = changed_span(lines, new_lines)
    offset = len("".join(lines[:start]))
    return NextEdit(offset, offset + len("".join(lines[start:end])), "".join(new_lines[start:new_end]))
