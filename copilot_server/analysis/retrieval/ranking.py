"""This module ranks other files' definitions by how likely the code at a cursor is to need them."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from operator import mul
from typing import NamedTuple

from copilot_server.analysis.languages.expressions import CONSTRUCTORS
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.index import Index, IndexedFile
from copilot_server.analysis.retrieval.relations import Found, Relations
from copilot_server.analysis.symbols.outline import Definition
from copilot_server.analysis.text import parts, terms

# What each clue adds to the log-odds that a definition is needed next, and how it is told to the user.
# The weights were fitted on other packages than those that the docs report, then rounded and tempered.
CLUES: dict[str, tuple[float, str]] = {
    "callee": (9.0, "called at the cursor"),
    "importing": (8.0, "in the module being imported"),
    "new": (5.0, "in a file that was just written"),
    "recent": (1.2, "in a file that was just written"),
    "typed": (5.0, "starts with what is typed"),
    "open": (0.7, "in an open file"),
    "imported": (2.3, "imported"),
    "unused": (3.5, "imported and not used yet"),
    "near": (0.5, "used near the cursor"),
    "used": (0.6, "used in this file"),
    "in module": (2.2, "in the module before the dot"),
    "in type": (2.6, "member of what is before the dot"),
    "follows": (2.8, "follows the same name elsewhere"),
    "inherited": (0.3, "inherited"),
    "owner": (1.1, "member of a type used here"),
    "related": (0.3, "in an imported file"),
    "sibling": (0.6, "in the same folder"),
    "similar": (1.5, "used by similar code"),
    "echo": (1.8, "named like the cursor's line"),
    "theme": (1.2, "named like the code nearby"),
    "ambiguous": (-0.7, ""),
    "out of reach": (-1.7, ""),
    "value": (-0.9, ""),
    "private": (-1.0, ""),
}
_WEIGHTS = {clue: weight for clue, (weight, _) in CLUES.items()}
_RE_EXPORTS = ("export", "pub ")
_MAX_CANDIDATES = 260
_MAX_CANDIDATES_PER_KIND = 100
_MAX_RECENT_CANDIDATES = 8  # of each such file, before the cursor's own names have had their turn


class Ranked(NamedTuple):
    score: float
    source: IndexedFile
    definition: Definition
    clues: dict[str, float]

    @property
    def reason(self) -> str:
        told = (clue for clue in self.clues if CLUES[clue][1] and self.clues[clue])
        best = max(told, key=lambda clue: _WEIGHTS[clue] * self.clues[clue], default=None)
        return CLUES[best][1] if best else "defined in the project"


def rank_definitions(
    index: Index,
    place: Query,
    similar: list[tuple[float, IndexedFile, str]],
    open_paths: Collection[str],
    recent_paths: Collection[str],
) -> list[Ranked]:
    """Returns the definitions that may be needed, best first."""
    judge = _Judge(index, place, similar, open_paths, recent_paths)
    candidates: dict[Found, None] = {}
    for found in judge.candidates():
        if found[1].name not in CONSTRUCTORS[:-1]:  # they are shown with their class
            candidates[found] = None
        if len(candidates) == _MAX_CANDIDATES:
            break
    ranked = []
    for source, definition in candidates:
        clues = judge.clues(source, definition)
        ranked.append(Ranked(sum(map(mul, map(_WEIGHTS.get, clues), clues.values())), source, definition, clues))
    return sorted(ranked, key=lambda each: (not each.clues["importing"], -each.score))


class _Judge:
    def __init__(
        self,
        index: Index,
        place: Query,
        similar: list[tuple[float, IndexedFile, str]],
        open_paths: Collection[str],
        recent_paths: Collection[str],
    ) -> None:
        self._index, self._place, self._open, self._recent = index, place, open_paths, recent_paths
        self._exporting = dict.fromkeys(index.module(place.importing, place.path) if place.importing else ())
        self._ties = ties = Relations(index, place)
        self._folder = posixpath.dirname(place.path)
        self._used = terms(place.text)
        self._passed_on = {n for each in place.imports if each.statement.startswith(_RE_EXPORTS) for n in each.names}
        self._callee = place.callee()
        self._module = dict.fromkeys(ties.modules.get(place.receiver or "", ()))
        self._types = {definition.name for _, definition in ties.receiver_types}
        self._bases = {definition.name for _, definition in ties.bases}
        self._echo = {part for name in place.nearby(0, 0) - {place.receiver} for part in parts(name)}
        nearby = place.nearby(6, 2) | terms(" ".join(line for _, line in place.headers))
        self._theme = {part for name in nearby for part in parts(name)}
        self._asked: set[str] = set()
        self._similar: dict[str, float] = defaultdict(float)
        for score, _, chunk in similar:
            for name in sorted(index.defined_among(terms(chunk))):
                self._similar[name] += score / similar[0][0]
        self._follows: dict[str, None] = {}
        if place.receiver:
            access = re.compile(rf"{place.receiver}(?<!\w{place.receiver})(?:\(\))?\s*(?:\.|::|->)(\w+)")
            texts = [place.text, *(chunk for _, _, chunk in similar)]
            self._follows = dict.fromkeys(name for text in texts for name in access.findall(text))

    def candidates(self) -> Iterator[Found]:
        """Yields the likeliest groups of definitions first, since only so many are judged."""
        ties, place = self._ties, self._place
        defined = self._index.defined_among
        near = sorted(defined(place.closeness), key=lambda name: -place.closeness[name])
        unused_first = sorted(defined(ties.imported), key=self._used.__contains__)
        yield from self._some((s, each) for s in self._exporting for each in s.outline.members(""))
        for source in self._sources(self._recent):
            found = self._some((source, each) for each in source.outline.members(""))
            yield from found if place.importing == "" else islice(found, _MAX_RECENT_CANDIDATES)
        yield from self._named(defined([self._callee or "", *self._follows]) + near[:8] + unused_first, 60)
        yield from self._some(chain.from_iterable(map(ties.members, ties.receiver_types)))
        yield from self._some((s, each) for s in self._module for each in s.outline.members(""))
        yield from self._named(near, 25)
        yield from self._named(sorted(self._similar, key=lambda name: -self._similar[name]), 40)
        yield from self._named((name for name in sorted(defined(self._used)) if len(parts(name)) > 1), 30)
        yield from self._some(chain.from_iterable(map(ties.members, ties.bases)))
        for source in chain(ties.files, self._sources(self._open), self._sources(self._recent)):
            yield from self._some((source, each) for each in source.outline)

    def clues(self, source: IndexedFile, definition: Definition) -> dict[str, float]:
        ties, place = self._ties, self._place
        name, owner = definition.name, definition.owner
        words = parts(name)
        imported = name in ties.imported and not owner
        exported = place.importing is not None and not owner
        importable = exported and not imported
        imported &= place.importing is None  # no name is imported twice
        in_module = not owner and source in self._module
        inherited = owner in self._bases
        reachable = (owner or in_module) if place.receiver is not None else (not owner or inherited)
        return {
            "callee": name == self._callee,
            "importing": (exported and source in self._exporting) * (1 if importable else 0.7),
            "new": importable and len(self._exporting) != 1 and source.path in self._recent,
            "recent": place.importing is None and source.path in self._recent,
            "typed": len(place.typed) > (not importable) and name.startswith(place.typed),
            "open": source.path in self._open,
            "imported": imported,
            "unused": imported and name not in self._used and name not in self._passed_on,
            "near": place.closeness.get(name, 0),
            "used": name in self._used,
            "in module": in_module,
            "in type": owner in self._types,
            "follows": name in self._follows,
            "inherited": inherited,
            "owner": owner in self._used,
            "related": source in ties.files,
            "sibling": source.folder == self._folder,
            "similar": math.log1p(self._similar.get(name, 0)),
            "echo": len(words & self._echo) / (len(words) or 1),
            "theme": len(words & self._theme) / (len(words) or 1),
            "ambiguous": math.log(self._index.definer_count(name)),
            "out of reach": not reachable,
            "value": definition.kind == "value",
            "private": name[0] == "_" or definition.signature.startswith("private"),
        }

    def _sources(self, paths: Iterable[str]) -> Iterator[IndexedFile]:
        return filter(None, (self._index.sources.get(path) for path in paths if path != self._place.path))

    def _named(self, names: Iterable[str], most: int) -> Iterator[Found]:
        for name in islice((name for name in names if len(name) > 2 and name not in self._asked), most):
            self._asked.add(name)
            yield from self._ties.named(name)

    def _some(self, found: Iterator[Found]) -> Iterator[Found]:
        """Returns the most used names of a large module, or those that start with what is typed."""
        typed, popularity = self._place.typed, self._index.popularity
        many = list(islice(found, 6 * _MAX_CANDIDATES_PER_KIND))
        if len(many) > _MAX_CANDIDATES_PER_KIND:
            many.sort(
                key=lambda each: (not each[1].name.startswith(typed), -popularity(each[1].name, self._place.path))
            )
        return iter(many[:_MAX_CANDIDATES_PER_KIND])
