"""This module says what one occurrence of a name is: a declaration, a use, a member's access or a mere label."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars import Grammar
from copilot_server.analysis.symbols.quoted import quoted_role
from copilot_server.analysis.symbols.syntax import Step, Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

DECLARING = ("definitions", "generics", "imports", "parameters", "variables", "hoisted", "assignments", "globals")
_ROLES = (*DECLARING, "links", "keywords", "keys", "labels")
_SCOPES = ("functions", "blocks", "classes", "open_classes")
# Read backwards from the name: `.`, `->` or `::`, and the word before it.
_ACCESS = re.compile(r"[$#]?\s*(?:\.(?!\.)[?!&]?|>-\??|::)\s*([\w$]*)")
_LUA_ACCESS = re.compile(r"(?:\.(?!\.)|:)(\w*)")
_RECEIVER_CHARS = 100
_MACRO_CHARS = 2000
_BEFORE_FUNCTION = {"java": ("::",), "bash": ("trap ",)}


class Scope(NamedTuple):
    node: "Node"
    kind: str  # one of `_SCOPES`
    horizon: int | None  # declarations from here on are not seen

    @property
    def is_class(self) -> bool:
        return self.kind.endswith("classes")


@dataclass
class Occurrence:
    start: int
    end: int
    path: list[Step]
    role: str  # one of `_ROLES`, "uses", "accesses", or "slots" for a string that names a member of its class
    scopes: list[Scope]  # innermost first, without the file's. A declaration is one of the first
    receiver: str | None  # the word before the dot of an access; empty for any other expression
    apart: bool
    no_variable: bool
    level: int = 0  # of the step in `path` that gives it its role
    is_shorthand: bool = False  # as in `{ name }`, where it is both a member and a variable

    @property
    def is_broken(self) -> bool:
        return any(step.name.startswith("ERROR") for step in self.path)


@cache
def entries(grammar: Grammar, *columns: str) -> dict[str, str]:
    """Returns each entry of these columns of a row, with its column."""
    return {entry: column for column in columns for entry in getattr(grammar, column).split()}


def occurrence_at(syntax: Syntax, grammar: Grammar, start: int, end: int) -> Occurrence | None:
    """Returns what the word in this span is, or None if it is no name."""
    path, text, language = syntax.path(start), syntax.document.text, syntax.document.language.name
    if len(path) < 2:
        return None
    if _is_name(syntax, grammar, path, start, end):
        role, level = _role(grammar, path)
    elif role := quoted_role(syntax.document, path, start, end):
        level = 0
    else:
        return None
    access = (_LUA_ACCESS if language == "lua" else _ACCESS).match(text[max(0, start - _RECEIVER_CHARS) : start][::-1])
    receiver = access[1][::-1] if access and _follows_operator(path, language) else None
    if path[0].name in ("instance_variable", "class_variable", "simple_symbol"):
        receiver = "self"
    role = _corrected(syntax, path, role, level, end)
    if receiver is not None and role not in ("imports", "labels", "keys"):
        role = "accesses"
    apart = path[1].name in entries(grammar, "apart") or text.endswith(_BEFORE_FUNCTION.get(language, ()), 0, start)
    no_variable = any(step.name in entries(grammar, "no_variable") for step in path[:2])
    if path[1].name == "token_tree":
        no_variable = text.startswith(("::", "!("), end)
    scopes = _scopes(grammar, path, role, level)
    return Occurrence(start, end, path, role, scopes, receiver, apart, no_variable, level, _is_shorthand(syntax, path))


def _is_shorthand(syntax: Syntax, path: list[Step]) -> bool:
    leaf, holder = path[0].node, path[1].node
    if holder.type == "token_tree" and (before := leaf.prev_sibling) and (after := leaf.next_sibling):
        is_struct = text_of(holder, syntax.document)[0] == "{" and text_of(holder.prev_sibling, syntax.document)[:1]
        return bool(is_struct and is_struct.isupper()) and before.type in ("{", ",") and after.type in (",", "}")
    if leaf.type == "hash_key_symbol":
        return holder.child_by_field_name("value") is None
    return any(step.name.startswith("shorthand_") for step in path[:2])


def _follows_operator(path: list[Step], language: str) -> bool:
    """Returns False where `->` starts a lambda's body or a return type, or a full stop is text or joins strings."""
    before = path[0].node.prev_sibling or path[1].node.prev_sibling if path[0].name != "preproc_arg" else path[0].node
    if before and before.type == "$":
        before = path[1].node.prev_sibling
    if before is None or before.is_extra or language == "bash" or (language, before.type) == ("php", "."):
        return False
    if path[0].name == "string_content":
        return language == "python"
    return before.type != "->" or (language in ("c", "cpp", "php") and path[1].node.type != "type_descriptor")


