"""An edit as the small pieces that an editor draws and applies."""

from itertools import accumulate
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, hunks_between, split_lines
from copilot_server.analysis.next_edit.tokens import MAX_COMPARED_CHARS, TOKEN, compare, extent


class Span(NamedTuple):
    """A span puts `text` in place of a document's characters from `start` to `end`."""

    start: int
    end: int
    text: str


def spans_of(document: Document, edit: NextEdit) -> list[Span]:
    """Returns what an edit changes, from the top. Each span is words within one line, or else whole lines."""
    change, spans = edit.as_change(document), []
    row = change.row
    for hunk in hunks_between(document.path, change.before, change.after):
        spans += _in_hunk(hunk, document.offset(row + hunk.row))
        row += len(split_lines(hunk.before)) - len(split_lines(hunk.after))
    return spans


def _in_hunk(hunk: Change, start: int) -> list[Span]:
    old, new = split_lines(hunk.before), split_lines(hunk.after)
    if len(old) == len(new):
        starts = accumulate(map(len, old), initial=start)
        spans = [span for line in zip(starts, old, new, strict=False) for span in _in_line(*line)]
        if not any("\n" in span.text + hunk.before[span.start - start : span.end - start] for span in spans):
            return spans
    return [Span(start, start + len(hunk.before), hunk.after)]


def _in_line(start: int, before: str, after: str) -> list[Span]:
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    offsets = list(accumulate(map(len, old), initial=start))
    whole = extent(old, new)
    is_one_piece = whole.start in (whole.end, whole.new_end) or len(before + after) > MAX_COMPARED_CHARS
    parts = [whole] if is_one_piece else compare(old, new)
    return [Span(offsets[a], offsets[b], "".join(new[c:d])) for a, b, c, d in parts if a < b or c < d]
