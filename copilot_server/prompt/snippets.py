"""Chooses a client's best snippets within a budget: none twice, and none that the window shows."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from copilot_server.prompt.window import first_lines
from copilot_server.request import Snippet
from copilot_server.vocabulary import Vocabulary

_CHOSEN_LINES = 14  # a client picked a snippet this short on purpose; a longer one is a stretch of some file
_PASSAGE_LINES = 8
_MAX_SNIPPET_CHARS = 120_000
_NEARBY_CHARS = 1000  # characters above the cursor that passages are compared with
_KNOWN_SHARE = 0.8
_SEPARATOR_TOKENS = 4  # tokens
_MIN_ROOM_TOKENS = 12
_TERM = re.compile(r"[^\W\d]\w{2,}")


@dataclass(frozen=True)
class _Passage:
    snippet: int
    row: int
    path: str
    text: str


def fitting_snippets(
    vocabulary: Vocabulary,
    snippets: Sequence[Snippet],
    budget: int,
    *,
    path: str | None = None,
    above: str = "",
    below: str = "",
    line_cost: int = 0,
) -> tuple[Snippet, ...]:
    """Returns one snippet for each file, best first.

    `above` and `below` are the window, and `line_cost` is the tokens of a comment mark.
    """
    known = set(_telling_lines(above + below)) if snippets else set()
    files: dict[str, list[_Passage]] = {}
    for passage in _ranked(snippets, above[-_NEARBY_CHARS:]):
        text = _without_known_end(passage.text, known) if passage.path == path else passage.text
        label = 0 if passage.path in files else len(vocabulary.encode(passage.path[-200:])) + _SEPARATOR_TOKENS
        if _is_known(text, known):
            continue
        if budget - label < _MIN_ROOM_TOKENS:
            break
        room = budget - label - line_cost * min(text.count("\n"), budget // _MIN_ROOM_TOKENS)
        kept = first_lines(vocabulary, text, max(1, room))
        if kept != text and files:  # half a line misleads, so it is kept only for want of anything else
            kept = kept[: kept.rfind("\n") + 1]
        if kept.strip():
            files.setdefault(passage.path, []).append(_Passage(passage.snippet, passage.row, passage.path, kept))
            known.update(_telling_lines(kept))
            budget -= label + len(vocabulary.encode(kept)) + line_cost * kept.count("\n")
        if kept != text:
            break
    return tuple(Snippet(name, _joined(passages)) for name, passages in files.items())


def _ranked(snippets: Sequence[Snippet], nearby: str) -> list[_Passage]:
    """Returns short snippets in the client's order, then long ones' passages by rare words shared with `nearby`."""
    short: list[_Passage] = []
    passages: list[_Passage] = []
    left = _MAX_SNIPPET_CHARS
    for number, snippet in enumerate(dict.fromkeys(snippets)):
        text = snippet.text[: max(0, min(left, _MAX_SNIPPET_CHARS // 4))].replace("\r\n", "\n")
        left -= len(text)
        if text.count("\n") <= _CHOSEN_LINES:
            short.append(_Passage(number, 0, snippet.path, text))
        else:
            passages += (_Passage(number, row, snippet.path, part) for row, part in _split(text))
    wanted = set(_TERM.findall(nearby))
    shared = {passage: wanted.intersection(_TERM.findall(passage.text)) for passage in passages}
    counts = Counter(term for found in shared.values() for term in found)
    rarity = {term: math.log(1 + len(passages) / count) for term, count in counts.items()}
    return short + sorted(passages, key=lambda passage: -math.fsum(rarity[term] for term in shared[passage]))


def _split(text: str) -> Iterator[tuple[int, str]]:
    """Yields the text's passages with their rows, cut at blank lines where there are any."""
    lines, start = text.split("\n"), 0
    for row, line in enumerate(lines[:-1], start=1):
        if row - start >= (_PASSAGE_LINES if line.strip() else _PASSAGE_LINES // 2):
            yield start, "\n".join(lines[start:row]) + "\n"
            start = row
    yield start, "\n".join(lines[start:])


def _without_known_end(text: str, known: set[str]) -> str:
    """Returns a passage of the current file without its last lines, where it runs on into the window."""
    code = text.rstrip("\n")
    lines = code.split("\n")
    while lines and lines[-1].strip() in known:
        lines.pop()
    return "\n".join(lines) + text[len(code) :]


def _is_known(text: str, known: set[str]) -> bool:
    lines = list(_telling_lines(text))
    return not text.strip() or bool(lines and sum(line in known for line in lines) >= _KNOWN_SHARE * len(lines))


def _telling_lines(text: str) -> Iterator[str]:
    return (line.strip() for line in text.split("\n") if _TERM.search(line))


def _joined(passages: list[_Passage]) -> str:
    """Returns the passages in the file's order, without a signature whose whole definition is there too."""
    lines = {passage: set(_telling_lines(passage.text)) for passage in passages}
    whole = (each for each, own in lines.items() if not (own and any(own < other for other in lines.values())))
    *texts, last = (passage.text for passage in sorted(whole, key=lambda passage: (passage.snippet, passage.row)))
    return "".join(text if text.endswith("\n") else text + "\n" for text in texts) + last
