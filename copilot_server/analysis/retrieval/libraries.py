"""This module shows the members of an installed library's module or class, when the cursor follows its dot."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache, lru_cache
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.files.installed import LIBRARY_LABEL, Installed, installed
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.analysis.files.source import MAX_FILE_BYTES
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.symbols.definitions import Symbol
from copilot_server.analysis.symbols.expressions import returned_by
from copilot_server.analysis.symbols.nodes import callable_of
from copilot_server.analysis.symbols.outline import Definition, definitions_in
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.resolve import resolve
from copilot_server.analysis.symbols.sources import Listing, Sources, folders_above
from copilot_server.analysis.symbols.syntax import Trees
from copilot_server.analysis.text import IDENTIFIER, parts
from copilot_server.request import Snippet

_ROOM_CHARS, _WHOLE_SIGNATURES, _NAMES_IN_A_LINE = 640, 2, 10
_MAX_FILES = 12  # of one module, or of a class and its bases
_KEPT_SECONDS = 300  # a library that is installed or upgraded is seen after so long
_LISTED = re.compile(
    r"(?m)^(?:__all__ = [\[(]|from \S+ import \(|export \{|pub use )([^\])};]{0,4000})|^from \S+ import ([^;\n]*)"
)
_TOKEN = re.compile(r"""(["`]|(?<![&<])')(?:\\.|(?!\1).)*\1?|=>|\w+|.""")
_MAY_BE_SECRET = re.compile(r"""["'`]|\b\d\w{4}""")


class _Members(NamedTuple):
    """Holds the public members of a class or a module, with the files that they come from."""

    header: str
    signatures: dict[str, str]  # by name; "" where only the name is known
    files: list[str]  # in the library's folder
    folder: Path


class Libraries:
    """Reads a project's installed libraries. A file of theirs is read only when the cursor needs it."""

    def __init__(self, root: Path, policy: FilePolicy) -> None:
        self._root, self._policy = root, policy
        self._found = lru_cache(maxsize=256)(self._find)

    def snippet(self, place: Query, own: Sources) -> Snippet | None:
        """Returns the members of the receiver, if it is a module, class or value of a library and not of `own`."""
        for written in (place.chain, place.receiver_type):
            first, *steps = IDENTIFIER.findall(written.partition("(")[0]) or [""]
            for bound in (b for each in place.imports for b in each.bindings if b.name == first):
                module = first if bound.module.startswith(f"{first}/") and not bound.member else bound.module
                if module.startswith(".") or resolve(own, module, place.path).is_certain:
                    return None
                names = tuple(filter(None, (bound.member, *steps)))
                members = self._found(place.path, module, names, monotonic() // _KEPT_SECONDS)
                if members and members.signatures and not any(self._refuses(members.folder, f) for f in members.files):
                    return Snippet(LIBRARY_LABEL + self._name(members.folder, members.files[0]), _shown(members, place))
        return None

    def _name(self, folder: Path, path: str) -> str:
        """Returns a library file's path in the project. A library from elsewhere counts as lying at its top."""
        return (
            (folder / path).relative_to(self._root if folder.is_relative_to(self._root) else folder.parent).as_posix()
        )

    def _refuses(self, folder: Path, path: str) -> bool:
        files = {folder / path, self._root / self._name(folder, path)}
        return any(self._policy.refusal(file, self._root) for file in files)

    def _find(self, path: str, module: str, names: tuple[str, ...], period: float) -> _Members | None:
        library = installed(family_of(path), module, [self._root / folder for folder in folders_above(path)])
        if not library:
            return None
        sources, parse = self._sources(library), cache(Trees().read)
        syntax = parse(Document(library.importer, ""))
        symbol = Symbol(syntax, syntax.tree.root_node, library.module) if syntax.tree else None
        with closing(Program(sources, parse)) as program:
            for name in (each for each in names if each != "*"):
                symbol = symbol and program.inside(symbol, name)
            if not symbol:
                return None
            if symbol.module is not None:
                paths = resolve(sources, symbol.module, symbol.path).paths
                owners = [(each, "") for each in filter(None, map(sources.read, paths[:_MAX_FILES]))]
            else:
                found = program.type_of_symbol(symbol) or returned_by(
                    program, symbol.syntax, callable_of(symbol.name), 0
                )
                owners = [
                    (each.syntax.document, each.name)
                    for each in (program.lineage(found) if found else ())
                    if each.syntax
                ]
        return _members(owners[:_MAX_FILES], library.folder)

    def _sources(self, library: Installed) -> Sources:
        folder = library.folder

        @cache
        def read(path: str) -> Document | None:
            file = folder / path
            with suppress(OSError):
                is_plain = file.resolve().is_relative_to(folder.resolve()) and file.is_file()
                if is_plain and file.stat().st_size <= MAX_FILE_BYTES and not self._refuses(folder, path):
                    text = file.read_text("utf-8-sig", "replace")
                    return None if holds_private_key(text) else Document(path, text)
            return None

        return Sources(Listing(), read, root=Path(os.path.realpath(folder)))


def _members(owners: list[tuple[Document, str]], folder: Path) -> _Members:
    header, signatures = "", dict[str, str]()
    for document, owner in owners:
        for each in definitions_in(document.text, document.path):
            signature = "" if each.kind == "value" else _without_defaults(each.signature)  # a value may be secret
            header = header or (signature if owner and each.name == owner else "")
            if each.owner == owner and _is_public(each, document):
                signatures.setdefault(each.name, signature)
        for listed in _LISTED.findall(document.text) if not owner else ():
            signatures = dict.fromkeys(_passed_on("".join(listed)), "") | signatures
    return _Members(header, signatures, [document.path for document, _ in owners], folder)


def _without_defaults(signature: str) -> str:
    """Returns the signature with `...` for each default that has a string or a long number."""
    kept, depth, default = "", 0, None
    for token in (*(found[0] for found in _TOKEN.finditer(signature)), ""):
        if default and (not token or (depth == default[0] and token in ",)]}")):
            start, default = default[1], None
            kept = kept[:start] + re.sub(r"\S.*", "...", kept[start:]) if _MAY_BE_SECRET.search(kept, start) else kept
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        kept += token
        if token == "=" and depth > 0 and not default:
            default = depth, len(kept)
    return kept


def _passed_on(listed: str) -> Iterator[str]:
    items = (IDENTIFIER.findall(item) for item in re.sub(r"(?:#|//).*", "", listed).split(","))
    return (words[-1] for words in items if words and not words[-1].startswith("_"))


def _is_public(definition: Definition, document: Document) -> bool:
    if document.language.name == "go":
        return definition.name[0].isupper()
    if document.language.name == "rust":
        return definition.signature.startswith("pub ")
    is_hidden = definition.signature.startswith(("private ", "protected "))
    return not (is_hidden or definition.name.startswith(("_", "constructor")))


def _shown(members: _Members, place: Query) -> str:
    """Returns the likeliest members' signatures, and then as many of the others' names as fit."""
    nearby = {part for name in place.nearby(3, 1) for part in parts(name)}

    def rank(name: str) -> tuple[bool, bool, bool, bool]:
        is_used = f"{place.receiver}.{name}" in place.text
        return not name.startswith(place.typed), not is_used, not parts(name) & nearby, not members.signatures[name]

    names, indent = sorted(members.signatures, key=rank), "    " * bool(members.header)
    lines = [members.header, *(indent + members.signatures[name] for name in names[:_WHOLE_SIGNATURES])]
    lines += (indent + ", ".join(names[at : at + _NAMES_IN_A_LINE]) for at in range(0, len(names), _NAMES_IN_A_LINE))
    text = "".join(f"{line}\n" for line in lines if line.strip())
    return text if len(text) <= _ROOM_CHARS else text[: text.rfind(", ", 0, _ROOM_CHARS)] + "\n"
