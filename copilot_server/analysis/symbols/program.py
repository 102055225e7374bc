"""This module says what a name means and which type an expression has, as far as declarations show it."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from copilot_server.analysis.languages import expressions as forms
from copilot_server.analysis.symbols import expressions, variables
from copilot_server.analysis.symbols.classes import Classes, Type
from copilot_server.analysis.symbols.definitions import Symbol, remembered
from copilot_server.analysis.symbols.nodes import (
    ancestors,
    call_of,
    callable_of,
    callee_of,
    field,
    last_name,
    parts,
    receiver_of,
    required_module,
    word_of,
)
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_ENUM = re.compile(r"(?!String|Integer|Character|Short|Byte)(?:\w+\.)*[A-Z]\w*")
# A library's class may well have such a member, which an inner class then inherits.
_COMMON_MEMBER = re.compile(r"[a-z]+|(?:get|set|is|has|to|add|put|remove|hash)[A-Z][a-z]*")


class Program(Classes):
    """Answers questions about a project's code. Each answer says whether it is certain, and None means unknown."""

    @remembered
    def definition(self, syntax: Syntax, name: "Node") -> Symbol | None:
        """Returns the definition that a name means: a plain one, a member, a call's keyword or a literal's key."""
        if name.type in ("crate", "super", "self") and syntax.grammar.has_paths:
            return self._used(syntax, name)
        occurrence = self.occurrence(Symbol(syntax, name))
        return self.meaning(syntax, occurrence) if occurrence else None

    def meaning(self, syntax: Syntax, occurrence: Occurrence) -> Symbol | None:
        """Returns the definition that an occurrence means. Unlike a node, it may be a word in a quoted annotation."""
        name, role, steps = occurrence.path[0].node, occurrence.role, occurrence.path[1:6]
        word = syntax.document.text[occurrence.start : occurrence.end]
        if any(step.name.startswith(("import_", "use_", "export_specifier", "aliased_import")) for step in steps):
            return self.imported(syntax, name)
        if role == "keys" and required_module(syntax, name) is not None:
            return self.imported(syntax, name)
        if name.type == "private_property_identifier" and role == "accesses":  # which only its own class can name
            return self.member(self.enclosing_class(syntax, name), f"#{word}")
        if owner := self.owner(syntax, occurrence):
            return self.member(owner, word) if role == "accesses" else Symbol(syntax, name)
        if role == "keywords":
            return self._keyword(syntax, name)
        if role == "keys":
            return self.key(syntax, name)
        if before := receiver_of(name):
            return self._accessed(syntax, before, name, word)
        if role in ("accesses", "slots"):
            if occurrence.receiver in (None, "self"):
                return self.member(self.enclosing_class(syntax, name), word)
            outer = self.in_file(syntax, None, occurrence.receiver or "") if "string" in name.type else None
            return outer and self.inside(outer, word)
        if occurrence.path[1].name == "switch_label":
            switch = next((each for each in ancestors(name) if each.type == "switch_expression"), None)
            chosen_by = self.type_of(syntax, field(switch, "condition"))
            if chosen_by and chosen_by.node:
                return self.member(chosen_by, word)
            if chosen_by and _ENUM.fullmatch(chosen_by.name):  # a library's, whose constants these are
                return Symbol(syntax, name, is_certain=False)
        return None if role == "labels" else self._in_sight(syntax, occurrence, word)

    def _accessed(self, syntax: Syntax, before: "Node", name: "Node", word: str) -> Symbol | None:
        """Returns what a name means after a module, a package or a receiver."""
        grammar, text = syntax.grammar, syntax.document.text
        outer = (last := last_name(before)) and before.type != "self" and self.definition(syntax, last)
        if outer and (outer.module is not None or outer.node.type == "mod_item"):
            return self.inside(outer, word)
        if before.type == "self" and text.startswith("::", before.end_byte):
            return self._used(syntax, name)
        package = text_of(before, syntax.document)
        is_package = syntax.document.language.imports.package == "files" and re.fullmatch(r"[a-z\d_.]+", package)
        if (
            is_package
            and not outer
            and (found := self._class_file(package.replace(".", "/"), word, syntax.document.path))
        ):
            return found
        is_extended = grammar.methods_in != "class" and not grammar.is_dynamic
        owner = self.extended(syntax, before) if is_extended else self.type_of(syntax, before)
        if owner and owner.is_wrapped and word in forms.OF_WRAPPERS and text[name.start_byte - 1] != ">":
            return None
        found = self.member(owner, word, _wants_method(syntax, name))
        return self._of_one_side(found, owner, syntax, before) if found and owner and grammar.statics_apart else found

    def _of_one_side(self, found: Symbol, owner: Type, syntax: Syntax, receiver: "Node") -> Symbol | None:
        """Returns the static member or the instance's, by the receiver, where a JavaScript class has both."""
        members = self.members(owner, word_of(found.syntax, found.name))
        sides = {self.has_modifier(each, "static"): each for _, each in reversed(members)}
        if len(sides) < 2:
            return found
        named = self.definition(syntax, last_name(receiver) or receiver)
        member = next((each for each in ancestors(receiver) if (each.parent or each).type == "class_body"), None)
        is_own = receiver.type == "this" and "static" in text_of(member, syntax.document).partition("(")[0].split()
        return replace(sides[is_own or bool(named and self.is_class(named))], is_certain=found.is_certain)

    def key(self, syntax: Syntax, name: "Node") -> Symbol | None:
        """Returns the member that a key of a literal or a pattern means, also one that is a shorthand."""
        for holder in list(ancestors(name))[:3]:
            if holder.type in forms.PATTERNS:
                return self.member(
                    variables.given_type(self, syntax, holder), word_of(syntax, name), _wants_method(syntax, name)
                )
            if holder.type in forms.LITERALS and (holder.parent or holder).type != "function_definition":
                owner = self.literal_type(syntax, holder) or self.as_class(syntax, holder)
                return self.member(owner, word_of(syntax, name), _wants_method(syntax, name))
            if holder.type == "annotation":
                return self.member(self.type_of(syntax, field(holder, "name")), word_of(syntax, name))
            if holder.type.startswith("jsx_") and holder.type.endswith("element") and (tag := field(holder, "name")):
                return self.member(variables.parameter_type(self, syntax, last_name(tag), 0), word_of(syntax, name))
        return self.member(self.enclosing_class(syntax, name), word_of(syntax, name))

    def inside(self, outer: Symbol, word: str) -> Symbol | None:
        """Returns what a word means after a name that means `outer`."""
        if outer.node.type == "mod_item" and not field(outer.node, "body") and outer.module is None:
            outer = replace(outer, module=f"self/{text_of(outer.name, outer.syntax.document)}")
        if outer.module is not None or outer.node.type == "mod_item":
            return self.in_module(outer, word)
        return self.member(self.type_of_symbol(outer), word)

    def _in_sight(self, syntax: Syntax, occurrence: Occurrence, word: str) -> Symbol | None:
        name = occurrence.path[0].node
        if local := self._local(syntax, occurrence, word):
            return self.followed(syntax, local)
        is_open = bool(syntax.grammar.open_classes) and not syntax.grammar.has_paths
        nearest = next((each.node.type for each in occurrence.scopes if each.horizon is None), "")
        in_body = nearest in ("class_definition", "enum_declaration")
        inner: Node | None = name
        may_be_inherited = False
        while inner and (is_open or (inner is name and in_body)):
            owner = self.enclosing_class(syntax, inner)
            found = self.member(owner, word, _wants_method(syntax, name))
            if found and not (occurrence.no_variable and found.name.type == "field_identifier"):
                return replace(found, is_certain=False) if may_be_inherited else found
            if (
                owner
                and (_wants_method(syntax, name) or field(owner.node, "superclass"))
                and _COMMON_MEMBER.fullmatch(word)
            ):
                may_be_inherited |= not self.is_closed(owner)
            inner = owner.node if owner and owner.syntax is syntax and owner.node != inner else None
        module = next((each.node for each in occurrence.scopes if each.node.type == "mod_item"), None)
        found = self.in_file(syntax, module, word)
        is_path = syntax.grammar.has_paths and syntax.document.text.startswith("::", name.end_byte)
        return found or (Symbol(syntax, name, word) if is_path and word.islower() else None)

    def _local(self, syntax: Syntax, occurrence: Occurrence, word: str) -> Occurrence | None:
        """Returns the first declaration of a local name."""
        names = self.names(syntax, word, is_exact=True)
        binding = names.binding(names.at(occurrence.start) or occurrence)
        return next(names.declarations(binding), None) if binding and binding.span else None

    def _keyword(self, syntax: Syntax, name: "Node") -> Symbol | None:
        call, word = call_of(name), word_of(syntax, name)
        if not (callee := call and callee_of(call)):
            return None
        called, first = word_of(syntax, callee), next(iter(parts(field(call, "arguments"))), None)
        known = self.definition(syntax, callee)
        if not known or known.module is not None:  # a library's, which may pass its keywords on
            if called in forms.COPIERS:
                copied = self.type_of(syntax, receiver_of(callee))
                return self.member(copied if copied and copied.node else self.type_of(syntax, first), word)
            callee = (last_name(first) if first and called in forms.PARTIALS else None) or callee
        if function := self.function(syntax, callee):
            found = self.declared_in(function.syntax, callable_of(function.name), word)
            if found := [each for each in found if each.role == "parameters" and _takes_keyword(each)]:
                return Symbol(function.syntax, found[0].path[0].node, is_certain=function.is_certain)
        owner = self.type_of(syntax, callee)
        is_made = call is not None and (call.type == "class_pattern" or not function or self.is_class(function))
        return self.member(owner, word) if is_made else None

    def function(self, syntax: Syntax, callee: "Node") -> Symbol | None:
        """Returns the function that a call of this name runs. For a class that is its constructor, if it has one."""
        symbol = self.definition(syntax, callee)
        if symbol and (self.is_class(symbol) or word_of(syntax, callee) == "cls"):
            owner = self.type_of_symbol(symbol)
            return next(filter(None, (self.member(owner, each) for each in forms.CONSTRUCTORS)), symbol)
        return symbol

    def is_class(self, symbol: Symbol) -> bool:
        """Returns whether a definition is a class."""
        is_named = symbol.module is None and symbol.name == field(symbol.node, "name")
        return is_named and self.as_class(symbol.syntax, symbol.node) is not None

    def type_of(self, syntax: Syntax, node: "Node | None") -> Type | None:
        """Returns the type of an expression, such as a receiver, or the type that an annotation names."""
        return expressions.type_of(self, syntax, node)

    def type_of_symbol(self, symbol: Symbol) -> Type | None:
        """Returns the class that a definition is, or the type of the value that it holds."""
        return variables.type_of_symbol(self, symbol)

    def literal_type(self, syntax: Syntax, literal: "Node") -> Type | None:
        """Returns the type that a literal is said to have, or that the place where it stands asks for."""
        return variables.literal_type(self, syntax, literal)


def _takes_keyword(parameter: Occurrence) -> bool:
    """Returns False for Python's `*rest`, `**options` and the parameters before `/`."""
    listed = next((node for node, step in parameter.path if step == "parameters"), None)
    is_positional = any(
        each.type == "positional_separator" and each.start_byte > parameter.start for each in parts(listed)
    )
    return not is_positional and not parameter.path[1].name.endswith("splat_pattern")


def _wants_method(syntax: Syntax, name: "Node") -> bool | None:
    """Returns whether a method is meant, in the languages where a field may have the same name."""
    if not syntax.grammar.methods_apart:
        return None
    text = syntax.document.text
    if (name.parent or name).type == "scoped_identifier" and text[name.start_byte - 1] == ".":  # an import of both
        return None
    return text.endswith("::", 0, name.start_byte) or text.startswith(("(", "::<"), name.end_byte)
