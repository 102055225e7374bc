"""The rule that corrects an undefined name to a name in sight or a keyword that is nearly the same."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from copilot_server.analysis.languages.parser import errors_in
from copilot_server.analysis.languages.table import Language
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.faults import edited
from copilot_server.analysis.next_edit.undefined import FREE_WORD, growth, is_in_sight, word_counts
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.modules import has_import_edits, modules_of
from copilot_server.analysis.symbols.neighbours import files_near, imports_in
from copilot_server.analysis.symbols.nodes import receiver_of
from copilot_server.analysis.symbols.origins import origin_of
from copilot_server.analysis.symbols.standard import keywords
from copilot_server.analysis.symbols.syntax import Syntax

_RECENT_CHANGES = 3
_MAX_WORDS, _MAX_LINE_CHARS = 20, 200
_LONG = 8  # letters, from which a flagged name may have two mistakes
_LEAST_FLAGGED, _LEAST_UNFLAGGED = 3, 4  # letters
_STATEMENTS = ("return", "throw", "break", "continue", "raise", "pass")  # misspelt, these may still parse
_WORD = re.compile(r"[\w$]+")
_MEMBER = re.compile(r"(?<=\.)[\w$]+")
# What tells related names apart: a number, a letter on its own, or a word's ending.
_VARIANT = re.compile(r"[\d_]|(?<=_)[a-z](?![a-z])|(?<=[a-z])[A-Z](?![A-Za-z])|(?:(?<=e)r|[sd])+(?![a-z])")
_NO_MEMBER = re.compile(r"(?i)attribute|member|property|field|method|undefined|cannot find|resolve")


def typo_edits(workspace: Workspace) -> Iterator[NextEdit]:
    if not has_import_edits(workspace.document):
        return
    for edit, is_flagged in (*_keywords(workspace), *_names(workspace), *_members(workspace), *_own_members(workspace)):
        is_at_cursor = workspace.is_typing and edit.start <= workspace.cursor <= edit.end
        if not is_at_cursor:
            word = workspace.document.text[edit.start : edit.end]
            why = f"`{word}` is not defined, but `{edit.text}` is nearly the same."
            is_early = workspace.is_typing and not is_flagged
            yield NextEdit(
                edit.start, edit.end, edit.text, f"typo {word}", not is_flagged, needs_pause=is_early, why=why
            )


def _names(workspace: Workspace) -> Iterator[tuple[NextEdit, bool]]:
    document = workspace.document
    for name in workspace.undefined()[:_MAX_WORDS]:
        word = name.wanted.name
        if workspace.is_typing and any(use.start <= workspace.cursor <= use.end for use in name.uses):
            continue
        if not name.is_flagged and (len(name.uses) > 1 or not _is_recent(workspace, name.uses[0].start)):
            continue
        built_in = modules_of(document).builtins
        known = {*_WORD.findall(document.text), *built_in, *_STATEMENTS}
        near = list(_near(word, known, name.is_flagged))
        if not near or (not name.is_flagged and _may_exist(workspace, word)):
            continue
        for use in () if origin_of(workspace.sources, document, name.wanted) else name.uses:
            edits = ((NextEdit(use.start, use.end, each), 2 * distance + (each in built_in)) for each, distance in near)
            fitting = [(edit, distance) for edit, distance in edits if _is_defined(workspace, edit)]
            if best := _only_best(fitting):
                yield best, name.is_flagged


def _is_defined(workspace: Workspace, edit: NextEdit) -> bool:
    """Returns whether the corrected name would have a definition in its place."""
    document = workspace.document
    if edit.text in ("self", "this", "true", "false", "null"):
        return True
    if edit.text in _STATEMENTS and edit.text in keywords(document.language):
        is_first = document.text[: edit.start].rstrip(" \t").endswith(("\n", ";", "{"))
        return is_first and _errors(workspace.syntax(edited(document, edit))) <= _errors(workspace.syntax(document))
    is_imported = any(name.name == edit.text for each in imports_in(document) for name in each.bindings)
    if is_imported or edit.text in modules_of(document).builtins:
        return True
    return is_in_sight(workspace.syntax(edited(document, edit)), edit.text, edit.start)


def _keywords(workspace: Workspace) -> Iterator[tuple[NextEdit, bool]]:
    """Yields the words whose line parses only with a keyword in their place."""
    document, changes = workspace.document, workspace.own_changes()[-_RECENT_CHANGES:]
    rows = {row for change in changes for row in range(change.row, change.end_row)[:_MAX_WORDS]}
    rows |= {document.row(each.start) for each in workspace.findings.diagnostics if each.path == document.path}
    grown = growth(changes)
    for row in sorted(rows)[: 2 * _MAX_WORDS]:
        start, end = document.offset(row), document.offset(row + 1)
        is_flagged = workspace.findings.flags(document.path, start, max(start, end - 1))
        for word in FREE_WORD.finditer(document.text, start, min(end, start + _MAX_LINE_CHARS)):
            near = _near_keywords(word[0], document.language, is_flagged) if is_flagged or grown[word[0]] > 0 else ()
            if not near or not (errors := _errors(syntax := workspace.syntax(document))):
                continue
            if syntax.kind(word.start() + 1) == "code" and word_counts(document.text)[word[0]] == 1:
                edits = ((NextEdit(*word.span(), keyword), distance) for keyword, distance in near)
                mending = [each for each in edits if _errors(workspace.syntax(edited(document, each[0]))) < errors]
                if best := _only_best(mending):
                    yield best, is_flagged


@lru_cache(maxsize=4096)
def _near_keywords(word: str, language: Language, is_flagged: bool) -> tuple[tuple[str, int], ...]:
    return () if word in keywords(language) else tuple(_near(word, keywords(language), is_flagged))


def _members(workspace: Workspace) -> Iterator[tuple[NextEdit, bool]]:
    """Yields the flagged members that are nearly one that the language server names, or that the file has."""
    document, text = workspace.document, workspace.document.text
    errors = [each for each in workspace.findings.diagnostics if each.is_new and each.path == document.path]
    for error in errors[:_MAX_WORDS]:
        found = re.compile(r"(?<=[.:])[\w$]+$").search(text, error.start, error.end)
        found = found or re.compile(r"(?<=[.:])[\w$]+").match(text, error.start)
        if found and found[0] in error.message and _NO_MEMBER.search(error.message):
            suggested = re.findall(
                r"(?i)(?:did you mean|similar name[^`]*|does have \w+) ?['\"`]?([\w$]+)", error.message
            )
            known = suggested or {*re.findall(r"(?:\.|::|\b(?:def|fn) |^\s+(?:pub )?)([\w$]+)", text, re.MULTILINE)}
            best = _only_best([(NextEdit(*found.span(), n), far) for n, far in _near(found[0], known, True)])
            if best and (suggested or not _was_renamed(workspace, found[0], best.text)):
                yield best, bool(suggested)


def _own_members(workspace: Workspace) -> Iterator[tuple[NextEdit, bool]]:
    """Yields the members that were just written, where their class only has one that is nearly the same."""
    document, text = workspace.document, workspace.document.text
    for change in workspace.own_changes()[-_RECENT_CHANGES:]:
        found = _MEMBER.finditer(text, document.offset(change.row), document.offset(change.end_row))
        for word in islice(found, _MAX_WORDS):
            is_typed = workspace.is_typing and word.start() <= workspace.cursor <= word.end()
            if is_typed or word[0] in change.before or text.count(word[0]) > 1:
                continue
            if not (near := list(_near(word[0], {*_WORD.findall(text)}, False))):
                continue
            program, syntax = workspace.program, workspace.syntax(document)
            owner = (path := syntax.path(word.start())) and program.type_of(syntax, receiver_of(path[0].node))
            if owner and owner.is_certain and program.is_closed(owner) and not program.member(owner, word[0]):
                members = [(NextEdit(*word.span(), each), far) for each, far in near if program.member(owner, each)]
                if (best := _only_best(members)) and not _was_renamed(workspace, word[0], best.text):
                    yield best, False


def _was_renamed(workspace: Workspace, word: str, other: str) -> bool:
    return any(other in _WORD.findall(each.before) and word in each.after for each in workspace.changes)


def _near(word: str, known: Iterable[str], is_flagged: bool) -> Iterator[tuple[str, int]]:
    """Yields the known words that this may be a mistake for, each with the number of mistakes."""
    if len(word) >= (_LEAST_FLAGGED if is_flagged else _LEAST_UNFLAGGED):
        most = 1 + (is_flagged and len(word) >= _LONG)
        for other, distance, _ in process.extract(word, [*known], scorer=OSA.distance, score_cutoff=most, limit=6):
            if other != word and len(other) > 2 and not other[0].isdigit() and (is_flagged or _is_a_slip(word, other)):
                yield other, int(distance)


def _is_a_slip(word: str, other: str) -> bool:
    """Returns whether the one difference is a slip of the fingers, unlike those of item and items, or get and set."""
    if sorted(word) == sorted(other):
        return True
    if word[0] != other[0] or max(len(word), len(other)) <= _LEAST_UNFLAGGED:
        return False
    return _VARIANT.sub("", word) != _VARIANT.sub("", other)


def _only_best(candidates: list[tuple[NextEdit, int]]) -> NextEdit | None:
    least = min((distance for _, distance in candidates), default=0)
    best = [edit for edit, distance in candidates if distance == least]
    return best[0] if len(best) == 1 else None


def _is_recent(workspace: Workspace, offset: int) -> bool:
    document = workspace.document
    return any(each.covers(document.path, document.row(offset)) for each in workspace.changes[-_RECENT_CHANGES:])


def _may_exist(workspace: Workspace, word: str) -> bool:
    """Returns whether a wildcard or another file may define a name."""
    wildcards = (each for each in imports_in(workspace.document) if any(name.name == "*" for name in each.bindings))
    if any(each.module != "super" for each in wildcards):
        return True
    return any(word in word_counts(each.text) for each in files_near(workspace.sources, workspace.document, word))


def _errors(syntax: Syntax) -> int:
    return errors_in(syntax.tree) if syntax.tree else 0
