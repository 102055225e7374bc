"""Which class a receiver is of, as far as one file's text shows it without a type checker."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.imports import imports_of
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.syntax import text_of

if TYPE_CHECKING:
    from tree_sitter import Node

SELF = ("self", "this", "$this", "cls", "Self", "static", "super", "base", "parent")
FOREIGN = "?"  # a type that this file does not define
_SEARCHED_CHARS = 4000
_MAX_MENTIONS = 30
_HEADER = re.compile(r"(?:class|struct|interface|object|trait) (\w++)([^\n{]{0,200})|impl\b([^\n{]{0,100}?) for (\w+)")
_TYPE_AFTER = re.compile(
    r"(?:\??\s*(?::=|:(?!:)|=(?!=))\s*(?:new |mut |await |[&*]){0,3}| \*?(?=[\w.]{1,80}\s*[,)\n]))"
    r"(?P<type>[\[{\"'`]|[\w.:]{1,80})"
)
_TYPE_BEFORE = re.compile(r"[ *&]{1,4}\??(?:>[^<\n]{0,60}<)?(\w+)")  # read backwards
_BUILT_IN = ("dict", "list", "set", "str", "string", "tuple", "bytes", "int", "map", "vec", "vector")


def class_name(node: "Node", document: Document) -> str:
    """Its own name, or that of what it is assigned to."""
    for holder, field in ((node, "name"), (node, "type"), (node.parent, "name"), (node.parent, "declarator")):
        if holder and (name := re.search(r"\w+", text_of(holder.child_by_field_name(field), document))):
            return name[0]
    return f"at {node.start_byte}"


def enclosing_class(occurrence: Occurrence, document: Document) -> str | None:
    for scope in occurrence.scopes:
        owner = class_name(scope.node, document) if scope.is_class else method_owner(scope.node, document)
        if owner:
            return owner
    return None


def method_owner(function: "Node", document: Document) -> str | None:
    """The class of a method that stands outside it: `func (a *A) f`, `void A::f` or `function A:f`."""
    if document.language.name not in ("go", "cpp", "lua") or not function.type.endswith(("declaration", "definition")):
        return None
    header = text_of(function, document)
    found = re.match(r"func \((?:\w+ )?\*?(\w+)|function (\w+)[.:]|[^({]*?\b(\w+)::~?\w+\(", header)
    return found[found.lastindex or 0] if found else None


def literal_type(key: Occurrence, document: Document) -> tuple[str, bool]:
    """The type of the literal that holds a key, or else the variable that it is assigned to; and which of the two."""
    for node, name in key.path[1:8]:
        if name.endswith((".body", ".arguments")) and node.type not in ("composite_literal", "struct_expression"):
            break
        if node.type.endswith(("_literal", "_expression", "_pattern", "declarator", "declaration")):
            field = "name" if node.type == "struct_expression" else "type"
            if words := re.findall(r"\w+", text_of(node.child_by_field_name(field), document)):
                return words[-1], True
        if name == "variable_declarator.value":
            return text_of(node.child_by_field_name("name"), document), False
        if node.type == "assignment_statement":
            return text_of(node.child(0), document), False
    return "", True


class Receivers:
    def __init__(self, document: Document) -> None:
        self._document = document

    @cached_property
    def _bases(self) -> dict[str, list[str]]:
        bases: dict[str, list[str]] = {}
        for name, rest, trait, implementer in _HEADER.findall(self._document.text):
            bases.setdefault(name or implementer, []).extend(re.findall(r"\w+", rest or trait)[:10])
        return bases

    @cached_property
    def _modules(self) -> set[str]:
        imports = imports_of(self._document.text, self._document.path)
        return {"std", "console", *(name for each in imports for name in each.aliases)}

    def lineage(self, name: str) -> list[str]:
        """A class and its bases, nearest first."""
        found = [name]
        for each in found:
            if len(found) < _MAX_MENTIONS:
                found += [base for base in self._bases.get(each, ())[:_MAX_MENTIONS] if base not in found]
        return found

    def type_of(self, receiver: str, offset: int, owners: Collection[str]) -> str | None:
        """A class, `FOREIGN`, or None where the text does not tell."""
        if not receiver or receiver in owners:
            return receiver or None
        text, end = self._document.text, offset
        for _ in range(_MAX_MENTIONS):
            end = text.rfind(receiver, max(0, offset - _SEARCHED_CHARS), end)
            if end < 0:
                break
            if said := self._declared_type(receiver, end):
                return self._meant_by(said, owners)
        return FOREIGN if receiver in self._modules or receiver[0].isupper() else None

    def _declared_type(self, name: str, start: int) -> str | None:
        text, end = self._document.text, start + len(name)
        if re.match(r"\w", text[start - 1 : start]) or re.match(r"\w", text[end : end + 1]):
            return None
        before = _TYPE_BEFORE.match(text[max(0, start - 100) : start][::-1])
        if before and re.match(r"\s*[,;=):({]", text[end : end + 9]):
            said = before[1][::-1]
            if said[0].isupper() or said in self._bases or said in _BUILT_IN:
                return said
        after = _TYPE_AFTER.match(text, end, end + 200)
        return after["type"] if after else None

    def _meant_by(self, said: str, owners: Collection[str]) -> str | None:
        words: list[str] = re.findall(r"\w+", said)
        for word in words:
            if (known := word.removeprefix("New")) in owners or known in self._bases:
                return known
        is_type = not words or words[-1] in _BUILT_IN or words[-1][0].isupper() or words[-1] == "new"
        return FOREIGN if is_type and said not in ("None", "NULL", "Self") else None
