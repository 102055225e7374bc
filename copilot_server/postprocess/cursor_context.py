"""Reads the text around the cursor, and an excerpt of it that parses by itself. Their sizes bound every later step."""

import re
from collections import Counter
from functools import cached_property, lru_cache
from itertools import pairwise

from copilot_server.analysis.languages.lexer import Lexer, LexerState, OpenLiteral, indent_of, lexer_for, margin
from copilot_server.analysis.languages.parser import count_errors, parse_errors
from copilot_server.analysis.languages.table import Language
from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.balance import Imbalance, SuffixBrackets, align, closes_literal, read_below
from copilot_server.textfile import plain_lines

_FAR_CHARS = 48_000  # characters each way searched for words, and above for the start of a long string
_NEAR_CHARS = 4_000  # characters each way whose brackets are followed
_WIDE_CHARS = 8_000
_MAX_LINES = 80
_MAX_LINE_CHARS = 1_000
_MINIFIED_LINE_CHARS = 120
_MAX_VOTING_QUOTES = 8
_MAX_TAIL_LINES = 4  # of a statement, after a long string in it
_EXCERPT_REACH_CHARS = 600  # characters each way
# Error recovery can take quadratic time, so past these sizes the lexer decides alone.
_MAX_PARSED_CHARS = 2_000
_MAX_PARSED_LINE_CHARS = 400
_MAX_PARSED_DEPTH = 40
_TOP_CLOSER = re.compile(r"\n\}\r?\n")
_LINE_END = re.compile(r"\r\n?|\n")


def _flattened(state: LexerState, line: str) -> LexerState:
    """Returns `state` without the indent of a bracket whose contents start in column 0: a namespace, or a mistake."""
    if state.stack and state.stack[-1].indent == 0 and line[:1].isalpha() and not state.inside:
        plain = not line_patterns.OUTDENTED.match(line) and not line_patterns.CONTINUES.match(line)
        if plain and state.stack[-1].closer == "}":
            return state._replace(stack=(*state.stack[:-1], state.stack[-1]._replace(indent=-1)))
    return state


@lru_cache(maxsize=8)  # the lines above stay the same from key to key
def _states(lexer: Lexer, far: str, above: tuple[str, ...]) -> tuple[LexerState, ...]:
    near = "\n".join(above)
    start = _first_code(lexer, far + near)
    inside = lexer.skim(far[start:])
    states = [LexerState(inside=inside)]
    position = len(far)
    for line in above:
        skipped = min(max(0, start - position), len(line))
        states.append(lexer.advance(_flattened(states[-1], line), line[skipped:]))
        position += len(line) + 1
    return tuple(states)


def _first_code(lexer: Lexer, text: str) -> int:
    """Returns the offset after any long string that the window begins in, whose end would be taken for a start."""
    for literal in lexer.language.literals:
        quote = literal.closer
        if literal.multiline and quote in ('"""', "'''", "`") and isinstance(quote, str):
            at = text.find(quote)
            lines = text[: max(at, 0)].split("\n")
            commented = all(line.lstrip()[:1] in ("", "#", "/", "*") for line in lines[-4:])
            alone = at >= 0 and quote not in text[at + len(quote) :].partition("\n")[0]
            if alone and _starts_inside(OpenLiteral(literal, quote, quote), text, commented):
                return 0 if lexer.skim(text[: at + len(quote)]) is None else at + len(quote)
    return 0


def _starts_inside(string: OpenLiteral, text: str, follows_comments: bool) -> bool:
    """Returns whether the first quote ends a string. It does if the second, the fourth and so on look like starts."""
    parts = text.split(string.closer, _MAX_VOTING_QUOTES)
    opens = [not closes_literal(string, left[-200:] + string.closer + right[:1]) for left, right in pairwise(parts)]
    votes = sum(opens[1::2]) - sum(opens[::2]) if len(string.closer) > 1 else 0  # comments have backticks too
    return votes > 0 if votes else not (opens[0] or follows_comments)


