"""This module tells apart the functions that share a name, by their parameters."""

import re
from collections.abc import Iterable
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.syntax import text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_SEARCHED_CHARS = 2000
_PARAMETERS = ("formal_parameters", "parameter_list", "function_value_parameters")
_ARGUMENTS = ("argument_list", "value_arguments")
# A literal, and the types that take it as it is.
_LITERALS = (
    (r'".*"|"[^"]*" \+ [^?=]*|[^?=]* \+ "[^"]*"', r"(?:std::)?[sS]tring|char\*"),
    (r"-?\d+", "[iI]nt"),
    (r"-?\d+\.\d+", "[dD]ouble"),
    ("true|false", "[bB]ool(?:ean)?"),
    ("'.'", "[cC]har"),
)


class Signature(NamedTuple):
    types: tuple[str, ...]
    least: int  # the number of arguments that a call needs
    is_variadic: bool


def signature(name: Occurrence, document: Document) -> Signature | None:
    """Returns the parameters of the function that an occurrence declares, or None if it declares none."""
    if (parameters := _list_after(name, _PARAMETERS)) is None:
        return None
    texts = [text for text in _items(parameters, document) if text != "void"]
    variadic = sum(re.search(r"\.\.\.|^(?:params|vararg) ", text) is not None for text in texts)
    types = (_type(text.partition("=")[0].strip()) for text in texts)
    return Signature(tuple(types), sum("=" not in text for text in texts) - variadic, variadic > 0)


def chosen(name: Occurrence, signatures: Iterable[Signature], document: Document) -> tuple[str, ...] | None:
    """Returns the parameter types of the overload that an occurrence means, or None if the text does not tell."""
    if own := signature(name, document):
        return own.types
    if (call := _list_after(name, _ARGUMENTS)) is None:
        return None
    given = _items(call, document)
    above = document.text[max(0, name.start - _SEARCHED_CHARS) : name.start]
    fitting = _taking(signatures, len(given))
    exact = {types for types in fitting if all(map(_takes, types, given, repeat(above)))}
    return next((each.pop() for each in (fitting, exact) if len(each) == 1), None)


def fits(name: Occurrence, signatures: Iterable[Signature], document: Document) -> bool:
    """Returns False for a call whose number of arguments none of the signatures takes."""
    call = _list_after(name, _ARGUMENTS)
    return call is None or bool(_taking(signatures, len(_items(call, document))))


def _taking(signatures: Iterable[Signature], count: int) -> set[tuple[str, ...]]:
    return {each.types for each in signatures if each.least <= count and (each.is_variadic or count <= len(each.types))}


def _takes(parameter: str, argument: str, above: str) -> bool:
    """Returns whether an argument has exactly a parameter's type, by its form or by its declaration above."""
    if argument.isidentifier() and (declared := re.findall(rf"([\w<>\[\]]+) {argument} ?[,)=;:]", above)):
        return bool([each for each in declared if each not in ("return", "throw")][-1:] == [parameter])
    if argument.startswith(f"new {parameter}("):
        return True
    return any(re.fullmatch(literal, argument) and re.fullmatch(types, parameter) for literal, types in _LITERALS)


def _type(parameter: str) -> str:
    """Returns a parameter without its name, its modifiers and its spaces."""
    parameter = re.sub(r"@\w+|\b(?:final|const)\b", "", parameter).strip()
    return re.sub(r"^\w+:(?!:)|(?<=[ *&])\w+$|[\s&]", "", parameter)


def _list_after(name: Occurrence, types: tuple[str, ...]) -> "Node | None":
    following = (node.next_named_sibling for node, _ in name.path[:3] if node.end_byte == name.end)
    return next((node for node in following if node and node.type in types), None)


def _items(brackets: "Node", document: Document) -> list[str]:
    items = [""]
    for child in brackets.children[1:-1]:
        if child.type == ",":
            items.append("")
        elif not child.is_extra:
            items[-1] = f"{items[-1]} {text_of(child, document)}".strip()
    return [item for item in items if item]
