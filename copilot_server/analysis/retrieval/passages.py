"""This module ranks short stretches of code by how much of the next lines the model could copy from them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.retrieval.cursor import COMMENT, Query
from copilot_server.analysis.retrieval.index import Index
from copilot_server.analysis.text import differing_rows, parts, terms

# What each clue adds to a passage's score. The weights were fitted on the commits of nine repositories.
CLUES = {
    "names above": 1.5,
    "names below": 1.3,
    "words": 1.6,
    "follows": 2.0,
    "new names": 0.3,
    "own file": 0.8,
    "just below": 0.9,
    "just above": -0.9,
    "changed": 1.3,
    "edited file": 0.6,
    "deleted": 1.1,
    "deleted here": 1.0,
    "unseen": 0.8,
    "comments": -0.6,
    "indent": 1.0,
}
_LINES, _STRIDE = 8, 4
_MAX_CHARS = 700
_SHOWN_LINES = 30  # above the cursor, which the prompt has anyway
_MAX_HUNK_LINES, _MAX_HUNKS = 48, 64
_JUDGED = 60  # passages, of those with the most names in common
_MAX_RANKED = 14


class Passage(NamedTuple):
    """A passage is a few lines of a file, as they are now or were before the user deleted them."""

    path: str
    row: int
    lines: Sequence[str]
    lead: Sequence[str]  # the lines above it
    origin: dict[str, float]  # the clues that its place gives

    @property
    def reason(self) -> str:
        if "deleted" in self.origin:
            return "deleted recently"
        return "edited recently" if self.origin.get("changed") else "similar code"


class EditedFile:
    """An edited file holds what the user has done to a buffer since it was opened."""

    def __init__(self, path: str, old: str, new: str) -> None:
        self.path, self.old, self.new = path, old.split("\n"), new.split("\n")
        hunks = differing_rows(self.old, self.new)
        self.hunks = hunks if len(hunks) <= _MAX_HUNKS else []  # more are a formatter's or a checkout's work
        self.rows = {row for _, added in self.hunks for row in added}
        written = terms("\n".join(self.new[row] for row in self.rows))
        self.names = written - terms(old) if written else written


def rank_passages(
    index: Index, place: Query, similar: Iterable[tuple[str, str]], edited: Sequence[EditedFile]
) -> list[Passage]:
    """Returns the best passages that do not overlap. `similar` has other files' paths and chunks."""
    judge, chosen = _Judge(index, place, edited), list[Passage]()
    candidates = (each for each in _candidates(place, similar, edited) if sum(map(len, each.lines)) <= _MAX_CHARS)
    judged = heapq.nlargest(_JUDGED, candidates, key=judge.promise)
    shown = {line.strip() for line in place.above[-_SHOWN_LINES:]}
    for each in sorted(judged, key=lambda passage: -_score(judge.clues(passage))):
        lines = {line.strip() for line in each.lines if terms(line)}
        if 2 * len(lines - shown) > len(lines) and len(chosen) < _MAX_RANKED:
            chosen.append(each)
            shown |= lines
    return chosen


def _score(clues: dict[str, float]) -> float:
    return sum(CLUES[clue] * value for clue, value in clues.items())


def _candidates(place: Query, similar: Iterable[tuple[str, str]], edited: Sequence[EditedFile]) -> Iterator[Passage]:
    lines, own = (place.before + place.after).split("\n"), next((e for e in edited if e.path == place.path), None)
    cursor = place.before.count("\n")
    changed = {row - place.row + cursor for row in own.rows} if own else set()
    for row in range((cursor + 1) % _STRIDE, len(lines), _STRIDE):
        if not cursor - _SHOWN_LINES < row <= cursor:
            near = (
                {"just below": 16 / (16 + row - cursor)} if row > cursor else {"just above": 40 / (40 + cursor - row)}
            )
            yield _passage(place.path, lines, row, {"own file": 1, "changed": _share(changed, row)} | near)
    old, hunks = (own.old, own.hunks) if own else ([], [])
    for removed, added in hunks:
        is_here = added.start - 3 <= place.row <= added.stop + 3
        # One line that was deleted here is being corrected, and would only be offered back.
        for row in removed[:_MAX_HUNK_LINES:_LINES] if len(removed) > is_here else ():
            origin = {"deleted": 1, "deleted here": is_here * 16 / (16 + row - removed.start)}
            yield _passage(place.path, old[: removed.stop], row, origin)
    for file in (each for each in edited if each is not own):
        starts = (range(max(0, added.start - 2), added.stop)[:_MAX_HUNK_LINES:_STRIDE] for _, added in file.hunks)
        for row in (row for rows in starts for row in rows):
            yield _passage(file.path, file.new, row, {"edited file": 1, "changed": _share(file.rows, row)})
    for path, chunk in similar:
        yield from (_passage(path, chunk.split("\n"), row, {}) for row in (0, _STRIDE))


