"""Writes an import as the file writes its others: into a statement that it has, or as a new one in its place."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rapidfuzz.distance import Prefix

from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.import_lists import Span, indent_step, items_in, position, rust_order, with_item
from copilot_server.analysis.next_edit.undefined import Undefined
from copilot_server.analysis.symbols.imports import Import, go_package
from copilot_server.analysis.symbols.origins import Origin, imports_in
from copilot_server.analysis.symbols.places import place_of
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.standard import is_standard
from copilot_server.analysis.symbols.syntax import Syntax

# The nodes that come before a file's first import, unless they are comments that belong to what follows.
_PREAMBLE = re.compile(r"comment|package_|inner_attribute|hash_bang|extern_crate|mod_item")
_CODE = re.compile(r"^(?:def|class|async def|fn|impl|(?:export )?(?:function|class))\b", re.MULTILINE)


class Entry(NamedTuple):
    """A statement, as far as its place among others depends on it."""

    module: str
    text: str


def _dotted(module: str) -> str:
    return re.sub(r"\.?\./|/", ".", module)


def _outward(entry: Entry) -> tuple[int, str]:
    return -entry.module.count("../"), entry.module.lower()


_ORDERS: dict[str, Sequence[Callable[[Entry], Any]]] = {
    "python": (lambda e: (e.text.startswith("from"), _outward(e)), _outward, lambda e: (e.text[0] == "f", e.module)),
    "javascript": (
        _outward,
        lambda e: (e.text.startswith("import type"), _outward(e)),
        lambda e: (not e.text.startswith("import type"), _outward(e)),
        lambda e: (not e.module.startswith("./"), e.module.lower()),
        lambda e: re.sub(r"^import|type |[{\s]", "", e.text).lower(),
    ),
    "go": (lambda e: e.module,),
    "rust": (lambda e: rust_order(e.text.rstrip(";")), lambda e: e.text.rstrip(";").split("::")),
    "java": (lambda e: e.text.rstrip(";").split("."), lambda e: e.text.lower()),
}


def import_edit(sources: Sources, syntax: Syntax, name: Undefined, origin: Origin) -> NextEdit | None:
    writers = {"python": _Python, "javascript": _Script, "go": _Go, "rust": _Rust, "java": _Java}
    return writers[syntax.document.language.family](sources, syntax, name, origin).edit()


def spans_in(statement: Import) -> list[Span]:
    return [(statement.start + each.start, statement.start + each.end) for each in statement.bindings]


class _Writer:
    parts_groups = True  # by a blank line, unless the file shows otherwise

    def __init__(self, sources: Sources, syntax: Syntax, name: Undefined, origin: Origin) -> None:
        self.sources, self.syntax, self.document, self.origin = sources, syntax, syntax.document, origin
        self.name, self.uses, self.module = name.wanted.name, name.uses, origin.module
        self.item = self.name if origin.member in (self.name, None) else f"{origin.member} as {self.name}"
        self.statements = [each for each in imports_in(self.document) if syntax.kind(each.start) == "code"]
        code = _CODE.search(self.document.text)
        self.header = [s for s in self.statements if self.is_in_header(s) and (not code or s.start < code.start())]

    def edit(self) -> NextEdit | None:
        raise NotImplementedError

    def is_in_header(self, statement: Import) -> bool:
        return not self.indent_of(statement) and not statement.is_export

    def indent_of(self, statement: Import) -> str:
        return self.document.text[self.document.offset(self.document.row(statement.start)) : statement.start]

    def group(self, entry: Entry) -> int:
        """Returns the rank of the group that such a statement is in: the standard library, others, the project."""
        if place_of(self.sources, entry.module, self.document.path).startswith("/"):
            return 2
        return 0 if is_standard(self.document.language.family, entry.module) else 1

    def inserted(self, text: str) -> NextEdit:
        """Returns the edit that adds a statement to the header."""
        header, new = self.header, Entry(self.module, text)
        if not header:
            return self._first(text)
        entries = [Entry(each.module, each.statement) for each in header]
        groups, own = [*map(self.group, entries)], self.group(new)
        orders = _ORDERS[self.document.language.family]
        borders = [self._are_apart(*header[at : at + 2]) for at, (a, b) in enumerate(pairwise(groups)) if a != b]
        if peers := [at for at, group in enumerate(groups) if group == own or len(borders) >= len({*groups}) + 1]:
            index = position([entries[at] for at in peers], new, orders)
            around = [(at, at == peers[index - 1] and index > 0) for at in peers[max(index - 1, 0) : index + 1]]
            if len(around) == 2 and not self._are_apart(header[around[0][0]], header[around[1][0]]):
                del around[1]
            at, is_after = max(around, key=lambda each: Prefix.similarity(header[each[0]].module, new.module))
            return self._beside(header[at], text, is_after, False)
        is_apart = any(borders) if borders else self.parts_groups
        lower = [at for at, group in enumerate(groups) if group < own]
        return self._beside(header[lower[-1] if lower else 0], text, bool(lower), is_apart)

    def _are_apart(self, first: Import, second: Import) -> bool:
        return re.search(r"\n\s*\n", self.document.text[first.end : second.start]) is not None

    def _beside(self, other: Import, text: str, is_after: bool, is_apart: bool) -> NextEdit:
        document, gap = self.document, self.document.line_end * is_apart
        line = self.indent_of(other) + text + document.line_end
        if is_after:
            at = document.offset(document.row(other.end) + 1)
            return NextEdit(at, at, document.line_end * (document.text[at - 1] != "\n") + gap + line)
        row = document.row(other.start)
        while re.match(r"\s*(?:#\[|// (?:@ts-|eslint-disable-next))", document.lines(row - 1, row)):
            row -= 1
        return NextEdit(document.offset(row), document.offset(row), line + gap)

    def _first(self, text: str) -> NextEdit:
        """Returns the edit that adds a file's first import, below its opening comments and its package."""
        document, row, end = self.document, 0, self.document.line_end
        for node in self.syntax.tree.root_node.children if self.syntax.tree else ():
            source = document.text[node.start_byte : node.end_byte].rstrip()
            below = document.row(node.start_byte + len(source)) + 1
            is_string = node.type == "expression_statement" and node.children[0].type == "string"
            if not (is_string or _PREAMBLE.search(node.type)) or (node.type == "mod_item" and source[-1] != ";"):
                break
            if (
                "comment" not in node.type
                or not document.lines(below, below + 1).strip()
                or source[:3] in ("#!/", "//!")
            ):
                row = below
        at = document.offset(row)
        rest = document.text[at : at + 200]
        blank = rest[: len(rest) - len(rest.lstrip())].count("\n")
        wanted = 1 + (document.language.name == "python" and bool(re.match(r"\s*(?:def|class|async|@)", rest)))
        return NextEdit(at, at, end * bool(row) + text + end + end * max(wanted - blank, 0))


