"""The rules that add the import for a name that a change brought in, and remove one that a change left unused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit
from copilot_server.analysis.next_edit.import_lists import Span, items_in, without_items
from copilot_server.analysis.next_edit.import_writing import import_edit, spans_in
from copilot_server.analysis.next_edit.undefined import LANGUAGES, growth
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.imports import Import, ImportedName, imports_of
from copilot_server.analysis.symbols.origins import export_of, files_near, imports_in, origin_of
from copilot_server.analysis.symbols.places import place_of, place_of_file
from copilot_server.analysis.symbols.resolve import resolve
from copilot_server.analysis.symbols.standard import is_standard, is_standard_trait
from copilot_server.analysis.symbols.syntax import Syntax

_MAX_SEARCHES = 8  # of the project, for one prediction
_KEPT = re.compile(r"noqa|pylint|pyright:|type: ignore|eslint|NOLINT|nolint|allow\(unused|side.effect")
_FOR_EFFECTS = re.compile(r"__future__|readline|rlcompleter|.*\.(?:s?css|less)|C")
_RUNS_ON_IMPORT = re.compile(r"^(?:[\w.]+\(|@[\w.]*\.(?:route|register|command|get|post)\b)", re.MULTILINE)
# What stands before a name in a comment that tools read as code.
_REFERS = re.compile(r"(?:\{@\w+ [^}]*|@(?:throws|see|exception) .*|@\w+ \{[^}]*|\[`?|# type: .*|@jsx\w* )$")
_TYPE_IN_QUOTES = re.compile(r"""["'][\w.\[\], |]*$""")


def missing_import_edits(workspace: Workspace) -> Iterator[NextEdit]:
    document, taken = workspace.document, list[NextEdit]()
    for name in workspace.undefined()[:_MAX_SEARCHES]:
        word = name.wanted.name
        if _was_removed(workspace.own_changes(), word):
            continue
        changed = workspace.documents.keys() - {document.path}
        if origin := origin_of(workspace.sources, document, name.wanted, changed):
            edit = import_edit(workspace.sources, workspace.syntax(document), name, origin)
            if edit and not any(each.start <= edit.end and edit.start <= each.end for each in taken):
                taken.append(edit)
                at_cursor = any(use.start <= workspace.cursor <= use.end + 1 for use in name.uses)
                yield replace(
                    edit,
                    rule=f"import {word}",
                    why=f"`{word}` is not imported yet.",
                    is_guess=not origin.is_certain,
                    needs_pause=workspace.is_typing and at_cursor,
                    keeps_cursor=True,
                )


def unused_import_edits(workspace: Workspace) -> Iterator[NextEdit]:
    document = workspace.document
    if document.language.name not in LANGUAGES or document.path.endswith(("__init__.py", ".pyi")):
        return
    lost = {word for word, count in growth(workspace.own_changes()).items() if count < 0}
    for statement in imports_in(document) if lost else ():
        unused = [name for name in statement.bindings if name.name in lost and _is_unused(workspace, statement, name)]
        if unused and (edit := _removal(workspace, statement, unused)):
            names = " and ".join(f"`{each.name}`" for each in unused)
            yield replace(
                edit,
                rule=f"unused {names}",
                why=f"Nothing uses {names} any more.",
                is_guess=True,
                needs_pause=workspace.is_typing,
                keeps_cursor=True,
            )


def _was_removed(changes: Sequence[Change], word: str) -> bool:
    """Returns whether the user took the name out of an import, and so means to be rid of it."""
    for change in changes:
        if word in change.before and not change.is_accepted:
            before = imports_of(f"{change.above}{change.before}{change.below}\n", change.path)
            if any(name.name == word for each in before for name in each.bindings):
                return True
    return False


