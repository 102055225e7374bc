"""The names that recent changes, or the editor's diagnostics, show to be used in a document but not defined."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.lexer import indent_of
from copilot_server.analysis.next_edit.changes import Change
from copilot_server.analysis.next_edit.findings import Diagnostic, Findings
from copilot_server.analysis.symbols.imports import imports_of
from copilot_server.analysis.symbols.modules import has_import_edits, modules_of
from copilot_server.analysis.symbols.neighbours import imports_in
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.origins import Wanted
from copilot_server.analysis.symbols.scopes import Binding, Names
from copilot_server.analysis.symbols.syntax import Syntax, text_of

# A word that follows no dot, unless that spreads it or ends a range.
FREE_WORD = re.compile(r"(?<![\w$])(?:(?<![.#])|(?<=\.\.))(?<!::)(?:[^\W\d]|\$)[\w$]*")
_MAX_PLACES = 400  # that are looked up, newest first
_MAX_NAMESAKES = 30  # a word that the file had so often is no new import, and would be slow to look up
_CHANGES_WHILE_TYPING = 3  # that are searched at a key; the others wait until the cursor moves
_NEAR_LINES = 60
_KEYWORD = re.compile(r"self|this|if|else|for|in|not|and|or|return|const|let|new|await")  # the commonest, to save time
_HEADER = re.compile(r"^\S|\b(?:def|fn|func|function|class)\b|^\s*(?!if|for|while|switch|\})[\w<>\[\] ]+\(.*\{\s*$")
# The start of a line that is no prose, up to any string, comment or literal with keys.
_CODE_LINE = re.compile(r"\s*(?=[\w$]+(?:\.\w|\(|\[| :?=)|(?:def|fn|func|let|const|var) )[^'\"`#/{]*")
_LEAVES = ("identifier", "type_identifier", "package_identifier", "shorthand_property_identifier")
_DECLARING = "def|class|function|fn|func|struct|enum|trait|type|interface|let|const|var|mod|record|infer|namespace|as"
_DECLARED = re.compile(rf"(?<![\w*])(?:{_DECLARING})\*? +(?:mut +)?([\w$]+)|^([\w$]+)(?::.*)? = ", re.MULTILINE)
_AFTER_KEYWORD = re.compile(r"(?<![\w*])(?:def|class|function|fn|func|let|const|var|infer|import|from)\*? +$")
_UNKNOWN = re.compile(r"(?i)defined|declared|resolve|find|found|unknown|unbound|no such|no value|did you mean")
_IMPORT_NODE = re.compile(r"(?:import|import_from|use)_(?:statement|declaration)")
_ACCESS, _PATH_ACCESS = (re.compile(rf"{mark}([^\W\d]\w*)") for mark in (r"\.", "::"))
_ALL_VARIANTS = re.compile(r"\b[A-Z]\w*::\*")
_EVIDENT_USE = re.compile(r"\.\w|\(|::\w")


class Undefined(NamedTuple):
    """A name with no definition in sight, and its uses."""

    wanted: Wanted
    uses: list[Occurrence]

    @property
    def is_flagged(self) -> bool:
        return self.wanted.is_flagged


@lru_cache(maxsize=32)
def word_counts(text: str) -> Counter[str]:
    return Counter(FREE_WORD.findall(text))


def growth(changes: Sequence[Change]) -> Counter[str]:
    """Returns how many more times each word stands outside the imports after these changes."""
    counts = Counter[str]()
    for change in changes:
        counts.update(_growth(change))
    return counts


def undefined_names(
    document: Document,
    parse: Callable[[Document], Syntax],
    changes: Sequence[Change],
    findings: Findings,
    is_typing: bool = False,
) -> list[Undefined]:
    """Returns them with the latest first. `changes` are those of this document."""
    if not has_import_edits(document) or not (changes or findings.diagnostics):
        return []
    outer = (each for each in imports_in(document) if document.language.imports.package == "folder" or not each.indent)
    imported = {name.name for each in outer if not each.statement.startswith("export") for name in each.bindings}
    suspects, grown = dict[str, bool](), growth(changes)
    searched = changes[-_CHANGES_WHILE_TYPING:] if is_typing else changes
    for word, start, may_be_old in islice(_suspects(document, changes, searched, findings, imported), _MAX_PLACES):
        most = len(document.text) if may_be_old else _MAX_NAMESAKES + grown[word]
        if word not in suspects and (start < 0 or _may_be_unbound(parse(document), word, start, most)):
            suspects[word] = may_be_old
    found = []
    for word, may_be_old in suspects.items():
        name = undefined_name(parse(document), word)
        # A name that was used before with no definition has one that cannot be seen from here.
        if name and (may_be_old or all(_is_changed(changes, document.row(use.start)) for use in name.uses)):
            is_flagged = any(_flags(each, document, use) for each in findings.diagnostics for use in name.uses)
            found.append(name._replace(wanted=name.wanted._replace(is_flagged=is_flagged)))
    return found


def undefined_name(syntax: Syntax, word: str) -> Undefined | None:
    text, uses = syntax.document.text, _unbound_uses(syntax, word)
    pattern = _PATH_ACCESS if syntax.grammar.has_paths else _ACCESS
    access = next(filter(None, (pattern.match(text, use.end) for use in uses)), None)
    is_called = any(text.startswith("(", use.end) or text[use.start - 1] == "@" for use in uses)
    return Undefined(Wanted(word, access[1] if access else "", is_called), uses) if uses else None


@lru_cache(maxsize=512)
def lost_definitions(change: Change) -> frozenset[str]:
    """Returns the names whose definitions a change removed. One that is renamed in its place is not removed."""
    if change.after.count("\n") == change.before.count("\n") and _declared(change.after) - _declared(change.before):
        return frozenset()
    return _declared(change.before) - _declared(change.after)


@lru_cache(maxsize=512)
def lost_imports(change: Change) -> dict[str, str]:
    """Returns the names that a change took out of an import, each with its module."""
    texts = (f"{change.above}{side}{change.below}\n" for side in (change.before, change.after))
    old, new = ({n.name: n.module for each in imports_of(text, change.path) for n in each.bindings} for text in texts)
    return {name: module for name, module in old.items() if name not in new}


@lru_cache(maxsize=512)
def _growth(change: Change) -> dict[str, int]:
    old, new = (Counter(FREE_WORD.findall(_code(change, side))) for side in (change.before, change.after))
    return {word: new[word] - old[word] for word in (*new, *old) if new[word] != old[word]}


def _code(change: Change, side: str) -> str:
    """Returns one side of a change without its imports."""
    at = len(change.above)
    for each in reversed(imports_of(f"{change.above}{side}{change.below}\n", change.path)):
        side = side[: max(each.start - at, 0)] + side[max(each.end - at, 0) :]
    return side


def _declared(text: str) -> frozenset[str]:
    return frozenset(first or second for first, second in _DECLARED.findall(text))


def _flags(error: Diagnostic, document: Document, use: Occurrence) -> bool:
    """Returns whether a new error says that this name is unknown, and not something else about it."""
    is_here = error.is_new and error.path == document.path and error.start <= use.end and use.start <= error.end
    return is_here and _UNKNOWN.search(error.message) is not None


def _is_changed(changes: Sequence[Change], row: int) -> bool:
    return any(change.row <= row < change.end_row for change in changes)


def _suspects(
    document: Document, changes: Sequence[Change], searched: Sequence[Change], findings: Findings, imported: set[str]
) -> Iterator[tuple[str, int, bool]]:
    """Yields each word, a place where it stands or -1, and whether the uses in unchanged lines lack it too."""
    system, grown = modules_of(document), growth(changes)

    def is_unknown(word: str) -> bool:
        is_built_in = system.is_builtin(word) and not (document.grammar.has_paths and system.standard_origin(word, ""))
        return not (is_built_in or word in imported or _KEYWORD.fullmatch(word))

    for error in findings.diagnostics:
        word = FREE_WORD.match(document.text, error.start) if error.path == document.path and error.is_new else None
        if word and is_unknown(word[0]):
            yield word[0], error.start, True
    for change in reversed(searched):
        if change.before:
            lost = {word for word in lost_definitions(change) if grown[word] < 0} | {*lost_imports(change)}
            yield from ((word, -1, True) for word in sorted(filter(is_unknown, lost)))
        if new := {word for word, count in _growth(change).items() if count > 0 < grown[word] and is_unknown(word)}:
            start = document.offset(change.row)
            new -= _in_use_above(document, changes, change.row)
            for word in FREE_WORD.finditer(document.text, start, document.offset(change.end_row)) if new else ():
                if word[0] in new:
                    yield word[0], word.start(), False


def _in_use_above(document: Document, changes: Sequence[Change], row: int) -> set[str]:
    """Returns the names in the unchanged lines of a row's function. Most are its locals, which need no parse."""
    found = set[str]()
    for above in range(row - 1, max(row - _NEAR_LINES, -1), -1):
        line = document.lines(above, above + 1)
        is_code, is_header = _CODE_LINE.match(line), _HEADER.search(line)
        if is_code and not _is_changed(changes, above):
            found.update(FREE_WORD.findall(is_code[0] if is_header else re.sub(r"[\w$]+=(?!=)", "", is_code[0])))
        if is_header:
            return found if indent_of(document.lines(row, row + 1)) > indent_of(line) else set()
    return found


