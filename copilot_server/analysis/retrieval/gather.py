"""This module turns the best definitions and chunks into snippets, and tells which of them reached the prompt."""

import math
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from copilot_server.analysis.languages.expressions import CONSTRUCTORS
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.index import Index, IndexedFile
from copilot_server.analysis.retrieval.passages import EditedFile, rank_passages
from copilot_server.analysis.retrieval.ranking import Ranked, rank_definitions
from copilot_server.analysis.retrieval.siblings import Sibling, find_sibling
from copilot_server.analysis.symbols.outline import Definition
from copilot_server.request import Snippet

# The server keeps as many leading snippets as its window allows, so each round is the best use of the room so far.
# A round has definitions, up to some characters and down to some score, and then a number of passages.
_ROUNDS = (760, 3.0, 4), (600, 0, 4), (1000, 0, 6)
_BEFORE_SIBLING_CHARS = 400  # of definitions; the rounds then follow, since a new file is short and lends its room
_ALWAYS_SHOWN_LINES = 12  # lines above the cursor
_SIMILAR_CHUNKS = 10
_MAX_IMPORTS_CHARS = 240
_MAX_SNIPPET_LINES = 12  # the server takes a longer snippet for raw text, and picks from it
_MIN_NEEDED_SCORE = 5.0  # on the scale of the ranking's clues
_MIN_USEFUL_SCORE = 0.3


@dataclass(frozen=True)
class RetrievedSnippets:
    snippets: tuple[Snippet, ...] = ()
    reasons: tuple[str, ...] = ()  # one for each snippet
    essentials: frozenset[str] = frozenset()  # the lines that matter most

    def led_by(self, snippet: Snippet, reason: str) -> "RetrievedSnippets":
        """Returns these after one that matters more."""
        essentials = self.essentials | {snippet.text.partition("\n")[0].strip()}
        return RetrievedSnippets((snippet, *self.snippets), (reason, *self.reasons), essentials)

    def covers(self, other: "RetrievedSnippets") -> bool:
        """Returns whether changing to `other` would gain too little to pay for computing a prompt again."""
        lines = {line.strip() for snippet in self.snippets for line in snippet.text.split("\n")}
        return other.essentials <= lines and bool(self.snippets or not other.snippets)


def gather(
    index: Index,
    place: Query,
    edited: Sequence[EditedFile] = (),
    open_paths: Collection[str] = (),
    recent_paths: Collection[str] = (),
) -> RetrievedSnippets:
    """Returns the snippets for a cursor, none from the index's copy of its own file."""
    family = family_of(place.path)
    similar = [hit for hit in index.similar(place.nearby(8, 3), _SIMILAR_CHUNKS, place.path) if hit[1].family == family]
    ranked = rank_definitions(index, place, similar, open_paths, recent_paths)
    ranked = [each for each in ranked if each.score >= _MIN_USEFUL_SCORE]
    if sibling := find_sibling(index, place):
        ranked = [each for each in ranked if not sibling.holds(each.source, each.definition)]
        similar = [hit for hit in similar if hit[1] is not sibling.source]
    passages = rank_passages(index, place, ((source.path, text) for _, source, text in similar), edited)
    waiting = _distinct(ranked)
    essentials = frozenset(each.definition.signature for each in waiting[:2] if each.score >= _MIN_NEEDED_SCORE)
    chosen: list[tuple[Snippet, str]] = []
    if sibling:
        taken, waiting = _take(waiting, _BEFORE_SIBLING_CHARS)
        chosen += [*_by_file(taken), *_whole(sibling)]
        essentials |= {line.strip() for line in sibling.lines[:2]}
    texts = ((Snippet(each.path, "\n".join(each.lines).strip("\n") + "\n\n"), each.reason) for each in passages)
    for (room, least, count), own in zip(_ROUNDS, (_headers(place), _imports(place), ()), strict=True):
        taken, _ = _take([each for each in waiting if each.score >= least], room)
        waiting = [each for each in waiting if each not in taken]
        chosen += [*_by_file(taken), *own, *islice(texts, count)]
    chosen = [(snippet, reason) for snippet, reason in chosen if snippet.text.strip()]
    return RetrievedSnippets(tuple(snippet for snippet, _ in chosen), tuple(reason for _, reason in chosen), essentials)


def _headers(place: Query) -> Iterator[tuple[Snippet, str]]:
    if lines := [line[:120] + "\n" for distance, line in place.headers if distance > _ALWAYS_SHOWN_LINES]:
        yield Snippet(place.path, "".join(lines[-3:])), "encloses the cursor"