def _is_unused(workspace: Workspace, statement: Import, name: ImportedName) -> bool:
    document, word = workspace.document, name.name
    text, syntax = document.text, workspace.syntax(document)
    for found in re.finditer(rf"{re.escape(word)}(?<![\w$]{re.escape(word)})(?![\w$])", text):
        if not statement.start <= found.start() < statement.end and _is_a_use(syntax, *found.span()):
            return False
    row = document.row(statement.start)
    if statement.is_export or _KEPT.search(document.lines(row - 1, document.row(statement.end) + 1)):
        return False
    if not syntax.tree or syntax.kind(statement.start) != "code" or re.match(r"mod\b", statement.statement):
        return False
    if any(_is_broken(syntax, change) for change in workspace.own_changes() if word in change.before):
        return False
    is_alias_of_itself = f"{word} as {word}" in statement.statement
    is_jsx_factory = word in ("React", "h", "jsx", "Fragment") and ("</" in text or "/>" in text)
    if word == "_" or is_alias_of_itself or is_jsx_factory or _FOR_EFFECTS.fullmatch(statement.module):
        return False
    return not _may_be_a_trait(workspace, name) and not _is_passed_on(workspace, word)


def _is_broken(syntax: Syntax, change: Change) -> bool:
    path = syntax.path(syntax.document.offset(change.row) + len(change.after) - len(change.after.lstrip()))
    return any(step.node.has_error for step in path[:-1] or path)


def _is_a_use(syntax: Syntax, start: int, end: int) -> bool:
    document = syntax.document
    before, kind = document.text[document.offset(document.row(start)) : start][-200:], syntax.kind(start + 1)
    if kind == "comment":
        return _REFERS.search(before) is not None
    if kind == "string":
        if document.language.name == "python":  # in `__all__`, an annotation or a doctest
            is_type = _TYPE_IN_QUOTES.search(before) and re.match(
                r"""[\w.]*(?:["'\[\],]| \|)""", document.text[end:][:99]
            )
            return bool(is_type) or ">>>" in before
        return document.language.name == "rust" and before.endswith(("{", '= "'))
    if any(each.start <= start < each.end for each in imports_in(document)):  # `use a::b; use b::C;`
        return document.language.name == "rust" and not before.endswith(("::", "{", ", "))
    return not re.search(r"(?<!\.)\.$|\w::$", before) or (
        document.language.name == "rust" and before.endswith("super::")
    )


def _may_be_a_trait(workspace: Workspace, name: ImportedName) -> bool:
    """Returns whether Rust may need it in scope for its methods."""
    document, word = workspace.document, name.member or ""
    if document.language.name != "rust" or not word[:1].isupper() or word.isupper():
        return False
    if is_standard("rust", name.module):
        return is_standard_trait(word) is not False and word not in ("Display", "Debug", "Error", "Result")
    files = files_near(workspace.sources, document, word)
    if definitions := [found for each in files if (found := export_of(each, word))]:
        return any(each["trait"] for each in definitions)
    as_a_bound = rf"(?:impl(?:<.*>)?|dyn|\+|\b[A-Z]\w?:| as) {word}\b|\b{word}(?: \+| for\b)|derive.*\b{word}\b"
    return any(re.search(as_a_bound, change.before) for change in workspace.own_changes())


def _is_passed_on(workspace: Workspace, word: str) -> bool:
    """Returns whether another file gets the name from this one."""
    document, sources = workspace.document, workspace.sources
    if document.language.name not in ("python", "rust"):
        return False
    own = place_of_file(document.path)
    through = re.compile(rf"\b(?:{re.escape(own.rpartition('/')[2])}|super)(?:\.|::){re.escape(word)}\b")
    for file in files_near(sources, document, word):
        for statement in imports_in(file):
            taken = (each for each in statement.bindings if each.member in (word, "*"))
            is_inner = file.language.name == "rust" and statement.start > 0 and file.text[statement.start - 1] != "\n"
            if not is_inner and any(place_of(sources, each.module, file.path) == own for each in taken):
                return True
        if through.search(file.text):
            return True
    return False


