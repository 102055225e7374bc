"""This module decides whether a replaced word is a rename, and finds the uses that are still to be renamed."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from rapidfuzz.distance import Indel

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.expressions import CONSTRUCTORS, SELF
from copilot_server.analysis.languages.grammars.base import Word
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.renames.replacements import Replacement
from copilot_server.analysis.symbols.definitions import Symbol
from copilot_server.analysis.symbols.destructuring import is_destructured, is_passed_to
from copilot_server.analysis.symbols.modules import modules_of
from copilot_server.analysis.symbols.neighbours import imports_in
from copilot_server.analysis.symbols.nodes import field, function_of, word_of
from copilot_server.analysis.symbols.occurrences import DECLARING, Occurrence, entries
from copilot_server.analysis.symbols.overrides import identity
from copilot_server.analysis.symbols.references import References
from copilot_server.analysis.symbols.scopes import Binding
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import text_of
from copilot_server.analysis.text import IDENTIFIER

_MANY_EXAMPLES = 20  # with more, what looks like a namesake is an example that the history has lost
_MAX_FILES_READ = 10
_MAX_LISTED_LINES = 5
_FREE_IMPORTS = ("import_clause", "namespace_import", "import_spec.name")
_PATTERN_VALUES = ("pair_pattern.value", "field_pattern.pattern", "assignment_pattern.left")
_LEAST_IMPORT_LIKENESS = 0.6
_LEAST_RESPELLING_LIKENESS = 0.8
_PART = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")


def renamed(
    names: References, replacement: Replacement, document: Document, cursor: int, sources: Sources
) -> Iterator[Binding]:
    """Yields what the replacement renames, latest first. A switch of one use to another name renames nothing."""
    before = _as_before(names, replacement)
    examples: dict[Binding, list[Occurrence]] = {}
    for example in filter(None, map(names.at, reversed(replacement.starts))):
        if not example.is_broken and _counts(example, replacement, document) and (binding := before.binding(example)):
            examples.setdefault(binding, []).append(example)
            if is_destructured(example) and (member := before.member_binding(example)):
                examples.setdefault(member, []).append(example)
    for binding, own in examples.items():
        declarations = list(before.declarations(binding))
        if any(_is_imported(each, document) and each.start not in replacement.starts for each in declarations):
            continue  # something else is still to be imported
        if len(own) == 1 and _may_start_a_member(own[0], declarations, names):
            continue
        if len(own) > _MANY_EXAMPLES or any(each in declarations for each in own):
            yield binding
        elif declarations and not _is_half_typed(own[0], document, cursor):
            is_free = _takes_any_name(declarations[0], own[0], binding, names)
            is_free = is_free and replacement.old[0].isupper() == replacement.new[0].isupper()
            is_likely = is_free or own[0].role == "links" or _is_derived(replacement.old, replacement.new)
            is_meant = len(own) > 1 or (is_likely and not _sees_hidden_names(own[0], binding, names))
            if is_meant and not _exists(names, replacement, document, sources):
                yield binding


def _may_start_a_member(example: Occurrence, declarations: list[Occurrence], names: References) -> bool:
    """Returns whether it is one `self.x = …` of several, and not the constructor's first, so the code is whole."""
    stores = [each for each in declarations if each.role == "accesses"]
    if example not in stores or len(declarations) == 1:
        return False
    functions = (function_of(names.syntax, each.path[0].node) for each in stores)
    titles = [text_of(field(each, "name"), names.syntax.document) for each in functions]
    return example is not next(
        (each for each, title in zip(stores, titles, strict=True) if title in CONSTRUCTORS), None
    )


def _takes_any_name(declaration: Occurrence, use: Occurrence, binding: Binding, names: References) -> bool:
    """Returns whether the file shows every name that a use could be switched to. A base class or `**` hides some."""
    program, syntax = names.program, names.syntax
    if declaration.role == "definitions":
        return False
    if owner := binding.owner and program.owner(syntax, declaration):
        return program.is_closed(owner)
    parameters = declaration.path[declaration.level + 1].node
    return bool(binding.span) and not (use.role == "keywords" and "**" in text_of(parameters, syntax.document))


