"""This module finds a variable's type from its declaration or its values, and the type that a literal should have."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from copilot_server.analysis.languages import expressions as forms
from copilot_server.analysis.symbols.classes import Type, doubted
from copilot_server.analysis.symbols.definitions import Symbol, remembered
from copilot_server.analysis.symbols.expressions import RESULTS, common, element_of, result_of, returned_by
from copilot_server.analysis.symbols.nodes import (
    ancestors,
    call_of,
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
from copilot_server.analysis.symbols.occurrences import Occurrence, entries
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

    from copilot_server.analysis.symbols.program import Program

_GETTER = re.compile(r"(?:\w+ )*get ")
_CONVERSIONS = "open|str|bytes|int|float|dict|Path"
_INFERRED = ("var", "auto", "let")


def type_of_symbol(program: "Program", symbol: Symbol) -> Type | None:
    """Returns the class that a definition is, or the type of the value that it holds."""
    syntax, node = symbol.syntax, symbol.node
    if symbol.module is not None:
        return None
    if program.is_class(symbol) and (found := program.as_class(syntax, node)):
        held = program.type_of(syntax, field(node, "type")) if node.type == "type_spec" else None
        found = replace(found, element=held.element, is_map=held.is_map) if held else found
        return doubted(found, symbol.is_certain)
    if node.type == "type_parameter":
        bound = field(node, "bounds", "constraint") or next(iter(parts(node)[1:]), None)
        return program.type_of(syntax, parts(bound)[0]) if len(parts(bound)) == 1 else None
    if node.type.startswith("enum_"):
        return program.enclosing_class(syntax, node)
    if program.is_function(symbol) and symbol.name == field(node, "name"):
        is_getter = "property" in decorators_of(syntax, node) or _GETTER.match(text_of(node, syntax.document))
        return doubted(returned_by(program, syntax, node, 0), symbol.is_certain) if is_getter else None
    return doubted(_held(program, syntax, symbol.name), symbol.is_certain)


@remembered
def _held(program: "Program", syntax: Syntax, name: "Node") -> Type | None:
    """Returns a variable's declared type, or else that of the values that it is given: certain if they agree."""
    declared, word = given_type(program, syntax, name), word_of(syntax, name)
    occurrence = program.occurrence(Symbol(syntax, name))
    is_annotated = field(holder_of(name), "type") is not None
    # A loop or a conversion takes the name whatever its annotation.
    taken = rf"\bfor [\w, ()]*\b{re.escape(word)}\b[\w, ()]* in .*:|\s{re.escape(word)} = (?:{_CONVERSIONS})\("
    if syntax.grammar.is_typed or not occurrence or (is_annotated and not _is_in_function(syntax, name, taken)):
        return declared
    names = program.names(syntax, word, is_exact=True)
    if owner := program.owner(syntax, occurrence):
        targets = [each.name for each in program.own_members(owner, word) or ()]
    else:
        binding = names.binding(occurrence)
        mentions = (each for each in names.within(binding and binding.span) if names.binding(each) == binding)
        targets = [each.path[0].node for each in mentions if names.declares(each) or _is_assigned(each)]
    values = {each: text_of(field(holder_of(each), "right", "value"), syntax.document) for each in targets}
    targets = [
        each for each in targets if values[each] not in forms.NOTHING or holder_of(each).type.endswith("parameter")
    ]
    types = [given_type(program, syntax, each) for each in targets]
    return common(types) or doubted(next(filter(None, reversed(types)), None), False)


def _is_in_function(syntax: Syntax, name: "Node", pattern: str) -> bool:
    function = function_of(syntax, name)
    return bool(function and re.compile(pattern).search(syntax.document.text, *function.byte_range))


