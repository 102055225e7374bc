"""Functions and calls, as they stand in a syntax tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.symbols.nodes import parts
from copilot_server.analysis.symbols.occurrences import entries
from copilot_server.analysis.symbols.parameters import Parameter, parameters_in, source_of
from copilot_server.analysis.symbols.syntax import Syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_CONSTRUCTORS = ("__init__", "constructor")
_NAMED_BY_PARENT = ("arrow_function", "function_expression", "function_type", "type_annotation")
_AROUND_A_MEMBER = re.compile(r"decorated_definition|block$|\w+_body|declaration_list")
# The steps from a called name up to its call.
_CALLEE = re.compile(
    r"attribute\.attribute|member_expression\.property|(?:selector|field)_expression\.field|scoped_\w*identifier(?:\.name)?$"
    r"|generic_function\.function|generic_type$|non_null_expression"
)
_CALL = re.compile(
    r"call\w*\.function|\w+\.constructor|method_invocation\.name|object_creation_expression\.type|enum_constant\.name"
)
_MAX_LIST_CHARS = 4000


@dataclass(frozen=True)
class Function:
    """A function, a method or a constructor that has a name."""

    syntax: Syntax
    node: "Node"
    name_node: "Node"
    list_node: "Node"  # its parameters
    parameters: tuple[Parameter, ...]

    @cached_property
    def name(self) -> str:
        return source_of(self.name_node, self.syntax.document)

    @cached_property
    def declaration(self) -> "Node":
        """Returns the function's own node, or the variable or field that holds it."""
        return self.name_node.parent or self.node

    @cached_property
    def owner(self) -> "Node | None":
        """Returns the class, interface or `impl` that holds the function."""
        node = self.node if self.node.type == "record_declaration" else self.declaration.parent
        while node and _AROUND_A_MEMBER.match(node.type):
            node = node.parent
        is_class = (
            node and node.type != "mod_item" and node.type in entries(self.syntax.grammar, "classes", "open_classes")
        )
        return node if is_class or (node and node.type in ("object_creation_expression", "enum_constant")) else None

    @property
    def is_constructor(self) -> bool:
        is_java = self.node.type in ("constructor_declaration", "record_declaration")
        return is_java or (self.name in _CONSTRUCTORS and self.owner is not None)

    @property
    def called_as(self) -> str:
        """Returns the name that a call uses, which for a constructor is that of its class."""
        named = self.owner.child_by_field_name("name") if self.is_constructor and self.owner else self.name_node
        return source_of(named, self.syntax.document)

    @property
    def decorators(self) -> list[str]:
        """Returns the last name of each of its Python decorators."""
        above = self.node.parent if self.node.parent and self.node.parent.type == "decorated_definition" else None
        texts = (source_of(each, self.syntax.document) for each in (parts(above)[:-1] if above else ()))
        return [re.split(r"[@.]", text.partition("(")[0])[-1] for text in texts]

    @property
    def has_receiver(self) -> bool:
        """Returns whether its first parameter is `self` or the like, which `a.f()` does not pass."""
        if (receiver := self.syntax.grammar.receiver) is None:
            return self.owner is not None and "staticmethod" not in self.decorators
        return any(each.name == receiver for each in self.parameters[:1])

    def is_same(self, other: "Function") -> bool:
        return (self.syntax.document.path, self.node.start_byte) == (other.syntax.document.path, other.node.start_byte)

    def overloads(self) -> Iterator["Function"]:
        """Yields the other functions of its name in the same class or file."""
        holder = self.owner or self.declaration.parent
        while holder and holder.type in ("export_statement", "decorated_definition"):
            holder = holder.parent
        found = functions_named(self.syntax, self.name, holder) if self.syntax.grammar.overriding != "shape" else ()
        yield from (each for each in found if each.owner == self.owner and not each.is_same(self))


class Call(NamedTuple):
    """A call of a name."""

    name_node: "Node"
    callee: "Node"  # the whole of what is called, as `a.b.name`
    list_node: "Node"  # its arguments
    is_indirect: bool = False  # its first argument goes to no parameter, as in `f.call(this, 1)`


def as_function(syntax: Syntax, node: "Node") -> Function | None:
    """Returns the function that a node is, if it has a name and its parameters parse."""
    document, listed, holder = syntax.document, node.child_by_field_name("parameters"), node
    while holder.type in _NAMED_BY_PARENT and holder.parent:
        holder = holder.parent
    name = next(filter(None, map(holder.child_by_field_name, ("name", "property", "key"))), None)
    if not listed or not name or not 2 <= len(text := source_of(listed, document)) <= _MAX_LIST_CHARS:
        return None
    parameters = parameters_in(text, syntax.grammar)
    return None if parameters is None or text[0] != "(" else Function(syntax, node, name, listed, parameters)


def function_named(syntax: Syntax, name_node: "Node") -> Function | None:
    """Returns the function that this name declares."""
    node = name_node.parent
    while node and not node.child_by_field_name("parameters"):
        inner = node.child_by_field_name("value") or node.child_by_field_name("type")
        node = inner.named_children[0] if inner and inner.type == "type_annotation" else inner
        node = node if node and node.type in _NAMED_BY_PARENT else None
    function = as_function(syntax, node) if node else None
    return function if function and function.name_node == name_node else None


def functions_named(syntax: Syntax, word: str, within: "Node | None" = None) -> Iterator[Function]:
    """Yields the functions of a name, in a node or in the whole file."""
    return filter(None, (function_named(syntax, each) for each in _leaves(syntax, word, within)))


def calls_of(syntax: Syntax, word: str, within: "Node | None" = None) -> Iterator[Call]:
    """Yields the calls of a name, in a node or in the whole file, from the top."""
    for leaf in _leaves(syntax, word, within):
        path = syntax.path(leaf.start_byte)
        level = next((level for level in range(1, len(path)) if not _CALLEE.match(path[level].name)), 0)
        is_indirect = path[level].name == "member_expression.object" and syntax.document.text.startswith(
            ".call(", leaf.end_byte
        )
        step = path[level + is_indirect]
        listed = step.node.child_by_field_name("arguments") if _CALL.match(step.name) else None
        if listed and listed.type in ("arguments", "argument_list"):
            yield Call(leaf, path[level - 1].node, listed, is_indirect)


def _leaves(syntax: Syntax, word: str, within: "Node | None") -> Iterator["Node"]:
    """Yields the word's occurrences that a parameter list or an argument list may follow."""
    text, name = syntax.document.text, re.escape(word)
    pattern = re.compile(rf"{name}(?<![\w$]{name})(?= ?(?:[(<\[=!?]|::<|: [(<af]|\.call\())")
    for match in pattern.finditer(text, *(within.byte_range if within else (0, len(text)))):
        leaf = syntax.tree.root_node.descendant_for_byte_range(*match.span()) if syntax.tree else None
        if leaf and leaf.byte_range == match.span() and not leaf.child_count:
            yield leaf
