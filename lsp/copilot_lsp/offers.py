"""A next edit together with the one text that it holds for."""

from dataclasses import dataclass
from functools import cached_property

from lsprotocol import types

from copilot_lsp.cursor import LINE_END, Cursor
from copilot_lsp.documents import Document
from copilot_server.analysis.next_edit import NextEdit


@dataclass(frozen=True)
class Offer:
    document: Document
    edit: NextEdit

    @cached_property
    def outcome(self) -> str:
        return self.edit.applied(self.document.text)

    @property
    def place(self) -> types.Range:
        """Of the very characters that change."""
        return self._range(self.edit.start, self.edit.end)

    def whole_lines(self) -> types.TextEdit:
        """From column 0 to column 0, which is right even for a client that counts in other units than it agreed to."""
        text, edit = self.document.text, self.edit
        start = edit.start - _is_inside_crlf(text, edit.start)
        start -= len(Cursor(text[:start], "").line_before)
        new = text[start : edit.start] + edit.text
        end = edit.end
        is_whole = not new or new[-1] in "\r\n"
        if not (is_whole and text[end - 1 : end] in "\r\n") or _is_inside_crlf(text, end):
            end = line_end.end() if (line_end := LINE_END.search(text, end)) else len(text)
        return types.TextEdit(self._range(start, end), new + text[edit.end : end])

    def _range(self, start: int, end: int) -> types.Range:
        text, encoding = self.document.text, self.document.encoding
        offsets = (at - _is_inside_crlf(text, at) for at in (start, end))
        return types.Range(*(Cursor(text[:at], "").position(encoding) for at in offsets))


def _is_inside_crlf(text: str, offset: int) -> bool:
    return offset > 0 and text.startswith("\r\n", offset - 1)