class _Python(_Writer):
    def edit(self) -> NextEdit | None:
        module = _dotted(self.module)
        if self.origin.member is None:
            alias = f" as {self.name}" * (self.name != module.partition(".")[0])
            return None if module[0] == "." else self.inserted(f"import {module}{alias}")
        guarded = self._only_for_types()
        for header in (self.header, guarded):
            lists = [each for each in header if each.statement.startswith("from") and each.module == self.module]
            plain = [each for each in lists if not re.search(r"\*|\bas\b", each.statement)]
            if plain and not self._has_one_name_a_line():
                return with_item(self.document, plain[0], spans_in(plain[0]), self.item)
        model = self.origin.model
        if guarded and model and model.start and self.group(Entry(self.module, "")) > 1 and self._is_guarded(model):
            self.header = guarded
        return self.inserted(f"from {module} import {self.item}")

    def group(self, entry: Entry) -> int:
        return -1 if entry.module == "__future__" else 3 if entry.module[0] == "." else super().group(entry)

    def _has_one_name_a_line(self) -> bool:
        lists = [each for each in self.header if each.statement.startswith("from") and " as " not in each.statement]
        return len({each.module for each in lists}) < len(lists) and all(len(each.bindings) == 1 for each in lists)

    def _is_guarded(self, model: Import) -> bool:
        return any(a.end + 1 < b.start - 20 for a, b in pairwise(self.origin.others) if b.start <= model.start)

    def _only_for_types(self) -> list[Import]:
        """Returns the statements under `if TYPE_CHECKING`, if the name is needed only where nothing is evaluated."""
        is_lazy = any(each.module == "__future__" and "annotations" in each.names for each in self.header)
        if not is_lazy or not all(any(step.node.type == "type" for step in use.path) for use in self.uses):
            return []
        block = re.search(r"^if [\w.]*TYPE_CHECKING:.*\n(?:[ \t\r].*\n|\n)*", self.document.text, re.MULTILINE)
        return [each for each in self.statements if block and block.start() < each.start < block.end()]


