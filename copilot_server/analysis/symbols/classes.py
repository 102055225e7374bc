"""This module finds a class's members and bases."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from typing import TYPE_CHECKING

from copilot_server.analysis.languages.expressions import HERITAGE, LISTS, LITERALS, NAMESPACE, SELF
from copilot_server.analysis.symbols.definitions import Definitions, Symbol, remembered
from copilot_server.analysis.symbols.nodes import ancestors, field, holder_of, last_name, parts, receiver_of, word_of
from copilot_server.analysis.symbols.occurrences import Occurrence, entries
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_LINEAGE = 30
_MAX_HEIRS_FILES = 8
_OTHER_CLASSES = ("type_spec", "intersection_type", "enum_variant", "object", "table_constructor", NAMESPACE)
_ASSIGNED = re.compile(r"\s*(?::[^=\n]{1,80}|\|\||(?:, *[\w.]+)+ *)?=(?![=>~])")
_PROPERTY = re.compile(r"(?:@\w+\([^()]*\)\s*)*(?:private|public|protected|readonly|val|var) ")


@dataclass(frozen=True)
class Type:
    """A type is a class of the project, with its declaration, or else only a name, such as a library's."""

    name: str
    syntax: Syntax | None = None
    node: "Node | None" = None
    element: "Type | None" = attribute(default=None, compare=False)  # what it holds, if it is a list or a map
    is_map: bool = attribute(default=False, compare=False)
    is_wrapped: bool = attribute(default=False, compare=False)  # as in a promise or a smart pointer
    is_certain: bool = attribute(default=True, compare=False)


