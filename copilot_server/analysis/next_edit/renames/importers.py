"""This module carries a rename to other files, to strings that name it, and to places that only the editor knows."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.renames.replacements import Replacement
from copilot_server.analysis.next_edit.renames.uses import is_safe, remaining, rename_edits
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.definitions import Symbol
from copilot_server.analysis.symbols.nodes import required_module
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.overloads import chosen, signature
from copilot_server.analysis.symbols.overrides import identity
from copilot_server.analysis.symbols.scopes import Binding, Names
from copilot_server.analysis.symbols.syntax import text_of

_NEED_TYPES = ("accesses", "keys", "keywords")


def is_seen_outside(names: Names, source: Document, binding: Binding) -> bool:
    """Returns whether other files can name what was renamed. They name a parameter by its keyword."""
    declarations = names.declarations(binding)
    has_keywords = bool(source.language.scopes and source.language.scopes.keywords)
    return any(
        each.role == "parameters" and has_keywords if binding.span else each.role != "imports" for each in declarations
    )


class Importer:
    """Views the workspace's document as a user of a name that was renamed in `source`, which may be the same file."""

    def __init__(self, workspace: Workspace, source: Document, replacement: Replacement, binding: Binding) -> None:
        self._workspace, self._source, self._binding = workspace, source, binding
        self._document, self._syntax = workspace.document, workspace.syntax(workspace.document)
        self._replacement = replacement.continued_by(workspace.replacements(self._document))
        self._names = workspace.names(self._document, replacement.old, replacement.new)
        self._program = self._names.program
        self._declared = workspace.names(source, replacement.old, replacement.new)
        self._declarations = [each for each in self._declared.declarations(binding) if each.role != "imports"]
        symbols = (Symbol(workspace.syntax(source), each.path[0].node) for each in self._declarations)
        self._has_namespaces = source.grammar is self._document.grammar and source.grammar.has_prototypes
        self._identities = {identity(self._program, each) for each in symbols}

    def edits(self) -> Iterator[NextEdit]:
        """Yields the edits of the names that are certain to mean it, unless one of them would be captured."""
        names, starts, bindings = self._names, set(), dict[Binding, None]()
        for each in filter(None, map(names.at, names.spelled(self._replacement.old))):
            if binding := self._binding_if_meant(each):
                starts.add(each.end)
                bindings[binding] = None
        cursor, new = self._workspace.cursor, self._replacement.new
        is_outside = posixpath.dirname(self._source.path) != posixpath.dirname(self._document.path)
        if bindings and is_outside and self._source.language.imports.package == "folder" and not new[0].isupper():
            self._workspace.refusals.append(f"`{new}` is private to its package.")
            return
        if not all(is_safe(names, self._replacement, each) for each in bindings):
            self._workspace.refusals.append(self._replacement.refusal)
            return
        edits = chain.from_iterable(rename_edits(names, self._replacement, b, self._document, cursor) for b in bindings)
        for edit in (each for each in edits if each.end in starts or each.end - 1 in starts):
            is_import = required_module(self._syntax, self._syntax.path(edit.start)[0].node) is not None
            yield replace(edit, text=self._replacement.new) if is_import else edit  # `{ name }` is no shorthand there
        yield from self.unbound_edits()

    def unbound_edits(self) -> Iterator[NextEdit]:
        """Yields the edits of strings that name it, and of members of unknown types that the editor points out."""
        findings, path, replacement = self._workspace.findings, self._document.path, self._replacement
        for start in remaining(self._names, replacement, self._document, self._workspace.cursor):
            each, end = self._names.at(start), start + len(replacement.old)
            if each is None:
                if self._is_renamed(self._names.quoted(start)):
                    yield replacement.edit(start)
            elif self._asks_for_fixture(each):
                yield replacement.edit(start)
            elif each.role in _NEED_TYPES and (each.role == "keywords" or not self._binding.span):
                is_flagged = findings.flags(path, start, end) or findings.refers(path, start, self._source.path)
                if is_flagged and not self._names.binding(each):
                    yield replacement.edit(start)

    def _asks_for_fixture(self, parameter: Occurrence) -> bool:
        """Returns whether pytest gives the renamed fixture to this parameter, which can take the new name."""
        if parameter.role != "parameters" or not (binding := self._names.binding(parameter)):
            return False
        is_meant = self._is_renamed(self._names.fixture(parameter))
        return is_meant and is_safe(self._names, self._replacement, binding)

    def _binding_if_meant(self, occurrence: Occurrence) -> Binding | None:
        if occurrence.is_shorthand and self._is_renamed(self._program.key(self._syntax, occurrence.path[0].node)):
            return self._names.member_binding(occurrence)
        if occurrence.apart != self._binding.apart and self._has_namespaces:
            return None
        is_meant = self._is_renamed(self._program.meaning(self._syntax, occurrence)) or self._is_linked(occurrence)
        return self._names.binding(occurrence) if is_meant and self._is_same_overload(occurrence) else None

    def _is_linked(self, occurrence: Occurrence) -> bool:
        """Returns whether C's linker joins a name that this file declares as `extern` to the renamed one."""
        if not self._has_namespaces or not self._binding == self._names.binding(occurrence) == Binding():
            return False
        own = [each for each in self._names.within(None) if each.role == "links" or self._names.declares(each)]
        linkages = {_linkage(each, self._document) for each in own if self._names.binding(each) == Binding()}
        return linkages == {"extern"} and all(_linkage(each, self._source) != "static" for each in self._declarations)

    def _is_renamed(self, symbol: Symbol | None) -> bool:
        is_plain = symbol and symbol.is_certain and not symbol.is_aliased and symbol.module is None
        return bool(symbol and is_plain and identity(self._program, symbol) in self._identities)

    def _is_same_overload(self, occurrence: Occurrence) -> bool:
        own = next(filter(None, (signature(each, self._source) for each in self._declarations)), None)
        if not own or not self._syntax.grammar.overloads:
            return True
        signatures = self._declared.signatures(self._binding) | self._names.signatures(self._binding)
        return (
            len({each.types for each in signatures}) < 2 or chosen(occurrence, signatures, self._document) == own.types
        )


def _linkage(declaration: Occurrence, document: Document) -> str:
    """Returns the word, such as `static` or `extern`, that a C declaration has for its storage class."""
    words = (each for node, _ in declaration.path[: declaration.level + 2] for each in node.children[:2])
    return text_of(next((each for each in words if each.type == "storage_class_specifier"), None), document)