def _may_be_unbound(syntax: Syntax, word: str, start: int, most: int) -> bool:
    """Returns whether a word is used as a name here, is no local, and stands at most so often in the file."""
    if syntax.document.text.startswith("!(", start + len(word)):
        return True
    if not any(step.name in _LEAVES for step in syntax.path(start)[:1]):
        return False
    names = Names(syntax, [word])
    use = names.at(start) if len(names.ends) <= most else None
    return bool(use and use.role == "uses" and not ((binding := names.binding(use)) and binding.span))


def _unbound_uses(syntax: Syntax, word: str) -> list[Occurrence]:
    """Returns nothing for a name that the file defines, or may define in a part that does not parse."""
    names, text = Names(syntax, [word]), syntax.document.text
    uses, is_declared, imported_in = [], False, []
    for each in names.within(None):
        if each.role == "uses" and each.path[0].name in _LEAVES:
            if _needs_no_import(syntax, each, word):
                continue
            if _AFTER_KEYWORD.search(text, max(0, each.start - 12), each.start):
                return []
            if each.is_broken and not _EVIDENT_USE.match(text, each.end):
                return []
            uses.append(each)
        elif names.declares(each) or each.role == "links":
            if not each.scopes or each.role == "links":
                return []
            is_declared = True
            imported_in += [each.scopes[0].node] * (each.role == "imports")
    if is_declared and _ALL_VARIANTS.search(text):
        return []
    uses += _macro_calls(syntax, names, word)
    uses = [use for use in uses if not any(node.start_byte <= use.start < node.end_byte for node in imported_in)]
    if not is_declared or any(text.startswith("!(", use.end) for use in uses[:1]):
        return uses
    unbound = [each for each in uses if (binding := names.binding(each)) and binding == Binding(binding.apart)]
    return [] if any(each.is_broken for each in unbound) else unbound


