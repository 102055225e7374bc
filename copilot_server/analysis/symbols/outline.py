"""This module lists what a file defines, each definition as one line."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from copilot_server.analysis.languages.expressions import CONSTRUCTORS, SELF
from copilot_server.analysis.languages.grammars.base import Grammar
from copilot_server.analysis.languages.parser import parse
from copilot_server.analysis.languages.table import row_for
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

Kind = Literal["type", "function", "value"]

_MAX_NAMESAKES = 16


class Definition(NamedTuple):
    name: str
    kind: Kind
    owner: str  # the type that it belongs to, if any
    row: int
    signature: str


class Outline:
    """Keeps a file's definitions as lines of bytes, since a look-up wants only one or two as objects."""

    __slots__ = ("_lines",)

    def __init__(self, definitions: Iterable[Definition]) -> None:
        lines = (f"{each.name}\t{each.owner}\v{each.kind}\v{each.row}\v{each.signature}\n" for each in definitions)
        self._lines = ("\n" + "".join(lines)).encode()

    def __iter__(self) -> Iterator[Definition]:
        return self._having(b"\t")

    def named(self, name: str, most: int = _MAX_NAMESAKES) -> list[Definition]:
        """Returns the first few definitions of a name."""
        return list(islice(self._having(f"\n{name}\t".encode()), most))

    def members(self, owner: str) -> Iterator[Definition]:
        """Yields a type's members. The top level's owner is the empty name."""
        return self._having(f"\t{owner}\v".encode())

    def _having(self, mark: bytes) -> Iterator[Definition]:
        lines, end = self._lines, 0
        while (found := lines.find(mark, end)) >= 0:
            start, end = lines.rfind(b"\n", 0, found + 1) + 1, lines.find(b"\n", found + 1)
            yield _from_line(lines[start:end])


@lru_cache(maxsize=4096)
def _from_line(line: bytes) -> Definition:
    name, _, rest = line.decode().partition("\t")
    owner, kind, row, signature = rest.split("\v")
    return Definition(name, cast("Kind", kind), owner, int(row), signature)


# Definitions are looked for inside these. The first group's keywords are part of a signature.
_PREFIXES = {"export_statement", "lexical_declaration", "variable_declaration", "type_declaration"}
_WRAPPERS = _PREFIXES | set(
    "expression_statement decorated_definition block if_statement else_clause try_statement ambient_declaration "  # noqa: SIM905
    "internal_module statement_block const_declaration var_declaration var_spec_list mod_item foreign_mod_item "
    "declaration_list field_declaration_list enum_body_declarations class_body namespace_definition "
    "namespace_declaration linkage_specification template_declaration preproc_if preproc_ifdef preproc_else "
    "preproc_elif ERROR".split()
)
_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function")

_MAX_SIGNATURE_CHARS = 160
_MAX_DEPTH = 24
_ATTRIBUTE = re.compile(rf"\b((?:{'|'.join(SELF)})\.(\w++)(?::[^=\n]{{1,200}})? = [^\n]{{0,50}})".encode())
_NOISE = re.compile(r"/\*.*?\*/|(?<=\s)(?://|# )[^\n]*|^(?:@[\w.]+(?:\([^()]*\))?\s+)+", re.DOTALL)
_PADDING = re.compile(r"(?<=[(\[]) |,? (?=[)\]])")
_GENERICS = re.compile(r"[<\[].*[>\]]", re.DOTALL)


@cache
def definition_kinds(grammar: Grammar) -> dict[str, Kind]:
    """Returns what each type of node defines, by a language's row."""
    named = {re.split(r"[.<]", step)[0] for step in grammar.definitions.split()}
    functions = {node for node in grammar.functions.split() if node in named or node.endswith("_declaration")}
    kinds: dict[str, Kind] = dict.fromkeys([*named, *grammar.classes.split(), *grammar.open_classes.split()], "type")
    kinds |= dict.fromkeys([*functions, "macro_definition"], "function")
    kinds |= dict.fromkeys(grammar.values.split(), "value")
    return {node: kind for node, kind in kinds.items() if node not in _WRAPPERS}


def definitions_in(text: str, path: str) -> list[Definition]:
    """Returns the definitions at the top of a file and in its classes."""
    language = row_for(None, path)
    if not (language.grammar and language.scopes and language.defines):
        return []
    source = text.encode(errors="replace")
    grammar = "cpp.language" if path.endswith(".h") else language.grammar  # which reads C's headers too
    tree = parse(source, grammar)
    return list(_Reader(source, definition_kinds(language.scopes)).inside(tree.root_node, "", 0)) if tree else []


