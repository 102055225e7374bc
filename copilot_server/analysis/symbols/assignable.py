"""This module says whether a value can be passed where a type is wanted, as far as declarations and literals show."""

import re
from typing import TYPE_CHECKING

from copilot_server.analysis.languages.expressions import CALLS
from copilot_server.analysis.symbols.classes import Type
from copilot_server.analysis.symbols.nodes import field, holder_of, last_name, parts, receiver_of
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

# Each sort of plain value, with the names of its types and of the functions that make one, and with its literals.
_SORTS = {
    "text": (r"[sS]tr(?:ing)?|CharSequence|input|Sprintf?|Itoa|to_?[sS]tring|strip|trim", r"[fr]?[\"'`]"),
    "number": (r"u?int\d*|float\d*|[iuf](?:\d+|size)|[nN]umber|[dD]ouble|[lL]ong|Integer|len|parseInt", r"-?\d"),
    "truth": (r"bool|[bB]oolean", r"(?:[tT]rue|[fF]alse)$"),
    "bytes": (r"bytes", r"b[\"']"),
    "list": (r"(?:Array|Linked)?[lL]ist|Array|Vec|Sequence|Iterable|Collection|tuple|split|sorted", r"\["),
    "map": (r"[dD]ict|\w*Map(?:ping)?|Record", r"\{(?:\}|[\"'])"),
}
_LITERAL = re.compile(r'"[^"]*"|-?\d[\w.]*|true|false')
_ANYTHING = re.compile(r"[A-Z]\d?|[aA]ny|[oO]bject|unknown")
_WIDTH = re.compile(r"u?int\d*|float\d+|[iuf](?:\d+|size)")  # Go and Rust convert none of these to another
_DECIMAL = re.compile(r"float\d*|f\d+|[dD]ouble|-?\d*\.\d+")


def may_take(program: Program, declared: tuple[Syntax, "Node"], given: tuple[Syntax, "Node"]) -> bool:
    """Returns False if a variable or a member is known to be of another type than a parameter's declaration shows."""
    wanted, held = _declared(program, *declared), _held(program, *given)
    return not (wanted and held) or _fits(program, wanted, held)


def refuses_literal(type_name: str, value: str) -> bool:
    """Returns whether a type is text, a number or a truth value, and a literal is another of these three."""
    if not _LITERAL.fullmatch(value):
        return False
    return _sort(Type(type_name)) in {"text", "number", "truth"} - {_sort(Type(value))}


def compares_unlike_values(program: Program, syntax: Syntax, node: "Node") -> bool:
    """Returns whether a node is as `names == ""`, which compares a variable with a literal of another sort."""
    if node.child_count != 3 or node.children[1].type not in ("==", "!=", "===", "!=="):
        return False
    literal = Type(text_of(node.children[2], syntax.document))
    held = _LITERAL.fullmatch(literal.name) and _held(program, syntax, node.children[0])
    return bool(held and _sort(held) not in ("", _sort(literal)))


def kind_of_receiver(program: Program, syntax: Syntax, member: "Node") -> str:
    """Returns what stands before a member's name: a sort such as "text", or a class of the project that lacks it.

    The result is empty if the receiver's type is unknown, or if its class may have the member.
    """
    held = (receiver := receiver_of(member)) and _held(program, syntax, receiver)
    if not held or not held.node:
        return _sort(held) if held else ""
    return held.name if program.is_closed(held) and not program.definition(syntax, member) else ""


def _declared(program: Program, syntax: Syntax, holder: "Node") -> Type | None:
    """Returns the type that a declaration names, or else that of its value if the value shows it."""
    if (annotation := field(holder, "type")) and text_of(annotation, syntax.document) != "var":
        return program.type_of(syntax, annotation)
    value = field(holder, "value", "right") or field(field(holder, "declarator"), "value")
    if value and value.type == "expression_list":
        value = parts(value)[0] if len(parts(value)) == 1 else None
    found, text = program.type_of(syntax, value), text_of(value, syntax.document)
    if value and found and (found.node or found.element or _sort(found) or value.type not in (*CALLS, "identifier")):
        return found if found.node or _sort(found) or "composite" in value.type else None
    is_literal = value and ("string" in value.type or not value.type.endswith(("expression", "operator", "call")))
    return Type(text) if is_literal and _sort(Type(text)) else None


def _held(program: Program, syntax: Syntax, value: "Node") -> Type | None:
    symbol = (name := last_name(value)) and program.definition(syntax, name)
    if not symbol or symbol.module is not None:
        return None
    holder = holder_of(symbol.name)
    if holder.type.startswith(("for_", "range_", "enhanced_for")) or "pattern" in holder.type:
        found = program.type_of(syntax, value)
        return found if found and (found.node or _sort(found)) else None
    return _declared(program, symbol.syntax, holder)


def _sort(kind: Type) -> str:
    """Returns "text", "number" or the like, or nothing for any other type."""
    word = re.split(r"\.|::", kind.name)[-1]
    if kind.node:
        return ""
    if kind.element and not word:
        return "map" if kind.is_map else "list"
    found = (sort for sort, (types, start) in _SORTS.items() if re.fullmatch(types, word) or re.match(start, kind.name))
    return next(found, "")


def _fits(program: Program, wanted: Type, held: Type) -> bool:
    names = [re.split(r"\.|::", each.name)[-1] for each in (wanted, held)]
    if wanted.node and wanted.syntax and wanted.node.type == "union_type":
        sides = (program.type_of(wanted.syntax, each) for each in parts(wanted.node))
        return any(not each or _fits(program, each, held) for each in sides)
    if any(_ANYTHING.fullmatch(each.name) and not each.node for each in (wanted, held)):
        return True
    if _sort(wanted) != _sort(held):
        return False
    if _sort(wanted) == "number":
        is_narrowed = _DECIMAL.fullmatch(held.name) and re.fullmatch(r"u?int\d*|[iu]\w+|long", wanted.name)
        return not is_narrowed and (names[0] == names[1] or not all(map(_WIDTH.fullmatch, names)))
    if not _sort(wanted) and wanted.node and held.node:
        body = field(wanted.node, "type") or wanted.node
        return any(each.name == wanted.name for each in program.lineage(held)) or body.type == "interface_type"
    if not _sort(wanted) and not any(each.name.endswith(names[0]) for each in program.lineage(held)):
        return False
    return not (wanted.element and held.element) or _fits(program, wanted.element, held.element)