@remembered
def given_type(program: "Program", syntax: Syntax, target: "Node") -> Type | None:
    """Returns the type that one declaration or assignment gives to a name or a pattern."""
    holder, parent = holder_of(target), target.parent or target
    if target.type == "struct_pattern":
        return program.type_of(syntax, field(target, "type"))
    if holder.type in forms.PATTERNS or holder.type in ("pair_pattern", "field_pattern"):
        member = program.key(syntax, field(holder, "key", "name") or target)
        return program.type_of_symbol(member) if member else None
    declared = field(holder, "type") or next((p for p in parts(holder) if p.type == "user_type"), None)
    if holder.type == "spread_parameter":
        return Type("", element=program.type_of(syntax, parts(holder)[-2]))
    if (
        holder.type == "pattern_list"
        and parts(holder)[1:] == [target]
        and (holder.parent or holder).type in forms.LOOPS
    ):
        return _paired(program, syntax, field(holder.parent, "right"))
    if holder.type == "instanceof_expression":
        return program.type_of(syntax, field(holder, "right"))
    if holder.type == "tuple_struct_pattern":
        outer = given_type(program, syntax, holder) if text_of(declared, syntax.document) in ("Some", "Ok") else None
        return doubted(outer.element, outer.is_certain) if outer else None
    if declared and text_of(declared, syntax.document) not in _INFERRED:
        found = program.type_of(syntax, declared)
        return Type("", element=found) if holder.type.startswith("variadic") or field(parent, "dimensions") else found
    if "parameter" in holder.type or holder.type in entries(syntax.grammar, "functions"):
        return _passed(program, syntax, target, holder)
    value = field(parent, "value") if parent.type.endswith("declarator") else None
    value = value or field(holder, "right", "value")
    targets = parts(parent) if parent.type in ("expression_list", "variable_list") else [target]
    if holder.type in forms.LOOPS:
        listed = program.type_of(syntax, value)
        is_value = targets.index(target) == 1 if holder.type == "range_clause" else not (listed and listed.is_map)
        is_key = text_of(field(holder, "operator"), syntax.document) == "in"
        return element_of(program, syntax, value) if is_value and not is_key else None
    if holder.type == "as_pattern":
        made = program.type_of(syntax, parts(holder)[0])
        enter = program.member(made, "__enter__") or program.member(made, "__aenter__")
        entered = returned_by(program, enter.syntax, enter.node, 0) if enter else None
        is_with = (holder.parent or holder).type == "with_item"
        return made if not is_with or (made and entered in list(program.lineage(made))) else entered
    if holder.type == "match_pattern":
        match = next((each for each in ancestors(holder) if each.type == "match_expression"), None)
        return program.type_of(syntax, field(match, "value"))
    if value is None and holder.type in ("assignment_statement", "property_declaration", "variable_declaration"):
        value = parts(parent if holder.type == "variable_declaration" else holder)[-1]
    if value and value.type == "expression_list":
        index, values = targets.index(target), parts(value)
        if len(values) == len(targets) or index == 0:
            return program.type_of(syntax, values[index])
        return result_of(program, syntax, values[0], index) if values[0].type in forms.CALLS else None
    return program.type_of(syntax, value) if len(targets) == 1 else None


def _paired(program: "Program", syntax: Syntax, pairs: "Node | None") -> Type | None:
    """Returns the type of the values in Python's `values.items()` and `enumerate(values)`."""
    callee = callee_of(pairs) if pairs else None
    word, arguments = text_of(callee, syntax.document), parts(field(pairs, "arguments"))
    if callee and word == "items":
        return element_of(program, syntax, receiver_of(callee))
    values = program.type_of(syntax, arguments[0]) if word == "enumerate" and arguments else None
    return doubted(values.element, values.is_certain) if values and not values.is_map else None


