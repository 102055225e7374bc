"""The holes of a corpus, and its file: gzipped JSON lines, one for each place in a source file."""

import gzip
import json
import random
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import cycle, islice
from pathlib import Path

from benchmarks.corpus import read_source
from benchmarks.holes import CUTTERS
from copilot_server.request import ScoredToken

CLOSERS = {"(": ")", "[": "]", "{": "}", '"': '"', "'": "'", "`": "`"}
_KINDS = ("mid-line", "in-brackets", "block", "line")
_TYPED_LINES, _MISSING_LINES, _MAX_TYPED_CHARS = 2, 3, 90
_LINE = re.compile(r"\S(?:[^\n]*\S)?")


@dataclass
class Hole:
    """The text from `start` to `end` is missing. A "key" is one keystroke of a line that is being typed."""

    kind: str
    start: int
    end: int
    tokens: list[ScoredToken] = field(default_factory=list)
    finish: str = "length"


@dataclass
class Place:
    language: str
    path: str
    text: str
    holes: list[Hole]

    @property
    def is_unseen(self) -> bool:
        """A third of the files are kept for the last measurement."""
        return zlib.crc32(self.path.encode()) % 3 == 0


def choose_places(sources: dict[str, list[Path]], count: int, seed: int) -> Iterator[Place]:
    """The languages take turns."""
    rng = random.Random(seed)
    for language in islice(cycle(sources), count):
        for path in rng.choices(sources[language], k=50):
            if (text := read_source(path)) and "\r" not in text and (holes := _holes(text, rng)):
                yield Place(language, "/".join(path.parts[-3:]), text, holes)
                break


def _holes(text: str, rng: random.Random) -> list[Hole]:
    """Each key of two lines, then one hole of each other kind nearby, so that most of the prompt is shared."""
    lines = [match.span() for match in _LINE.finditer(text)]
    if len(lines) < 40:
        return []
    near = lines[rng.randrange(20, len(lines) - 12) :][:12]
    typed = near[:_TYPED_LINES]
    if any(end - start > _MAX_TYPED_CHARS for start, end in typed) or sum(end - start for start, end in typed) < 20:
        return []
    holes = [Hole("key", at, near[_MISSING_LINES - 1][1]) for start, end in typed for at in range(start, end + 1)]
    for kind in _KINDS:
        spans = (CUTTERS[kind](text, *line, rng) for line in rng.sample(near, len(near)))
        holes += [Hole(kind, *span) for span in islice(filter(None, spans), 1)]
    return holes


def editors_closers(head: str) -> str:
    """What an editor has put after the cursor, once the start of a line is typed."""
    closers = ""
    for character in head:
        if closers.startswith(character):
            closers = closers[1:]
        elif character in CLOSERS and not closers.startswith(("'", '"', "`")):
            closers = CLOSERS[character] + closers
    return closers


def write(path: Path, place: Place) -> None:
    with gzip.open(path, "at", encoding="utf-8") as file:
        file.write(json.dumps(asdict(place)) + "\n")


def read(paths: Iterable[Path]) -> Iterator[Place]:
    for path in paths:
        with gzip.open(path, "rt", encoding="utf-8") as file:
            for row in map(json.loads, file):
                holes = [Hole(**h | {"tokens": [ScoredToken(**t) for t in h["tokens"]]}) for h in row["holes"]]
                yield Place(**row | {"holes": holes})
