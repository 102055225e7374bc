"""This module reads what a module, a class or a function of an installed library offers to other code."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.files.installed import Installed
from copilot_server.analysis.languages.expressions import CONSTRUCTORS
from copilot_server.analysis.symbols.classes import Type
from copilot_server.analysis.symbols.definitions import Symbol
from copilot_server.analysis.symbols.expressions import returned_by
from copilot_server.analysis.symbols.imports import imports_of
from copilot_server.analysis.symbols.modules import modules_of, resolve
from copilot_server.analysis.symbols.nodes import callable_of, word_of
from copilot_server.analysis.symbols.outline import Definition, definitions_in
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Trees
from copilot_server.analysis.text import IDENTIFIER

_MAX_FILES = 64  # of one module, or of a class and its bases
# The names that a file passes on. Of Python's imports, only those from the library itself count.
_LISTED = (
    r"(?m)^(?:__all__(?:: [\w\[\]]+)? \+?= [\[(]|OWN\(|export (?:type )?\{|pub use )([^\])};]{0,60000})|^OWN([^;\n]*)"
)
_STARRED = re.compile(r"(?m)^ *((?:from|export|pub use) [^\n*]*\*.*)")
_TOKEN = re.compile(r"""(["`]|(?<![&<])')(?:\\.|(?!\1).)*\1?|=>|\w+|.""")
_MAY_BE_SECRET = re.compile(r"""["'`]|\b\d\w{4}""")


class Offer(NamedTuple):
    """Holds how a thing is called, and the public members that it or its result has."""

    call: str  # a function's signature, or a class's with its constructor
    header: str  # of the class that has the members
    signatures: dict[str, str]  # by name; "" where only the name is known
    files: list[str]  # that all this comes from, in the library's folder


def offer_of(library: Installed, sources: Sources, names: Sequence[str]) -> Offer | None:
    """Returns the offer of what these names lead to, one inside the other, from the library's module."""
    parse = cache(Trees().read)
    syntax = parse(Document(library.importer, ""))
    symbol = Symbol(syntax, syntax.tree.root_node, library.module) if syntax.tree else None
    with closing(Program(sources, parse)) as program:
        for name in (each for each in names if each != "*"):
            symbol = symbol and (program.inside(symbol, name) or program.member(_type(program, symbol), name))
        if not symbol:
            return None
        if symbol.module is not None:
            return _offer("", [(each, "") for each in _module_files(sources, symbol.module, symbol.path)], [])
        lineage = program.lineage(found) if (found := _type(program, symbol)) else ()
        owners = [(each.syntax.document, each.name) for each in lineage if each.syntax]
        return _offer(_call(symbol), owners[:_MAX_FILES], [symbol.path])


def _type(program: Program, symbol: Symbol) -> Type | None:
    """Returns the class that a definition is, holds or returns."""
    return program.type_of_symbol(symbol) or returned_by(program, symbol.syntax, callable_of(symbol.name), 0)


def _module_files(sources: Sources, module: str, importer: str) -> list[Document]:
    """Returns a module's files, and then those whose every name it passes on."""
    paths, found = list(resolve(sources, module, importer).paths), list[Document]()
    for path in paths:
        if len(found) < _MAX_FILES and (document := sources.read(path)):
            found.append(document)
            for each in imports_of("\n".join(_STARRED.findall(document.text)), path):
                passes_on = each.is_export or modules_of(document).exports_imports
                for module in (b.module for b in each.bindings if b.name == "*" and passes_on):
                    paths += [other for other in resolve(sources, module, path).paths if other not in paths]
    return found


def _call(symbol: Symbol) -> str:
    name, row = word_of(symbol.syntax, symbol.name), symbol.name.start_point[0]
    defined = [each for each in definitions_in(symbol.syntax.document.text, symbol.path) if each.kind != "value"]
    own = sorted((each for each in defined if each.name == name), key=lambda each: abs(each.row - row))[:1]
    made = [each for each in defined if own and each.owner == name and each.name in CONSTRUCTORS][:1]
    return "\n    ".join(_without_defaults(each.signature) for each in own + made)


def _offer(call: str, owners: list[tuple[Document, str]], more_files: list[str]) -> Offer:
    header, signatures = "", dict[str, str]()
    for document, owner in owners:
        for each in definitions_in(document.text, document.path):
            signature = "" if each.kind == "value" else _without_defaults(each.signature)  # a value may be secret
            header = header or (signature if owner and each.name == owner else "")
            if each.owner == owner and _is_public(each, document):
                signatures[each.name] = signatures.get(each.name) or signature
        own_import = rf" {{0,4}}from (?:\.|{re.escape(document.path.partition('/')[0])}\b)\S* import "
        for listed in re.findall(_LISTED.replace("OWN", own_import), document.text) if not owner else ():
            signatures |= {name: signatures.get(name, "") for name in _passed_on("".join(listed))}
    return Offer(call, header, signatures, [*(document.path for document, _ in owners), *more_files])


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
    return re.match(document.grammar.public, f"{definition.name} {definition.signature}") is not None