class CursorContext:
    """Holds the text at a cursor. Its line is `head` + `rest`; `above` and `below` are the whole lines near it."""

    def __init__(self, prefix: str, suffix: str, language: Language) -> None:
        self.language = language
        # Counted from the line's start, so that what lies above stays the same while the line is typed.
        earliest = max(0, max(prefix.rfind("\n", -_NEAR_CHARS), len(prefix) - _NEAR_CHARS) - _FAR_CHARS)
        if earliest:  # a start inside a string would turn all later ones inside out
            starts = (pattern.search(prefix, earliest, earliest + _WIDE_CHARS) for pattern in (_TOP_CLOSER, _LINE_END))
            earliest = next((start.end() for start in starts if start), earliest)
        self.prefix, self.suffix = plain_lines(prefix[earliest:]), plain_lines(suffix[:_FAR_CHARS])
        ends = Counter(_LINE_END.findall(f"{prefix[-_NEAR_CHARS:]} {suffix[:_NEAR_CHARS]}"))
        self.newline = max(("\n", "\r\n", "\r"), key=ends.__getitem__)
        self._line_start = self.prefix.rfind("\n") + 1
        self.head = self.prefix[self._line_start :][-_MAX_LINE_CHARS:]
        rest, _, after = self.suffix.partition("\n")
        self.rest = rest[:_MAX_LINE_CHARS]
        self.below = after[:_NEAR_CHARS].split("\n")[:_MAX_LINES]
        self.above = self.prefix[max(0, self._line_start - _NEAR_CHARS) : self._line_start].split("\n")[:-1]
        self.above = self.above[self._line_start > _NEAR_CHARS :][-_MAX_LINES:]
        self.is_minified = len(self.head) == _MAX_LINE_CHARS and not language.prose
        if self.is_minified:  # every cut that is tried reads the line again
            self.head, self.rest = self.head[-_MINIFIED_LINE_CHARS:], self.rest[:_MINIFIED_LINE_CHARS]
        self.lexer = lexer_for(language)
        self._belows: dict[OpenLiteral | None, SuffixBrackets | None] = {}

    def pushed_down(self) -> "CursorContext":
        """Returns the same place with the rest of the cursor's line moved to a line of its own."""
        return CursorContext(self.prefix, "\n" + self.head + self.suffix, self.language)

    @cached_property
    def states(self) -> tuple[LexerState, ...]:
        """Returns the state before each line of `above`, and last the one before the cursor's line."""
        far = self.prefix[: self._line_start - sum(len(line) + 1 for line in self.above)]
        return _states(self.lexer, far, tuple(self.above))

    @property
    def start(self) -> LexerState:
        return self.states[-1]

    @cached_property
    def following(self) -> list[str]:
        """Returns the lines below that are not blank."""
        return [line.rstrip() for line in self.below if line.strip()]

    @cached_property
    def next_indent(self) -> int:
        """Returns the indentation of the next line of code, or -1 if there is none."""
        for line in self.following:
            if self.lexer.advance(LexerState(), line).has_code:
                return indent_of(line)
        return -1

    @cached_property
    def previous(self) -> str:
        return next((line for line in reversed(self.above) if line.strip()), "")

    @cached_property
    def unit(self) -> str:
        """Returns one level of the file's indentation, or "" if the file shows none or mixes tabs and spaces."""
        if self.language.tabs:
            return "\t"
        above = (line for line, state in zip(self.above[-60:], self.states[-61:], strict=False) if not state.inside)
        lines = [*above, self.head + "x", *self.below[:30]]
        margins = [margin(line) for line in lines if line.strip()[:1] not in ("", "*")]
        kinds = {text[0] for text in margins if text}
        if kinds != {" "} or any("\t" in text for text in margins):
            return "\t" if kinds == {"\t"} else ""
        steps = Counter(abs(len(a) - len(b)) for a, b in pairwise(margins))
        return " " * max((4, 2, 3, 8), key=lambda step: steps[step])

    def is_comment(self, line: str) -> bool:
        return bool(line.strip()) and not self.lexer.advance(LexerState(), line).has_code

    def uses(self, text: str) -> bool:
        return text in self.prefix or text in self.suffix

    def uses_word(self, word: str) -> bool:
        """Returns whether the word stands whole in the file, other than at the cursor."""
        pattern = re.compile(rf"{re.escape(word)}(?<!\w{re.escape(word)})(?=\W)")
        return bool(pattern.search(self.prefix) or pattern.search(self.suffix, 1))

    def opens_block(self, state: LexerState) -> bool:
        opened = bool(state.stack) and state.stack[-1].row == state.row
        return opened or bool(line_patterns.OPENS.search(state.code[-80:]))

    def adds_errors(self, insertion: str, instead_of: str = "") -> bool:
        """Returns whether the insertion adds a syntax error to far more of the file than an excerpt.

        It takes milliseconds.
        """
        return self._wide_errors(insertion) > (self._wide_errors(instead_of) if instead_of else self._present_errors)

    @cached_property
    def _present_errors(self) -> int:
        return self._wide_errors("")

    def _wide_errors(self, insertion: str) -> int:
        above, below = self.prefix[-_WIDE_CHARS:], self.suffix[:_WIDE_CHARS]
        top_level = re.search(r"\n\n(?=\w)", above) if len(above) == _WIDE_CHARS else None
        return count_errors(above[top_level.end() if top_level else 0 :] + insertion + below, self.language.name)

    def imbalance(self, state: LexerState) -> Imbalance:
        """Returns what would be wrong if the lines below came right after a line that ends in `state`."""
        below = self._below(state.inside)
        unclosed, stray = align(state.stack, below or self._below(None) or SuffixBrackets((), 0))
        if not state.inside and self.start.inside and self._below(self.start.inside):
            stray += 1
        if state.stack or not self._may_hide_opener(state):
            stray += state.extra - self.start.extra
        return Imbalance(unclosed, stray, below is None, state.faults - self.start.faults)

    def _may_hide_opener(self, state: LexerState) -> bool:
        """Returns whether a closer that matches nothing may have its opener above the lines that we follow."""
        if state.extra == self.start.extra:
            return False
        if self.states[0].inside and all(each.inside for each in self.states[:-_MAX_TAIL_LINES]):
            return True  # the statement began above a long string
        level = max(state.indent, 1) if self.rest.strip() else 1  # a line further out is outside the bracket too
        if not any(line.strip() and indent_of(line) < level for line in (*self.above, self.head)):
            return True
        is_cut = self.prefix.count("\n", -_NEAR_CHARS - _MAX_LINE_CHARS) > len(self.above)
        return is_cut and bool(line_patterns.CLOSES.match(state.code))  # a namespace's contents are seldom indented

    def _below(self, inside: OpenLiteral | None) -> SuffixBrackets | None:
        """Returns the brackets of the lines below, or None if they do not close `inside`."""
        if inside not in self._belows:
            closed = not inside or closes_literal(inside, "\n".join(self.below))
            self._belows[inside] = read_below(self.lexer, self.below, inside) if closed else None
        return self._belows[inside]


