"""A layout filled in for one request, and any next-edit prompt as token ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import TypeVar

from copilot_server.analysis.next_edit import Change
from copilot_server.completion.edit_model.layouts import MARKER, Each, EditLayout
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.edit_model.window import Window, lines_of
from copilot_server.prompt.families import Sentinel
from copilot_server.request import Snippet
from copilot_server.vocabulary import Vocabulary

Fields = Mapping[str, object]
Piece = TypeVar("Piece", str, Fields)

_SHARES = (1, 1 / 2, 1 / 4, 0)  # of the context, tried in turn until the prompt fits
_CHARS_PER_TOKEN = 3
_MAX_FILES = 8
_MAX_PATH_CHARS = 200
_MAX_CHANGE_CHARS = 1500  # of one side
_STEP_ROWS = 16  # the text above starts at a multiple of this, so that it stays cached while the cursor moves


def encode(parts: Iterable[Sentinel | str], vocabulary: Vocabulary) -> list[int]:
    """Returns the parts' token ids. A marker is a control token if the model has one for it. Text never is."""

    def control(part: Sentinel | str) -> int | None:
        token = vocabulary.ids.get(part.spelling) if isinstance(part, Sentinel) else None
        return token if token in vocabulary.control else None

    tokens: list[int] = []
    for token, run in groupby(parts, control):
        spellings = [part.spelling if isinstance(part, Sentinel) else part for part in run]
        tokens += vocabulary.encode("".join(spellings)) if token is None else [token] * len(spellings)
    return tokens


def build(layout: EditLayout, request: EditRequest, window: Window, vocabulary: Vocabulary, budget: int) -> list[int]:
    """Returns the prompt's token ids, with as much context as fits `budget`.

    With none at all, it may still be longer.
    """
    for share in _SHARES:
        tokens = encode(_parts(layout, request, window, int(share * budget * _CHARS_PER_TOKEN)), vocabulary)
        if len(tokens) <= budget:
            break
    return tokens


def _parts(layout: EditLayout, request: EditRequest, window: Window, room: int) -> Iterator[Sentinel | str]:
    """Yields the prompt's markers and text.

    `room` is the characters for other files, older changes and the text around the window: a third each.
    """
    path, text = _label(request.path or "untitled"), "".join(window.lines)
    files = [_file(each, room // 4) for each in request.snippets[:_MAX_FILES]]
    files = _as_many_as_fit([each for each in files if each["text"]], room // 3)[::-1]  # the best is the nearest
    newest = [_change(each, layout.change_context, path) for each in request.changes[: -layout.changes - 1 : -1]]
    changes = (_as_many_as_fit(newest, room // 3) or newest[:1])[::-1]
    above = _as_many_as_fit(window.above[::-1], room // 6)[::-1]
    above = above[(len(above) - window.row) % _STEP_ROWS :] if len(above) > _STEP_ROWS else above
    own = {
        "path": path,
        "above": "".join(above),
        "below": "".join(_as_many_as_fit(window.below, room // 6)) or layout.nothing_below,
        "earlier": window.earlier(request.changes[-layout.undone :]),
        "head": text[: window.cursor],
        "tail": text[window.cursor :],
        "first": (first := text.count("\n", 0, window.cursor) + 1),  # as Sweep's own server numbers them
        "last": first + len(window.lines),
    }
    records: dict[Each, list[Fields]] = {
        "once": [own],
        "file": files,
        "change": changes,
        "any file": files[:1],
        "any change": changes[:1],
    }
    for each, template in layout.sections:
        for fields in records[each]:
            for index, part in enumerate(MARKER.split(template)):
                yield Sentinel(part) if index % 2 else part.format_map(fields)


def _file(snippet: Snippet, room: int) -> Fields:
    return {"path": _label(snippet.path), "text": "".join(_as_many_as_fit(lines_of(snippet.text[: room + 1]), room))}


def _change(change: Change, context: int, own_path: str) -> Fields:
    above, below = lines_of(change.above)[-context:], lines_of(change.below)[:context]
    before, after = (_shortened(lines_of(side)) for side in (change.before, change.after))
    old, new = [*above, *before, *below], [*above, *after, *below]
    first = max(0, change.row - len(above)) + 1
    marked = ((" ", above), ("-", before), ("+", after), (" ", below))
    hunk = "".join(mark + line for mark, lines in marked for line in lines)
    return {
        "path": _label(change.path) or own_path,
        "old": "".join(old),
        "new": "".join(new),
        "hunk": f"@@ -{first},{len(old)} +{first},{len(new)} @@\n{hunk}",
        "first": first,
        "last": first + len(new) - 1,
    }


def _label(path: str) -> str:
    return " ".join(path[-_MAX_PATH_CHARS:].split())


def _shortened(lines: list[str]) -> list[str]:
    """Returns one side of a change, without its middle if it is long."""
    if sum(map(len, lines)) <= _MAX_CHANGE_CHARS:
        return lines
    start, end = (_as_many_as_fit(side, _MAX_CHANGE_CHARS // 2) for side in (lines, lines[::-1]))
    return [*start, "...\n", *reversed(end)]


def _as_many_as_fit(pieces: Sequence[Piece], room: int) -> list[Piece]:
    """Returns the first pieces, up to `room` characters. A change counts by its hunk, and a file by its text."""
    sizes = (len(each if isinstance(each, str) else str(each.get("hunk") or each["text"])) for each in pieces)
    return [piece for piece, total in zip(pieces, accumulate(sizes), strict=True) if total <= room]
