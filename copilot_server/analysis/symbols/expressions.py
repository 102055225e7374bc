"""This module finds the type of an expression, and the type that an annotation names."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from copilot_server.analysis.languages import expressions as forms
from copilot_server.analysis.symbols.classes import Type, doubted
from copilot_server.analysis.symbols.definitions import remembered
from copilot_server.analysis.symbols.nodes import (
    ancestors,
    callable_of,
    callee_of,
    decorators_of,
    field,
    function_of,
    holder_of,
    last_name,
    parts,
    receiver_of,
    word_of,
)
from copilot_server.analysis.symbols.occurrences import entries
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

    from copilot_server.analysis.symbols.program import Program

RESULTS = ("return_type", "result", "returns", "type")
_MAX_NAME_CHARS = 80
_WRAPPING = re.compile(r"@(?!\S*(?:property|method|fixture))")  # such a decorator may change the result
_RETURN = re.compile(r"\breturn\b")


@remembered
def type_of(program: "Program", syntax: Syntax, node: "Node | None") -> Type | None:
    """Returns the type of an expression, such as a receiver, or the type that an annotation names."""
    if node is None:
        return None
    kind, inner, text = node.type, parts(node), text_of(node, syntax.document)
    if kind in forms.SUPER or text == "super()" or (kind, text) == ("relative_scope", "parent"):
        own = program.enclosing_class(syntax, node)
        return next(iter((own and program.bases(own)) or ()), None)
    if kind in (*forms.SELF, "this_type", "relative_scope", "this_expression") or text in ("Self", "$this"):
        return program.enclosing_class(syntax, node)
    if kind == "field_access" and inner[-1].type == "this":  # Java's `Outer.this`
        return program.type_of(syntax, inner[0])
    if kind in forms.TYPED:
        return program.type_of(syntax, field(node, "type", "name"))
    if kind == "await_expression" and inner:
        return (awaited := program.type_of(syntax, inner[0])) and replace(awaited, is_wrapped=False)
    if kind in forms.TRANSPARENT and inner:
        return None if text.startswith(("!", "<-", "typeof (")) else program.type_of(syntax, inner[-1])
    if kind in forms.CALLS:
        return result_of(program, syntax, node)
    if kind in forms.ARRAYS:
        element = program.type_of(syntax, field(node, "element", "value") or inner[0])
        return Type("", element=element, is_map=kind == "map_type")
    if kind in forms.LISTS:
        return Type("", element=_agreed(program, syntax, inner))
    if kind in forms.GENERICS or (kind == "subscript" and not element_of(program, syntax, inner[0])):
        return _generic(program, syntax, inner)
    if kind == "try_expression":
        return element_of(program, syntax, inner[0]) or doubted(program.type_of(syntax, inner[0]), False)
    if kind in forms.SUBSCRIPTS:
        is_slice = inner[-1].type in ("slice", "range_expression")
        is_pointer = syntax.grammar.has_prototypes and not syntax.grammar.overloads  # C's has its values' type
        return program.type_of(syntax, inner[0]) if is_slice or is_pointer else element_of(program, syntax, inner[0])
    if kind in forms.UNIONS and (kind != "binary_operator" or node.children[1].type == "|"):
        condition = field(node, "condition") or (inner[1] if kind == "conditional_expression" else None)
        agreed = _agreed(program, syntax, [each for each in inner if each != condition])
        return agreed or (Type("", syntax, node) if kind == "union_type" else None)
    if kind == "string" and (node.parent or node).type in ("type", "subscript"):
        return _quoted(program, syntax, text[1:-1].removesuffix(" | None"))
    if kind == "function_type":
        return Type("", syntax, node)
    if kind in forms.LITERALS and (expected := program.literal_type(syntax, node)):
        return expected
    if kind.endswith("_specifier") and not field(node, "body"):
        return program.type_of(syntax, field(node, "name"))
    if own := program.as_class(syntax, node):
        return own
    if not (name := last_name(node)) or not (word := word_of(syntax, name)):
        return None
    if kind == "identifier" and (checked := _checked(syntax, node, text)):
        return program.type_of(syntax, checked)
    if text in ("exports", "module.exports") and syntax.document.language.imports.exports:
        return Type("exports", syntax, [*ancestors(node)][-1])
    if (symbol := program.definition(syntax, name)) and symbol.module is None:
        if (switch := holder_of(symbol.name)).type == "type_switch_statement":
            cases = (each for each in ancestors(node) if each.parent == switch)
            return _agreed(program, syntax, next(cases, switch).children_by_field_name("type"))
        return program.type_of_symbol(symbol)
    if word in forms.SELF and syntax.grammar.has_open_objects:
        return program.enclosing_class(syntax, node)
    return program.type_of(syntax, receiver_of(name)) if word == "prototype" else Type(text, is_certain=False)


def _checked(syntax: Syntax, name: "Node", word: str) -> "Node | None":
    """Returns the class that a condition around a variable asks it to be of, as `isinstance(word, A)` does."""
    text, inner = syntax.document.text, name
    for outer in ancestors(name) if f"{word} instanceof " in text or f"isinstance({word}," in text else ():
        is_and = text_of(field(outer, "operator"), syntax.document) in ("&&", "and")
        is_guarded = inner == field(outer, "right" if is_and else "consequence")
        conditions = [field(outer, "left" if is_and else "condition")] if is_guarded else []
        for each in filter(None, conditions):
            operator = text_of(field(each, "operator"), syntax.document)
            is_call = text_of(field(each, "function"), syntax.document) == "isinstance"
            sides = parts(field(each, "arguments") if is_call else each)
            if operator in ("&&", "and") or each.type == "parenthesized_expression":
                conditions += sides
            elif (is_call or operator == "instanceof") and sides[1:] and text_of(sides[0], syntax.document) == word:
                is_set = re.search(rf"\b{re.escape(word)} (?:=|in|of|=>) ", text[each.end_byte : name.start_byte])
                return None if is_set else sides[1]
        if outer.type in entries(syntax.grammar, "functions"):
            break
        inner = outer
    return None


def _quoted(program: "Program", syntax: Syntax, text: str) -> Type | None:
    """Returns the type that a quoted annotation names, such as `A`, `module.A` or `list[A]`."""
    outer, _, inner = text.removesuffix("]").partition("[")
    if inner and outer in (*syntax.grammar.containers.wrappers, *syntax.grammar.containers.lists) and "[" not in inner:
        found = _quoted(program, syntax, inner)
        return Type(outer, element=found) if outer in syntax.grammar.containers.lists else found
    first, *steps = outer.split(".")
    symbol = program.in_file(syntax, None, first) if first.isidentifier() else None
    for step in filter(str.isidentifier, steps):
        symbol = symbol and program.inside(symbol, step)
    return program.type_of_symbol(symbol) if symbol else None


def element_of(program: "Program", syntax: Syntax, node: "Node | None") -> Type | None:
    return (holder := program.type_of(syntax, node)) and doubted(holder.element, holder.is_certain)


def _generic(program: "Program", syntax: Syntax, inner: list["Node"]) -> Type | None:
    base, library = program.type_of(syntax, inner[0]), syntax.grammar.containers
    word = word_of(syntax, last_name(inner[0]) or inner[0])
    arguments = parts(inner[-1]) if inner[-1].type.endswith(("arguments", "parameter", "list")) else inner[1:]
    is_alias = base and base.node and base.node.type == "intersection_type" and word in library.wrappers
    if (base and base.node and not is_alias) or not arguments:
        return base
    if word in library.wrappers or word == "Union":
        held = _agreed(program, syntax, arguments if word == "Union" else arguments[:1])
        return held and replace(held, is_wrapped=word == "Promise" or not syntax.grammar.is_dynamic)
    is_map = word in library.maps
    element = program.type_of(syntax, arguments[-is_map]) if is_map or word in library.lists else None
    return Type(text_of(inner[0], syntax.document), element=element, is_map=is_map)


def _agreed(program: "Program", syntax: Syntax, nodes: Iterable["Node"]) -> Type | None:
    """Returns the type that all these have, unless they are null."""
    nodes = [each for each in nodes if text_of(each, syntax.document) not in forms.NOTHING]
    return common([program.type_of(syntax, each) for each in nodes])


def result_of(program: "Program", syntax: Syntax, call: "Node", index: int = 0) -> Type | None:
    """Returns the type of what a call returns, or of one of its results."""
    if body := next((each for each in parts(call) if each.type == "class_body"), None):
        return program.as_class(syntax, body)
    if call.type in ("new_expression", "object_creation_expression"):
        made = field(call, "constructor", "type") or next(iter(parts(call)), None)
        symbol = (name := made and last_name(made)) and program.definition(syntax, name)
        is_function = symbol and symbol.node.type == "function_declaration"
        return (
            program.class_of_function(symbol.syntax, symbol.node)
            if symbol and is_function
            else program.type_of(syntax, made)
        )
    if not (callee := callee_of(call)):
        return None
    word, symbol = word_of(syntax, callee), program.definition(syntax, callee)
    if symbol and symbol.module is None:
        if program.is_class(symbol) or word == "cls":
            return program.type_of_symbol(symbol)
        return doubted(returned_by(program, symbol.syntax, callable_of(symbol.name), index), symbol.is_certain)
    before, library = receiver_of(callee), syntax.grammar.containers
    if not before:
        is_made = word in library.makers
        first = parts(field(call, "arguments"))[:1]
        return program.type_of(syntax, first[0]) if is_made and first else Type(word, is_certain=False)
    holder = program.type_of(syntax, before)
    if holder and holder.element and not holder.node and word in library.takers:
        return doubted(holder.element, holder.is_certain)
    if holder and holder.element and not holder.node and word in library.keepers:
        return replace(holder, is_map=False)
    if holder and holder.node and word in ("new", "clone", "default", "valueOf"):
        return holder
    if holder and holder.name in library.wrappers and word == "new" and not holder.node:
        return _agreed(program, syntax, parts(field(call, "arguments")))
    return Type(syntax.document.text[call.start_byte : callee.end_byte][-_MAX_NAME_CHARS:], is_certain=False)


@remembered
def returned_by(program: "Program", syntax: Syntax, function: "Node", index: int) -> Type | None:
    """Returns what a function is declared to return, or else what all its `return` statements agree on."""
    if result := field(function, *RESULTS):
        listed = [field(each, "type") for each in parts(result) for _ in each.children_by_field_name("name") or "1"]
        return program.type_of(syntax, (listed[index:] or [None])[0] if result.type == "parameter_list" else result)
    if not (body := field(function, "body")) or _WRAPPING.search(decorators_of(syntax, function)):
        return None
    if function.type == "arrow_function" and body.type != "statement_block":
        return program.type_of(syntax, body)
    found = (syntax.path(each.start()) for each in _RETURN.finditer(syntax.document.text, *body.byte_range))
    returns = [path[1].node for path in found if path[1:] and path[1].name.startswith("return_")]
    values = [each for statement in returns if function_of(syntax, statement) == function for each in parts(statement)]
    return _agreed(program, syntax, values)


def common(types: list[Type | None]) -> Type | None:
    first = types[0] if types else None
    agree = first is not None and all(each == first and each.element == first.element for each in types if each)
    return doubted(first, all(each and each.is_certain for each in types)) if agree and None not in types else None
