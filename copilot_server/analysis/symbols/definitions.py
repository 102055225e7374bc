"""This module finds what a module's name means, through imports, aliases, re-exports and packages."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.symbols.imports import slashed
from copilot_server.analysis.symbols.modules import resolve
from copilot_server.analysis.symbols.neighbours import imports_in
from copilot_server.analysis.symbols.nodes import (
    ancestors,
    field,
    has_alias,
    is_import,
    is_inside_a_definition,
    last_name,
    package_of,
    parts,
    receiver_of,
    required_module,
    word_of,
)
from copilot_server.analysis.symbols.occurrences import DECLARING, Occurrence
from copilot_server.analysis.symbols.scopes import Names
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_DEPTH = 48  # questions that wait for each other's answers
_MAX_PARSED_FILES = 40  # for one look-up
_STAR = re.compile(r"\*(?<=import \*)(?! as )|\*(?<=export \*)(?= from)|\*(?<=::\*)|\*(?<=\.\*)(?=;)")
_P = ParamSpec("_P")
_R = TypeVar("_R")
_D = TypeVar("_D", bound="Definitions")


@dataclass(frozen=True)
class Symbol:
    """A symbol is a definition: the name in its declaration, or else the import of a module."""

    syntax: Syntax
    name: "Node"
    module: str | None = None  # written as in `Import`, and seen from this file; "" is the file itself
    is_certain: bool = True
    is_aliased: bool = False  # on the way here, the name was another

    @property
    def node(self) -> "Node":
        """Returns the node that holds the name: a function, a class, a parameter or a declarator."""
        return self.name.parent or self.name

    @property
    def path(self) -> str:
        return self.syntax.document.path


def remembered(method: Callable[Concatenate[_D, _P], _R]) -> Callable[Concatenate[_D, _P], _R | None]:
    """Makes a method answer each question once, and with None where the answer depends on itself."""

    @wraps(method)
    def ask(self: _D, /, *args: _P.args, **kwargs: _P.kwargs) -> _R | None:
        key = (method, *args)
        if key not in self.answers and self.depth < _MAX_DEPTH:
            self.answers[key], self.depth = None, self.depth + 1
            self.answers[key] = method(self, *args, **kwargs)
            self.depth -= 1
        return cast("_R | None", self.answers.get(key))

    return ask


class Definitions:
    """Holds a project's modules at one moment. Files are parsed when a question leads to them."""

    def __init__(
        self,
        sources: Sources,
        parse: Callable[[Document], Syntax],
        documents: Iterable[Document] = (),
        synonyms: Collection[str] = (),
    ) -> None:
        """Opens the project.

        `documents` count before the sources. `synonyms` are taken for one name, as a rename's old and new are.
        """
        self._sources, self._parse, self._synonyms = sources, parse, tuple(synonyms)
        self._documents: dict[str, Document | None] = {each.path: each for each in documents}
        self._names: dict[tuple[Syntax, tuple[str, ...]], Names] = {}
        self.answers: dict[tuple[Any, ...], object] = {}
        self.depth = 0

    def close(self) -> None:
        """Lets go of the trees at once, which would else wait for a full collection."""
        self.answers.clear()
        self._names.clear()

    def definition(self, syntax: Syntax, name: "Node") -> Symbol | None:
        raise NotImplementedError

    def spellings(self, word: str) -> tuple[str, ...]:
        """Returns the words that count as this one."""
        return self._synonyms if word in self._synonyms else (word,)

    def names(self, syntax: Syntax, word: str, is_exact: bool = False) -> Names:
        """Returns a word's occurrences in a file, with those of its synonyms unless `is_exact`."""
        key = syntax, (word,) if is_exact else self.spellings(word)
        if key not in self._names:
            self._names[key] = Names(*key)
        return self._names[key]

    def occurrence(self, symbol: Symbol) -> Occurrence | None:
        """Returns the occurrence that a symbol's name is."""
        word = word_of(symbol.syntax, symbol.name)
        return self.names(symbol.syntax, word, is_exact=True).at(symbol.name.end_byte - len(word)) if word else None

    def files(self, paths: Iterable[str], pattern: str = "") -> list[Syntax]:
        """Returns the trees of those files that can be read and that match the pattern."""
        found = []
        for path in paths:
            if path not in self._documents:
                self._documents[path] = self._sources.read(path)
            if (document := self._documents[path]) and re.search(pattern, document.text):
                found.append(document)
        return [self._parse(document) for document in found[:_MAX_PARSED_FILES]]

    def mentioning(self, word: str, folder: str) -> list[str]:
        """Returns the files in or under a folder that may have a word."""
        if min(map(len, self.spellings(word))) < 3:  # shorter words are not indexed
            paths = {posixpath.join(folder, name) for name in self._sources.listing.entries(folder)}
        else:
            paths = {path for each in self.spellings(word) for path in self._sources.mentioning(each)}
        return sorted(path for path in paths.union(self._documents) if path.startswith(folder))

    def neighbours(self, syntax: Syntax, word: str) -> list[Syntax]:
        """Returns the other files of a file's package that may declare a word."""
        own, package = syntax.document.path, package_of(syntax)
        folder, family = posixpath.dirname(own), family_of(own)
        paths = [p for p in self.mentioning(word, folder) if posixpath.dirname(p) == folder and family_of(p) == family]
        files = self.files((path for path in dict.fromkeys(paths) if path != own), self._declaring(word, syntax))
        return [each for each in files if package_of(each) == package]

    def _declaring(self, word: str, like: Syntax) -> str:
        """Returns a pattern that a file matches if it declares the word. It saves parsing those that only use it."""
        words = "|".join(map(re.escape, self.spellings(word)))
        return rf"{like.grammar.declaring}(?:{words})\b"

    def declared_in(self, syntax: Syntax, scope: "Node | None", word: str) -> list[Occurrence]:
        """Returns the declarations of a word that lie directly in a scope, or else at the top of the file."""
        names = self.names(syntax, word)
        at_top = (names.at(start) for start in names.ends if not is_inside_a_definition(syntax, start))
        found = names.within(scope.byte_range) if scope else filter(None, at_top)
        declarations = [
            each
            for each in found
            if each.role in DECLARING and (each.scopes[0].node if each.scopes else None) == scope
            if not (field(each.path[1].node, "receiver") or has_alias(each.path[0].node))
        ]
        return [each for each in declarations if syntax.document.text[each.start : each.end] == word] or declarations

    def followed(self, syntax: Syntax, declaration: Occurrence) -> Symbol | None:
        """Returns what a declaration declares, or what it imports."""
        name = declaration.path[0].node
        is_import = declaration.role == "imports" or required_module(syntax, name) is not None
        return self.imported(syntax, name) if is_import else Symbol(syntax, name)

    @remembered
    def in_file(self, syntax: Syntax, scope: "Node | None", word: str) -> Symbol | None:
        """Returns what a word means at the top of a file, or of a module that is written inside it."""
        document, imports = syntax.document, syntax.document.language.imports
        taken = iter(()) if imports.exports else self.taken(syntax, scope, word)
        if syntax.grammar.has_prototypes and (prototype := next(taken, None)):
            return prototype
        if declarations := self.declared_in(syntax, scope, word):
            found = [self.followed(syntax, each) for each in declarations]
            places = {each and (each.path, each.module) for each in found}  # as of `try: import a / except: import b`
            return found[0] and replace(found[0], is_certain=found[0].is_certain and len(places) == 1)
        for each in imports_in(document) if imports.package == "folder" else ():
            if word == each.bindings[0].name and syntax.tree:
                return Symbol(syntax, syntax.tree.root_node, each.module)
        is_shared = syntax.grammar.shares_folder and (word[0].isupper() or not syntax.grammar.has_only_classes)
        for neighbour in self.neighbours(syntax, word) if is_shared else ():
            for declaration in self.declared_in(neighbour, None, word):
                if declaration.role != "imports":
                    return Symbol(neighbour, declaration.path[0].node)
        package = slashed(package_of(syntax)) if imports.package == "files" else None  # tests have a tree of their own
        return (package is not None and self._class_file(package, word, document.path)) or next(taken, None)

    @remembered
    def in_module(self, module: Symbol, word: str) -> Symbol | None:
        """Returns what `module.word` means."""
        if module.module is None:
            return self.in_file(module.syntax, module.node, word) if module.node.type == "mod_item" else None
        if (imports := module.syntax.document.language.imports).package == "files":
            return self._class_file(module.module, word, module.path)
        paths, is_certain = resolve(self._sources, module.module, module.path) if module.module else ([], True)
        if imports.submodules and not is_certain and resolve(self._sources, f"{module.module}/{word}", module.path)[1]:
            paths = ()  # a package with no file of its own
        pattern = self._declaring(word, module.syntax) if imports.package == "folder" else ""
        for syntax in self.files(paths, pattern) if module.module else [module.syntax]:
            if found := self._exported(syntax, word):
                return replace(found, is_certain=found.is_certain and is_certain and module.is_certain)
        if imports.submodules:
            return replace(module, module=posixpath.join(module.module or "self", word))
        return None

    def _exported(self, syntax: Syntax, word: str) -> Symbol | None:
        if not syntax.document.language.imports.exports:
            return self.in_file(syntax, None, word)
        text = syntax.document.text
        if word == "default" and syntax.tree and (found := re.search(r"(?m)^export default |^module.exports = ", text)):
            statement = syntax.path(found.start())[-2].node
            value = field(statement, "declaration", "value") or field(parts(statement)[0], "right")
            name = value and (field(value, "name") or last_name(value))
            return _aliased(self.definition(syntax, name)) if name else None
        for each in self.names(syntax, word).within(None):
            name, holder = each.path[0].node, each.path[1].node
            if holder.type in ("export_specifier", "namespace_export") and not has_alias(name):
                return self.imported(syntax, name)
            if each.role in DECLARING and not each.scopes and each.path[-2].node.type == "export_statement":
                at_top = (other for other in self.names(syntax, word).within(None) if not other.scopes)
                faces = {other.path[0].name for other in at_top if other.role in DECLARING}  # a type and a value
                return Symbol(syntax, name, is_certain=len(faces) == 1)
            is_listed = len(each.path) > 4 and text_of(each.path[-2].node, syntax.document).startswith("module.exports")
            if each.receiver == "exports" or (is_listed and not each.scopes and each.role in ("keys", "uses")):
                value = name if each.is_shorthand else field(holder, "value") or field(holder.parent, "right")
                is_name = value is not None and value.type.endswith("identifier")
                meant = self.in_file(syntax, None, text_of(value, syntax.document)) if is_name else None
                return _aliased(meant) or Symbol(syntax, name)
        return next(self.taken(syntax, None, word), None)

    @remembered
    def imported(self, syntax: Syntax, name: "Node") -> Symbol | None:
        """Returns what a name in an import or a re-export means."""
        document, holder = syntax.document, name.parent or name
        word = text_of(name, document)
        if (required := required_module(syntax, name)) is not None:
            module = Symbol(syntax, name, required)
            if holder.type == "variable_declarator":
                return self.in_module(module, "default") or module
            key = text_of(field(holder, "key") or name, document)
            return _aliased(self.in_module(module, key), key != word)
        if name == field(holder, "alias") and (original := field(holder, "name", "path")):
            found = self.imported(syntax, last_name(original) or original)
            is_same = holder.type == "aliased_import" and text_of(original, document) in self.spellings(word)
            return _aliased(found, not is_same)  # Python's `name as name` only marks a re-export
        statement = next((each for each in ancestors(name) if is_import(each)), holder)
        if source := field(statement, "source", "module_name", "path"):
            module = Symbol(syntax, name, _module(source, document))
            if holder.type in ("namespace_import", "namespace_export", "import_spec") or name.end_byte <= (
                source.end_byte if source.type != "string" else 0
            ):
                return module
            return self.in_module(module, "default" if holder.type == "import_clause" else word)
        if statement.type == "export_statement":
            return self.in_file(syntax, None, word)
        if statement.type == "use_declaration":
            return self._used(syntax, name)
        path = slashed(document.text[holder.start_byte : name.end_byte])
        if statement.type == "import_statement":
            return Symbol(syntax, name, path)
        outer = (before := receiver_of(name)) and (before := last_name(before)) and self.imported(syntax, before)
        return self.inside(outer, word) if outer else self._class_file(posixpath.dirname(path), word, document.path)

    def _class_file(self, package: str, word: str, importer: str) -> Symbol | None:
        """Returns the class of a package in which each class has a file of its name, as Java's do."""
        for name in self.spellings(word) if word[:1].isupper() else ():
            paths, is_certain = resolve(self._sources, f"{package}/{name}", importer)
            for syntax in self.files(paths[:1]) if is_certain else ():
                return next((Symbol(syntax, d.path[0].node) for d in self.declared_in(syntax, None, word)), None)
        return None

    def inside(self, outer: Symbol, word: str) -> Symbol | None:
        raise NotImplementedError

    @remembered
    def _used(self, syntax: Syntax, name: "Node") -> Symbol | None:
        """Returns what a step of a Rust path means."""
        above = (each for each in ancestors(name) if each.type == "use_list")
        before = receiver_of(name) or field(next((each.parent for each in above), None), "path")
        outer = self._used(syntax, last_name(before) or before) if before else None
        if name.type == "self" and before:
            return outer
        if name.type in ("crate", "self", "super"):
            if outer and outer.module:
                return replace(outer, module=f"{outer.module}/super")
            inline = [each for each in ancestors(outer.node if outer else name) if each.type == "mod_item"]
            steps_up = name.type == "super" and not outer
            if name.type != "crate" and (own := field(next(iter(inline[steps_up:]), None), "name")):
                return Symbol(syntax, own)
            is_own = name.type == "self" or (name.type == "super" and (inline or (outer and outer.module is None)))
            return Symbol(syntax, name, "" if is_own else name.type)
        if before:
            return outer and self.inside(outer, text_of(name, syntax.document))
        scope = next((each for each in ancestors(name) if each.type == "mod_item"), None)
        word = text_of(name, syntax.document)
        return self.in_file(syntax, scope, word) or Symbol(syntax, name, word)

    def taken(self, syntax: Syntax, scope: "Node | None", word: str) -> Iterator[Symbol]:
        """Yields what a word means in each module from which a scope takes all names."""
        for source in self._wildcards(syntax, scope):
            found = self.inside(source, word)
            if found and (found.module is None or found.name != source.name):  # not a submodule that is only supposed
                yield found

    def _wildcards(self, syntax: Syntax, scope: "Node | None") -> Iterator[Symbol]:
        """Yields the modules from which a scope takes all names."""
        document = syntax.document
        has_whole = syntax.grammar.includes or (
            document.language.imports.package == "folder" and '. "' in document.text
        )
        for each in imports_in(document) if has_whole else ():
            if syntax.tree and (syntax.grammar.includes or each.bindings[0].name == "*"):
                yield Symbol(syntax, syntax.tree.root_node, each.module)
        for found in _STAR.finditer(document.text):
            path = [step.node for step in syntax.path(found.start())]
            statement = next(filter(is_import, path), None)
            if not statement or next((each for each in path if each.type == "mod_item"), None) != scope:
                continue
            if source := field(statement, "source", "module_name"):
                yield Symbol(syntax, source, _module(source, document))
                continue
            lists = (field(each.parent, "path") for each in path if each.type == "use_list")
            source = next(iter(parts(path[1] if path[1].type == "use_wildcard" else statement)), None)
            source = source or next(lists, None)
            if source and (name := last_name(source)):
                package = Symbol(syntax, name, _module(source, document))
                yield self.imported(syntax, name) or package


def _module(source: "Node", document: Document) -> str:
    written = text_of(source, document)
    return written[1:-1] if document.language.imports.as_paths else slashed(written)


def _aliased(symbol: Symbol | None, is_aliased: bool = True) -> Symbol | None:
    return symbol and replace(symbol, is_aliased=symbol.is_aliased or is_aliased)
