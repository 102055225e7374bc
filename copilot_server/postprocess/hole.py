"""Describes the place that a suggestion fills, and what kind of suggestion it calls for."""

import re
from functools import cached_property
from typing import Literal, NamedTuple

from copilot_server.analysis.languages.lexer import LexerState
from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.cursor_context import CursorContext, ParsedExcerpt
from copilot_server.postprocess.pairs import Pair, auto_closers, pair_at

Extent = Literal["nothing", "line", "block"]

_DOCSTRING = re.compile(r'[ru]?""')  # as the lexer gives it


class ClientNeeds(NamedTuple):
    """Holds what the request says about the suggestion that it wants."""

    explicit: bool
    overwrites_closers: bool
    single_line: bool  # it stops the model at the first line break


class FimHole:
    """Says what is typed on both sides of the cursor, and how much is missing between them."""

    def __init__(self, cursor: CursorContext, client: ClientNeeds, pushes_down: bool = False) -> None:
        self.cursor, self.client = cursor, client
        self.pushes_down = pushes_down  # the lines go above the cursor's line, whose rest is the first line below
        self.is_begun = bool(cursor.head.strip())  # a statement that the user began is finished, and no more
        self.rest = cursor.rest if cursor.rest.strip() else ""

    @cached_property
    def excerpt(self) -> ParsedExcerpt:
        return ParsedExcerpt(self.cursor)

    @cached_property
    def typed(self) -> LexerState:
        """Returns the state at the cursor."""
        return self.cursor.lexer.advance(self.cursor.start, self.cursor.head)

    @property
    def is_header(self) -> bool:
        return self.typed.has_code and self.cursor.opens_block(self.typed)

    @cached_property
    def rest_closes_bracket(self) -> bool:
        """Returns whether the rest of the cursor's line starts by closing the bracket that the cursor is in."""
        stack = self.cursor.lexer.advance(self.cursor.start, self.cursor.head + self.rest).stack
        return bool(line_patterns.CLOSES.match(self.rest)) and stack[: len(self.typed.stack)] != self.typed.stack

    @cached_property
    def pair(self) -> Pair | None:
        """Returns what the rest of the cursor's line starts by closing, unless the lexer follows that pair."""
        cursor, typed = self.cursor, self.typed
        pair = pair_at(cursor.head, self.rest, cursor.language.prose)
        in_code = not typed.inside and typed.faults == cursor.start.faults
        before_text = any(opener.closer.startswith("</") for opener in typed.stack[-3:-1])  # which hides closers
        is_followed = pair and pair.closer in ")]}" and in_code and not before_text and self.rest_closes_bracket
        return None if is_followed else pair

    @cached_property
    def closers(self) -> str:
        """Returns the rest of the cursor's line, up to any comment, if it is only closers that the editor typed."""
        return auto_closers(self.cursor.suffix, self.cursor.language) if self.is_begun else ""

    @cached_property
    def extent(self) -> Extent:
        """Returns how much is worth generating. "line" runs on while the statement that it starts is unfinished."""
        if not self.client.explicit and self._is_pointless():
            return "nothing"
        return "block" if not self.is_begun or self._opens_body() else "line"

    def _is_pointless(self) -> bool:
        cursor = self.cursor
        if cursor.is_minified or not (cursor.prefix.strip() or cursor.suffix.strip()):
            return True
        # Between two word characters the user is either typing in front of a word, or has only moved into one.
        left, right = re.search(r"\w+$", cursor.head[-80:]), re.match(r"\w{1,80}", cursor.rest)
        return bool(left and right and cursor.uses_word(left[0] + right[0]))

    def _opens_body(self) -> bool:
        cursor, state = self.cursor, self.typed
        if cursor.language.prose or not state.has_code or cursor.next_indent > state.indent:
            return False
        if state.stack and state.stack[-1].row == state.row:
            return state.stack[-1].closer not in ")]" and bool(re.search(r"(?:[{)>|]|\b(?:do|then))$", state.code))
        return cursor.head.endswith(("else", ":") if cursor.language.offside else "else")

    @cached_property
    def is_open_ended(self) -> bool:
        """Returns whether there are many right answers here, so that a whole attempt beats a sure start."""
        cursor = self.cursor
        if self.is_in_prose:
            return True
        if self.is_begun and re.search(r"\w\([\"'`]$", cursor.head[-3:]):
            return True  # a message, or the name of a test
        if (self.rest and not self.closers) or cursor.language.config or cursor.language.tags:
            return False
        if self.typed.inside:
            return cursor.language.prose and not self.is_begun and cursor.previous.startswith(self.typed.inside.opener)
        return self._is_in_empty_body() or self._follows_request()

    @property
    def is_mid_phrase(self) -> bool:
        """Returns whether the user has begun a line of prose. An attempt at each of its words would flicker."""
        return bool(re.search(r"\w", self.cursor.head[self.typed.comment or 0 :])) and self.is_in_prose

    @cached_property
    def wants_phrase(self) -> bool:
        """Returns whether one word would be a stub: as a whole comment, or as a function's body."""
        if not self.is_open_ended or re.search(r"\w", self.cursor.head):
            return False
        header = self._last_statement()
        is_function = header and line_patterns.DEFINITION.match(header.code)
        return bool(is_function) or self.is_in_prose or self._follows_request()

    @cached_property
    def is_in_prose(self) -> bool:
        cursor, inside = self.cursor, self.typed.inside
        if inside:
            return inside.literal.comment or (inside.closer in ('"""', "'''") and _is_docstring(self.typed))
        if cursor.language.prose:
            return True
        further = cursor.lexer.advance(cursor.start, cursor.head + " \0")
        return further.faults == cursor.start.faults and not (further.has_code and further.code.endswith(("\0", '""')))

    def _is_in_empty_body(self) -> bool:
        if self.typed.has_code and not _is_docstring(self.typed):
            return self._opens_body()
        header = self._last_statement()
        if not header or header.code.endswith(("(", "[")):
            return False
        return self.cursor.opens_block(header) and self.cursor.next_indent <= header.indent

    def _last_statement(self) -> LexerState | None:
        return next((s for s in reversed(self.cursor.states) if s.has_code and not _is_docstring(s)), None)

    def _follows_request(self) -> bool:
        """Returns whether the line above is a comment that has no code of its own yet."""
        cursor = self.cursor
        if self.is_begun or not cursor.above or not cursor.above[-1].strip() or cursor.start.has_code:
            return False
        return not cursor.below[0].strip() or bool(line_patterns.CLOSES.match(cursor.below[0]))


def _is_docstring(state: LexerState) -> bool:
    return bool(_DOCSTRING.fullmatch(state.code))