def _passed(program: "Program", syntax: Syntax, name: "Node", holder: "Node") -> Type | None:
    """Returns the type of a parameter that has no annotation: `self`, or what the function's caller passes to it."""
    function = function_of(syntax, name)
    listed = field(function, "parameters", "parameter")
    places = [index for index, each in enumerate(parts(listed) or [listed]) if each in (name, holder)]
    if not function or not places:
        return None
    if function.type == "function_definition":
        definitions = (each for each in ancestors(function) if each.type in ("class_definition", "function_definition"))
        is_self = places == [0] and "@staticmethod" not in decorators_of(syntax, function)
        return program.as_class(syntax, next(definitions, function)) if is_self else None
    if (wanted := program.literal_type(syntax, function)) and wanted.syntax and field(wanted.node, "parameters"):
        return doubted(_declared_parameter(program, wanted.syntax, wanted.node, places[0]), wanted.is_certain)
    callee = (call := call_of(function)) and function.parent == field(call, "arguments") and callee_of(call)
    word = word_of(syntax, callee) if callee else ""
    is_value = (word in forms.VISITORS and places == [0]) or (word, places) in (("reduce", [1]), ("fold", [1]))
    values = program.type_of(syntax, receiver_of(callee)) if callee and is_value else None
    return doubted(values.element, values.is_certain) if values and not (values.is_map or values.node) else None


@remembered
def literal_type(program: "Program", syntax: Syntax, literal: "Node") -> Type | None:
    """Returns the type that a literal is said to have, or that the place where it stands asks for."""
    holder = literal.parent or literal
    if holder.type in forms.TYPED or holder.type == "object_creation_expression":
        return program.type_of(syntax, field(holder, "type", "name"))
    if holder.type in ("as_expression", "satisfies_expression"):
        is_named = len(parts(holder)) > 1  # and not `as const`
        return program.type_of(syntax, parts(holder)[-1]) if is_named else program.literal_type(syntax, holder)
    if holder.type == "spread_element":
        return program.literal_type(syntax, holder.parent or holder)
    is_choice = text_of(field(holder, "operator"), syntax.document) in ("&&", "||", "??")
    if holder.type in (*forms.TRANSPARENT, "ternary_expression") or is_choice:
        return program.literal_type(syntax, holder)
    if holder.type in ("pair", "keyed_element", *forms.LISTS, "literal_value", "initializer_list"):
        outer = program.literal_type(syntax, (holder.parent or holder) if field(holder, "key") else holder)
        if outer and outer.element:
            return None if literal == field(holder, "key") else outer.element
        found = (key := field(holder, "key")) and program.member(outer, word_of(syntax, key))
        return program.type_of_symbol(found) if found else None
    if holder.type in ("return_statement", "arrow_function") and (function := function_of(syntax, literal)):
        if result := field(function, *RESULTS):
            return program.type_of(syntax, result)
        wanted = program.literal_type(syntax, function) if function.type == "arrow_function" else None
        result = field(wanted.node, "return_type") if wanted else None
        return doubted(program.type_of(wanted.syntax, result), wanted.is_certain) if wanted and wanted.syntax else None
    if holder.type == "arguments" and holder.parent and (callee := callee_of(holder.parent)):
        is_stored = word_of(syntax, callee) in ("push", "unshift", "add", "set")
        element = element_of(program, syntax, receiver_of(callee)) if is_stored else None
        return element or parameter_type(program, syntax, callee, parts(holder).index(literal))
    if holder.type == "assignment_expression" and (left := field(holder, "left")):
        name = last_name(left)
        symbol = name and program.definition(syntax, name)
        is_declared = not name or (symbol and field(holder_of(symbol.name), "type"))
        return program.type_of(syntax, left) if is_declared else None
    is_value = literal == field(holder, "value")
    return program.type_of(syntax, field(holder, "type") or field(holder_of(holder), "type")) if is_value else None


def parameter_type(program: "Program", syntax: Syntax, callee: "Node | None", index: int) -> Type | None:
    """Returns the declared type of one parameter of the function that a name calls."""
    function = callee and program.function(syntax, callee)
    if not function or function.module is not None:
        return None
    return doubted(
        _declared_parameter(program, function.syntax, callable_of(function.name), index), function.is_certain
    )


def _declared_parameter(program: "Program", syntax: Syntax, function: "Node | None", index: int) -> Type | None:
    listed = [each for each in parts(field(function, "parameters")) if text_of(each, syntax.document)[:5] != "this:"]
    return program.type_of(syntax, field(listed[index], "type")) if index < len(listed) else None


def _is_assigned(occurrence: Occurrence) -> bool:
    return occurrence.path[1].name in ("assignment_expression.left", "variable_list.name")
