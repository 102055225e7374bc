"""Follows brackets, strings and comments a line at a time.

A parse tree of half-typed code changes shape with every key and costs milliseconds. This costs microseconds a line
and stays right around an error, so it runs on every line; the parser is asked only where it leaves a doubt.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from copilot_server.analysis.languages.literals import Literal
from copilot_server.analysis.languages.table import Language

TAB_WIDTH = 8
_MAX_DEPTH = 200  # deeper brackets are not followed, so that no line costs more than its length
_MAX_SKIPPED_BRACKETS = 3  # unclosed brackets that a closer may reach over
_VOID_TAGS = "area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr"
# A tag inside code, which a comparison or a type argument is not.
_ELEMENT = r"<(?<![\w)\]<]<)(?:[A-Za-z][\w:.-]*+(?=>(?!\()|/>|\s+(?!extends\b)[\w{/>:@#]|\s*$)|(?=>))(?P<element>)"
_END_TAG = r"</[\w:.-]*>"
_IN_TEXT = re.compile(
    rf"<(?:[A-Za-z][\w:.-]*|(?=>))(?P<element>)|{_END_TAG}|\{{|<\?(?P<php>)|<!--.{{0,400}}?-->(?P<remark>)"
)
_LEADS_ON = ("=", "\\", "&&", "||")
_GOES_ON = re.compile(r"\s*(?:\??\.(?!\.)|&&|\|\||[?:+|] |->|(?:extends|implements|throws|where)\b)")


class Opener(NamedTuple):
    closer: str
    indent: int  # of the statement that opened it
    row: int


class Closer(NamedTuple):
    text: str
    column: int


class OpenLiteral(NamedTuple):
    """A string or comment that is open."""

    literal: Literal
    opener: str
    closer: str


class LexerState(NamedTuple):
    """What is known at the end of a line."""

    stack: tuple[Opener, ...] = ()
    inside: OpenLiteral | None = None
    row: int = 0
    faults: int = 0  # so far: strings that their line left open, brackets that a closer reached over
    extra: int = 0  # so far: closers that nothing opened
    indent: int = 0  # of the latest statement
    code: str = ""  # the latest line that had code, without comments and with `""` for each string
    has_code: bool = False  # this field and those below are about the last line alone
    closers: tuple[int, ...] = ()  # columns at which something closed
    unmatched: tuple[Closer, ...] = ()
    comment: int | None = None  # the column from which there are only comments

    @property
    def in_text(self) -> bool:
        """Returns whether what follows is an element's text."""
        return _is_text(self.stack)


def _is_text(stack: Sequence[Opener]) -> bool:
    return bool(stack) and stack[-1].closer.startswith("</") and stack[-1].closer not in ("</script>", "</style>")


def margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indent_of(line: str) -> int:
    return len(margin(line).expandtabs(TAB_WIDTH))


@lru_cache(maxsize=256)
def _body(closer: str, escapes: bool, heredoc: bool) -> re.Pattern[str]:
    if heredoc:
        return re.compile(rf"(?m)^[ \t]*({re.escape(closer)})\b(?![ \t]*\w)")
    return re.compile((r"(?s)\\.|" if escapes else "") + f"({re.escape(closer)})")


def find_closer(inside: OpenLiteral, text: str, start: int = 0, end: int | None = None) -> tuple[int, int] | None:
    pattern = _body(inside.closer, inside.literal.escapes, inside.literal.heredoc)
    for match in pattern.finditer(text, start, len(text) if end is None else end):
        if match.lastindex:
            return match.span(1)
    return None