def is_safe(names: References, replacement: Replacement, binding: Binding) -> bool:
    """Returns whether every name of the document means what it did, once the rename is finished there."""
    before = _as_before(names, replacement)
    old, new, grammar = replacement.old, replacement.new, names.syntax.grammar
    if binding.span and _is_pasted_into(names, binding.span):
        return False
    if not binding.owner and new in entries(grammar, "reserved"):
        return False
    is_placed = re.match(grammar.placed, f"{old} {new}")
    if before is names and not is_placed:
        return True
    namesakes = set(names.spelled(replacement.new)) - _done(names, replacement)
    places = [e for e in _in_reach(before, binding, before.ends.keys() - namesakes) if before.binding(e) == binding]
    text = names.syntax.document.text
    if is_placed and len({grammar.read_as(Word(text, e.start, e.end, e.path), new) for e in places}) > 1:
        return False
    return names.keeps_bindings({each.start for each in places}, new)


def rivals(names: References, replacement: Replacement, binding: Binding) -> Iterator[Symbol]:
    """Yields the declarations of the new name in other files that are in the renamed one's package or classes."""
    program, syntax, new = names.program, names.syntax, replacement.new
    first = None if binding.span else next(names.declarations(binding), None)
    if not first or first.role == "imports":
        return
    own, found = Symbol(syntax, first.path[0].node), list[Symbol]()
    if owner := program.owner(syntax, first):
        members = (each for kin in (owner, *program.heirs(owner, new)) for _, each in program.members(kin, new))
        found = [each for each in members if identity(program, each) == identity(program, own)]
    elif syntax.grammar.has_prototypes:
        found = list(program.taken(syntax, None, new))
    elif syntax.grammar.shares_folder:
        files = program.neighbours(syntax, new)
        declared = ((file, each) for file in files for each in program.declared_in(file, None, new))
        found = [Symbol(file, each.path[0].node) for file, each in declared if each.role != "imports"]
    yield from (each for each in found if each.syntax is not syntax and word_of(each.syntax, each.name) == new)


def _sees_hidden_names(use: Occurrence, binding: Binding, names: References) -> bool:
    """Returns whether a plain name may come from a wildcard, a header, or a base class that the project lacks."""
    program, syntax = names.program, names.syntax
    around = (program.as_class(syntax, each.node) for each in use.scopes if each.kind == "open_classes")
    imported = [each for statement in imports_in(syntax.document) for each in statement.bindings]
    has_wildcard = any(each.name == "*" and each.module != "super" for each in imported)
    has_wildcard |= bool(imported) and syntax.grammar.has_prototypes and not (binding.span or binding.owner)
    return use.role == "uses" and (has_wildcard or not all(map(program.is_closed, filter(None, around))))


def _is_pasted_into(names: References, span: tuple[int, int]) -> bool:
    """Returns whether a span uses a C macro or a shell function that has one of the names, and sees the span's own."""
    document, kinds = names.syntax.document, entries(names.syntax.grammar, "pasted")
    is_possible = kinds and ("#define" in document.text or "function_definition" in kinds)
    for each in names.within(None) if is_possible else ():
        holder = next(
            (node for node, _ in each.path if node.type in kinds and not span[0] <= each.start < span[1]), None
        )
        is_used = holder and text_of(field(holder, "name"), document) in IDENTIFIER.findall(document.text, *span)
        if is_used and not each.apart and (binding := names.binding(each)) and not binding.span:
            return True
    return False


def _as_before(names: References, replacement: Replacement) -> References:
    """Returns the old name as it was, without the new one's namesakes."""
    return names.only({*names.spelled(replacement.old), *_done(names, replacement)})


def _done(names: References, replacement: Replacement) -> set[int]:
    """Returns the places where the new word stands for the old name."""
    starts = set(names.spelled(replacement.new))
    if len(replacement.starts) > 2 * _MANY_EXAMPLES:
        return starts
    written = filter(None, map(names.at, starts & replacement.written))
    return {each.start for each in written if each.start in replacement.starts or each.role not in DECLARING}


