"""This module says which names the project's modules and classes are certain to have."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from copilot_server.analysis.retrieval.index import MAX_PACKAGE_FILES, Index
from copilot_server.analysis.symbols.members import Members, Names, members_in
from copilot_server.analysis.symbols.modules import resolve
from copilot_server.analysis.symbols.sources import Sources

_MAX_SEARCHED_CHUNKS = 300


class Namespace(NamedTuple):
    """A namespace is a module or a class, with its names."""

    names: Names | None  # None if it may have any
    inner: Callable[[str], "Namespace | None"]
    class_name: str | None = None


class Modules:
    def __init__(self, index: Index, sources: Sources) -> None:
        self._index, self._sources = index, sources

    def find(self, module: str, importer: str) -> Namespace | None:
        """Returns what an import is certain to mean. `module` is written as in `Import`."""
        paths, is_certain = resolve(self._sources, module, importer)
        if not is_certain or len(paths) > MAX_PACKAGE_FILES:
            return None
        members = [self._members(path, importer) for path in paths]
        if len(members) > 1:
            names = [each.module for each in members]
            return None if None in names else _namespace(Members(frozenset().union(*filter(None, names))))
        plain, (folder, file) = _namespace(members[0]), posixpath.split(paths[0])
        if file != "__init__.py" or (own := plain.names) is None:
            return plain

        def inner(name: str) -> Namespace | None:
            return plain.inner(name) if name in own else self.find(posixpath.join(module, name), importer)

        return Namespace(own.union(name.partition(".")[0] for name in self._sources.entries(folder)), inner)

    def may_have(self, name: str, pattern: str, but: str) -> bool:
        """Returns whether any file but one may match this pattern, in which `name` occurs."""
        if len(name) < 3 or "$" in name or self._index.popularity(name, but) > _MAX_SEARCHED_CHUNKS:
            return True
        found = self._index.mentioning(name).items()
        return any(re.search(pattern, each.chunk(n)) for each, numbers in found if each.path != but for n in numbers)

    def _members(self, path: str, importer: str) -> Members:
        document = self._sources.read(path) if path != importer else None
        return members_in(document.text, path) if document else Members()


def _namespace(members: Members) -> Namespace:
    def inner(name: str) -> Namespace | None:
        return Namespace(members.classes[name], lambda _: None, name) if name in members.classes else None

    return Namespace(members.module, inner)