class _Reader:
    def __init__(self, source: bytes, kinds: dict[str, Kind]) -> None:
        self._source, self._kinds = source, kinds

    def inside(self, parent: "Node", owner: str, depth: int, start: int | None = None) -> Iterator[Definition]:
        for node in parent.named_children if depth < _MAX_DEPTH else ():
            sort = node.type
            if sort in self._kinds:
                yield from self._define(node, owner, depth + 1, node.start_byte if start is None else start)
            elif sort in _WRAPPERS:
                keywords = (node.start_byte if start is None else start) if sort in _PREFIXES else None
                yield from self.inside(node, owner, depth + 1, keywords if node.named_child_count == 1 else None)

    def _define(self, node: "Node", owner: str, depth: int, start: int) -> Iterator[Definition]:
        field, kind = node.child_by_field_name, self._kinds[node.type]
        body, value = field("body"), field("value") or field("right")
        name, scope, is_function = self._name(node)
        if node.type.endswith("_specifier") and not body:
            return
        if inner := field("type") if kind != "function" and node.type != "impl_item" else None:
            if inner.type in ("struct_type", "interface_type"):
                body = inner
            elif inner.type.endswith("_specifier"):
                body = inner.child_by_field_name("body")
                name = name or self._name(inner)[0]
        if value and value.type == "call_expression" and self._text(value).startswith("require("):
            return
        if value and value.type in _FUNCTION_VALUES:
            is_function, body = True, value.child_by_field_name("body")
        elif value and value.type in ("class", "object", "object_type"):
            kind, body = "type" if value.type == "class" else kind, value.child_by_field_name("body") or value
        if name == "exports":
            name = self._name(value)[0] if value and value.type != "identifier" else ""
        kind = "function" if is_function and kind == "value" else kind
        row = node.start_point[0]
        if name and node.type != "impl_item":
            yield Definition(name, kind, scope or owner, row, self._signature(node, start, body, kind))
        if body and kind != "function":
            yield from self.inside(body, name, depth)
        elif body and name in CONSTRUCTORS:
            for found in _ATTRIBUTE.finditer(self._source, body.start_byte, body.end_byte):
                yield Definition(
                    found[2].decode(), "value", owner, row, " ".join(found[1].decode(errors="ignore").split())
                )

    def _name(self, node: "Node") -> tuple[str, str, bool]:
        """Returns the name, the type that qualifies it, and whether it is declared as a function."""
        field, is_function = node.child_by_field_name, False
        named = field("name") or field("declarator") or field("left") or field("key") or field("property")
        named = field("type") if node.type == "impl_item" else named
        while named and named.type.endswith("declarator") and named.named_child_count:
            is_function |= named.type == "function_declarator"
            field = named.child_by_field_name
            named = field("declarator") or field("name") or named.named_children[0]
        text = self._text(named) if named else ""
        if receiver := node.child_by_field_name("receiver"):
            return text, (IDENTIFIER.findall(_GENERICS.sub("", self._text(receiver))) or [""])[-1], True
        if text.isidentifier():
            return text, "", is_function
        parts = [part for part in re.split(r"\.|::|:", _GENERICS.sub("", text)) if part not in ("module", "prototype")]
        if not parts or not all(map(str.isidentifier, parts)) or (node.type == "assignment" and len(parts) > 1):
            return "", "", False
        return parts[-1], parts[-2] if len(parts) > 1 and parts[-2] != "exports" else "", is_function

    def _signature(self, node: "Node", start: int, body: "Node | None", kind: Kind) -> str:
        has_head = body is not None and kind != "value" and node.type not in ("type_spec", "type_definition")
        end = body.start_byte if body and has_head else node.end_byte
        text = _NOISE.sub("", self._source[start : min(end, start + 1000)].decode(errors="ignore"))
        if not has_head and (kind != "function" or "macro" in node.type or "preproc" in node.type):
            text = text.partition("\n")[0]
        line = _PADDING.sub("", " ".join(text.split()))
        longest = _MAX_SIGNATURE_CHARS // 2 if kind == "value" else _MAX_SIGNATURE_CHARS
        return line if len(line) <= longest else line[: line.rfind(" ", longest // 2, longest) + 1 or longest] + "..."

    def _text(self, node: "Node") -> str:
        return self._source[node.start_byte : min(node.end_byte, node.start_byte + 200)].decode(errors="ignore")
