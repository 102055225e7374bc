"""The edit that adds, removes or moves items of a list in brackets, and keeps the list's layout and comments."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.tokens import TOKEN
from copilot_server.analysis.text import changed_span

HOLE = "\0"  # stands in a text for the part that no rule can write
_GAP = re.compile(r"(?P<comma>[ \t]*,)?(?P<comment>[ \t]*(?:#|//)[^\r\n]*)?(?P<space>\s*)(?P<lead>.*)", re.DOTALL)
_HOLES = re.compile(rf"{HOLE}(?:,\s*{HOLE})+")


class Item(NamedTuple):
    """An item of the list that is wanted."""

    text: str
    origin: int | None = None  # its index in the list as it is, unless it is new


def relisted(
    document: Document, span: tuple[int, int], spans: Sequence[tuple[int, int]], items: Sequence[Item]
) -> NextEdit | None:
    """Returns the edit that leaves these items in a list. `span` takes in its brackets, and `spans` are its items'."""
    text, (start, end) = document.text, (span[0] + 1, span[1] - 1)
    edges = [start, *(offset for each in spans for offset in each), end]
    gaps = [gap for a, b in zip(edges[::2], edges[1::2], strict=True) if (gap := _GAP.match(text, a, b))]
    if any(not gap["comma"] for gap in gaps[1:-1]) or any(gap["lead"].startswith(",") for gap in gaps):
        return None
    first, last = gaps[0], gaps[-1]
    spaces = [gap["space"] for gap in gaps[1:-1]] or [first["space"] if "\n" in first["space"] else " "]
    moves = (kept := [each.origin for each in items if each.origin is not None]) != sorted(kept)
    parts, slot = [(first["comment"] or "") + first["space"]] if spans and items else [], 0
    for place, (item, index) in enumerate(items):
        lead, comment = ("", "") if index is None else (gaps[index]["lead"], gaps[index + 1]["comment"] or "")
        if place + 1 == len(items):
            comma, space = (last["comma"] or "", last["space"] + last["lead"]) if spans else ("", last[0])
        else:
            following = items[place + 1].origin
            slot = place if moves else slot if following is None else max(following - 1, 0)
            comma, space = ",", spaces[min(slot, len(spaces) - 1)]
            space = space[max(space.rfind(document.line_end), 0) :] if following is None else space
        if comment and "\n" not in space:
            return None
        parts.append(lead + item + comma + comment + space)
    return replacing(document, start, end, "".join(parts))


def replacing(document: Document, start: int, end: int, text: str) -> NextEdit | None:
    """Returns the least edit that puts a text in place of a span. The text's first `HOLE` is the edit's."""
    old, new = TOKEN.findall(document.text, start, end), TOKEN.findall(_HOLES.sub(HOLE, text))
    head, old_end, new_end = changed_span(old, new)
    start, text = start + len("".join(old[:head])), "".join(new[head:new_end])
    hole = text.index(HOLE) if HOLE in text else None
    edit = NextEdit(start, start + len("".join(old[head:old_end])), text.replace(HOLE, ""), hole=hole)
    return edit if old != new else None
