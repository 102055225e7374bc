"""The check of an edit by the document that it leaves: it may not bring a fault that the code did not have."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.repeats.pitfalls import moves_a_value, rebinds_this, regroups
from copilot_server.analysis.next_edit.undefined import FREE_WORD
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.assignable import compares_unlike_values, kind_of_receiver
from copilot_server.analysis.symbols.occurrences import DECLARING, Occurrence, entries
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.syntax import Syntax, text_of
from copilot_server.analysis.text import IDENTIFIER, changed_span

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_WORDS = 60  # of the edited lines
_MAX_NODE_CHARS = 2000
# Nodes of which no two siblings may have the same first word, and those of which no two may be the same.
_KEYED = re.compile(r"pair$|keyword_argument|keyed_element|field_initializer|shorthand_property|(?:jsx_)?attribute$")
_UNIQUE = re.compile(r"splat|spread|decorator|annotation$|attribute_item|import|use_decl|modifier|specifier")
_KEY = re.compile(r"""["']?([^\s:="']+)""")
_TYPE_IMPORT = re.compile(r"import type\b")
_CASE = re.compile(r"case\s[^\n:]+")
_CONSTANT = re.compile(r"\b(?:const|final|readonly|val)\b[^*=({]*$")  # before a declared name
_WRITE = re.compile(r"assignment\w*\.left|update_expression|(?:inc|dec)_statement|for_in_statement.left")
_ON_THE_WAY_TO_A_WRITE = re.compile(r".*pattern|expression_list|member_expression.property|field_access.field")
# What a function of any language may hold only if its header matches.
_NEEDS = (r"\bawait\b", r"\basync\b"), (r"\bthis\.", r"^(?!.*\bstatic\b)")
_LOOP = re.compile(r"(?:for|while|do|loop|switch|select|foreach|repeat)_|enhanced_for|expression_switch|type_switch")


def breaks(workspace: Workspace, edit: NextEdit) -> bool:
    """Returns whether the edit brings a syntax error, a duplicate, a lost declaration or another such fault."""
    before, after = workspace.document, edited(workspace.document, edit)
    if not (syntax := workspace.syntax(before)).tree:
        return False
    if rebinds_this(syntax, edit) or moves_a_value(syntax, edit) or regroups(syntax, workspace.syntax(after), edit):
        return True
    first, old_end, new_end = changed_span(before.text[edit.start : edit.end], edit.text)
    start = before.offset(before.row(edit.start + first))
    sides = [
        (document, (start, document.offset(document.row(edit.start + max(end - 1, first)) + 1)))
        for document, end in ((before, old_end), (after, new_end))
    ]
    old_words, new_words = (_set_in(workspace, *side) for side in sides)
    is_renaming = bool(new_words - old_words and old_words - new_words)  # the rename rule goes on from there
    removes_mut = "mut" in IDENTIFIER.findall(before.text[edit.start : edit.end])
    was, now = (
        Counter(
            _tree_faults(workspace.program, workspace.syntax(document), (before.offset(before.row(start) - 1), span[1]))
        )
        + Counter({*_function_faults(workspace.program, workspace.syntax(document), edit.start + first, removes_mut)})
        + Counter(
            fault
            for word in (new_words if is_renaming else old_words | new_words)
            for fault in _name_faults(workspace, document, word, removes_mut, word in old_words & new_words)
        )
        for document, span in sides
    )
    return bool(now - was)


def edited(document: Document, edit: NextEdit) -> Document:
    """Returns the document that an edit leaves."""
    return Document(document.path, edit.applied(document.text), document.language_id)


def reach(workspace: Workspace, document: Document, word: str, start: int, end: int) -> str:
    """Returns what the first use of a word in a span means, or "" if the span has none.

    That is a "local" name, a "member", the file's own "variable", another name of the "file", or "none".
    """
    names = workspace.names(document, word)
    use = next((each for each in names.within((start, end)) if each.role == "uses"), None)
    if not use or not (binding := names.binding(use)):
        return ""
    if binding.owner:
        return "member"
    found = [each for each in names.within(binding.span) if each.role in DECLARING and names.binding(each) == binding]
    for each in found:
        is_assigned_here = any(
            node.byte_range[0] <= each.start < node.byte_range[1] and step.endswith((".right", ".value"))
            for node, step in use.path
        )
        is_set_above = each.start < use.start and not is_assigned_here
        if each.role != "variables" or each.function != use.function or is_set_above:
            return "local" if binding.span else "variable" if each.role in ("variables", "hoisted") else "file"
    return "none"


def class_meant(workspace: Workspace, document: Document, word: str, start: int, end: int) -> str:
    """Returns the name of the class that `Self` or `cls` means in a span, or "none". Any other word gives ""."""
    syntax, at = workspace.syntax(document), document.text.find(word, start, end)
    if word not in ("Self", "cls") or at < 0 or not (path := syntax.path(at)):
        return ""
    owner = workspace.program.enclosing_class(syntax, path[0].node)
    return (owner and owner.name) or "none"


def receiver_kind(workspace: Workspace, document: Document, word: str, start: int, end: int) -> str:
    """Returns `kind_of_receiver` for the first use of a member in a span, or "" if the span has none."""
    names = workspace.names(document, word)
    use = next((each for each in names.within((start, end)) if each.role == "accesses"), None)
    return kind_of_receiver(names.program, names.syntax, use.path[0].node) if use else ""


def _tree_faults(program: Program, syntax: Syntax, span: tuple[int, int]) -> Iterator[str]:
    """Yields the file's syntax errors, and what is doubled or out of place in the nodes that touch the span."""
    document, pending = syntax.document, [(syntax.tree.root_node, False)] if syntax.tree else []
    while pending:
        node, in_loop = pending.pop()
        if node.is_error or node.is_missing:
            yield "syntax"
        children = [each for each in node.children if not each.is_extra or each.is_error]
        is_near = node.start_byte < span[1] and span[0] < node.end_byte
        in_loop = bool(in_loop or _LOOP.match(node.type)) and node.type not in entries(syntax.grammar, "functions")
        near = [each for each in children if each.start_byte < span[1] and span[0] < each.end_byte]
        pending += [(each, in_loop) for each in children if each.has_error or (each.child_count and each in near)]
        if not is_near:
            continue
        keys = [key for each in children if (key := _key(each, node, document))]
        yield from ["duplicate"] * (len(keys) - len(set(keys)))
        for each in near:
            text = document.text[each.start_byte : min(each.end_byte, each.start_byte + _MAX_NODE_CHARS)]
            if re.match(syntax.grammar.illegal, f"{node.type} {each.type} {text}"):
                yield "illegal"
        if compares_unlike_values(program, syntax, node):
            yield "never equal"
        if node.type in ("break_statement", "continue_statement") and not in_loop:
            yield "no loop"
        if any(each.type == "block" and each.start_byte == each.end_byte for each in children):
            yield "empty block"
        if node.type in ("argument_list", "parameters"):
            kinds = [each.type for each in node.named_children if not each.is_extra]
            for one, other in pairwise(kinds):
                if re.search("keyword_arg|default", one) and not re.search("keyword|default|splat|separator", other):
                    yield "out of order"


def _key(node: "Node", parent: "Node", document: Document) -> str | None:
    """Returns what a node may not share with a sibling."""
    is_operand = re.match(r"binary_|boolean_|comparison_|assignment", parent.type) and node.is_named
    is_operand = is_operand and not (
        parent.parent and parent.parent.type.startswith(("tuple", "array"))
    )  # Rust's macros
    if is_operand or _UNIQUE.search(node.type) or parent.type in ("modifiers", "use_list"):
        return document.text[node.start_byte : node.end_byte] if node.type != "," else None
    if _KEYED.search(node.type) and (node.type != "attribute" or parent.type.endswith("_tag")):
        return key[1] if (key := _KEY.match(text_of(node, document))) else None
    if node.type == "match_arm":
        return text_of(node.child_by_field_name("pattern"), document)
    return case[0] if (case := _CASE.match(document.text, node.start_byte, node.end_byte)) else None


def _function_faults(program: Program, syntax: Syntax, offset: int, removes_mut: bool) -> Iterator[str]:
    """Yields what the function around an offset holds though its header does not allow it, such as `await`.

    One that has such a fault already is being changed, so more of the same do not count.
    """
    document, functions = syntax.document, entries(syntax.grammar, "functions")
    function = next((node for node, _ in syntax.path(offset) if node.type in functions), None)
    if function and (body := function.child_by_field_name("body")):
        header = document.text[function.start_byte : body.start_byte]
        if _calls_itself(function, header, text_of(body, document), document):
            yield "calls itself"
        if syntax.grammar.open_classes and "static" in header.split() and _uses_an_instance(program, syntax, body):
            yield "no instance"
        needs = [*_NEEDS, *syntax.grammar.needs]
        if removes_mut and syntax.grammar.mutation:
            needs.append((syntax.grammar.mutation.format("self"), r"^(?!.*&self\b)"))
        for use in (use for use, allowing in needs if not re.search(allowing, header, re.DOTALL)):
            found = re.compile(use).finditer(document.text, body.start_byte, body.end_byte)
            yield from (use for each in found if syntax.kind(each.start() + 1) == "code")


def _uses_an_instance(program: Program, syntax: Syntax, body: "Node") -> bool:
    """Returns whether a body names, with no receiver, a field or a method of its class that is not static."""
    owner = program.enclosing_class(syntax, body)
    for word in islice(FREE_WORD.finditer(syntax.document.text, *body.byte_range), _MAX_WORDS) if owner else ():
        member, path = program.member(owner, word[0]), syntax.path(word.start())
        is_meant = member and path and program.definition(syntax, path[0].node) == member
        if member and is_meant and word[0][0].islower() and not program.has_modifier(member, "static"):
            return True
    return False


def _calls_itself(function: "Node", header: str, body: str, document: Document) -> bool:
    """Returns whether a body calls its own function, or reads its own property."""
    holders = [each for each in (function, function.parent) if each]
    named = function if function.child_by_field_name("name") or "body" in holders[-1].type else holders[-1]
    if not (name := re.escape(text_of(named.child_by_field_name("name"), document))):
        return False
    owner = holders[-1].parent
    receiver = re.match(r"func \((\w+) ", header)
    owner_name = owner and (owner.child_by_field_name("name") or owner.child_by_field_name("type"))
    own = filter(None, ("self", "this", "Self", "cls", receiver and receiver[1], text_of(owner_name, document)))
    call = r"\b" if document.grammar.is_dynamic else r"\("
    is_method = receiver or re.search(r"\bself\b", header) or function.type == "method_definition"
    bare = "" if is_method else rf"|(?<![\w.:]){name}\("
    return re.search(rf"\b(?:{'|'.join(map(re.escape, own))})(?:\.|::){name}{call}{bare}", body) is not None


def _set_in(workspace: Workspace, document: Document, span: tuple[int, int]) -> set[str]:
    """Returns the names that are declared or assigned in a span."""
    words = list(dict.fromkeys(IDENTIFIER.findall(document.text, *span)))[:_MAX_WORDS]
    found = (each for word in words for each in workspace.names(document, word).within(span))
    return {document.text[each.start : each.end] for each in found if each.role in DECLARING or is_write(each)}


def _name_faults(
    workspace: Workspace, document: Document, word: str, removes_mut: bool, is_kept: bool
) -> Iterator[str]:
    """Yields a name's faults, such as a use with no declaration. With `is_kept`, both sides of the edit set it."""
    names, groups = workspace.names(document, word), dict[object, list[Occurrence]]()
    for each in names.within(None):
        if each.role not in ("keywords", "keys", "labels") and (binding := names.binding(each)):
            groups.setdefault(binding, []).append(each)
    for group in groups.values():
        declarations = [each for each in group if names.declares(each)]
        if not declarations:
            yield from [f"undeclared {word}"] * len(group)
        if any(_excludes_others(each, document) for each in declarations):
            yield from [f"declared again {word}"] * (sum(each.role in DECLARING for each in declarations) - 1)
        if declarations and all(_TYPE_IMPORT.match(text_of(each.path[-2].node, document)) for each in declarations):
            yield from (f"no value {word}" for each in group if _is_value(each))
        if declarations and declarations[0].role == "variables":
            yield from (f"too early {word}" for each in group if _runs_before(each, declarations[0]))
            yield from [f"unread {word}"] * (is_kept and len(group) == 1 < len(groups))  # it hides what it used to set
        for declaration in (each for each in declarations if each.role in ("variables", "parameters")):
            yield from [f"constant {word}"] * _barred_writes(declaration, group, document, removes_mut)


def _runs_before(use: Occurrence, declaration: Occurrence) -> bool:
    """Returns whether a variable is read above its declaration, in the same function."""
    return use.role == "uses" and use.start < declaration.start and use.function == declaration.function


def _is_value(use: Occurrence) -> bool:
    """Returns whether TypeScript needs a name when the program runs."""
    is_erased = use.no_variable or any(step.name.startswith(("type_query", "export_specifier")) for step in use.path)
    return use.role == "uses" and not is_erased


def _excludes_others(declaration: Occurrence, document: Document) -> bool:
    """Returns whether its scope may hold no other declaration of the name."""
    if document.grammar.redeclares:
        return declaration.role == "definitions" or _has_twin(declaration, document)
    is_one_of_several = declaration.path[1].name == "expression_list" and declaration.path[1].node.child_count > 1
    return declaration.role in ("definitions", "imports", "parameters", "variables") and not is_one_of_several


def _has_twin(declaration: Occurrence, document: Document) -> bool:
    """Returns whether it is a parameter whose name another of its list has too."""
    holder = next((node for node, _ in declaration.path[1:4] if node.type.endswith("parameters")), None)
    words = [IDENTIFIER.findall(text_of(each, document))[:1] for each in holder.named_children] if holder else []
    return words.count([document.text[declaration.start : declaration.end]]) > 1


def _barred_writes(declaration: Occurrence, group: list[Occurrence], document: Document, removes_mut: bool) -> int:
    """Returns how often a variable is changed though it is declared as constant."""
    text, row = document.text, document.row(declaration.start)
    head, tail = text[document.offset(row) : declaration.start], text[declaration.end : document.offset(row + 1)]
    needs_mut = document.grammar.mutation
    if needs_mut:
        is_constant = not head.endswith("mut ") and not re.match(r": &(?:'\w+ )?mut ", tail)
    else:
        is_constant = bool(_CONSTANT.search(head) or re.match(r": (?:typing\.)?Final\b", tail))
    if not is_constant or (needs_mut and declaration.path[1].name.startswith("field_declaration")):
        return 0
    others = [each for each in group if each is not declaration]
    writes = [each for each in others if is_write(each)]
    if needs_mut and removes_mut:
        mutation = re.compile(needs_mut.format(re.escape(text[declaration.start : declaration.end])))
        rows = (document.row(each.start) for each in others)
        return len(writes) + sum(bool(mutation.search(document.lines(at, at + 2))) for at in rows)
    if not re.match(r"(?::[^=;]*)?;|\s*$", tail):  # it has a value
        return len(writes)
    if re.search(r"\bconst\b", head):
        return 1 + len(writes)
    later = [each for each in writes if not any(_is_constructor(node, document) for node, _ in each.path)]
    is_field = bool(declaration.scopes) and declaration.scopes[0].is_class
    return len(later) if is_field else max(len(later) - 1, 0)


def _is_constructor(node: "Node", document: Document) -> bool:
    return node.type == "constructor_declaration" or document.text.startswith("constructor(", node.start_byte)


def is_write(occurrence: Occurrence) -> bool:
    """Returns whether a name is assigned or counted up in this place."""
    step = next((name for _, name in occurrence.path[1:] if not _ON_THE_WAY_TO_A_WRITE.match(name)), "")
    return _WRITE.search(step) is not None