def _macro_calls(syntax: Syntax, names: Names, word: str) -> Iterator[Occurrence]:
    """Yields the calls of a Rust macro whose name the tree leaves out."""
    text = syntax.document.text
    for start, end in names.ends.items() if not modules_of(syntax.document).is_builtin(word) else ():
        if text.startswith("!(", end) and text[start - 1] != ":" and not names.at(start) and syntax.kind(end) == "code":
            yield Occurrence(start, end, syntax.path(end + 1), "uses", [], None, False, False)


def _needs_no_import(syntax: Syntax, use: Occurrence, word: str) -> bool:
    """Returns whether it is a step of an import's own path, an enum's case, an attribute's word or a built-in macro."""
    if any(_IMPORT_NODE.match(node.type) for node, _ in use.path) or use.path[1].name == "lifetime":
        return True
    if not syntax.grammar.has_paths:
        return use.path[1].node.type == "switch_label"
    attribute = next((text_of(node, syntax.document) for node, _ in use.path if node.type == "attribute"), "")
    if attribute and not attribute.startswith("derive"):
        return True
    is_macro = attribute or syntax.document.text.startswith("!", use.end)
    return bool(is_macro) and modules_of(syntax.document).is_builtin(word)


def is_in_sight(syntax: Syntax, word: str, start: int) -> bool:
    """Returns whether the file declares the name that is used here."""
    names = Names(syntax, [word])
    binding = (use := names.at(start)) and names.binding(use)
    return bool(binding and names.is_declared(binding))
