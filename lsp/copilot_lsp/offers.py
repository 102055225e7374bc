"""A next edit together with the one text that it holds for, and its forms for editors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from lsprotocol import types

from copilot_lsp.cursor import LINE_END, Cursor
from copilot_lsp.documents import EditorDocument
from copilot_lsp.explain import quoted
from copilot_server.analysis import next_edit
from copilot_server.analysis.next_edit import NextEdit, Span, spans_of

_MAX_MESSAGE_CHARS = 80


@dataclass(frozen=True)
class Offer:
    """An edit of `document`. One that changes nothing is a place to visit."""

    document: EditorDocument
    edit: NextEdit
    drawn_on: frozenset[str] = frozenset()  # the project's files that it may quote
    has_more: bool = False  # it is certain, and so are others in its document
    files: int = 0  # for one in another document: how many need a change, this one among them
    is_exact: bool = True  # else there may be more
    parts: tuple[Span, ...] = ()  # of several edits that are taken together

    @cached_property
    def outcome(self) -> str:
        return self.edit.applied(self.document.text)

    @cached_property
    def spans(self) -> Sequence[Span]:
        return self.parts or spans_of(next_edit.Document("", self.document.text), self.edit)

    def leads_to(self, text: str) -> bool:
        """Returns whether a text has it applied, or its last spans: Neovim may report those before the others."""
        old, shift = self.document.text, 0
        for start, end, new in self.spans:
            if len(text) == len(self.outcome) - shift and text == old[:start] + self.outcome[start + shift :]:
                return True
            shift += len(new) - (end - start)
        return False

    @property
    def is_visit(self) -> bool:
        """Returns whether the offer only leads to an error."""
        return self.edit.kind == "error"

    @property
    def place(self) -> types.Range:
        """Returns the range of just the characters that change."""
        return self._range(self.edit.start, self.edit.end)

    @property
    def summary(self) -> str:
        """Returns what the edit does, in a few words."""
        old, new = self.document.text[self.edit.start : self.edit.end], self.edit.text
        if self.is_visit:
            message = " ".join(self.edit.why.split())
            return f"error at line {self.place.start.line + 1} of {self.document.label}: {message[:_MAX_MESSAGE_CHARS]}"
        if self.files:
            more = f"{self.files - 1}{'' if self.is_exact else '+'} more file{'s' * (self.files != 2)}"
            rest = more if self.files > 1 else "the last file" if self.is_exact else "perhaps more files"
            return f"edit in {self.document.label} ({rest})"
        if old.strip() and new.strip():
            return f"change {quoted(old)} to {quoted(new)}"
        if old.strip() or new.strip():
            return f"insert {quoted(new)}" if new.strip() else f"delete {quoted(old)}"
        if self.edit.hole is not None and old == new:
            return f"write what is missing at line {self.place.start.line + 1}"
        return "change the white space"

    def details(self, line_end: str) -> dict[str, object]:
        """Returns the fields that let an editor draw and take it. `line_end` stands in for CRLF in its texts."""
        edit, spans = self.edit, self.spans
        pieces = [(self._range(start, end), new.replace("\r\n", line_end)) for start, end, new in spans]
        moves = spans and not edit.keeps_cursor
        cursor = {"cursor": position_at(self.outcome, self._cursor(spans), self.document.encoding)} if moves else {}
        return {
            **cursor,
            "spans": [{"range": span, "text": new} for span, new in pieces],
            "start": pieces[0][0].start if pieces else self.place.start,
            "hasHole": edit.hole is not None,
            "hasMore": self.has_more,
            "summary": self.summary,
        }

    def whole_lines(self) -> types.TextEdit:
        """Returns it from column 0 to column 0, which is right even for a client that miscounts columns."""
        text, edit = self.document.text, self.edit
        start = edit.start - _is_inside_crlf(text, edit.start)
        start -= len(Cursor(text[:start], "").line_before)
        new = text[start : edit.start] + edit.text
        end = edit.end
        is_whole = not new or new[-1] in "\r\n"
        if not (is_whole and text[end - 1 : end] in "\r\n") or _is_inside_crlf(text, end):
            end = line_end.end() if (line_end := LINE_END.search(text, end)) else len(text)
        return types.TextEdit(self._range(start, end), new + text[edit.end : end])

    def _cursor(self, spans: Sequence[Span]) -> int:
        """Returns the offset in the outcome of the hole, or else of the end of the new text."""
        if self.edit.hole is not None:
            return self.edit.start + self.edit.hole
        last = spans[-1]
        end = last.end + len(self.outcome) - len(self.document.text)
        return end - len(last.text) + len(last.text.rstrip("\r\n"))

    def _range(self, start: int, end: int) -> types.Range:
        return types.Range(*(position_at(self.document.text, at, self.document.encoding) for at in (start, end)))


def together(document: EditorDocument, edits: Sequence[NextEdit]) -> Offer:
    """Returns one offer for edits that are sorted and apart. Taking it leaves the cursor where it is."""
    first, last = edits[0], edits[-1]
    gaps = [document.text[a.end : b.start] for a, b in pairwise(edits)]
    text = "".join(edit.text + gap for edit, gap in zip(edits, [*gaps, ""], strict=True))
    unfinished = " ".join(edit.unfinished for edit in edits if edit.unfinished)
    whole = replace(first, end=last.end, text=text, keeps_cursor=True, unfinished=unfinished)
    return Offer(document, whole, parts=tuple(Span(edit.start, edit.end, edit.text) for edit in edits))


def position_at(text: str, offset: int, encoding: str) -> types.Position:
    return Cursor(text[: offset - _is_inside_crlf(text, offset)], "").position(encoding)


def _is_inside_crlf(text: str, offset: int) -> bool:
    return offset > 0 and text.startswith("\r\n", offset - 1)