def _passage(path: str, lines: list[str], row: int, origin: dict[str, float]) -> Passage:
    return Passage(path, row, lines[row : row + _LINES], lines[max(0, row - 3) : row], origin)


def _share(rows: set[int], first: int) -> float:
    return math.sqrt(len(rows.intersection(range(first, first + _LINES))) / _LINES) if rows else 0


class _Judge:
    """A judge compares passages with the code around one cursor."""

    def __init__(self, index: Index, place: Query, edited: Sequence[EditedFile]) -> None:
        above = [line for line in reversed(place.above) if line.strip()]
        below = [line for line in place.below if line.strip()]
        self._above, self._below = _weighed(index, above[:4], 1), _weighed(index, below[:6], 2)
        self._nearby = _weighed(index, above[:20], 4)
        self._words = defaultdict[str, float](float)
        for name, weight in self._nearby.items():
            for word in parts(name):
                self._words[word] += weight / len(parts(name))
        self._new_names = set[str]().union(*(file.names for file in edited))
        self._last_lines = "\n".join(line.strip() for line in reversed(above[:3]))
        self._shown = {line.strip() for line in place.above[-_SHOWN_LINES:]}
        self._indent = margin(place.above[-1])
        self._is_in_comment = bool(above and COMMENT.match(above[0]))
        self._promising = {
            name: self._above.get(name, 0) + self._nearby.get(name, 0) + self._below.get(name, 0)
            for name in (*self._nearby, *self._below)
        }

    def promise(self, passage: Passage) -> float:
        """Returns a quick estimate of the score."""
        names = self._promising.keys() & terms("\n".join(passage.lines))
        return 2 * math.fsum(map(self._promising.__getitem__, names)) + _score(passage.origin)

    def clues(self, passage: Passage) -> dict[str, float]:
        code = [line for line in passage.lines if line.strip()] or [""]
        names = terms("\n".join(code))
        start = [line.strip() for line in (*passage.lead, *passage.lines[:5]) if line.strip()]
        threes = ("\n".join(start[row : row + 3]) for row in range(max(1, len(start) - 2)))
        return passage.origin | {
            "names above": _overlap(self._above, names | terms("\n".join(passage.lead))),
            "names below": _overlap(self._below, names) * (passage.origin.get("just below", 0) < 0.7),
            "words": _overlap(self._words, set[str]().union(*map(parts, names))),
            "follows": max(Indel.normalized_similarity(self._last_lines, each) for each in threes),
            "new names": math.log1p(len(names & self._new_names)),
            "unseen": sum(line.strip() not in self._shown for line in code) / len(code),
            "comments": 0 if self._is_in_comment else sum(bool(COMMENT.match(line)) for line in code) / len(code),
            "indent": sum(margin(line) == self._indent for line in code) / len(code),
        }


def _weighed(index: Index, lines: list[str], half_life: int) -> dict[str, float]:
    """Returns the names in some lines, nearest line first, each with its share of their rarity and nearness."""
    weights = {
        name: index.rarity(name) * half_life / (half_life + distance)
        for distance, line in reversed(list(enumerate(lines)))
        for name in sorted(terms(line))
    }
    total = 0.6 * index.rarity("") + sum(weights.values())  # a few common names say little
    return {name: weight / total for name, weight in weights.items()}


def _overlap(weights: dict[str, float], names: set[str]) -> float:
    return math.fsum(map(weights.__getitem__, weights.keys() & names))
