"""This module matches a destructured parameter with the keys that callers give it, where no type joins the two."""

from copilot_server.analysis.symbols.nodes import callee_of, field, parts
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.references import References


def is_destructured(occurrence: Occurrence) -> bool:
    """Returns whether it is as in `function f({ name })`, where to change the variable is to change the key too."""
    return occurrence.role == "parameters" and occurrence.path[0].name == "shorthand_property_identifier_pattern"


def is_passed_to(parameter: Occurrence, key: Occurrence, names: References) -> bool:
    """Returns whether a key is as in `f({ key: 1 })` or `<F key={1} />`, and the parameter receives it."""
    literal, *around = (node for node, _ in key.path[1:] if node.type not in ("pair", "jsx_attribute"))
    if key.path[1].name == "jsx_attribute":
        callee, index = field(literal, "name"), 0
    elif (key.role == "keys" or key.is_shorthand) and literal.type == "object" and around[0].type == "arguments":
        callee, index = callee_of(around[1]), parts(around[0]).index(literal)
    else:
        return False
    symbol = callee and names.program.function(names.syntax, callee)
    own = [node for node, _ in parameter.path[1 : parameter.level + 2]]
    if not symbol or not symbol.is_certain or sum(node.type == "object_pattern" for node in own) > 1:
        return False
    listed = field(field(symbol.node, "value") or symbol.node, "parameters")
    return any(each in own for each in parts(listed)[index : index + 1])