class Lexer:
    """The reader of one language's brackets, strings and comments."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self._literals = {f"l{i}": literal for i, literal in enumerate(language.literals)}
        self._blocks = {f"b{i}": closer for i, (_, closer) in enumerate(language.blocks)}
        self._pairs = dict(zip(language.brackets[::2], language.brackets[1::2], strict=True))
        # Names go last, on empty groups: a group at the front would stop `re` from skipping ahead.
        literals = [f"{literal.opener}(?P<{name}>)" for name, literal in self._literals.items()]
        tokens = literals + [re.escape(bracket) for bracket in language.brackets]
        tokens += [f"{pattern}(?P<b{i}>)" for i, (pattern, _) in enumerate(language.blocks)]
        if language.blocks:
            tokens.append(rf"(?<![\w.:$@/-])(?:{'|'.join(map(re.escape, set(self._blocks.values())))})(?![\w:=?-])")
        if language.tags:
            void = rf"(?!(?i:{_VOID_TAGS})\b(?!-))" if language.grammar else ""
            tokens += [rf"<{void}[A-Za-z][\w:.-]*(?P<tag>)", r"</[\w:.-]+>", "/>(?P<empty>)"]
        if language.elements:
            tokens += [_ELEMENT, _END_TAG, r"[-=?/]?>(?P<angle>)"]
        self._literal = re.compile("|".join(literals) or "(?!)")
        self._token = re.compile("|".join(tokens) or "(?!)")

    def _enter(self, match: re.Match[str]) -> OpenLiteral:
        literal = self._literals[match.lastgroup or ""]
        closer = literal.closer(match[0]) if callable(literal.closer) else literal.closer
        return OpenLiteral(literal, match[0], "\n" if closer is None else closer)

    def skim(self, text: str) -> OpenLiteral | None:
        """Returns the string or comment that is open after these whole lines. It is much faster than `advance`."""
        position = 0
        while match := self._literal.search(text, position):
            literal = self._literals[match.lastgroup or ""]
            position = match.end()
            if literal.closer == "":
                continue
            line_end = text.find("\n", position) % (len(text) + 1)
            if literal.closer is None:
                position = line_end
                continue
            inside = self._enter(match)
            span = find_closer(inside, text, position, None if literal.multiline else line_end)
            if not span and literal.multiline:
                return inside
            position = span[1] if span else line_end
        return None

    def advance(self, state: LexerState, line: str) -> LexerState:
        """Returns the state after one more line."""
        scan = _Scan(state, line)
        position = scan.leave(state.inside, 0) if state.inside else 0
        while True:
            in_text = self.language.elements and _is_text(scan.stack)
            match = (_IN_TEXT if in_text else self._token).search(line, position)
            between = line[position : match.start() if match else None]
            scan.code.append('""' if in_text and between.strip() else between)
            if not match:
                return scan.result()
            position = match.end()
            if match.lastgroup in self._literals:
                position = scan.enter(self._enter(match), position)
            elif match.lastgroup != "remark":
                scan.code.append(match[0])
                self._bracket(scan, match)

    def _bracket(self, scan: "_Scan", match: re.Match[str]) -> None:
        text, kind = match[0], match.lastgroup
        top = scan.stack[-1].closer if scan.stack else ""
        if text in self._pairs:
            scan.open(self._pairs[text])
        elif kind in self._blocks:
            scan.open(self._blocks[kind])
        elif kind == "tag":
            scan.open(f"</{text[1:]}>")
        elif kind == "element":
            is_void = re.fullmatch(_VOID_TAGS, text[1:])
            for closer in ("/>",) if is_void else (f"</{text[1:]}>", ">"):
                scan.open(closer)
        elif kind == "php":
            scan.open("?>")
        elif kind == "angle":
            if top == text or (top, text) in ((">", "/>"), ("/>", ">")):
                scan.close(top, match.start())
                if (top, text) == (">", "/>") and scan.stack:
                    scan.stack.pop()  # the element has no contents
        elif kind == "empty":
            name = re.search(r"<([\w:.-]+)[^<]*$", scan.line[max(0, match.start() - 500) : match.start()])
            if top.startswith("</") and (not name or top == f"</{name[1]}>"):
                scan.close(top, match.start())
        elif not (text == ")" != top and self.language.lone_parens and scan.line[: match.start()].strip()):
            scan.close(text, match.start())


class _Scan:
    """The working state while one line is read."""

    def __init__(self, state: LexerState, line: str) -> None:
        self.before, self.line = state, line
        self.stack = list(state.stack)
        self.inside: OpenLiteral | None = None
        self.faults = state.faults
        self.indent = indent_of(line)
        in_string = state.inside and not state.inside.literal.comment
        if in_string or (self.indent > state.indent and (_GOES_ON.match(line) or state.code.endswith(_LEADS_ON))):
            self.indent = state.indent
        self.code: list[str] = []
        self.closers: list[int] = []
        self.unmatched: list[Closer] = []
        self.comments: list[tuple[int, int]] = []  # the column of each, and the length of `code` before it

    def enter(self, inside: OpenLiteral, position: int) -> int:
        if inside.literal.comment:
            self.comments.append((position - len(inside.opener), len(self.code)))
        if inside.literal.closer is None:
            return len(self.line)
        if not inside.literal.comment:
            self.code.append('""')
        if inside.literal.heredoc:
            self.inside = inside
        return position if inside.literal.heredoc or not inside.closer else self.leave(inside, position)

    def leave(self, inside: OpenLiteral, position: int) -> int:
        if span := find_closer(inside, self.line, position):
            self.closers.append(span[0])
            return span[1]
        if inside.literal.multiline or self.line.endswith("\\"):
            self.inside = inside
        else:
            self.faults += 1
        return len(self.line)

    def open(self, closer: str) -> None:
        if len(self.stack) < _MAX_DEPTH:
            self.stack.append(Opener(closer, self.indent, self.before.row + 1))
        else:
            self.faults += 1

    def close(self, closer: str, column: int) -> None:
        self.closers.append(column)
        for skipped, opener in enumerate(reversed(self.stack[-_MAX_SKIPPED_BRACKETS - 1 :])):
            if opener.closer == closer:
                self.faults += 0 if closer.startswith("</") else skipped  # HTML lets <li> and <p> stay open
                self.indent = min(self.indent, opener.indent)
                del self.stack[-skipped - 1 :]
                return
        self.unmatched.append(Closer(closer, column))

    def result(self) -> LexerState:
        before, code = self.before, "".join(self.code).strip()
        trailing = [column for column, at in self.comments if not "".join(self.code[at:]).strip()]
        return LexerState(
            tuple(self.stack),
            self.inside,
            before.row + 1,
            self.faults,
            before.extra + len(self.unmatched),
            self.indent if code else before.indent,
            code or before.code,
            bool(code),
            tuple(self.closers),
            tuple(self.unmatched),
            trailing[0] if trailing else None,
        )


@cache
def lexer_for(language: Language) -> Lexer:
    return Lexer(language)
