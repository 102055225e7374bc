"""What a name means, and which type an expression has, as far as declarations show it without a type checker."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from copilot_server.analysis.languages import expressions as forms
from copilot_server.analysis.symbols.classes import Classes, Type
from copilot_server.analysis.symbols.definitions import Symbol, remembered
from copilot_server.analysis.symbols.nodes import ancestors, call_of, callee_of, field, last_name, parts, receiver_of
from copilot_server.analysis.symbols.occurrences import Occurrence, entries
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_INFERRED = ("var", "auto", "let")
_RESULTS = ("return_type", "result", "returns", "type")
_MAX_NAME_CHARS = 80
_RETURN = re.compile(r"\breturn\b")


class Program(Classes):
    """A project's code at one moment. Each answer says whether it is certain, and None means unknown."""

    @remembered
    def definition(self, syntax: Syntax, name: "Node") -> Symbol | None:
        """Returns the definition that a name means: a plain one, a member, a call's keyword or a literal's key."""
        if name.type in ("crate", "super", "self") and syntax.document.language.name == "rust":
            return self._used(syntax, name)
        if not (occurrence := self._occurrence(syntax, name)):
            return None
        word, role, steps = _word(syntax, name), occurrence.role, occurrence.path[1:6]
        if any(step.name.startswith(("import_", "use_", "export_specifier", "aliased_import")) for step in steps):
            return self.imported(syntax, name)
        if owner := self.owner(syntax, occurrence):
            return self.member(owner, word) if role == "accesses" else Symbol(syntax, name)
        if role == "keywords":
            return self._keyword(syntax, name)
        if role == "keys":
            return self.key(syntax, name)
        if before := receiver_of(name):
            outer = (last := last_name(before)) and before.type != "self" and self.definition(syntax, last)
            return self.inside(outer, name, syntax) if outer else self._member_of(syntax, before, name)
        if role == "accesses":
            return self.member(self.enclosing_class(syntax, name), word)
        return None if role == "labels" else self._in_sight(syntax, occurrence, word)

    def key(self, syntax: Syntax, name: "Node") -> Symbol | None:
        """Returns the member that a key of a literal or a pattern means, also one that is a shorthand."""
        for holder in list(ancestors(name))[:3]:
            if holder.type in forms.PATTERNS:
                return self.member(self._given(syntax, holder), _word(syntax, name), _wants_method(syntax, name))
            if holder.type in forms.LITERALS:
                owner = self.literal_type(syntax, holder) or self.as_class(syntax, holder)
                return self.member(owner, _word(syntax, name), _wants_method(syntax, name))
            if holder.type.startswith("jsx_") and holder.type.endswith("element") and (tag := field(holder, "name")):
                return self.member(self._parameter_type(syntax, last_name(tag), 0), _word(syntax, name))
        return self.member(self.enclosing_class(syntax, name), _word(syntax, name))

    def inside(self, outer: Symbol, name: "Node", syntax: Syntax) -> Symbol | None:
        """Returns what a name means after another that means `outer`."""
        word = _word(syntax, name)
        if outer.node.type == "mod_item" and not field(outer.node, "body"):
            outer = replace(outer, module=f"self/{text_of(outer.name, outer.syntax.document)}")
        if outer.module is not None or outer.node.type == "mod_item":
            return self.in_module(outer, word)
        return self._member_of(syntax, receiver_of(name), name) or self.member(self.type_of_symbol(outer), word)

    def _member_of(self, syntax: Syntax, before: "Node | None", name: "Node") -> Symbol | None:
        if before and before.type == "self" and syntax.document.text.startswith("::", before.end_byte):
            return self._used(syntax, name)
        return self.member(self.type_of(syntax, before), _word(syntax, name), _wants_method(syntax, name))

    def _occurrence(self, syntax: Syntax, name: "Node") -> Occurrence | None:
        word = _word(syntax, name)
        return self.names(syntax, word).at(name.end_byte - len(word)) if word else None

    def _in_sight(self, syntax: Syntax, occurrence: Occurrence, word: str) -> Symbol | None:
        name = occurrence.path[0].node
        if local := self._locals(syntax, occurrence, word):
            return self.followed(syntax, local[0])
        is_open = bool(syntax.grammar.open_classes) and syntax.document.language.name != "rust"
        inner: Node | None = name
        while inner and (is_open or (inner is name and occurrence.scopes and occurrence.scopes[0].is_class)):
            owner = self.enclosing_class(syntax, inner)
            if found := self.member(owner, word, _wants_method(syntax, name)):
                return found
            inner = owner.node if owner and owner.syntax is syntax and owner.node != inner else None
        module = next((each.node for each in occurrence.scopes if each.node.type == "mod_item"), None)
        found = self.in_file(syntax, module, word)
        is_path = syntax.document.language.name == "rust" and syntax.document.text.startswith("::", name.end_byte)
        return found or (Symbol(syntax, name, word) if is_path and word.islower() else None)

    def _locals(self, syntax: Syntax, occurrence: Occurrence, word: str) -> list[Occurrence]:
        """Returns the declarations of a local name."""
        names = self.names(syntax, word)
        binding = names.binding(occurrence)
        found = names.within(binding.span) if binding and binding.span else ()
        return [each for each in found if names.declares(each) and names.binding(each) == binding]

    def _keyword(self, syntax: Syntax, name: "Node") -> Symbol | None:
        call, word = call_of(name), _word(syntax, name)
        if not (callee := call and callee_of(call)):
            return None
        if function := self.function(syntax, callee):
            found = self.declared_in(function.syntax, _callable(function), word)
            if found := [each for each in found if each.role == "parameters"]:
                return Symbol(function.syntax, found[0].path[0].node, is_certain=function.is_certain)
        owner = self.type_of(syntax, callee)
        is_made = call is not None and (call.type == "class_pattern" or not function or self._is_class(function))
        return self.member(owner, word) if is_made else None

    def function(self, syntax: Syntax, callee: "Node") -> Symbol | None:
        """Returns the function that a call of this name runs. For a class that is its constructor, if it has one."""
        symbol = self.definition(syntax, callee)
        if symbol and (self._is_class(symbol) or _word(syntax, callee) == "cls"):
            owner = self.type_of_symbol(symbol)
            return next(filter(None, (self.member(owner, each) for each in forms.CONSTRUCTORS)), symbol)
        return symbol

    def _is_class(self, symbol: Symbol) -> bool:
        return symbol.module is None and symbol.name == field(symbol.node, "name") and bool(self._class(symbol))

    def _class(self, symbol: Symbol) -> Type | None:
        return self.as_class(symbol.syntax, symbol.node)

    @remembered
    def type_of(self, syntax: Syntax, node: "Node | None") -> Type | None:
        """Returns the type of an expression, such as a receiver, or the type that an annotation names."""
        if node is None:
            return None
        kind, inner, text = node.type, parts(node), text_of(node, syntax.document)
        family = syntax.document.language.family
        if kind in forms.SUPER or text in ("super()", "parent::"[: 6 * (kind == "relative_scope")] or "super()"):
            own = self.enclosing_class(syntax, node)
            return next(iter((own and self.bases(own)) or ()), None)
        if kind in (*forms.SELF, "this_type", "relative_scope", "this_expression") or text in ("Self", "$this"):
            return self.enclosing_class(syntax, node)
        if kind in forms.TYPED:
            return self.type_of(syntax, field(node, "type", "name"))
        if kind in forms.TRANSPARENT and inner:
            return None if text.startswith(("!", "<-", "typeof (")) else self.type_of(syntax, inner[-1])
        if kind in forms.CALLS:
            return self._result(syntax, node)
        if kind in forms.ARRAYS:
            element = self.type_of(syntax, field(node, "element", "value") or inner[0])
            return Type("", element=element, is_map=kind == "map_type")
        if kind in forms.LISTS:
            return Type("", element=self._agreed(syntax, inner))
        if kind in forms.GENERICS or (kind == "subscript" and not self._element(syntax, inner[0])):
            return self._generic(syntax, inner)
        if kind == "try_expression":
            return self._element(syntax, inner[0]) or _doubted(self.type_of(syntax, inner[0]), False)
        if kind in forms.SUBSCRIPTS:
            is_slice = inner[-1].type in ("slice", "range_expression")
            return self.type_of(syntax, inner[0]) if is_slice else self._element(syntax, inner[0])
        if kind in forms.UNIONS and (kind != "binary_operator" or node.children[1].type == "|"):
            condition = field(node, "condition") or (inner[1] if kind == "conditional_expression" else None)
            return self._agreed(syntax, [each for each in inner if each != condition])
        if kind == "string" and family == "python" and (node.parent or node).type in ("type", "subscript"):
            found = self.in_file(syntax, None, re.sub(r"[\"']| \| None", "", text))
            return self.type_of_symbol(found) if found else None
        if kind in forms.LITERALS and (expected := self.literal_type(syntax, node)):
            return expected
        if own := self.as_class(syntax, node):
            return own
        if not (name := last_name(node)) or not (word := _word(syntax, name)):
            return None
        if (symbol := self.definition(syntax, name)) and symbol.module is None:
            return self.type_of_symbol(symbol)
        if word in forms.SELF and family == "lua":
            return self.enclosing_class(syntax, node)
        return self.type_of(syntax, receiver_of(name)) if word == "prototype" else Type(text, is_certain=False)

    def _element(self, syntax: Syntax, node: "Node | None") -> Type | None:
        return (holder := self.type_of(syntax, node)) and _doubted(holder.element, holder.is_certain)

    def _generic(self, syntax: Syntax, inner: list["Node"]) -> Type | None:
        base, library = self.type_of(syntax, inner[0]), _library(syntax)
        word = _word(syntax, last_name(inner[0]) or inner[0])
        arguments = parts(inner[-1]) if inner[-1].type.endswith(("arguments", "parameter", "list")) else inner[1:]
        if (base and base.node) or not arguments:
            return base
        if word in library.wrappers or word == "Union":
            return self._agreed(syntax, arguments if word == "Union" else arguments[:1])
        is_map = word in library.maps
        element = self.type_of(syntax, arguments[-is_map]) if is_map or word in library.lists else None
        return Type(text_of(inner[0], syntax.document), element=element, is_map=is_map)

    def _agreed(self, syntax: Syntax, nodes: Iterable["Node"]) -> Type | None:
        """Returns the type that all these have, unless they are null."""
        nodes = [each for each in nodes if text_of(each, syntax.document) not in forms.NOTHING]
        return _common([self.type_of(syntax, each) for each in nodes])

    def _result(self, syntax: Syntax, call: "Node", index: int = 0) -> Type | None:
        """Returns the type of what a call returns, or of one of its results."""
        if body := next((each for each in parts(call) if each.type == "class_body"), None):
            return self.as_class(syntax, body)
        if call.type in ("new_expression", "object_creation_expression"):
            made = field(call, "constructor", "type") or next(iter(parts(call)), None)
            symbol = (name := made and last_name(made)) and self.definition(syntax, name)
            is_function = symbol and symbol.node.type == "function_declaration"
            return (
                self._class_of_function(symbol.syntax, symbol.node)
                if symbol and is_function
                else self.type_of(syntax, made)
            )
        if not (callee := callee_of(call)):
            return None
        word, symbol = _word(syntax, callee), self.definition(syntax, callee)
        if symbol and symbol.module is None:
            if self._is_class(symbol) or word == "cls":
                return self.type_of_symbol(symbol)
            return _doubted(self._returned(symbol.syntax, _callable(symbol), index), symbol.is_certain)
        before, library = receiver_of(callee), _library(syntax)
        if not before:
            is_made = word in ("new", "make", "sorted", "reversed", "list", "cast")
            first = parts(field(call, "arguments"))[:1]
            return self.type_of(syntax, first[0]) if is_made and first else Type(word, is_certain=False)
        holder = self.type_of(syntax, before)
        if holder and holder.element and not holder.node and word in library.takers:
            return _doubted(holder.element, holder.is_certain)
        if holder and holder.element and not holder.node and word in library.keepers:
            return replace(holder, is_map=False)
        if holder and holder.node and word in ("new", "clone", "default", "valueOf"):
            return holder
        if holder and holder.name in library.wrappers and word == "new" and not holder.node:
            return self._agreed(syntax, parts(field(call, "arguments")))
        return Type(syntax.document.text[call.start_byte : callee.end_byte][-_MAX_NAME_CHARS:], is_certain=False)

    @remembered
    def _returned(self, syntax: Syntax, function: "Node", index: int) -> Type | None:
        """Returns what a function is declared to return, or else what all its `return` statements agree on."""
        if result := field(function, *_RESULTS):
            listed = [field(each, "type") for each in parts(result) for _ in each.children_by_field_name("name") or "1"]
            return self.type_of(syntax, (listed[index:] or [None])[0] if result.type == "parameter_list" else result)
        if not (body := field(function, "body")) or field(function.parent, "definition") not in (None, function):
            return None
        if function.type == "arrow_function" and body.type != "statement_block":
            return self.type_of(syntax, body)
        found = (syntax.path(each.start()) for each in _RETURN.finditer(syntax.document.text, *body.byte_range))
        returns = [path[1].node for path in found if path[1:] and path[1].name.startswith("return_")]
        values = [
            each for statement in returns if _function_of(syntax, statement) == function for each in parts(statement)
        ]
        return self._agreed(syntax, values)

    def type_of_symbol(self, symbol: Symbol) -> Type | None:
        """Returns the class that a definition is, or the type of the value that it holds."""
        syntax, node = symbol.syntax, symbol.node
        if symbol.module is not None:
            return None
        if self._is_class(symbol) and (found := self._class(symbol)):
            held = self.type_of(syntax, field(node, "type")) if node.type == "type_spec" else None
            found = replace(found, element=held.element, is_map=held.is_map) if held else found
            return _doubted(found, symbol.is_certain)
        if node.type.startswith("enum_"):
            return self.enclosing_class(syntax, node)
        if self.is_function(symbol) and symbol.name == field(node, "name"):
            is_getter = re.match(
                r"(?:\w+ )*get |@\S*property",
                text_of(node.parent if field(node.parent, "definition") else node, syntax.document),
            )
            return _doubted(self._returned(syntax, node, 0), symbol.is_certain) if is_getter else None
        return _doubted(self._held(syntax, symbol.name), symbol.is_certain)

    @remembered
    def _held(self, syntax: Syntax, name: "Node") -> Type | None:
        """Returns a variable's declared type, or else that of the values that it is given: certain if they agree."""
        declared, word = self._given(syntax, name), _word(syntax, name)
        occurrence = self._occurrence(syntax, name)
        is_fixed = syntax.document.language.name not in ("python", "javascript", "ruby", "lua", "php")
        if is_fixed or not occurrence or field(_holder(name), "type"):
            return declared
        names = self.names(syntax, word)
        if owner := self.owner(syntax, occurrence):
            targets = [each.name for each in self.own_members(owner, word) or ()]
        else:
            binding = names.binding(occurrence)
            mentions = (each for each in names.within(binding and binding.span) if names.binding(each) == binding)
            targets = [each.path[0].node for each in mentions if names.declares(each) or _is_assigned(each)]
        values = {each: text_of(field(_holder(each), "right", "value"), syntax.document) for each in targets}
        targets = [
            each for each in targets if values[each] not in forms.NOTHING or _holder(each).type.endswith("parameter")
        ]
        types = [self._given(syntax, each) for each in targets]
        return _common(types) or _doubted(next(filter(None, reversed(types)), None), False)

    @remembered
    def _given(self, syntax: Syntax, target: "Node") -> Type | None:
        """Returns the type that one declaration or assignment gives to a name or a pattern."""
        holder, parent = _holder(target), target.parent or target
        if target.type == "struct_pattern":
            return self.type_of(syntax, field(target, "type"))
        if holder.type in forms.PATTERNS or holder.type in ("pair_pattern", "field_pattern"):
            member = self.key(syntax, field(holder, "key", "name") or target)
            return self.type_of_symbol(member) if member else None
        declared = field(holder, "type") or next((p for p in parts(holder) if p.type == "user_type"), None)
        if holder.type == "instanceof_expression":
            return self.type_of(syntax, field(holder, "right"))
        if holder.type == "tuple_struct_pattern":
            is_held = text_of(declared, syntax.document) in ("Some", "Ok") and (outer := self._given(syntax, holder))
            return _doubted(outer.element, outer.is_certain) if is_held and outer else None
        if declared and text_of(declared, syntax.document) not in _INFERRED:
            found = self.type_of(syntax, declared)
            return (
                Type("", element=found) if holder.type.startswith("variadic") or field(parent, "dimensions") else found
            )
        if "parameter" in holder.type or holder.type in entries(syntax.grammar, "functions"):
            return self._passed(syntax, target, holder)
        value = field(parent, "value") if parent.type.endswith("declarator") else None
        value = value or field(holder, "right", "value")
        targets = parts(parent) if parent.type in ("expression_list", "variable_list") else [target]
        if holder.type in forms.LOOPS:
            listed = self.type_of(syntax, value)
            is_value = targets.index(target) == 1 if holder.type == "range_clause" else not (listed and listed.is_map)
            is_key = text_of(field(holder, "operator"), syntax.document) == "in"
            return self._element(syntax, value) if is_value and not is_key else None
        if holder.type == "as_pattern":
            made = self.type_of(syntax, parts(holder)[0])
            enter = self.member(made, "__enter__") or self.member(made, "__aenter__")
            entered = self._returned(enter.syntax, enter.node, 0) if enter else None
            is_with = (holder.parent or holder).type == "with_item"
            return made if not is_with or (made and entered in list(self.lineage(made))) else entered
        if holder.type == "match_pattern":
            return self.type_of(syntax, field(next(n for n in ancestors(holder) if "expression" in n.type), "value"))
        if value is None and holder.type in ("assignment_statement", "property_declaration", "variable_declaration"):
            value = parts(parent if holder.type == "variable_declaration" else holder)[-1]
        if value and value.type == "expression_list":
            index, values = targets.index(target), parts(value)
            if len(values) == len(targets) or index == 0:
                return self.type_of(syntax, values[index])
            return self._result(syntax, values[0], index) if values[0].type in forms.CALLS else None
        return self.type_of(syntax, value) if len(targets) == 1 else None

    def _passed(self, syntax: Syntax, name: "Node", holder: "Node") -> Type | None:
        """Returns the type of a parameter that has no annotation: `self`, or the value that a list passes on."""
        function = _function_of(syntax, name)
        listed = field(function, "parameters", "parameter")
        if not function or not listed or (parts(listed) or [listed])[0] not in (name, holder):
            return None
        if function.type == "function_definition":
            is_static = text_of(function.parent, syntax.document).startswith("@staticmethod")
            scope = next(
                (
                    each
                    for each in ancestors(function)
                    if each.type.endswith(("class_definition", "function_definition"))
                ),
                None,
            )
            return self.as_class(syntax, scope) if scope and not is_static else None
        callee = (call := call_of(function)) and function.parent == field(call, "arguments") and callee_of(call)
        if callee and _word(syntax, callee) in forms.VISITORS and (values := self.type_of(syntax, receiver_of(callee))):
            return None if values.is_map or values.node else _doubted(values.element, values.is_certain)
        return None

    @remembered
    def literal_type(self, syntax: Syntax, literal: "Node") -> Type | None:
        """Returns the type that a literal is said to have, or that the place where it stands asks for."""
        holder = literal.parent or literal
        if holder.type in forms.TYPED or holder.type == "object_creation_expression":
            return self.type_of(syntax, field(holder, "type", "name"))
        if holder.type == "enum_variant" or holder.type in ("as_expression", "satisfies_expression"):
            return (
                self.type_of(syntax, parts(holder)[-1]) if len(parts(holder)) > 1 else self.literal_type(syntax, holder)
            )
        if holder.type in (*forms.TRANSPARENT, "ternary_expression", "spread_element", "jsx_expression"):
            return self.literal_type(
                syntax, holder.parent if holder.type == "spread_element" and holder.parent else holder
            )
        if holder.type in ("pair", "keyed_element", *forms.LISTS, "literal_value", "initializer_list"):
            outer = self.literal_type(syntax, (holder.parent or holder) if field(holder, "key") else holder)
            if outer and outer.element:
                return None if literal == field(holder, "key") else outer.element
            found = (key := field(holder, "key")) and self.member(outer, _word(syntax, key))
            return self.type_of_symbol(found) if found else None
        if holder.type in ("return_statement", "arrow_function") and (function := _function_of(syntax, literal)):
            return self.type_of(syntax, field(function, *_RESULTS))
        if holder.type == "arguments" and holder.parent and (callee := callee_of(holder.parent)):
            is_stored = _word(syntax, callee) in ("push", "unshift", "add", "set")
            element = self._element(syntax, receiver_of(callee)) if is_stored else None
            return element or self._parameter_type(syntax, callee, parts(holder).index(literal))
        if holder.type == "assignment_expression" and (left := field(holder, "left")):
            name = last_name(left)
            symbol = name and self.definition(syntax, name)
            is_declared = not name or (symbol and field(_holder(symbol.name), "type"))
            return self.type_of(syntax, left) if is_declared else None
        is_value = literal == field(holder, "value")
        return self.type_of(syntax, field(holder, "type") or field(_holder(holder), "type")) if is_value else None

    def _parameter_type(self, syntax: Syntax, callee: "Node | None", index: int) -> Type | None:
        function = callee and self.function(syntax, callee)
        if not function or function.module is not None:
            return None
        listed = parts(field(_callable(function), "parameters"))[index:]
        declared = field(listed[0], "type") if listed else None
        return _doubted(self.type_of(function.syntax, declared), function.is_certain)