class _Script(_Writer):
    parts_groups = False

    def edit(self) -> NextEdit | None:
        origin, text = self.origin, self.document.text
        models = self.header or [each for each in origin.others if not each.is_export]
        if is_standard("javascript", self.module):
            known = [each.module for each in (*self.header, *origin.others) if is_standard("javascript", each.module)]
            self.module = "node:" * (not known or known[0].startswith("node:")) + self.module.removeprefix("node:")
        is_common = bool(models) and all("require(" in each.statement for each in models)
        is_common = is_common or (not models and bool(re.search(r"\b(?:module\.exports|exports\.\w+ =)", text)))
        typed = [each for each in models if any(name.is_type for name in each.bindings)]
        if origin.model and any(each.is_type and each.name == self.name for each in origin.model.bindings):
            typed.append(origin.model)
        is_type = bool(typed) and all(map(_is_in_a_type, (use.path for use in self.uses)))
        is_inline = any(not each.statement.startswith("import type") for each in typed)
        quote = next((each.statement.rstrip(")")[-1] for each in models), max("\"'", key=text.count))
        pad = " " * (not any(re.search(r"\{\w", each.statement) for each in models))
        if origin.member not in (None, "default"):
            self.item = self.item.replace(" as ", ": ") if is_common else self.item
            if merged := self._merged(is_type, is_inline, pad):
                return merged
        elif origin.member and not is_type:
            for each in self.header:
                if each.module == self.module and each.statement.startswith("import {"):
                    return NextEdit(each.start + len("import "), each.start + len("import "), f"{self.name}, ")
        whole = self.name if origin.member or is_common or self._is_required() else f"* as {self.name}"
        names = whole if origin.member in (None, "default") else f"{{{pad}{self.item}{pad}}}"
        has_semicolon = text.startswith(";", self.header[0].end) if self.header else bool(re.search(r";\r?\n", text))
        source = f"{quote}{self.module}{quote}"
        line = f"const {names} = require({source})" if is_common else f"import {'type ' * is_type}{names} from {source}"
        return self.inserted(line + ";" * has_semicolon)

    def _is_required(self) -> bool:
        return bool(self.origin.model and "require(" in self.origin.model.statement)

    def _merged(self, is_type: bool, is_inline: bool, pad: str) -> NextEdit | None:
        same = [each for each in self.header if each.module == self.module and each.bindings]
        for each in sorted(same, key=lambda each: not each.statement.startswith("import type")):
            only_types, opener = each.statement.startswith("import type"), each.statement.find("{")
            if only_types == is_type or (is_type and is_inline):
                item = "type " * (is_type and not only_types) + self.item
                if opener >= 0 and (spans := items_in(self.document.text, each.start + opener)):
                    return with_item(self.document, each, spans, item)
                if [name.member for name in each.bindings] == ["default"] and opener < 0 and not only_types:
                    return NextEdit(at := spans_in(each)[0][1], at, f", {{{pad}{item}{pad}}}")
        return None


def _is_in_a_type(path: Sequence[Any]) -> bool:
    return path[0].name == "type_identifier" or path[1].node.type in ("nested_type_identifier", "type_query")


class _Go(_Writer):
    def edit(self) -> NextEdit | None:
        model, end = self.origin.model, self.document.line_end
        is_named = self.name != go_package(self.module) or bool(model and f'{self.name} "' in model.statement)
        line = f"{self.name} " * is_named + f'"{self.module}"'
        singles = [each for each in self.header if each.statement.startswith("import")]
        self.header = [each for each in self.header if each not in singles]
        if self.header:
            return self.inserted(line)
        if empty := re.search(r"^import \((\s*)\)", self.document.text, re.MULTILINE):
            return NextEdit(*empty.span(1), f"{end}\t{line}{end}")
        self.header = [each for each in singles if each.module != "C"]
        if len(self.header) != 1 or self.document.text[self.header[0].end :][:1] not in "\r\n":
            return self.inserted(f"import {line}")
        [only] = self.header
        entries = Entry(only.module, only.statement.removeprefix("import").strip()), Entry(self.module, line)
        first, second = sorted(entries, key=lambda each: (self.group(each), each.module))
        gap = end * (self.group(first) != self.group(second))
        return NextEdit(only.start, only.end, f"import ({end}\t{first.text}{end}{gap}\t{second.text}{end})")

    def is_in_header(self, statement: Import) -> bool:
        return True