class ParsedExcerpt:
    """Counts the syntax errors in the statements around the cursor."""

    def __init__(self, cursor: CursorContext) -> None:
        self._cursor = cursor
        self._errors: dict[str, int | None] = {}
        first = _first_line(cursor)
        self._above = cursor.above[first:]
        # Items parse as nothing without the start of their list.
        self._is_parsable = not cursor.states[first].code.endswith(",")
        self._margin = margin(self._above[0] if self._above else cursor.head)

    def errors(self, lines: str) -> int | None:
        """Returns the number of errors with `lines` in place of the cursor's line, or None if no parser can say."""
        language = self._cursor.language
        if (
            not (language.grammar and self._is_parsable)
            or len(lines) > _MAX_PARSED_CHARS
            or None in self._errors.values()
        ):
            return None
        if lines not in self._errors:
            text = self._around(lines.split("\n"))
            if text is None:
                return None
            preamble = "" if language.preamble[:2] in text or text.startswith("<") else language.preamble
            self._errors[lines] = parse_errors(preamble + text, language.grammar)
        return self._errors[lines]

    def _around(self, middle: list[str]) -> str | None:
        cursor, lines, state = self._cursor, self._above + middle, LexerState()
        for line in lines:
            state = cursor.lexer.advance(state, line)
        if len(state.stack) > _MAX_PARSED_DEPTH or max(map(len, lines)) > _MAX_PARSED_LINE_CHARS:
            return None
        level, room = indent_of(self._margin), _EXCERPT_REACH_CHARS
        for previous, line in pairwise(["", *cursor.following]):
            if previous in ("}", "};") and line.startswith("}") and not state.inside:
                break  # the end of a namespace, whose contents are not indented
            at_rest = not state.stack and not state.inside
            if at_rest and indent_of(line) <= level and not _unfinished(state):
                if indent_of(line) < level or not line_patterns.CONTINUES.match(line):
                    break
            elif room < 0 and not state.inside and (not _unfinished(state) or room < -_EXCERPT_REACH_CHARS):
                lines.append(" ".join(opener.closer for opener in reversed(state.stack)))
                break
            room -= len(line)
            if len(line) > _MAX_PARSED_LINE_CHARS:
                return None
            lines.append(line)
            state = cursor.lexer.advance(state, line)
        return "\n".join(line.removeprefix(self._margin) for line in lines)


def _unfinished(state: LexerState) -> bool:
    return state.code.endswith(":") or line_patterns.promises_more(state.code)


def _first_line(cursor: CursorContext) -> int:
    """Returns the line that starts the outermost statement around the cursor that is within reach."""
    first, room = len(cursor.above), _EXCERPT_REACH_CHARS
    level = indent_of(cursor.head) if cursor.head else indent_of(cursor.previous) + 1
    level += bool(line_patterns.CONTINUES.match(cursor.head) or cursor.start.inside)
    for index in reversed(range(len(cursor.above))):
        line = cursor.above[index]
        room -= len(line)
        if room < 0 or level == 0:
            break
        if indent_of(line) < level and cursor.states[index + 1].has_code and not cursor.states[index].inside:
            continues = bool(line_patterns.CONTINUES.match(line))
            level = indent_of(line) + continues
            first = first if continues and line.strip() != "{" else index
    return first
