"""This module answers small questions about a syntax tree's nodes, in the same way for every grammar."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from copilot_server.analysis.languages.expressions import CALLS, DECLARATORS, DOTS, GENERICS
from copilot_server.analysis.symbols.occurrences import entries
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_PACKAGE = re.compile(r"^package ([\w.]+)", re.MULTILINE)


def field(node: "Node | None", *names: str) -> "Node | None":
    """Returns the child in the first of these fields that the node has."""
    return next(filter(None, map(node.child_by_field_name, names)), None) if node else None


def parts(node: "Node | None") -> list["Node"]:
    """Returns the named children, without comments."""
    return [child for child in node.named_children if not child.is_extra] if node else []


def ancestors(node: "Node") -> Iterator["Node"]:
    """Yields the nodes around this one, the nearest first."""
    while parent := node.parent:
        yield (node := parent)


def receiver_of(name: "Node") -> "Node | None":
    """Returns what stands before the dot, arrow or `::` that stands before a name."""
    dot = _before(name)
    if dot is None or (parent := name.parent) is None:
        return None
    if dot.type == "->" and not parent.type.startswith(("field_expression", "member_")):
        return None
    return _before(dot) if dot.type in DOTS or parent.type == "method_index_expression" else None


def last_name(node: "Node") -> "Node | None":
    """Returns the name that an expression ends in: `c` of `c`, `a.b.c` and `a::c<T>`."""
    inner = parts(node)
    if not inner:
        return node
    if node.type in GENERICS:
        return last_name(inner[0])
    return last_name(inner[-1]) if receiver_of(inner[-1]) or node.type in ("variable_name", "dotted_name") else None


def callee_of(call: "Node") -> "Node | None":
    """Returns the name that a call calls."""
    callee = field(call, "function", "constructor", "name", "method", "type") or next(iter(parts(call)), None)
    return last_name(callee) if callee and call.type in CALLS else None


def call_of(argument: "Node") -> "Node | None":
    """Returns the call that has this node as an argument, or as the keyword of one."""
    return next((node for _, node in zip(range(4), ancestors(argument), strict=False) if node.type in CALLS), None)


def _before(node: "Node") -> "Node | None":
    before = node.prev_sibling
    while before and (before.is_extra or before.type == "type_arguments"):
        before = before.prev_sibling
    return before


def holder_of(target: "Node") -> "Node":
    """Returns the declaration or the assignment in which a name or a pattern is given a type or a value."""
    node = target.parent if receiver_of(target) and target.parent else target
    for node in ancestors(node):  # noqa: B020
        if (
            node.type not in DECLARATORS
            or field(node, "type")
            or (node.type == "variable_declarator" and (node.parent or node).type in ("lexical_declaration",))
        ):
            break
    return node


def callable_of(name: "Node") -> "Node":
    """Returns the function that a definition is, or that it holds."""
    node = name.parent or name
    value = field(node, "value") or next(iter(parts(field(node, "type"))), None)
    is_held = value is not None and value.type in ("arrow_function", "function_expression", "function_type")
    return value if value and is_held else holder_of(name) if node.type == "function_declarator" else node


def decorators_of(syntax: Syntax, function: "Node") -> str:
    """Returns the text of a Python function's decorators."""
    holder = function.parent or function
    return syntax.document.text[holder.start_byte : function.start_byte] if field(holder, "definition") else ""


def function_of(syntax: Syntax, node: "Node") -> "Node | None":
    """Returns the nearest function around a node."""
    return next((each for each in ancestors(node) if each.type in entries(syntax.grammar, "functions")), None)


def word_of(syntax: Syntax, name: "Node") -> str:
    """Returns a name without its sigil, or "" for what is no name."""
    found = re.fullmatch(rf"[#@:$]*?({syntax.grammar.word})", text_of(name, syntax.document))
    return found[1] if found else ""


def is_inside_a_definition(syntax: Syntax, offset: int) -> bool:
    """Returns whether an offset lies in a function or class at the top of a file, and not in its name. It is quick."""
    statement = syntax.tree.root_node.first_child_for_byte(offset) if syntax.tree else None
    node = field(statement, "declaration", "definition") or statement
    name = field(node, "name") if field(node, "body") else None
    return name is not None and name.start_byte != offset


def is_import(node: "Node") -> bool:
    """Returns whether a node is a whole statement that imports or exports."""
    return node.type.startswith(("import", "use_", "export_")) and node.type.endswith(
        ("statement", "declaration", "import", "_spec")
    )


def has_alias(name: "Node") -> bool:
    """Returns whether it is as `name` in `import name as other`."""
    return field(name.parent, "alias") not in (None, name) and field(name.parent, "name") == name


def package_of(syntax: Syntax) -> str:
    """Returns the name in a file's `package` line, if it has one."""
    return found[1] if (found := _PACKAGE.search(syntax.document.text)) else ""


def required_module(syntax: Syntax, name: "Node") -> str | None:
    """Returns the module if the name is declared as in `const { name } = require("module")`."""
    holder = name.parent
    while holder and holder.type in ("pair_pattern", "object_pattern"):
        holder = holder.parent
    value = text_of(field(holder, "value"), syntax.document) if holder and holder.type == "variable_declarator" else ""
    return found[1] if (found := re.fullmatch(r"(?:require|await import)\(['\"]([^'\"]+)['\"]\)", value)) else None