def _counts(example: Occurrence, replacement: Replacement, document: Document) -> bool:
    """Returns False for an import of something else, and for `a as b`, `a: b` and `b: a` where these rename nothing."""
    old, new = replacement.old, replacement.new
    if example.role == "imports":
        return _is_alias(example) or Indel.normalized_similarity(old.lower(), new.lower()) >= _LEAST_IMPORT_LIKENESS
    if re.match(rf": {re.escape(old)}\s*[,}}):]", document.text[example.end : example.end + 200]):
        return example.role == "keys"
    is_added = document.text.endswith((f"{old} as ", f"{old}: ", f"{old}:"), 0, example.start)
    return not is_added or example.path[1].name in _PATTERN_VALUES


def _is_imported(declaration: Occurrence, document: Document) -> bool:
    statement = text_of(declaration.path[declaration.level].node, document)
    return declaration.role == "imports" or re.match(r"[^=(]*= ?require\b", statement) is not None


def _is_alias(imported: Occurrence) -> bool:
    return "alias" in imported.path[1].name or imported.path[1].name in _FREE_IMPORTS


def _is_derived(old: str, new: str) -> bool:
    """Returns whether a name is made from another, unlike `read_csv` from `read_rows` or `IOError` from `MyError`."""
    before, after = ([part.lower() for part in _PART.findall(each)] for each in (old, new))
    if not before or len(after) < len(before):
        return False
    is_type = old[0].isupper() and not old.isupper()  # another word in front makes a sibling of a type
    if (after[0] == before[0] and {*before} <= {*after}) or (before[-1] in after and not is_type):
        return True
    likeness = Indel.normalized_similarity(before, after, processor="".join)
    return likeness >= _LEAST_RESPELLING_LIKENESS and not new.startswith(old) and not old.endswith(new)


def _exists(names: References, replacement: Replacement, document: Document, sources: Sources) -> bool:
    """Returns whether the new word is a name already: of this file, of the language, or of the project's top level."""
    new, family, system = replacement.new, document.language.family, modules_of(document)
    if any(map(names.at, set(names.spelled(new)) - _done(names, replacement))):
        return True
    if re.fullmatch(names.syntax.grammar.given, new):
        return True
    member = re.match(r"(?:\.|::)(\w+)|", document.text[replacement.starts[-1] + len(new) :][:80])
    if system.is_builtin(new) or new in SELF or system.standard_origin(new, (member and member[1]) or ""):
        return True
    declaration = re.compile(rf"^(?:\S[^\n(]*?\b|\t)?{re.escape(new)}\b", re.MULTILINE)
    paths = [path for path in sources.mentioning(new) if path != document.path][:_MAX_FILES_READ]
    others = (each for each in map(sources.read, paths) if each and each.language.family == family)
    return any(declaration.search(each.text) for each in others)


def _is_half_typed(example: Occurrence, document: Document, cursor: int) -> bool:
    """Returns whether the user may be on the way to another name of the file."""
    word = re.escape(document.text[example.start : example.end])
    return cursor == example.end and re.search(rf"{word}(?<!\w{word})\w", document.text) is not None


def remaining(names: References, replacement: Replacement, document: Document, cursor: int) -> Iterator[int]:
    """Yields the places where the old word still stands: from the cursor's line down, then from the top."""
    starts = names.spelled(replacement.old)
    first = bisect_left(starts, document.offset(document.row(cursor)))
    return iter(starts[first:] + starts[:first])


def rename_edits(
    names: References, replacement: Replacement, binding: Binding, document: Document, cursor: int
) -> Iterator[NextEdit]:
    """Yields the edits that finish a rename in one document. Ask `is_safe` first.

    For a rename that was begun in another document, pass `replacement.continued_by(...)`.
    """
    before, pattern = _as_before(names, replacement), _untyped_pattern(names, replacement, binding)
    latest = names.at(replacement.starts[-1]) if replacement.starts else None
    if latest and latest.role == "variables" and latest.start <= cursor <= latest.end:
        # `clean = text.strip()` may start another variable, so the uses below it come first.
        cursor = document.offset(document.row(latest.path[latest.level].node.end_byte) + 1)
    places = remaining(before, replacement, document, cursor)
    found = filter(None, map(names.at, places)) if pattern else _in_reach(before, binding, places)
    edits = filter(None, (_edit(each, before, replacement, binding, pattern) for each in found))
    for edit, following in pairwise(chain(edits, [None])):
        if edit:
            yield edit if following else replace(edit, unfinished=unfinished(names, replacement, binding))