class _Rust(_Writer):
    def edit(self) -> NextEdit | None:
        path = self.module if self.origin.member else self.module.rpartition("/")[0]
        if self.origin.member is None:
            last = self.module.rpartition("/")[2]
            self.item = self.name if last == self.name else f"{last} as {self.name}"
        full = "::".join((*filter(None, path.split("/")), self.item))
        if not path and self.item == self.name:  # a crate, which is in sight everywhere
            return None
        modules = [next((s.node for s in use.path if s.node.type == "mod_item"), None) for use in self.uses]
        if (inner := modules[0]) and all(modules):
            indent = margin(self.document.lines(row := self.document.row(inner.start_byte), row + 1))
            indent += indent_step(self.document)
            inside = (each for each in self.statements if inner.start_byte < each.start < inner.end_byte)
            self.header = [each for each in inside if self.indent_of(each) == indent and each.statement[:3] == "use"]
            if full.startswith(("super::", "self::")):
                full = "super::" + full.removeprefix("self::")
            if not self.header:
                at = self.document.offset(row + 1)
                return NextEdit(at, at, f"{indent}use {full};{self.document.line_end * 2}")
        return self._merged(full) or self.inserted(f"use {full};")

    def is_in_header(self, statement: Import) -> bool:
        return super().is_in_header(statement) and statement.statement.startswith("use")

    def _merged(self, full: str) -> NextEdit | None:
        text = self.document.text
        plain = [
            each
            for each in self.header
            if "#[" not in self.document.lines(r := self.document.row(each.start) - 1, r + 1)
        ]
        has_lists = any("{" in each.statement for each in self.header)
        if not has_lists and len({each.module for each in self.header}) < len(self.header):
            return None  # one name a line
        is_nested = any(re.search(r"\{[^;]*::", each.statement) for each in self.header)
        trees = ((each, (each.start + len("use "), each.end - 1)) for each in plain)
        edits = [edit for each, span in trees if (edit := self._into(each, span, full, is_nested))]
        return max(edits, key=lambda edit: edit.start - text.rfind("\n", 0, edit.start)) if edits else None

    def _into(self, statement: Import, span: Span, path: str, is_nested: bool) -> NextEdit | None:
        """Returns the edit that adds a path to the tree of paths at `span`, if it belongs there."""
        text = self.document.text
        tree = text[slice(*span)]
        stem, brace, _ = tree.partition("{")
        if brace and path.startswith(stem):
            items, rest = items_in(text, span[0] + len(stem)), path.removeprefix(stem)
            inner = next(filter(None, (self._into(statement, each, rest, is_nested) for each in items)), None)
            is_here = items and ("::" not in rest or any("::" in text[slice(*each)] for each in items))
            return inner or (with_item(self.document, statement, items, rest) if is_here else None)
        if brace:
            items = items_in(text, span[0] + len(stem))
            return with_item(self.document, statement, items, "self") if f"{path}::" == stem and items else None
        parent, _, last = tree.rpartition("::")
        own_parent, _, own = path.rpartition("::")
        if tree == own_parent or path == parent:
            parent, last, own = (tree, "self", own) if tree == own_parent else (parent, last, "self")
        elif not parent or parent != own_parent or last == "*" or (parent in ("std", "crate") and not is_nested):
            return None
        return NextEdit(*span, f"{parent}::{{{', '.join(sorted((last, own), key=rust_order))}}}")


class _Java(_Writer):
    def edit(self) -> NextEdit | None:
        is_static = bool(self.origin.model and self.origin.model.statement.startswith("import static"))
        return self.inserted(f"import {'static ' * is_static}{_dotted(self.module)}.{self.name};")

    def group(self, entry: Entry) -> int:
        is_static = entry.text.startswith("import static")
        last = self.header[-1].statement.startswith("import static") and "static" not in self.header[0].statement
        if is_static:
            return 3 if last else -1
        plain = [each for each in self.header if not each.statement.startswith("import static")]
        is_one_block = bool(plain) and not self._are_apart(plain[0]._replace(statement=""), plain[-1])
        return 0 if is_one_block else super().group(entry)
