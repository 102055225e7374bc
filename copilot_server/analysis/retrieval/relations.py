"""This module ties the file at a cursor to the others: by its imports, its bases and its receiver's type."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.languages.table import family_of, row_for
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.index import Index, IndexedFile
from copilot_server.analysis.symbols.modules.base import is_entry
from copilot_server.analysis.symbols.outline import Definition
from copilot_server.analysis.text import IDENTIFIER

Found = tuple[IndexedFile, Definition]

_MAX_DEFINING_FILES = 24  # a name that more files define tells nothing
_MAX_TYPES = 8


class Relations:
    def __init__(self, index: Index, place: Query) -> None:
        self._index, self._place = index, place
        self._folder, self._family = posixpath.dirname(place.path), family_of(place.path)
        self.files: dict[IndexedFile, None] = {}  # imported, in order
        self.modules: dict[str, list[IndexedFile]] = {}  # by what this file calls them
        self.imported: dict[str, list[IndexedFile]] = {}  # names, and where each was said to be
        self._read_imports()
        self.bases = self._lineage(self._types(line for _, line in place.headers if _is_type_header(line)))
        self.receiver_types = self._receiver_types()

    def named(self, name: str) -> list[Found]:
        """Returns the definitions that this file most likely means by a name."""
        if self._index.definer_count(name) > _MAX_DEFINING_FILES:
            sources = [each for each in self.imported.get(name, ()) if each.outline.named(name)]
        else:
            sources = self._index.defining(name)
        sources = [each for each in sources if each.family == self._family and each.path != self._place.path]
        said = self.imported.get(name, ())
        if not sources:
            return []
        best = min(sources, key=lambda s: (s not in said, s not in self.files, s.folder != self._folder, s.path))
        return [(best, each) for each in best.outline.named(name, 2)]

    def members(self, found: Found) -> Iterator[Found]:
        source, definition = found
        return ((source, member) for member in source.outline.members(definition.name))

    def _read_imports(self) -> None:
        index, path = self._index, self._place.path
        package = row_for(self._family).imports.package
        for each in self._place.imports:
            sources = index.module(each.module, path)
            whole_package = package == "folder" or not (each.names or any(is_entry(source.path) for source in sources))
            is_package = len(sources) > 1 and (is_entry(sources[0].path) or package == "files")
            self.files |= dict.fromkeys(sources[:1] if is_package and not whole_package else sources)
            self.modules |= dict.fromkeys(each.aliases, sources)
            for name in each.names:
                inner = index.module(posixpath.join(each.module, name), path)
                if inner and (sources or each.module.startswith((".", "crate", "self", "super"))):
                    self.modules[name] = inner
                    self.files |= dict.fromkeys(inner[:1])
                self.imported[name] = inner + sources
            for name, alias in re.findall(r"\b(\w++) as (\w+)", each.statement):
                if name in self.modules:
                    self.modules[alias] = self.modules[name]

    def _types(self, lines: Iterable[str], follow: bool = False) -> list[Found]:
        """Returns the types that these lines name; with `follow`, also those in the signatures of other names."""
        types: dict[Found, None] = {}
        for name in self._index.defined_among(dict.fromkeys(IDENTIFIER.findall(" ".join(lines)))):
            for found in self.named(name):
                if found[1].kind == "type":
                    types[found] = None
                elif follow and name not in SELF:
                    signature = found[1].signature
                    result = re.sub(r"\(.*?\)", "", signature) if found[1].kind == "function" else signature
                    types |= dict.fromkeys(self._types([result]))
            if len(types) >= _MAX_TYPES:
                break
        return list(types)

    def _lineage(self, types: list[Found]) -> list[Found]:
        for _ in range(2):
            parents = self._types(definition.signature for _, definition in types)
            types = list(dict.fromkeys(types + parents))[: 2 * _MAX_TYPES]
        return types

    def _receiver_types(self) -> list[Found]:
        receiver = self._place.receiver
        if not receiver or self.modules.get(receiver):
            return self._lineage(self._types([receiver or ""]))
        if receiver in SELF or receiver == "super":
            return self.bases
        like_its_type = receiver.lstrip("_").title().replace("_", "")
        return self._lineage(self._types([receiver, self._place.receiver_type, like_its_type], follow=True))


def _is_type_header(line: str) -> bool:
    return re.search(r"\b(?:class|impl|interface|struct|trait|enum)\b|^func \(", line) is not None