def _in_reach(names: References, binding: Binding, starts: Iterable[int]) -> Iterator[Occurrence]:
    """Yields the occurrences that could mean a binding. For a local one, that spares the search for types."""
    if not (span := binding.span):
        yield from filter(None, map(names.at, starts))
        return
    first = next((each for each in names.within(span) if each.role in DECLARING), None)
    has_keywords = bool(first and first.role == "parameters" and names.syntax.grammar.keywords)
    near = (at for at in starts if span[0] <= at < span[1] or (has_keywords and names.may_be_keyword(at)))
    for each in filter(None, map(names.at, near)):
        if has_keywords if each.role == "keywords" else each.role not in ("accesses", "keys"):
            yield each


def unfinished(names: References, replacement: Replacement, binding: Binding) -> str:
    """Returns a sentence about the places that are left alone although they may mean the renamed name, if any."""
    names, old = _as_before(names, replacement), replacement.old
    document, starts = names.syntax.document, names.spelled(old)
    text, left = document.text, set()
    for each in _in_reach(names, binding, starts):
        if each.role == "labels":
            is_open = each.path[1].name == "token_tree" and each.macro is not None
        elif names.binding(each):
            is_open = each.is_broken and not binding.span
        else:
            is_open = bool(binding.span and each.role == "keywords") or bool(binding.owner or binding.overload)
        left |= {each.start} if is_open else set()
    for start in () if binding.span else starts:
        is_quoted = text[start - 1 : start] + text[start + len(old) : start + len(old) + 1] in ('""', "''")
        left |= {start} if is_quoted and not names.at(start) and not names.quoted(start) else set()
    if binding.span and "locals()" in text[slice(*binding.span)]:  # which hands the old name to any template
        left |= {start for start in starts if binding.span[0] <= start < binding.span[1] and not names.at(start)}
    rows = sorted({document.row(start) + 1 for start in left})
    listed = ", ".join(map(str, rows[:_MAX_LISTED_LINES])) + " and more" * (len(rows) > _MAX_LISTED_LINES)
    return f"The rename may be unfinished: `{old}` is left on line{'s' * (len(rows) > 1)} {listed}." if rows else ""


def _untyped_pattern(names: References, replacement: Replacement, binding: Binding) -> Occurrence | None:
    """Returns the renamed parameter if it is destructured, has no type, and no caller gives it the new key yet."""
    before, examples = _as_before(names, replacement), filter(None, map(names.at, replacement.starts))
    found = next((each for each in examples if is_destructured(each) and before.binding(each) == binding), None)
    namesakes = filter(None, map(names.at, set(names.spelled(replacement.new)) - replacement.written))
    if not found or names.member_binding(found) or any(is_passed_to(found, each, names) for each in namesakes):
        return None
    return found


def _edit(
    each: Occurrence, names: References, replacement: Replacement, binding: Binding, pattern: Occurrence | None
) -> NextEdit | None:
    """Returns the edit of one occurrence, if it means the binding or is a key that is passed to `pattern`."""
    old, new, document = replacement.old, replacement.new, names.syntax.document
    if each.is_broken and not binding.span:
        return None
    if names.binding(each) == binding:
        key, variable = old, new
    elif (pattern and is_passed_to(pattern, each, names)) or (
        binding.owner and each.is_shorthand and names.member_binding(each) == binding
    ):
        key, variable = new, old
    else:
        return None
    edit = replacement.edit(each.start)
    return _spelled_out(edit, each, key, variable, document) if each.is_shorthand else edit


def _spelled_out(edit: NextEdit, shorthand: Occurrence, key: str, variable: str, document: Document) -> NextEdit:
    """Returns the edit that writes a shorthand in full, with Rust's `ref mut` before the variable."""
    holder = shorthand.path[1].node
    start = holder.start_byte if holder.type == "field_pattern" else edit.start
    end = edit.end + document.text.startswith(":", edit.end)  # Ruby's has its colon already
    return replace(edit, start=start, end=end, text=f"{key}: {document.text[start : edit.start]}{variable}")