def _is_name(syntax: Syntax, grammar: Grammar, path: list[Step], start: int, end: int) -> bool:
    text, leaf, language = syntax.document.text, path[0], syntax.document.language.name
    if leaf.name.endswith("identifier") or leaf.name in entries(grammar, "leaves"):
        if path[1].name.startswith("jsx_") and path[1].name.endswith(".name") and text[start].islower():
            return False  # an HTML tag
        return leaf.node.end_byte == end and text[leaf.node.start_byte : start] in ("", "#", "@", "@@")
    match language, leaf.name:
        case "ruby", "simple_symbol":
            return len(path) > 2 and text_of(path[2].node, syntax.document).startswith("attr_")
        case "bash", "word":
            is_whole = (leaf.node.start_byte, leaf.node.end_byte) == (start, end)
            return is_whole and (path[1].name in entries(grammar, "apart") or text.endswith("trap ", 0, start))
        case "css", "property_name" | "plain_value":
            return text.startswith("--", start) or text_of(path[1].node, syntax.document).startswith("animation")
        case _, "preproc_arg":
            return text.count('"', leaf.node.start_byte, start) % 2 == 0
    return False


def _role(grammar: Grammar, path: list[Step]) -> tuple[str, int]:
    """Returns the role that the grammar's row gives a name, and the level of the step that says so."""
    roles = entries(grammar, *_ROLES)
    for level in range(1, len(path)):
        for length in (3, 2, 1):
            if role := roles.get("<".join(step.name for step in path[level : level + length])):
                return role, level
        if path[level].name not in entries(grammar, "patterns"):
            break
    return "uses", 0


def _corrected(syntax: Syntax, path: list[Step], role: str, level: int, end: int) -> str:
    """Returns the role, corrected where the steps alone cannot tell it."""
    document, leaf, node = syntax.document, path[0], path[level].node
    following = document.text[end : end + 20].lstrip()
    steps = " ".join(step.name for step in path[1:8])
    match document.language.name, role:
        case "ruby", "keywords" if _is_shorthand(syntax, path):
            return "uses"
        case _, "keywords" if not re.match(r"=(?!=)|:(?!:)", following):
            return "uses"
        case _, "imports" if re.match(r"as\b", following) or (following[:1] == "." and node.prev_sibling is None):
            return "labels"
        case "python", "imports" if leaf.node.prev_sibling and node.type == "dotted_name":
            return "labels"
        case "python", "variables" if node.type == "dotted_name" and node.child_count > 1:
            return "uses"
        case _, "uses" if steps.startswith("export_specifier") and path[3].node.child_by_field_name("source"):
            return "labels"
        case _, "variables" if node.type == "for_in_statement":
            return {"": "uses", "var": "hoisted"}.get(text_of(node.child_by_field_name("kind"), document), role)
        case "go", "variables" if node.type in ("range_clause", "receive_statement"):
            return role if any(child.type == ":=" for child in node.children) else "uses"
        case "go", "uses" if steps.startswith("type_elem") and "method_declaration.receiver" in steps:
            return "generics"
        case "rust", "uses" if steps.startswith(("token_tree", "assignment_expression.left tuple_expression")):
            return role if _is_macro_argument(document, path, end) else "labels"
        case "go", "keys" if _is_indexed(path[3].node, document):
            return "uses"
        case "c" | "cpp", "definitions" if node.type.endswith("_specifier") and not node.child_by_field_name("body"):
            return "uses"
        case "rust", "variables" | "parameters" if leaf.name == "field_identifier" and level > 1:
            return "keys"
        case "rust", "variables" if document.text[leaf.node.start_byte].isupper():
            return "uses"
        case "ruby", "assignments" if leaf.name == "constant":
            return "definitions"
        case "lua", "keys" if following[:1] != "=":
            return "uses"
        case "php", "assignments" if node.type == "foreach_statement" and re.match(r"as\b", following):
            return "uses"
        case "bash", "variables" if text_of(path[2].node, document).startswith(("export", "readonly")):
            return "globals"
        case "css", "globals" if leaf.name != "property_name":
            return "uses"
    return role


