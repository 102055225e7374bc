"""This module makes a project's text searchable by name, module and similarity. One thread may use it at a time."""

import marshal
import posixpath
import zlib
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.retrieval.bm25 import Bm25, Postings
from copilot_server.analysis.symbols.modules import resolve
from copilot_server.analysis.symbols.modules.base import is_entry
from copilot_server.analysis.symbols.outline import Outline, definitions_in
from copilot_server.analysis.symbols.sources import Listing, Sources
from copilot_server.analysis.text import terms

CHUNK_LINES = 12
_CHUNKS_IN_BLOCK = 16  # text is compressed in blocks, so that one chunk can be read without its whole file
MAX_PACKAGE_FILES = 60


@dataclass(frozen=True, eq=False, slots=True)
class IndexedFile:
    path: str
    folder: str
    family: str  # languages that can use each other's definitions have the same
    chunks: range
    blocks: tuple[bytes, ...]
    outline: Outline

    def chunk(self, number: int) -> str:
        block, place = divmod(number, _CHUNKS_IN_BLOCK)
        return _unpacked(self.blocks[block])[place]

    def text(self) -> str:
        return "\n".join(chunk for block in self.blocks for chunk in _unpacked(block))


def chunks_of(text: str) -> list[str]:
    lines = text.split("\n")
    return ["\n".join(lines[row : row + CHUNK_LINES]) for row in range(0, len(lines), CHUNK_LINES)]


class Index:
    def __init__(self) -> None:
        self.sources: dict[str, IndexedFile] = {}
        self.module = lru_cache(maxsize=1024)(self._module)
        self.listing = Listing()
        self._bm25 = Bm25()
        self._definers = Postings()
        self._numbered: list[IndexedFile | None] = []
        self._starts = array("I")
        self._removed = 0

    def put(self, path: str, text: str) -> None:
        chunks, definitions = chunks_of(text), definitions_in(text, path)
        blocks = (chunks[start : start + _CHUNKS_IN_BLOCK] for start in range(0, len(chunks), _CHUNKS_IN_BLOCK))
        self._add(path, tuple(map(_packed, blocks)), Outline(definitions), chunks, {each.name for each in definitions})

    def remove(self, path: str) -> None:
        self.module.cache_clear()
        if source := self.sources.pop(path, None):
            number = bisect_right(self._starts, source.chunks.start) - 1
            texts = (text for block in source.blocks for text in _unpacked(block))
            for chunk, text in zip(source.chunks, texts, strict=True):
                self._bm25.remove(chunk, terms(text))
            self._definers.remove({each.name for each in source.outline}, number)
            self._numbered[number] = None
            self._removed += len(source.chunks)
            self.listing.discard(path)

    def compacted(self) -> Iterator["Index | None"]:
        """Yields None after each step of a copy without removed files, and then the copy, if they left much behind."""
        if self._removed > max(len(self._bm25) // 2, 1000):
            copy = Index()
            while stale := [each for path, each in self.sources.items() if not copy._holds(path, each)]:
                for source in stale:
                    chunks = [chunk for block in source.blocks for chunk in _unpacked(block)]
                    copy._add(
                        source.path, source.blocks, source.outline, chunks, {each.name for each in source.outline}
                    )
                    yield None
            for path in copy.sources.keys() - self.sources.keys():
                copy.remove(path)
            yield copy

    def defining(self, name: str) -> list[IndexedFile]:
        return [source for number in self._definers[name] if (source := self._numbered[number])]

    def defined_among(self, names: Iterable[str]) -> list[str]:
        return self._definers.among(names)

    def definer_count(self, name: str) -> int:
        return len(self._definers[name])

    def popularity(self, name: str, but: str) -> int:
        """Returns how many chunks have this name, in any file but one."""
        return self._bm25.frequency(name, self._chunks_in(but))

    def rarity(self, name: str) -> float:
        """Returns a name's weight in a search, which is highest for one that no chunk has."""
        return self._bm25.weight(len(self._bm25.having(name)))

    def mentioning(self, name: str) -> dict[IndexedFile, list[int]]:
        """Returns the files that have this name, each with the numbers of its chunks that do."""
        found = defaultdict(list)
        for chunk in self._bm25.having(name):
            if source := self._source_of(chunk):
                found[source].append(chunk - source.chunks.start)
        return found

    def similar(self, query: Iterable[str], count: int, but: str) -> list[tuple[float, IndexedFile, str]]:
        """Returns scores, files and chunks, best first, from any file but one."""
        found = []
        for score, chunk in self._bm25.search(query, count, self._chunks_in(but)):
            if source := self._source_of(chunk):
                found.append((score, source, source.chunk(chunk - source.chunks.start)))
        return found

    def _module(self, module: str, importer: str) -> list[IndexedFile]:
        """Returns the files that an import likely means: a module's, or a package's with its entry first."""
        paths = list(resolve(Sources(self.listing), module, importer).paths)
        if paths and is_entry(paths[0]):
            folder = posixpath.dirname(paths[0])
            paths += sorted(posixpath.join(folder, name) for name in self.listing.entries(folder))
        found = (self.sources.get(path) for path in dict.fromkeys(paths) if path != importer)
        return [each for each in found if each and each.family == family_of(importer)][:MAX_PACKAGE_FILES]

    def _source_of(self, chunk: int) -> IndexedFile | None:
        return self._numbered[bisect_right(self._starts, chunk) - 1]

    def _chunks_in(self, path: str) -> range:
        return self.sources[path].chunks if path in self.sources else range(0)

    def _holds(self, path: str, source: IndexedFile) -> bool:
        return path in self.sources and self.sources[path].blocks is source.blocks

    def _add(
        self, path: str, blocks: tuple[bytes, ...], outline: Outline, chunks: list[str], names: Iterable[str]
    ) -> None:
        self.remove(path)
        start = len(self._bm25)
        for chunk in chunks:
            self._bm25.add(terms(chunk))
        source = IndexedFile(
            path, posixpath.dirname(path), family_of(path), range(start, len(self._bm25)), blocks, outline
        )
        self._definers.add(names, len(self._numbered))
        self._numbered.append(source)
        self._starts.append(start)
        self.sources[path] = source
        self.listing.add(path)


def _packed(chunks: list[str]) -> bytes:
    return zlib.compress(marshal.dumps(chunks), 1)


def _unpacked(block: bytes) -> list[str]:
    chunks: list[str] = marshal.loads(zlib.decompress(block))
    return chunks
