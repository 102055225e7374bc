"""Which imports the recent changes left unused, and may go without a loss."""

import re
from collections.abc import Iterator, Sequence

from copilot_server.analysis.next_edit.changes import Change
from copilot_server.analysis.next_edit.undefined import growth
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.imports import Import, ImportedName
from copilot_server.analysis.symbols.modules import has_import_edits, modules_of, place_of, place_of_file, resolve
from copilot_server.analysis.symbols.neighbours import export_of, files_near, imports_in
from copilot_server.analysis.symbols.standard import standard_names
from copilot_server.analysis.symbols.syntax import Syntax

_KEPT = re.compile(r"noqa|pylint|pyright:|type: ignore|eslint|NOLINT|nolint|allow\(unused|side.effect")
_FOR_EFFECTS = re.compile(
    r"__future__|readline|rlcompleter|.*\.(?:s?css|less)|C|image/(?:png|jpeg|gif)|net/http/pprof|expvar|embed"
)
_RUNS_ON_IMPORT = re.compile(r"^(?:[\w.]+\(|@[\w.]*\.(?:route|register|command|get|post)\b)", re.MULTILINE)
# What stands before a name in a comment that tools read as code.
_REFERS = re.compile(
    r"(?:\{@(?!code|literal)\w+ [^}]*|@(?:throws|see|exception) +(?:\S*\(.*)?|@\w+ \{[^}]*|\[`?|# type: .*|@jsx\w* )$"
)
_TYPE_IN_QUOTES = re.compile(r"""["'][\w.\[\], |]*$""")


def unused_imports(workspace: Workspace, changes: Sequence[Change]) -> Iterator[ImportedName]:
    document = workspace.document
    if not has_import_edits(document) or document.path.endswith(("__init__.py", ".pyi")):
        return
    lost = {word for word, count in growth(workspace.own_changes()).items() if count < 0}
    lost &= {word for each in changes for word, count in growth([each]).items() if count < 0}
    for statement in imports_in(document) if lost else ():
        unused = [name for name in statement.bindings if name.name in lost and _is_unused(workspace, statement, name)]
        if unused and not (len(unused) == len(statement.bindings) and _has_effects(workspace, statement)):
            yield from unused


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
        if document.grammar.has_paths:  # in a format or an attribute
            return before.endswith(("{", '= "'))
        is_type = _TYPE_IN_QUOTES.search(before) and re.match(r"""[\w.]*(?:["'\[\],]| \|)""", document.text[end:][:99])
        is_named = bool(is_type) or ">>>" in before  # as in `__all__`, an annotation or a doctest
        return is_named and modules_of(document).exports_imports
    if any(each.start <= start < each.end for each in imports_in(document)):  # `use a::b; use b::C;`
        return document.grammar.has_paths and not before.endswith(("::", "{", ", "))
    return not re.search(r"(?<!\.)\.$|\w::$", before) or before.endswith("super::")


def _may_be_a_trait(workspace: Workspace, name: ImportedName) -> bool:
    """Returns whether Rust may need it in scope for its methods."""
    document, word = workspace.document, name.member or ""
    if document.grammar.overriding != "traits" or not word[:1].isupper() or word.isupper():
        return False
    if modules_of(document).is_standard(name.module):
        names = standard_names(document.language.family)  # a trait's is listed with a mark
        is_other = f"{word}!" not in names and (word in names or word == "Ordering")
        return not is_other and word not in ("Display", "Debug", "Error", "Result")
    files = files_near(workspace.sources, document, word)
    if definitions := [found for each in files if (found := export_of(each, word))]:
        return any(each["trait"] for each in definitions)
    before = "".join(change.before for change in workspace.own_changes())
    as_a_bound = rf"(?:impl(?:<.*>)?|dyn|\+|\b[A-Z]\w?:| as) {word}\b|\b{word}(?: \+| for\b)|derive.*\b{word}\b"
    is_conversion = re.search(rf"\b{word}::\w+\(", before) and re.match(r"From|Into|Try|To|As|.*Ext$", word)
    return bool(is_conversion or re.search(as_a_bound, before))


def _is_passed_on(workspace: Workspace, word: str) -> bool:
    """Returns whether another file gets the name from this one."""
    document, sources = workspace.document, workspace.sources
    if not document.language.imports.submodules:
        return False
    own = place_of_file(document.path)
    through = re.compile(rf"\b(?:{re.escape(own.rpartition('/')[2])}|super)(?:\.|::){re.escape(word)}\b")
    for file in files_near(sources, document, word):
        for statement in imports_in(file):
            taken = (each for each in statement.bindings if each.member in (word, "*"))
            is_inner = file.grammar.has_paths and statement.indent
            if not is_inner and any(place_of(sources, each.module, file.path) == own for each in taken):
                return True
        if through.search(file.text):
            return True
    return False


def _has_effects(workspace: Workspace, statement: Import) -> bool:
    """Returns whether it imports a module of the project that does something when it is loaded."""
    document = workspace.document
    if not document.grammar.is_dynamic or all(each.is_type for each in statement.bindings):
        return False
    modules = [statement.module, *(f"{statement.module.rstrip('/')}/{name}" for name in statement.names)]
    found = (resolve(workspace.sources, module, document.path) for module in modules)
    files = (workspace.sources.read(path) for paths, is_certain in found if is_certain for path in paths)
    return any(file and _RUNS_ON_IMPORT.search(file.text) for file in files)