def _imports(place: Query) -> Iterator[tuple[Snippet, str]]:
    """Yields the imports that the prompt does not show, first those that the code nearby uses."""
    visible = "\n".join(place.above[-_ALWAYS_SHOWN_LINES:] + place.below)
    hidden = [each for each in place.imports if each.statement not in visible]
    hidden.sort(key=lambda each: -max((place.closeness.get(n, 0) for n in each.names + each.aliases), default=0))
    text = ""
    for each in hidden[:_MAX_SNIPPET_LINES]:
        line = " ".join(each.statement.split()) + "\n"
        if len(text) + len(line) <= _MAX_IMPORTS_CHARS and line not in text:
            text += line
    if text:
        yield Snippet(place.path, text), "this file's imports"


def _whole(sibling: Sibling) -> Iterator[tuple[Snippet, str]]:
    """Yields a sibling in equal pieces, which the server joins again."""
    lines = textwrap.dedent("\n".join(sibling.lines)).split("\n")
    size = math.ceil(len(lines) / math.ceil(len(lines) / _MAX_SNIPPET_LINES))
    for start in range(0, len(lines), size):
        yield Snippet(sibling.source.path, "\n".join(lines[start : start + size]) + "\n"), sibling.reason


def _distinct(ranked: list[Ranked]) -> list[Ranked]:
    """Returns each name's best definition, since its overloads say little more."""
    best: dict[str, Ranked] = {}
    for each in ranked:
        best.setdefault(each.definition.name, each)
    return list(best.values())


def _take(ranked: list[Ranked], room: int) -> tuple[list[Ranked], list[Ranked]]:
    paths, owners = set(), set()
    for count, each in enumerate(ranked):
        path, owner = each.source.path, each.definition.owner
        room -= len(each.definition.signature) + 2 + (path not in paths) * (len(path) + 8)
        room -= (bool(owner) and owner not in owners) * (len(owner) + 16)
        if room < 0:
            return ranked[:count], ranked[count:]
        paths.add(path)
        owners.add(owner)
    return ranked, []


def _by_file(ranked: list[Ranked]) -> Iterator[tuple[Snippet, str]]:
    files: dict[IndexedFile, list[Ranked]] = {}
    for each in ranked:
        files.setdefault(each.source, []).append(each)
    for source, group in files.items():
        shown: dict[Definition, Ranked | None] = {each.definition: each for each in group}
        if group[0] is ranked[0]:
            members = source.outline.members(ranked[0].definition.name)
            shown |= dict.fromkeys([each for each in members if each.name in (*CONSTRUCTORS, each.owner)][:1])
        lines = list(_lines(source, shown))
        for some in (lines[start : start + _MAX_SNIPPET_LINES] for start in range(0, len(lines), _MAX_SNIPPET_LINES)):
            reason = _reason([found for _, definition in some if (found := shown.get(definition))])
            yield Snippet(source.path, "".join(f"{line}\n" for line, _ in some)), reason or "constructor"


def _lines(source: IndexedFile, definitions: Iterable[Definition]) -> Iterator[tuple[str, Definition]]:
    """Yields signatures. A member stands under its type's header, unless its own signature names the type."""
    members: dict[Definition, list[Definition]] = {}
    for each in sorted(definitions, key=lambda each: (each.row, each.name)):
        names_owner = each.signature.startswith("func (") or f"{each.owner}::" in each.signature
        if each.owner and not names_owner and (owners := source.outline.named(each.owner)):
            members.setdefault(owners[0], []).append(each)
        else:
            members.setdefault(each, [])
    for header, inner in members.items():
        yield header.signature, header
        yield from ((f"    {each.signature}", each) for each in inner)


def _reason(ranked: list[Ranked]) -> str:
    names: dict[str, list[str]] = {}
    for each in ranked:
        names.setdefault(each.reason, []).append(each.definition.name)
    return "; ".join(f"{', '.join(some)}: {reason}" for reason, some in names.items())


class Outcome(NamedTuple):
    path: str
    reason: str
    used: str  # its lines that are in the prompt; none if there was no room


def outcomes(context: RetrievedSnippets, prompt: str) -> Iterator[Outcome]:
    """Yields what the prompt used of each snippet. A header that an earlier snippet brought does not count."""
    told: set[str] = set()
    for snippet, reason in zip(context.snippets, context.reasons, strict=True):
        lines = [line for line in snippet.text.split("\n") if line.strip() and f"{line}\n" in prompt]
        is_used = snippet.path in prompt and any(line not in told and any(map(str.isalpha, line)) for line in lines)
        told.update(lines)
        yield Outcome(snippet.path, reason, "\n".join(lines) if is_used else "")