def _removal(workspace: Workspace, statement: Import, unused: list[ImportedName]) -> NextEdit | None:
    document, text = workspace.document, workspace.document.text
    gone = [span for span, name in zip(spans_in(statement), statement.bindings, strict=True) if name in unused]
    if len(unused) == len(statement.bindings):
        return None if _has_effects(workspace, statement) else _without_statement(workspace, statement)
    opener = text.find("{", statement.start, statement.end)
    if document.language.name == "python":
        return without_items(document, spans_in(statement), gone)
    if gone[0][0] < opener or opener < 0:  # JavaScript's default, or a namespace beside it
        spans = spans_in(statement)
        return NextEdit(gone[0][0], opener, "") if opener >= 0 else without_items(document, spans, gone)
    if len(gone) == sum(start > opener for start, _ in spans_in(statement)):
        return NextEdit(spans_in(statement)[0][1], text.index("}", opener) + 1, "")
    return _out_of_braces(document, opener, gone)


def _out_of_braces(document: Document, opener: int, gone: list[Span]) -> NextEdit:
    text, items = document.text, items_in(document.text, opener)
    emptied = [item for item in items if _is_covered(text, item, gone)]
    if not emptied:
        start, _ = next(item for item in items if item[0] <= gone[0][0] < item[1])
        return _out_of_braces(document, text.index("{", start), gone)
    kept = [text[slice(*item)] for item in items if item not in emptied]
    if document.language.name == "rust" and len(kept) == 1:  # as rustfmt has it
        end = text.index("}", items[-1][1]) + 1
        return NextEdit(opener - len("::"), end, "") if kept == ["self"] else NextEdit(opener, end, kept[0])
    return without_items(document, items, emptied)


def _is_covered(text: str, item: Span, gone: list[Span]) -> bool:
    opener = text.find("{", *item)
    return item in gone if opener < 0 else all(_is_covered(text, each, gone) for each in items_in(text, opener))


def _has_effects(workspace: Workspace, statement: Import) -> bool:
    """Returns whether it imports a module of the project that does something when it is loaded."""
    document = workspace.document
    if document.language.family not in ("python", "javascript") or all(each.is_type for each in statement.bindings):
        return False
    modules = [statement.module, *(f"{statement.module.rstrip('/')}/{name}" for name in statement.names)]
    found = (resolve(workspace.sources, module, document.path) for module in modules)
    files = (workspace.sources.read(path) for paths, is_certain in found if is_certain for path in paths)
    return any(file and _RUNS_ON_IMPORT.search(file.text) for file in files)


def _without_statement(workspace: Workspace, statement: Import) -> NextEdit | None:
    document = workspace.document
    first, end = document.row(statement.start), document.row(statement.end) + 1
    if not re.fullmatch(r";?\s*(?:(?:#|//).*\s*)?", document.text[statement.end : document.offset(end)]):
        return None
    while document.lines(first - 1, first).lstrip().startswith("#[") and document.language.name == "rust":
        first -= 1
    above, below = document.lines(first - 1, first).strip(), document.lines(end, end + 1).strip()
    if document.language.name == "python" and statement.start > document.offset(first):
        path = workspace.syntax(document).path(statement.start)
        block = next((step.node for step in path if step.node.type == "block"), None)
        if not block or sum(child.type != "comment" for child in block.named_children) < 2 or above == "try:":
            return None
    if (above, below) == ("import (", ")"):
        first, end = first - 1, end + 1
        above, below = document.lines(first - 1, first).strip(), document.lines(end, end + 1).strip()
    if not above and (not below or below == ")") and first:
        first -= 1
    elif above == "import (" and not below:
        end += 1
    while not first and document.offset(end) < len(document.text) and not document.lines(end, end + 1).strip():
        end += 1
    return NextEdit(document.offset(first), document.offset(end), "")
