"""Reads a start of the model's output as lines of the document."""

from functools import cached_property

from copilot_server.analysis.languages.lexer import LexerState, indent_of
from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.balance import Imbalance
from copilot_server.postprocess.hole import FimHole


class CandidateText:
    """Holds the text that might be suggested: the lines of `parent`, then `line`.

    It never changes; a cut is another candidate. The `root` has no parent, and suggests nothing.
    """

    def __init__(
        self,
        hole: FimHole,
        parent: "CandidateText | None" = None,
        line: str = "",
        offset: int = 0,
        is_finished: bool = False,
    ) -> None:
        self.hole, self.cursor, self.parent = hole, hole.cursor, parent
        self.line: str = line if parent else hole.cursor.head  # the first includes what was typed before the cursor
        self.offset = offset  # where it ends in the model's text
        self.is_finished = is_finished  # the model ended the line with a line break
        self.rows: tuple[str, ...] = (*parent.rows, line) if parent else ()
        self.count = len(self.rows)
        self.column = len(hole.cursor.head) if self.count < 2 else 0  # where the model's text starts in `line`
        self.is_filled = bool(self.line[self.column :].strip())
        self.before: LexerState = parent.state if parent else hole.cursor.start
        self.open_tries: frozenset[int] = line_patterns.open_tries(parent.open_tries, line) if parent else frozenset()
        self._earlier: tuple[CandidateText, ...] = parent.filled if parent else ()
        self._root: CandidateText | None = parent.root if parent else None

    def plus(self, line: str, offset: int, is_finished: bool = False) -> "CandidateText":
        return CandidateText(self.hole, self, line, offset, is_finished)

    def cut(self, column: int) -> "CandidateText":
        return self.above.plus(self.line[:column], self.offset - len(self.line) + column)

    @property
    def root(self) -> "CandidateText":
        return self._root or self

    @property
    def above(self) -> "CandidateText":
        """Returns the candidate without its last line."""
        return self.parent or self

    @property
    def filled(self) -> tuple["CandidateText", ...]:
        """Returns the candidates that end with each line to which the model added something."""
        return (*self._earlier, self) if self.is_filled else self._earlier

    @property
    def stripped(self) -> "CandidateText":
        """Returns the candidate without the blank lines at its end."""
        return self if self.is_filled else self._earlier[-1] if self._earlier else self.root

    @cached_property
    def lines(self) -> str:
        """Returns what stands in place of the cursor's line, up to the cursor."""
        return "\n".join(self.rows) or self.cursor.head

    @property
    def text(self) -> str:
        return self.lines[len(self.cursor.head) :]

    @cached_property
    def state(self) -> LexerState:
        """Returns the lexer's state after the last line."""
        return self.cursor.lexer.advance(self.before, self.line) if self.parent else self.before

    @property
    def is_users_line(self) -> bool:
        """Returns whether it only finishes the line that the user began."""
        return self.count == 1 and self.hole.is_begun

    @property
    def base(self) -> int:
        """Returns the indentation of the line on which the suggestion starts."""
        return indent_of(self.filled[0].line if self.filled and not self.hole.is_begun else self.cursor.head)

    @cached_property
    def joined(self) -> LexerState:
        """Returns the lexer's state after the last line and the rest of the cursor's."""
        is_same = self.parent and not self.hole.rest
        return self.state if is_same else self.cursor.lexer.advance(self.before, self.line + self.hole.rest)

    @cached_property
    def imbalance(self) -> Imbalance:
        """Returns what is wrong with the document that this candidate leaves."""
        return self.cursor.imbalance(self.joined)

    @property
    def errors(self) -> int | None:
        """Returns the number of syntax errors near it in that document, or None if no parser can say."""
        return self.hole.excerpt.errors(self.lines + self.hole.rest)

    @property
    def leaves_open(self) -> bool:
        """Returns whether a bracket or string from the cursor's line or later stays open in the file."""
        return self.imbalance.open_literal or any(o.row > self.cursor.start.row for o in self.imbalance.unclosed)

    @property
    def is_in_cursor_bracket(self) -> bool:
        return self.state.stack[: len(self.hole.typed.stack)] == self.hole.typed.stack

    @property
    def dangles(self) -> bool:
        """Returns whether the line promises more: it ends in an operator, is a decorator, or heads an empty block."""
        language, state = self.cursor.language, self.state
        if language.prose or language.tags or state.inside or not self.parent:
            return False
        if self.cursor.next_indent > state.indent:
            return False  # the file goes on with it
        if language.offside and state.code.endswith(":"):
            return True
        return state.has_code and line_patterns.promises_more(state.code)
