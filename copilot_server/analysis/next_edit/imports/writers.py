"""Writes an import as the file writes its others: into a statement that it has, or as a new one in its place."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from rapidfuzz.distance import Prefix

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars.base import Step
from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.imports.lists import (
    ListStyle,
    Span,
    indent_step,
    is_whole,
    items_in,
    position,
    spans_in,
)
from copilot_server.analysis.next_edit.imports.placement import Entry, Writer
from copilot_server.analysis.next_edit.undefined import Undefined
from copilot_server.analysis.symbols.imports import Import, go_package
from copilot_server.analysis.symbols.modules import modules_of
from copilot_server.analysis.symbols.modules.go import module_above
from copilot_server.analysis.symbols.origins import Origin
from copilot_server.analysis.symbols.sources import Sources, folders_above
from copilot_server.analysis.symbols.syntax import Syntax

_MODULE = re.compile(r"(?:pub\S* )?mod ")
_ONE_NAME_A_LINE = re.compile(r"^force[-_]single[-_]line *= *true", re.MULTILINE)


def writer_for(document: Document) -> type[Writer]:
    writers = {"python": _Python, "javascript": _Script, "go": _Go, "rust": _Rust, "java": _Java}
    return writers[document.language.family]


def import_edit(sources: Sources, syntax: Syntax, name: Undefined, origin: Origin) -> NextEdit | None:
    writer = writer_for(syntax.document)(sources, syntax, name, origin)
    return writer.edit() if all(is_whole(syntax, each) for each in writer.statements) else None


def _dotted(module: str) -> str:
    return re.sub(r"\.?\./|/", ".", module)


def _outward(entry: Entry) -> tuple[int, str]:
    return -entry.module.count("../"), entry.module.lower()


def _by_kind(item: str) -> tuple[int, str]:
    """Returns the key that puts constants, classes and then the rest, as isort does."""
    name = item.split()[0]
    return 0 if name.isupper() and len(name) > 1 else 1 if name[0].isupper() else 2, item.lower()


class _Python(Writer):
    style = ListStyle((_by_kind, str.lower, str), width=88, brackets="()")
    statement_orders = (
        lambda e: (e.text.startswith("from"), _outward(e), _by_kind(e.text.split()[-1])),
        lambda e: (e.text.startswith("from"), _outward(e), e.text.lower()),
        lambda e: (_outward(e), e.text.startswith("from"), _by_kind(e.text.split()[-1])),
        lambda e: (e.text.startswith("from"), e.module, e.text),
        lambda e: (_outward(e), e.text.startswith("from"), e.text.lower()),
    )
    spaced_code = r"\s*(?:def|class|async|@)"

    def edit(self) -> NextEdit | None:
        module = _dotted(self.module)
        if self.origin.member is None:
            alias = f" as {self.name}" * (self.name != module.partition(".")[0])
            return None if module[0] == "." else self.inserted(f"import {module}{alias}")
        guarded = self._only_for_types()
        for header in (self.header, guarded):
            lists = [each for each in header if each.statement.startswith("from") and each.module == self.module]
            plain = [each for each in lists if not re.search(r"\*|\bas\b", each.statement)]
            if plain and not self._avoids_lists():
                return self.listed(plain[0], spans_in(plain[0]), self.item)
        model = self.origin.model
        if guarded and model and model.indent:
            self.header = guarded
        return self.inserted(f"from {module} import {self.item}")

    def group(self, entry: Entry) -> int:
        return -1 if entry.module == "__future__" else 3 if entry.module[0] == "." else super().group(entry)

    def inserted(self, text: str) -> NextEdit:
        """Imports below other code are there for a reason, which a new one does not share."""
        for at, (first, second) in enumerate(pairwise(self.header), 1):
            if re.search(r"\n[^\s#]", self.document.text[first.end : second.start - 1]):
                self.header = self.header[:at]
                break
        return super().inserted(text)

    def _avoids_lists(self) -> bool:
        shown = self.has_one_name_a_line(
            lambda each: each.statement.startswith("from") and " as " not in each.statement
        )
        if shown is not None:
            return shown
        settings = (f"{folder}/pyproject.toml".lstrip("/") for folder in folders_above(self.document.path))
        return any(_ONE_NAME_A_LINE.search(self.sources.build_file(each) or "") for each in settings)

    def _only_for_types(self) -> list[Import]:
        """Returns the statements under `if TYPE_CHECKING`, if the name is needed only where nothing is evaluated."""
        is_lazy = any(each.module == "__future__" and "annotations" in each.names for each in self.header)
        if not is_lazy or not all(any(step.node.type == "type" for step in use.path) for use in self.uses):
            return []
        block = re.search(r"^if [\w.]*TYPE_CHECKING:.*\n(?:[ \t\r].*\n|\n)*", self.document.text, re.MULTILINE)
        return [each for each in self.statements if block and block.start() < each.start < block.end()]


class _Script(Writer):
    style = ListStyle(
        (
            lambda item: item.removeprefix("type ").lower(),
            lambda item: item.removeprefix("type "),
            lambda item: (not item.startswith("type "), item.lower()),
            lambda item: (item.startswith("type "), item.lower()),
        ),
        width=80,
        indent="  ",
    )
    statement_orders = (
        lambda e: (_outward(e), e.text.startswith("import type")),
        lambda e: (_outward(e), not e.text.startswith("import type")),
        lambda e: (e.text.startswith("import type"), _outward(e)),
        lambda e: (not e.text.startswith("import type"), _outward(e)),
        lambda e: (not e.module.startswith("./"), e.module.lower()),
        lambda e: re.sub(r"^import|type |[{\s]", "", e.text).lower(),
    )
    parts_groups = False

    def edit(self) -> NextEdit | None:
        origin, text = self.origin, self.document.text
        models = self.header or [each for each in origin.others if not each.is_export]
        if (is_standard := modules_of(self.document).is_standard)(self.module):
            known = [each.module for each in (*self.header, *origin.others) if is_standard(each.module)]
            self.module = "node:" * (not known or known[0].startswith("node:")) + self.module.removeprefix("node:")
        is_common = bool(models) and all("require(" in each.statement for each in models)
        is_common = is_common or (not models and bool(re.search(r"\b(?:module\.exports|exports\.\w+ =)", text)))
        is_common = is_common and not re.search(r"^export ", text, re.MULTILINE)
        typed = [each for each in models if any(name.is_type for name in each.bindings)]
        if origin.model and any(each.is_type and each.name == self.name for each in origin.model.bindings):
            typed.append(origin.model)
        typed = typed or [each for each in origin.others if any(name.is_type for name in each.bindings)]
        is_type = bool(typed) and all(map(_is_in_a_type, (use.path for use in self.uses)))
        is_inline = any(not each.statement.startswith("import type") for each in typed)
        quote = next((each.statement.rstrip(")")[-1] for each in models), max("\"'", key=text.count))
        braces = (found for each in (*models, *origin.others) if (found := re.search(r"\{( ?)\w", each.statement)))
        pad = next((found[1] for found in braces), " ")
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
                    return self.listed(each, spans, item)
                if [name.member for name in each.bindings] == ["default"] and opener < 0 and not only_types:
                    return NextEdit(at := spans_in(each)[0][1], at, f", {{{pad}{item}{pad}}}")
        return None


def _is_in_a_type(path: Sequence[Step]) -> bool:
    if any(node.type == "export_statement" and node.children[1].type == "type" for node, _ in path[1:4]):
        return True
    return path[0].name == "type_identifier" or path[1].node.type in ("nested_type_identifier", "type_query")


class _Go(Writer):
    statement_orders = (lambda e: e.module,)
    parts_groups, sorts_blocks = False, True

    def edit(self) -> NextEdit | None:
        model, end = self.origin.model, self.document.line_end
        is_named = self.name != go_package(self.module) or bool(model and f'{self.name} "' in model.statement)
        line = f"{self.name} " * is_named + f'"{self.module}"'
        if f'"{self.module}"' in re.split(r"\n(?:func|type|var|const)\b", self.document.text, maxsplit=1)[0]:
            return None  # it is imported under another name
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

    def group(self, entry: Entry) -> int:
        if self._own_module and f"{entry.module}/".startswith(f"{self._own_module}/"):
            return 2
        return super().group(entry) or -1  # the standard library is always apart

    @cached_property
    def _own_module(self) -> str | None:
        return (found := module_above(self.sources, self.document.path)) and found[1]


def _by_case(path: str) -> list[tuple[int, str]]:
    """Returns the key that puts modules and functions, types and then constants, as rustfmt did before 2024."""
    steps = re.split(r"::|/", path)
    return [(-1 if s == "self" else 3 if s[:1] in "{*" else s[:1].isupper() + s.isupper(), s) for s in steps]


def _rank_of_root(entry: Entry) -> int:
    """Returns the key that puts the paths from `self`, `super` and `crate` first, as rustfmt does."""
    return {"self": 0, "super": 1, "crate": 2}.get(entry.module.partition("/")[0], 3)


class _Rust(Writer):
    style = ListStyle((_by_case, lambda item: (item != "self", item.split("::"))), is_packed=True)
    statement_orders = (
        lambda e: (_rank_of_root(e), _by_case(e.text.rstrip(";"))),
        lambda e: (_rank_of_root(e), e.text.rstrip(";").split("::")),
    )
    sorts_blocks = True

    def edit(self) -> NextEdit | None:
        if self.module == f"self/{self.name}" and self.origin.member is None:
            return self._declared()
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
            indent += indent_step(self.document, self.style)
            inside = (each for each in self.statements if inner.start_byte < each.start < inner.end_byte)
            self.header = [each for each in inside if each.indent == indent and each.statement[:3] == "use"]
            if full.startswith(("super::", "self::")):
                full = "super::" + full.removeprefix("self::")
            if not self.header:
                at = self.document.offset(row + 1)
                return NextEdit(at, at, f"{indent}use {full};{self.document.line_end * 2}")
        return self._merged(full) or self.inserted(f"use {full};")

    def is_in_header(self, statement: Import) -> bool:
        return super().is_in_header(statement) and statement.statement.startswith("use")

    def _declared(self) -> NextEdit:
        """Returns the edit that declares a module in order among the others, and as openly as the one before it."""
        modules = [each for each in self.statements if not each.indent and _MODULE.match(each.statement)]
        if not modules:
            return self._first(f"mod {self.name};")
        at = position([each.aliases[0] for each in modules], self.name, [str])
        other = modules[max(at - 1, 0)]
        return self._beside(other, f"{other.statement.partition('mod ')[0]}mod {self.name};", at > 0, False)

    def _merged(self, full: str) -> NextEdit | None:
        text = self.document.text
        plain = [each for each in self.header if not text.endswith("]", 0, len(text[: each.start].rstrip()))]
        if self.has_one_name_a_line(lambda each: self.is_in_header(each) and each.module not in ("std", "crate")):
            return None
        roots = [each.module.partition("/")[0] for each in self.header]
        models = self.header if len({*roots}) < len(roots) else [*self.header, *self.origin.others]
        is_nested = any(re.search(r"\{[^;]*::", each.statement) for each in models)
        is_nested = is_nested and roots.count(full.partition("::")[0]) < 2
        trees = ((each, (each.start + len("use "), each.end - 1)) for each in plain)
        edits = [edit for each, span in trees if (edit := self._into(each, span, full, is_nested))]
        return min(edits, key=lambda edit: edit.text.count("::") - text.count("::", edit.start, edit.end), default=None)

    def _into(self, statement: Import, span: Span, path: str, is_nested: bool) -> NextEdit | None:
        """Returns the edit that adds a path to the tree of paths at `span`, if it belongs there."""
        text = self.document.text
        tree = text[slice(*span)]
        stem, brace, _ = tree.partition("{")
        if brace and path.startswith(stem):
            items, rest = items_in(text, span[0] + len(stem)), path.removeprefix(stem)
            inner = next(filter(None, (self._into(statement, each, rest, is_nested) for each in items)), None)
            is_here = items and ("::" not in rest or any("::" in text[slice(*each)] for each in items))
            return inner or (self.listed(statement, items, rest) if is_here else None)
        if brace:
            items = items_in(text, span[0] + len(stem))
            return self.listed(statement, items, "self") if f"{path}::" == stem and items else None
        steps = tree.split("::"), path.split("::")
        shared = Prefix.similarity(*steps)
        parent, rests = "::".join(steps[0][:shared]), ["::".join(each[shared:]) or "self" for each in steps]
        is_deep = any("::" in each for each in rests) or parent in ("std", "crate")
        if not shared or "*" in tree or (is_deep and not is_nested):
            return None
        return NextEdit(*span, f"{parent}::{{{', '.join(sorted(rests, key=self.orders[0]))}}}")


class _Java(Writer):
    statement_orders = (
        lambda e: e.text.rstrip(";").split("."),
        lambda e: e.text.lower(),
        lambda e: (not e.module.startswith("javax/"), e.text.rstrip(";").split(".")),  # IntelliJ's
    )
    parts_groups, sorts_blocks = False, True

    def edit(self) -> NextEdit | None:
        is_static = bool(self.origin.model and self.origin.model.statement.startswith("import static"))
        return self.inserted(f"import {'static ' * is_static}{_dotted(self.module)}.{self.name};")

    def group(self, entry: Entry) -> int:
        return -1 if entry.text.startswith("import static") else super().group(entry)
