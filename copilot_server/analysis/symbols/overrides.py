"""This module says which declarations are of one name, as a method and its overrides are."""

import posixpath
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from copilot_server.analysis.symbols.classes import Classes, Type
from copilot_server.analysis.symbols.definitions import Symbol, remembered
from copilot_server.analysis.symbols.nodes import ancestors, field, package_of, parts, word_of
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node


_COMMON_GO_METHODS = {"String", "Error", "Close", "Read", "Write", "Len", "ServeHTTP"}


def identity(program: Classes, symbol: Symbol) -> str:
    """Returns a key that the declarations of one name share, as do the methods that override each other."""
    grammar, occurrence = symbol.syntax.grammar, program.occurrence(symbol)
    if not (owner := program.owner_of(symbol)):
        is_local = occurrence and occurrence.scopes
        is_shared = symbol.syntax.document.language.imports.package == "folder"
        home = f"{posixpath.dirname(symbol.path)}:{package_of(symbol.syntax)}" if is_shared else symbol.path
        return f"{symbol.path}:{symbol.name.start_byte}" if is_local else f"{home}:"
    is_method = program.is_function(symbol) if grammar.methods_apart else None
    root = _root(program, symbol, owner, is_method)
    is_accessor = root.node and root.node.type == "record_declaration" and not parts(field(symbol.node, "parameters"))
    place = (root.syntax.document.path, root.node.start_byte) if root.syntax and root.node else ()
    is_static = grammar.statics_apart and program.has_modifier(symbol, "static")
    sigil = "#" * (symbol.name.type == "private_property_identifier")
    return f"{place}:{root.name}{sigil}{'()' if is_method and not is_accessor else ''}{' static' * is_static}"


def _root(program: Classes, symbol: Symbol, owner: Type, is_method: bool | None) -> Type:
    """Returns the farthest class with a member that this one overrides or implements, or else its own."""
    overriding, word = symbol.syntax.grammar.overriding, word_of(symbol.syntax, symbol.name)
    if overriding == "traits":
        impl = next((each for each in ancestors(symbol.name) if each.type == "impl_item"), None)
        trait = program.type_of(symbol.syntax, field(impl, "trait"))
        return owner if not trait else trait if trait.node else replace(owner, name=f"{owner.name} as {trait.name}")
    if overriding == "shape":
        interfaces = _interfaces(program, word) if symbol.node.type == "method_declaration" else None
        return next((each for each in interfaces or () if _implements(program, owner, each)), owner)
    if is_method is False or symbol.name.type == "private_property_identifier" or word.startswith("__"):
        return owner
    if program.has_modifier(symbol, "private"):
        return owner
    shared = (
        each for each, member in program.members(owner, word, is_method) if not program.has_modifier(member, "private")
    )
    return [owner, *shared][-1]


@remembered
def _interfaces(program: Classes, word: str) -> list[Type]:
    """Returns the project's Go interfaces that have a method. One that a library's may stand for is left out."""
    words = "|".join(map(re.escape, program.spellings(word)))
    files = program.files(program.mentioning(word, ""), rf"interface ?\{{[^}}]*\b(?:{words})\(")
    methods = [(file, each) for file in files for each in program.names(file, word).within(None)]
    found = [program.owner(file, each) for file, each in methods if each.path[1].name == "method_elem.name"]
    is_common = not _COMMON_GO_METHODS.isdisjoint(program.spellings(word))
    return [each for each in found if each and not (is_common and len(parts(field(each.node, "type"))) == 1)]


def _implements(program: Classes, owner: Type, interface: Type) -> bool:
    """Returns whether a Go type has all the methods of an interface, each with as many parameters."""
    for each in program.lineage(interface):
        for method in parts(field(each.node, "type")) if each.syntax else ():
            if each.syntax and (name := field(method, "name")):
                own = program.member(owner, text_of(name, each.syntax.document), True)
                if not own or _shape(own.node, own.syntax) != _shape(method, each.syntax):
                    return False
    return True


def _shape(method: "Node", syntax: Syntax) -> list[str]:
    """Returns the types of a Go method's parameters and results, without their packages."""
    result = field(method, "result")
    listed = parts(field(method, "parameters")) + (parts(result) if result and result.type == "parameter_list" else [])
    types = [field(each, "type") for each in listed for _ in each.children_by_field_name("name") or [each]]
    types += [result] if result and result.type != "parameter_list" else []
    return [re.sub(r"\w+\.", "", text_of(each, syntax.document)) for each in types]
