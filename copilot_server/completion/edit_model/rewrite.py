"""This module turns a model's rewrite of the window into one small edit, or gives the reason for none."""

from dataclasses import replace

from copilot_server.analysis.next_edit import Change, Document, NextEdit, undoes
from copilot_server.analysis.next_edit.changes import trimmed
from copilot_server.analysis.next_edit.tokens import TOKEN, extent
from copilot_server.completion.edit_model.layouts import MARKER, EditLayout, without_cursor
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.edit_model.window import Window, lines_of
from copilot_server.request import Chunk, Edit
from copilot_server.tokens import common_length

_REJOINING_LINES = 3  # with letters or digits. After fewer, a new block is often taken for an old one that it resembles
_MAX_GROWTH_LINES = 20
_NO_EDITS, _FENCE = "NO_EDITS", "\n```"


class WindowRewrite:
    def __init__(self, layout: EditLayout, request: EditRequest, window: Window) -> None:
        self._opening = layout.opening
        # A model that was tuned for chat thinks that it is writing a code block.
        self._has_fences = _FENCE in "".join(["\n", *window.above, *window.lines, *window.below])
        self.stop = layout.stop if self._has_fences else (*layout.stop, _FENCE)
        self._request = request
        self._window = window
        self._old = [*window.lines, *window.below]  # a model may write on past the window's end
        self._max_lines = len(window.lines) + _MAX_GROWTH_LINES + _REJOINING_LINES

    def is_enough(self, text: str) -> bool:
        """Returns whether the rest can only repeat the old text, would be another edit, or would be dropped."""
        new = self._whole_lines(text)
        return len(new) > self._max_lines or self._rejoined(new) is not None

    def edit(self, output: Chunk) -> Edit:
        """Returns the edit that the output makes, with its range counted from the cursor."""
        nothing = Edit(0, "", "stop", untrimmed=output.text)
        change = self._rejoined(self._whole_lines(output.text))
        if not change and output.finish == "stop":
            change = self._ended(self._lines(output.text))
        if not change:
            return replace(nothing, reasons=("the rewrite is not whole",))
        request = self._request
        document = Document(self._window.path, request.prefix + (request.suffix or ""))
        edit = _narrowed(change, document)
        if objection := self._objection(change, document, edit):
            return replace(nothing, reasons=(objection,))
        cursor = len(request.prefix)
        return replace(nothing, text=edit.text, start=edit.start - cursor, end=edit.end - cursor)

    def _whole_lines(self, text: str) -> list[str]:
        """Returns the finished lines, up to one more than is allowed, since the search for a rejoin is quadratic."""
        return self._lines(text[: text.rfind("\n") + 1])[: self._max_lines + 1]

    def _lines(self, text: str) -> list[str]:
        return lines_of(without_cursor(text).removeprefix(self._opening))

    def _rejoined(self, new: list[str]) -> Change | None:
        """Returns the first change, once enough lines after it are the old ones again."""
        old, size = self._old, len(self._window.lines)
        first = common_length(new, old)
        if first >= size + _REJOINING_LINES:
            return self._change([], 0)
        # A deletion is read to the end: it looks the same as the start of a new block that copies a later one.
        for start in range(first + 1, len(new)):
            for place in (place for place in range(first, size + 1) if old[place : place + 1] == [new[start]]):
                same = new[start : start + common_length(new[start:], old[place:])]
                is_deletion = place > first and new[first:start] == old[place - (start - first) : place]
                if _with_words(same) >= _REJOINING_LINES and not is_deletion:
                    return self._change(new[:start], place)
        return None

    def _ended(self, new: list[str]) -> Change | None:
        """Returns the whole change of a finished output. A model may end before the window does, or after it."""
        old, size = self._old, len(self._window.lines)
        while new and not new[-1].strip() and old[size - 1].strip():
            new = new[:-1]
        if not new or new[0].strip() == _NO_EDITS or new == old[: len(new)]:
            return self._change([], 0)
        for end in range(size, min(len(old), size + len(new) - 1) + 1):
            beyond = old[size:end]
            if new[size - end - 1 :] == old[size - 1 : end] or (_with_words(beyond) and new[size - end :] == beyond):
                return self._change(new, end)
        if len(new) >= size:
            return self._change(new, size)
        ends = [end for end in range(common_length(new, old) + 1, size) if old[end - 1] == new[-1]]
        return self._change(new, min(ends, key=lambda end: abs(end - len(new)))) if ends else None

    def _change(self, new: list[str], end: int) -> Change:
        """Returns the change that puts `new` in place of the old lines up to `end`.

        Its row counts from the start of the request's text.
        """
        return trimmed(Change(self._window.path, len(self._window.above), "".join(self._old[:end]), "".join(new)))

    def _objection(self, change: Change, document: Document, edit: NextEdit) -> str | None:
        first_row = self._request.first_row
        made = [replace(each, row=each.row - first_row) for each in self._request.changes]
        end_row = change.row + change.before.count("\n")
        touched = any(each.path == change.path and each.row < end_row and change.row < each.end_row for each in made)
        if change.before.split() == change.after.split() and _indents(change.before) == _indents(change.after):
            return "it changes nothing but spacing"
        if MARKER.search(change.after) or (_FENCE in f"\n{change.after}" and not self._has_fences):
            return "it holds a marker, which is no part of the file"
        if change.after.count("\n") - change.before.count("\n") > _MAX_GROWTH_LINES:
            return "it adds too many lines"
        if undoes(made, document, edit) or (touched and not edit.text):
            return "it undoes the user's edit"
        return None


def _with_words(lines: list[str]) -> int:
    return sum(any(map(str.isalnum, line)) for line in lines)


def _indents(text: str) -> list[int]:
    return [len(line) - len(line.lstrip()) for line in lines_of(text) if line.strip()]


def _narrowed(change: Change, document: Document) -> NextEdit:
    """Returns the edit from the first word or mark that differs to the last, with the document's line ends."""
    start = document.offset(change.row)
    old, new = document.lines(change.row, change.row + change.before.count("\n")), change.after
    if start + len(old) == len(document.text) and not document.text.endswith("\n"):  # nor should the file after it
        new = ("" if old or not start or document.text[start - 1] == "\n" else "\n") + new.removesuffix("\n")
    if "\r\n" in (old if "\n" in old else document.text):
        new = new.replace("\n", "\r\n")
    before, after = TOKEN.findall(old), TOKEN.findall(new)
    span = extent(before, after)
    head, changed = "".join(before[: span.start]), "".join(before[span.start : span.end])
    return NextEdit(start + len(head), start + len(head + changed), "".join(after[span.new_start : span.new_end]))