class Classes(Definitions):
    """Adds classes to a project's modules. Structs, interfaces, enums and object literals count as classes."""

    def type_of(self, syntax: Syntax, node: "Node | None") -> Type | None:
        raise NotImplementedError

    def literal_type(self, syntax: Syntax, literal: "Node") -> Type | None:
        raise NotImplementedError

    def as_class(self, syntax: Syntax, node: "Node") -> Type | None:
        """Returns the class that a node declares or, as Rust's `impl` does, adds to."""
        parent = node.parent or node
        if node.type == "impl_item":
            return self.extended(syntax, field(node, "type"))
        if node.type == "class_body" and parent.type in ("object_creation_expression", "enum_constant"):
            return Type("", syntax, node)
        if node.type not in entries(syntax.grammar, "classes", "open_classes") and node.type not in _OTHER_CLASSES:
            return None
        node = parent if parent.type == "type_spec" else node
        return Type(text_of(field(node, "name") or field(parent, "name"), syntax.document), syntax, node)

    def extended(self, syntax: Syntax, name: "Node | None") -> Type | None:
        """Returns the class that is given methods outside its declaration. If that is not found, the file stands in."""
        found = self.type_of(syntax, name)
        is_missing = found and not found.node and found.name.isidentifier()
        return found if not (found and name and is_missing) else Type(found.name, syntax, [*ancestors(name)][-1])

    def enclosing_class(self, syntax: Syntax, node: "Node") -> Type | None:
        """Returns the class that `self` or `this` means at a node."""
        inner = node
        for outer in ancestors(node):
            if outer.type == "method_declaration" and (receiver := parts(field(outer, "receiver"))):
                return self.extended(syntax, field(receiver[0], "type"))
            if outer.type in entries(syntax.grammar, "functions"):
                name = field(field(outer, "declarator"), "declarator") or field(outer, "name")
                name = name and last_name(name)
                if name and node.start_byte >= name.start_byte and (before := receiver_of(name)):  # `A::f` or `A:f`
                    return self.extended(syntax, before)
            if outer.type in entries(syntax.grammar, "loose_functions"):
                return self.class_of_function(syntax, outer)
            if outer.type in LITERALS:
                if inner.type == "method_definition":
                    return self.type_of(syntax, outer)
            elif found := self.as_class(syntax, outer):
                return found
            inner = outer
        return Type("self", syntax, inner) if syntax.grammar.has_main_object else None

    def class_of_function(self, syntax: Syntax, function: "Node") -> Type | None:
        holder = function.parent or function
        if holder.type == "pair":
            return self.type_of(syntax, holder.parent)
        if (target := field(field(holder, "left"), "object")) and text_of(target, syntax.document).endswith(
            "prototype"
        ):
            return self.type_of(syntax, field(target, "object"))
        return Type(text_of(field(function, "name"), syntax.document), syntax, function)

    def owner(self, syntax: Syntax, occurrence: Occurrence) -> Type | None:
        """Returns the class of which an occurrence declares a member."""
        role, (name, _), (holder, step) = occurrence.role, *occurrence.path[:2]
        document, is_dynamic = syntax.document, syntax.grammar.is_dynamic
        if role == "parameters":
            is_member = _PROPERTY.match(text_of(holder, document)) or "promotion" in occurrence.path[-1].name
            return self.enclosing_class(syntax, name) if is_member else None
        if namespace := occurrence.namespace:
            return self.as_class(syntax, namespace)
        if role in ("definitions", "variables"):
            is_in_class = occurrence.scopes and occurrence.scopes[0].is_class
            is_method = step == "method_declaration.name"
            if not (is_in_class or is_method) or step.startswith("type_parameter"):
                return None
            found = self.enclosing_class(syntax, holder if role == "definitions" and not is_method else name)
            is_constructor = (
                found and holder.type == "function_declarator" and found.name in self.spellings(word_of(syntax, name))
            )
            return None if is_constructor else found
        if role == "keys" and is_dynamic and (literal := next(filter(_is_literal, (holder, holder.parent)), None)):
            place = next(each for each in ancestors(literal) if each.type not in (*LITERALS, *LISTS, "pair"))
            is_passed = place.type in ("arguments", "jsx_expression")  # so its keys are the callee's to choose
            return None if is_passed or self.literal_type(syntax, literal) else self.as_class(syntax, literal)
        if role == "accesses" and is_dynamic:
            is_set = _ASSIGNED.match(document.text, occurrence.end) or name.type == "simple_symbol"
            is_method = (holder.parent or holder).type == "function_declaration"
            if is_method or (is_set and (before := receiver_of(name)) and self._is_open(syntax, before)):
                return self.type_of(syntax, receiver_of(name))
            return self.enclosing_class(syntax, name) if is_set and not receiver_of(name) else None
        return None

    def _is_open(self, syntax: Syntax, receiver: "Node") -> bool:
        """Returns whether an assignment to a member of this receiver declares that member."""
        word = text_of(receiver, syntax.document).lstrip("$")
        return word in SELF or word.endswith((".prototype", "exports")) or syntax.grammar.has_open_objects

    @remembered
    def own_members(self, owner: Type, word: str) -> list[Symbol]:
        """Returns the declarations of a member in a class itself."""
        if not (syntax := owner.syntax) or not owner.node:
            return []
        reach, words = syntax.grammar.methods_in, "|".join(map(re.escape, self.spellings(word)))
        files, span = [syntax], None
        if reach == "package":
            files += self.neighbours(syntax, word)
        elif reach == "crate":
            folder = syntax.document.path.rpartition("src/")[0]
            paths = (path for path in self.mentioning(word, folder) if path != syntax.document.path)
            files += self.files(paths, rf"(?s)impl\b[^{{;]*\b{re.escape(owner.name)}\b.*\b(?:fn|const) (?:{words})\b")
        elif reach == "class":
            span = owner.node.start_byte, owner.node.end_byte
        found = [(file, each) for file in files for each in self.names(file, word).within(span)]
        found = [(file, each) for file, each in found if self.owner(file, each) == owner]
        found.sort(key=lambda pair: pair[1].role == "accesses" or _is_for_a_trait(pair[1]))
        return [Symbol(file, each.path[0].node) for file, each in found]

    def members(self, owner: Type, word: str, is_method: bool | None = None) -> list[tuple[Type, Symbol]]:
        """Returns each declaration of a member in a class and its bases, nearest first, with its class."""
        found = [(each, symbol) for each in self.lineage(owner) for symbol in self.own_members(each, word) or ()]
        return [pair for pair in found if is_method in (None, self.is_function(pair[1]))]

    def member(self, owner: Type | None, word: str, is_method: bool | None = None) -> Symbol | None:
        """Returns what `owner.word` means. `is_method` chooses, where a field and a method may share a name."""
        if owner and owner.syntax and owner.node and owner.node.type == "union_type":
            return self._member_of_one(owner, word)
        for each in self.lineage(owner) if owner else ():
            is_embedded = each is not owner and each.node and each.node.type == "type_spec"  # Go names it by its type
            if is_embedded and each.syntax and each.name in self.spellings(word) and (name := field(each.node, "name")):
                return Symbol(each.syntax, name, is_certain=each.is_certain)
            for symbol in self.own_members(each, word.removeprefix("#")) or ():
                if (symbol.name.type == "private_property_identifier") != word.startswith("#"):
                    continue
                is_field = symbol.node.type in ("field_declaration", "variable_declarator")
                if is_method is None or not (is_field if is_method else self.is_function(symbol)):
                    return replace(symbol, is_certain=each.is_certain)
        return None

    def _member_of_one(self, union: Type, word: str) -> Symbol | None:
        """Returns the member that only one of a union's classes has. Code that uses it must mean that class."""
        found, waiting = set(), [union]
        for each in waiting:
            if not (each.syntax and each.node and each.is_certain) or len(waiting) > _MAX_LINEAGE:
                return None
            if each.node.type == "union_type":
                sides = (side for side in parts(each.node) if side.type != "literal_type")
                waiting += (self.type_of(each.syntax, side) or Type("") for side in sides)
            else:
                found.add(self.member(each, word))
        return next(filter(None, found)) if len(found - {None}) == 1 else None

    def has_modifier(self, symbol: Symbol, word: str) -> bool:
        """Returns whether a word such as `static` stands before a member's name."""
        return word in symbol.syntax.document.text[holder_of(symbol.name).start_byte : symbol.name.start_byte].split()

    def is_function(self, symbol: Symbol) -> bool:
        return symbol.node.type in entries(symbol.syntax.grammar, "functions") or "function" in symbol.node.type

    def lineage(self, owner: Type) -> Iterator[Type]:
        """Yields a class and all its bases, nearest first."""
        found = [owner]
        for each in found:
            yield each
            bases = (self.bases(each) or ()) if len(found) < _MAX_LINEAGE else ()
            found += [replace(b, is_certain=b.is_certain and each.is_certain) for b in bases if b not in found]

    def is_closed(self, owner: Type) -> bool:
        """Returns whether the project declares a class and all its bases, and so shows all its members."""
        return all(each.node for each in self.lineage(owner))

    @remembered
    def bases(self, owner: Type) -> list[Type]:
        """Returns what a class extends, implements or embeds."""
        if not (syntax := owner.syntax) or not (node := owner.node):
            return []
        nodes = list(_heritage(node))
        if node.type == "class_body" and node.parent:
            base = self.type_of(syntax, field(node.parent, "type")) or self.enclosing_class(syntax, node)
            return [base] if base else []
        if node.type == "type_spec" and (body := field(node, "type")):
            fields = parts(parts(body)[0]) if body.type == "struct_type" else parts(body)
            embedded = [each for each in fields if each.type in ("field_declaration", "type_elem")]
            nodes = [field(each, "type") or each for each in embedded if not field(each, "name")]
        if syntax.grammar.overriding == "traits" and owner.name:
            for found in re.finditer(rf"\bfor {re.escape(owner.name)}\b", syntax.document.text):
                nodes += filter(None, [field(step.node, "trait") for step in syntax.path(found.start())[1:2]])
        return list(filter(None, (self.type_of(syntax, each) for each in nodes)))

    def heirs(self, owner: Type, word: str) -> Iterator[Type]:
        """Yields the classes that name this one as a base, in a few of the files that have a word."""
        header = re.compile(rf"\bclass \w+[^\n{{]*\b{re.escape(owner.name)}\b")
        paths = {*self._sources.mentioning(word)}
        paths = paths.intersection(self._sources.mentioning(owner.name)) if paths and owner.name else set()
        for syntax in self.files(sorted(paths)[:_MAX_HEIRS_FILES], header.pattern):
            for found in header.finditer(syntax.document.text):
                heirs = (self.as_class(syntax, node) for node, _ in syntax.path(found.start())[1:2])
                yield from (each for each in heirs if each and owner in self.lineage(each))

    def owner_of(self, symbol: Symbol) -> Type | None:
        """Returns the class of which a definition is a member."""
        occurrence = self.occurrence(symbol) if symbol.module is None else None
        return self.owner(symbol.syntax, occurrence) if occurrence else None


def _heritage(node: "Node") -> Iterator["Node"]:
    for child in parts(node):
        if child.type in HERITAGE:
            yield from _heritage(child)
        elif node.type in HERITAGE and child.type not in ("keyword_argument", "type_arguments", "value_arguments"):
            yield child


def _is_for_a_trait(member: Occurrence) -> bool:
    """Returns whether Rust declares a member for a trait, so that the type's own namesake comes first."""
    return bool(member.scopes and field(member.scopes[0].node, "trait"))


def _is_literal(node: "Node | None") -> bool:
    return node is not None and node.type in LITERALS


def doubted(found: Type | None, is_certain: bool) -> Type | None:
    """Returns a type that is no more certain than the way to it."""
    return found if is_certain or not found else replace(found, is_certain=False)
