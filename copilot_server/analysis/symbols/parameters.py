"""A function's parameters, and which of a call's arguments each one takes."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars.base import Grammar
from copilot_server.analysis.symbols.nodes import parts
from copilot_server.analysis.symbols.syntax import Trees
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_ENDS_IN_ITS_NAME = ("spread_parameter", "receiver_parameter")
_REST = re.compile(r"\*(?!\*)|\.\.\.")
_NAME = re.compile(r"(?:\*{1,2}|\.\.\.|mut )?([\w$]+)(?::.*)?$", re.DOTALL)


class Parameter(NamedTuple):
    """One entry of a parameter list. Offsets count in the list's text."""

    name: str  # or the whole text of a pattern, or in Go the type of one that has no name
    type: str
    default: str | None  # None if it has to be passed
    kind: str  # "plain", "named" (by keyword only), "rest", "options" (`**`) or "mark" (`*` and `/`)
    start: int
    end: int

    @property
    def is_required(self) -> bool:
        return self.default is None and self.kind in ("plain", "named")


class Argument(NamedTuple):
    """One entry of a call's arguments."""

    keyword: str
    value: str
    start: int
    end: int
    is_spread: bool  # it stands for any number, as `*rest` does


@lru_cache(maxsize=256)
def parameters_in(text: str, grammar: Grammar) -> tuple[Parameter, ...] | None:
    """Returns the entries of a list that is given with its brackets, or None if it does not parse."""
    if not grammar.frame:
        return None
    path, frame = grammar.frame
    document, at = Document(path, frame.format(text)), len(frame.partition("{}")[0].format())
    syntax = Trees().read(document)
    if not syntax.tree or syntax.tree.root_node.has_error:
        return None
    found = list[Parameter]()
    for node in parts(syntax.path(at)[1].node):
        for each in _read(node, document):
            is_named = each.kind == "plain" and any(one.kind == "rest" or one.name == "*" for one in found)
            found.append(
                each._replace(kind="named" if is_named else each.kind, start=each.start - at, end=each.end - at)
            )
    return tuple(found)


def source_of(node: "Node | None", document: Document) -> str:
    """Returns a node's whole text."""
    return document.text[node.start_byte : node.end_byte] if node else ""


def _read(node: "Node", document: Document) -> Iterator[Parameter]:
    def field(*names: str) -> str:
        return source_of(next(filter(None, map(node.child_by_field_name, names)), None), document)

    text, type_name = source_of(node, document), field("type").removeprefix(":").strip()
    pattern = field("name", "pattern") or (IDENTIFIER.findall(text)[-1] if node.type in _ENDS_IN_ITS_NAME else text)
    name = "self" if node.type == "self_parameter" else found[1] if (found := _NAME.match(pattern)) else pattern
    may_be_a_type = node.type.endswith("parameter_declaration")  # as Go's may
    if node.type.endswith("_separator"):
        kind = "mark"
    elif node.type.startswith(("spread", "variadic")) or (_REST.match(pattern) and not may_be_a_type):
        kind = "rest"
    else:
        kind = "options" if text.startswith("**") else "plain"
    *grouped, last = node.children_by_field_name("name") or [node]
    if not text.count(" ") and may_be_a_type:
        name = type_name
    for each in grouped:  # Go's `a, b int`
        yield Parameter(source_of(each, document), type_name, None, kind, each.start_byte, each.end_byte)
    default = field("value") or ("undefined" if node.type == "optional_parameter" else None)
    start, name = (last.start_byte, source_of(last, document)) if grouped else (node.start_byte, name)
    yield Parameter(name, type_name, default, kind, start, node.end_byte)


def arguments_in(node: "Node", document: Document) -> list[Argument] | None:
    """Returns a call's arguments, or None if they do not parse."""
    found = []
    for each in parts(node):
        is_keyword = each.type == "keyword_argument"
        keyword = source_of(each.child_by_field_name("name"), document) if is_keyword else ""
        value = source_of(each.child_by_field_name("value") if is_keyword else each, document)
        is_spread = each.type in ("list_splat", "spread_element", "variadic_argument")
        found.append(Argument("**" if each.type == "dictionary_splat" else keyword, value, *each.byte_range, is_spread))
    return None if node.has_error else found


def bound(arguments: Sequence[Argument], parameters: Sequence[Parameter]) -> list[int] | None:
    """Returns the index of the parameter that takes each argument, or None if the call does not fit."""
    by_kind = {each.kind: index for index, each in enumerate(parameters)}
    by_name = {each.name: index for index, each in enumerate(parameters) if each.kind in ("plain", "named")}
    in_order = (index for index, each in enumerate(parameters) if each.kind == "plain")
    taken = list[int]()
    for argument in arguments:
        if argument.keyword:
            index = by_name.get(argument.keyword, by_kind.get("options", -1 if argument.keyword == "**" else None))
        else:
            index = next(in_order, by_kind.get("rest"))
            if index != by_kind.get("rest") and (argument.is_spread):
                return None  # it cannot be counted
        if index is None or (index in taken and index in by_name.values()):
            return None
        taken.append(index)
    is_whole = all(index in taken for index, each in enumerate(parameters) if each.is_required)
    return taken if is_whole or any(each.keyword == "**" for each in arguments) else None
