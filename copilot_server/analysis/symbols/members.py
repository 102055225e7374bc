"""This module lists every name that a file's module and classes may have. Any doubt gives more names, or None."""

import enum
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.languages.grammars.base import Grammar
from copilot_server.analysis.languages.parser import parse
from copilot_server.analysis.languages.table import family_of, row_for
from copilot_server.analysis.symbols.outline import definition_kinds

if TYPE_CHECKING:
    from tree_sitter import Node

Names = frozenset[str]

WORD = re.compile(r"(?<![\w$])(?!\d)[\w$]+")


class Members(NamedTuple):
    module: Names | None = None
    classes: Mapping[str, Names | None] = {}


_PYTHON_BASES = {base.__name__: base for base in (object, str, int, enum.Enum, enum.IntEnum, enum.StrEnum)}
_PLAIN_DECORATOR = re.compile(r"@(?:\w+\.)?(?:dataclass|final|unique|total_ordering)\b")
_WRAPPERS = ("export_statement", "decorated_definition")
# A member can be given a value in many ways, so any use counts but a call, a subscript or a further dot.
MAY_BE_SET = r"(?![\w$(\[.])"
_SET_IN_A_METHOD = re.compile(rf"\b(?:{'|'.join(SELF)})\.([\w$]+)|\.\s*+([\w$]++){MAY_BE_SET}")


def can_list(path: str) -> bool:
    """Returns whether the members of files of this one's language can be listed."""
    grammar = row_for(family_of(path)).scopes
    return bool(grammar and grammar.open_module)


@lru_cache(maxsize=128)
def members_in(text: str, path: str) -> Members:
    language = row_for(None, path)
    tree = parse(text.encode(errors="replace"), language.grammar) if language.grammar else None
    if not tree or tree.root_node.has_error or not (style := language.scopes) or not style.open_module:
        return Members()
    kinds = definition_kinds(style)
    types, functions = ({node for node in kinds if kinds[node] == kind} for kind in ("type", "function"))
    is_script = language.imports.exports and not re.search(r"^export\b", text, re.MULTILINE)
    names = frozenset(_words(tree.root_node, types | functions))
    is_open = is_script or "__getattr__" in names or re.search(style.open_module, text)
    return Members(None if is_open else names, _classes(tree.root_node, style, types, functions))


def _classes(root: "Node", style: Grammar, types: set[str], functions: set[str]) -> dict[str, Names | None]:
    """Returns each class's names, unless other code of the top level names it, and so may change or replace it."""
    classes: dict[str, Names | None] = {}
    doubted: set[str] = set()
    for statement in root.named_children:
        node = statement.named_children[-1] if statement.type in _WRAPPERS and statement.named_children else statement
        name = _text(node.child_by_field_name("name"))
        if node.type in types and re.search("class|enum", node.type) and name not in classes:
            classes[name] = _of_class(statement, node, style, functions)
        elif node.type in types:
            doubted.add(name)
        elif node.type != "export_clause" and not _text(node).startswith("__all__"):
            doubted.update(_words(node, functions))
    return {name: names for name, names in classes.items() if name not in doubted}


def _of_class(statement: "Node", node: "Node", style: Grammar, functions: set[str]) -> Names | None:
    text, names = _text(node), set(style.in_every_class.split())
    parts = {*statement.named_children, *node.named_children}
    if any(each.type == "decorator" and not _PLAIN_DECORATOR.match(_text(each)) for each in parts):
        return None
    heritage = next((_text(each) for each in parts if each.type == "class_heritage"), "")
    if "extends" in heritage or re.search(style.open_class, text, re.MULTILINE):
        return None
    for base in WORD.findall(_text(node.child_by_field_name("superclasses")).replace("enum.", "")):
        if base not in _PYTHON_BASES:
            return None
        names |= {name for each in _PYTHON_BASES[base].__mro__ for name in vars(each)}
    names |= {used or assigned for used, assigned in _SET_IN_A_METHOD.findall(text)}
    return frozenset(names.union(_words(node, functions)))


def _words(root: "Node", closed: set[str]) -> Iterator[str]:
    """Yields the words outside comments, docstrings and modules' paths. Of a `closed` node it yields only the name."""
    pending = [root]
    while pending:
        node = pending.pop()
        field = node.child_by_field_name
        if node.type in closed:
            yield (name := _text(field("name")))
            pending += filter(None, [field("parameters")] if name == "constructor" else [])  # `private x: T`
        elif node.type == "import_from_statement":
            pending += node.named_children[1:]
        elif node.named_child_count:
            is_docstring = node.type == "expression_statement" and node.named_children[0].type == "string"
            pending += [] if is_docstring else node.named_children
        elif node.type != "comment":
            yield from WORD.findall(_text(node))


def _text(node: "Node | None") -> str:
    return node.text.decode(errors="ignore") if node and node.text else ""