def _is_macro_argument(document: Document, path: list[Step], end: int) -> bool:
    """Returns False for a key among a macro's tokens, and for a name that they seem to declare."""
    text, word = document.text, re.escape(text_of(path[0].node, document))
    before = path[0].node.prev_sibling or path[1].node.prev_sibling
    if before and re.match(r",=[^=>]|[{,]:[^:]", before.type + text[end : end + 20].lstrip()):
        return False
    call = next((node for node, _ in path if node.type == "macro_invocation"), None)
    binds = rf"(?:[(,=] ?(?:move )?\||\b(?:let|for) )[\w&(, ]*?\b{word}\b|matches!\([^,]*,(?:(?! if )[^;])*?\b{word}\b"
    start = max(call.start_byte, end - _MACRO_CHARS) if call else end
    return not (word[0].islower() and re.search(binds, text[start:end]))


def _is_indexed(literal: "Node", document: Document) -> bool:
    """Returns whether a Go literal is a map or an array, whose keys are expressions."""
    depth, holder = 0, literal.parent
    while holder and holder.type != "composite_literal":
        depth, holder = depth + (holder.type == "literal_value"), holder.parent
    kind = holder.child_by_field_name("type") if holder else None
    for _ in range(depth):
        kind = kind and (kind.child_by_field_name("value") or kind.child_by_field_name("element"))
    name = text_of(kind, document)
    return name.startswith(("map[", "[")) or any(f"type {name} {each}" in document.text for each in ("map[", "["))


def _scopes(grammar: Grammar, path: list[Step], role: str, level: int) -> list[Scope]:
    """Returns the scopes around a name, innermost first."""
    kinds, outside = entries(grammar, *_SCOPES), entries(grammar, "outside")
    scopes: list[Scope] = []
    horizon = None
    for index, (node, name) in enumerate(path[1:-1], 1):
        kind = kinds.get(node.type)
        is_outside = name in outside or name.removeprefix(node.type) in outside
        if is_outside and (role not in DECLARING or (scopes and not grammar.ordered)):
            horizon = node.start_byte
        if horizon is not None and kind in ("functions", "classes") and not grammar.ordered:
            horizon = None  # a default or a base class is read in the scope around
            continue
        above = path[index + 1].name.partition(".")
        is_body = above[2] == "body" and kinds.get(above[0]) == "functions"  # one scope with the parameters
        if kind and not is_body and not (role == "definitions" and index == level):
            scopes.append(Scope(node, kind, horizon))
            horizon = None
    if role == "hoisted":
        return list(dropwhile(lambda scope: scope.kind != "functions", scopes))
    if path[level].name == "infer_type":
        return list(dropwhile(lambda scope: scope.node.type != "conditional_type", scopes))
    if role == "parameters" and not (scopes and scopes[0].kind in ("functions", "blocks")):
        return [Scope(path[level].node, "functions", None), *scopes]  # of a prototype
    return scopes
