"""This module says what one occurrence of a name is: a declaration, a use, a member's access or a mere label."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.languages.expressions import NAMESPACE
from copilot_server.analysis.languages.grammars.base import Grammar, Step, Word
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

DECLARING = ("definitions", "generics", "imports", "parameters", "variables", "hoisted", "assignments", "globals")
_ROLES = (*DECLARING, "links", "keywords", "keys", "labels")
_SCOPES = ("functions", "blocks", "classes", "open_classes")
_RECEIVER_CHARS = 100


class Scope(NamedTuple):
    node: "Node"
    kind: str  # one of `_SCOPES`
    horizon: int | None  # declarations from here on are not seen

    @property
    def is_class(self) -> bool:
        return self.kind.endswith("classes")

    @property
    def is_namespace(self) -> bool:
        return self.node.type == "statement_block" and (self.node.parent or self.node).type == NAMESPACE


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
    until: int | None = None  # where a declaration's sight ends, if that is before the end of its scope

    @property
    def macro(self) -> "Node | None":
        """Returns the call of a Rust macro that may declare this name or use it, if its tokens do not tell."""
        after = self.path[0].node.next_sibling
        calls = (node for node, _ in self.path if node.type in ("macro_invocation", "tuple_expression"))
        return next(calls, None) if self.role == "labels" and not (after and after.type == ":") else None

    @property
    def function(self) -> "Node | None":
        """Returns the nearest function around it."""
        return next((scope.node for scope in self.scopes if scope.kind == "functions"), None)

    @property
    def namespace(self) -> "Node | None":
        """Returns the TypeScript namespace of which this declares a member."""
        is_declared = self.role in ("definitions", "variables", "hoisted") and self.scopes
        return self.scopes[0].node.parent if is_declared and self.scopes[0].is_namespace else None

    @property
    def is_broken(self) -> bool:
        return any(step.name.startswith("ERROR") for step in self.path)


@cache
def entries(grammar: Grammar, *columns: str) -> dict[str, str]:
    """Returns each entry of these columns of a row, with its column."""
    return {entry: column for column in columns for entry in getattr(grammar, column).split()}


def occurrence_at(syntax: Syntax, start: int, end: int) -> Occurrence | None:
    """Returns what the word in this span is, or None if it is no name."""
    path, text, grammar = syntax.path(start), syntax.document.text, syntax.grammar
    if len(path) < 2:
        return None
    word = Word(text, start, end, path)
    if is_name := _is_name(grammar, word):
        role, level = _role(grammar, path)
        role = _corrected(grammar, word, role, level)
    elif role := grammar.quoted_role(word):
        level = 0
    else:
        return None
    access = grammar.access.match(text[max(0, start - _RECEIVER_CHARS) : start][::-1])
    is_access = access and (_follows_operator(grammar, path) if is_name else role == "accesses")
    receiver = access[1][::-1] if access and is_access else None
    if path[0].name in ("instance_variable", "class_variable", "simple_symbol"):
        receiver = "self"
    if receiver is not None and role not in ("imports", "labels", "keys"):
        role = "accesses"
    apart = path[1].name in entries(grammar, "apart") or grammar.is_apart(word)
    no_variable = any(step.name in entries(grammar, "no_variable") for step in path[:2])
    if path[1].name == "token_tree" or (grammar.has_paths and text.startswith(("::*", "::{"), end)):
        no_variable = text.startswith(("::", "!("), end)
    scopes = _scopes(grammar, path, role, level)
    is_shorthand, until = _is_shorthand(syntax, path), grammar.seen_until(word) if role == "variables" else None
    return Occurrence(start, end, path, role, scopes, receiver, apart, no_variable, level, is_shorthand, until)


def _is_shorthand(syntax: Syntax, path: list[Step]) -> bool:
    leaf, holder = path[0].node, path[1].node
    if holder.type == "token_tree" and (before := leaf.prev_sibling) and (after := leaf.next_sibling):
        is_struct = text_of(holder, syntax.document)[0] == "{" and text_of(holder.prev_sibling, syntax.document)[:1]
        return bool(is_struct and is_struct.isupper()) and before.type in ("{", ",") and after.type in (",", "}")
    if leaf.type == "hash_key_symbol":
        return holder.child_by_field_name("value") is None
    return any(step.name.startswith("shorthand_") for step in path[:2])


def _follows_operator(grammar: Grammar, path: list[Step]) -> bool:
    """Returns False where `->` starts a lambda's body or a return type, or a full stop is text or joins strings."""
    before = path[0].node.prev_sibling or path[1].node.prev_sibling if path[0].name != "preproc_arg" else path[0].node
    if before and before.type == "$":
        before = path[1].node.prev_sibling
    if before is None or before.is_extra or before.type == grammar.no_access:
        return False
    return before.type != "->" or path[1].node.type != "type_descriptor"


def _is_name(grammar: Grammar, word: Word) -> bool:
    text, start, end, (leaf, holder, *_) = word
    if not leaf.name.endswith("identifier") and leaf.name not in entries(grammar, "leaves"):
        return grammar.is_name(word)
    if holder.name.startswith("jsx_") and holder.name.endswith(".name") and text[start].islower():
        return False  # an HTML tag
    return leaf.node.end_byte == end and text[leaf.node.start_byte : start] in ("", "#", "@", "@@")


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


def _corrected(grammar: Grammar, word: Word, role: str, level: int) -> str:
    """Returns the role, corrected where the steps alone cannot tell it."""
    if role == "keywords" and not re.match(r"=(?!=)|:(?!:)", word.following):
        return "uses"
    is_first = role == "imports" and word.following[:1] == "." and word.path[level].node.prev_sibling is None
    if is_first or (role == "imports" and re.match(r"as\b", word.following)):
        return "labels"
    return grammar.corrected(word, role, level)


def _scopes(grammar: Grammar, path: list[Step], role: str, level: int) -> list[Scope]:
    """Returns the scopes around a name, innermost first."""
    kinds, outside = entries(grammar, *_SCOPES), entries(grammar, "outside")
    scopes: list[Scope] = []
    horizon = None
    for index, (node, name) in enumerate(path[1:-1], 1):
        kind = kinds.get(node.type) or kinds.get(f"{node.type}<{path[index + 1].node.type}")
        is_outside = name in outside or name.removeprefix(node.type) in outside
        if is_outside and (role not in DECLARING or (scopes and not grammar.ordered)):
            horizon = node.start_byte
        is_read_outside = horizon is not None and kind in ("functions", "classes") and not grammar.ordered
        if is_read_outside and not node.child_by_field_name("type_parameters"):
            horizon = None  # a default or a base class is read in the scope around
            continue
        above = path[index + 1].name.partition(".")
        is_body = above[2] == "body" and kinds.get(above[0]) == "functions"  # one scope with the parameters
        if kind and not is_body and not (role == "definitions" and index == level):
            scopes.append(Scope(node, kind, horizon))
            horizon = None
    if role == "hoisted":
        return list(dropwhile(lambda scope: scope.kind != "functions" and not scope.is_namespace, scopes))
    if path[level].name == "infer_type":
        return list(dropwhile(lambda scope: scope.node.type != "conditional_type", scopes))
    if role == "parameters" and not (scopes and scopes[0].kind in ("functions", "blocks")):
        return [Scope(path[level].node, "functions", None), *scopes]  # of a prototype
    return scopes