def _word(syntax: Syntax, name: "Node") -> str:
    """Returns a name without its sigil, or "" for what is no name."""
    found = re.fullmatch(rf"[#@:$]*?({syntax.grammar.word})", text_of(name, syntax.document))
    return found[1] if found else ""


def _wants_method(syntax: Syntax, name: "Node") -> bool | None:
    """Returns whether a method is meant, in the languages where a field may have the same name."""
    if syntax.document.language.name not in ("java", "rust"):
        return None
    text = syntax.document.text
    if (name.parent or name).type == "scoped_identifier" and text[name.start_byte - 1] == ".":  # an import of both
        return None
    return text.endswith("::", 0, name.start_byte) or text.startswith(("(", "::<"), name.end_byte)


def _holder(target: "Node") -> "Node":
    """Returns the declaration or the assignment in which a name or a pattern is given a type or a value."""
    node = target.parent if receiver_of(target) and target.parent else target
    for node in ancestors(node):  # noqa: B020
        if (
            node.type not in forms.DECLARATORS
            or field(node, "type")
            or (node.type == "variable_declarator" and (node.parent or node).type in ("lexical_declaration",))
        ):
            break
    return node


def _callable(symbol: Symbol) -> "Node":
    """Returns the function that a definition is, or that it holds."""
    node = symbol.node
    value = field(node, "value") or next(iter(parts(field(node, "type"))), None)
    is_held = value is not None and value.type in ("arrow_function", "function_expression", "function_type")
    return value if value and is_held else _holder(symbol.name) if node.type == "function_declarator" else node


def _function_of(syntax: Syntax, node: "Node") -> "Node | None":
    return next((each for each in ancestors(node) if each.type in entries(syntax.grammar, "functions")), None)


def _is_assigned(occurrence: Occurrence) -> bool:
    return occurrence.path[1].name in ("assignment_expression.left", "variable_list.name")


def _library(syntax: Syntax) -> forms.Library:
    return forms.LIBRARIES.get(syntax.document.language.family, forms.NO_LIBRARY)


def _common(types: list[Type | None]) -> Type | None:
    first = types[0] if types else None
    agree = first is not None and all(each == first and each.element == first.element for each in types if each)
    return _doubted(first, all(each and each.is_certain for each in types)) if agree and None not in types else None


def _doubted(found: Type | None, is_certain: bool) -> Type | None:
    return found if is_certain or not found else replace(found, is_certain=False)
