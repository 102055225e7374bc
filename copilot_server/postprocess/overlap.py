"""Compares the end of the model's line with the code after the cursor, apart from spacing, case and quotes."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from copilot_server.analysis.languages.lexer import LexerState, margin
from copilot_server.postprocess.candidate import CandidateText

_MAX_PLACES = 12
_MAX_CHARS = 400  # at the end of the model's line
_TOKEN = re.compile(
    r"(?P<comparison>[=!]==?|[<>]=|(?<= )[<>](?= )|(?i:is(?: not)?|(?:not )?in)\b)|[-=]>|<-|::"
    r"|(?P<assignment>(?:[-+*/%|&^:.?]|<<|>>)?=)|(?P<fallback>\|\||\?\?)|&&|<<|\w+|\S"
)
_QUOTES = str.maketrans("'`", '""')
_SEPARATORS = frozenset({",", ";", "?", "and", "or", "&&", "<fallback>", "if", "else", "for"})
_OFTEN_DOUBLED = frozenset("*/&|=+-#.:<>([{_")
_ONCE = frozenset({"<comparison>", "<assignment>", ":", "=>", "<-"})
_ONCE_IF_SPACED = frozenset({"->", "::"})


def squeezed(text: str) -> str:
    """Returns the text without its spacing, its case and its kinds of quote."""
    return "".join(text.split()).lower().translate(_QUOTES)


def _kind(token: re.Match[str], is_code: bool = True) -> str:
    """Returns the token's kind. In code, all assignments are one kind, and so are all comparisons."""
    return f"<{token.lastgroup}>" if token.lastgroup and is_code else token[0].lower().translate(_QUOTES)


def _tokens(text: str, is_code: bool = True) -> list[str]:
    return [_kind(token, is_code) for token in _TOKEN.finditer(text)]


def code_of(line: CandidateText) -> str:
    """Returns the last line without a comment that the model put at its end."""
    comment = line.state.comment
    return line.line if comment is None or comment < line.column else line.line[:comment].rstrip()


class Overlap:
    """Reads the model's line from `column` on as its own version of the rest of the cursor's line.

    In `send(▮, retries=3)  # note`, the line `message, retries=5)` has `, retries=5)` for `, retries=3)`.
    """

    def __init__(self, whole: CandidateText, column: int) -> None:
        self._whole, self._column = whole, column
        space = margin(whole.hole.rest)  # which is not needed twice
        self.kept = whole.cut(column - len(space) * whole.line.endswith(space, whole.column, column))
        code = code_of(whole)
        self.in_comment = column > len(code) and bool(whole.line[len(code) : column].strip())
        self.ours = (whole.line if self.in_comment else code)[column:]

    @cached_property
    def theirs(self) -> str:
        """Returns the rest of the cursor's line, without a comment at its end."""
        comment, start = self.kept.joined.comment, len(self.kept.line)
        return self.kept.hole.rest[: None if comment is None or comment < start else comment - start]

    @cached_property
    def _tokens(self) -> tuple[list[str], list[str]]:
        is_code = not is_in_text(self.kept)
        return _tokens(" " + self.ours, is_code), _tokens(" " + self.theirs, is_code)

    @property
    def is_exact(self) -> bool:
        """Returns whether it is all of the rest. A space after it promises more, as in `#define A ▮A`."""
        return squeezed(self.ours) == squeezed(self.theirs) and not self.ours.endswith((" ", "\t"))

    @property
    def is_start(self) -> bool:
        """Returns whether the model stopped partway through the rest, as with `x += item` for `▮ += item.price`.

        A word's last letters may be the first of the rest by chance.
        """
        ours = squeezed(self.ours)
        is_chance = self._is_in_word and re.fullmatch(r"\w{1,3}", ours)
        return bool(ours) and squeezed(self.theirs).startswith(ours) and not is_chance

    @property
    def spells_known_word(self) -> bool:
        """Returns whether it makes a word of the file's with the rest, and the cut does not: `er` for `return ▮r`."""
        whole, rest = self._whole, re.split(r"\W", self.theirs)[0]
        if not (self._is_in_word and self.ours == rest):
            return False
        word = re.split(r"\W", whole.line)[-1]
        return whole.cursor.uses_word(word + rest) and not whole.cursor.uses_word(word)

    @property
    def may_join(self) -> bool:
        """Returns whether it is one mark that makes an operator with the first of the rest, as in `a *▮* b`."""
        tail = self._whole.line[self._column :]
        return tail in _OFTEN_DOUBLED and self.kept.hole.rest.startswith(tail)

    @property
    def _is_in_word(self) -> bool:
        return bool(re.fullmatch(r"\w\w", self._whole.line[self._column - 1 : self._column + 1]))

    @property
    def shared(self) -> int:
        """Returns how many tokens both start with."""
        same = [ours == theirs for ours, theirs in zip(*self._tokens, strict=False)]
        return 0 if self._is_in_word or self.in_comment else [*same, False].index(False)

    @property
    def likeness(self) -> float:
        """Returns the share of their tokens that both have, in any order. A word counts as three marks."""
        ours, theirs = (Counter(each + [*filter(str.isidentifier, each)] * 2) for each in self._tokens)
        return 2 * (ours & theirs).total() / max(1, (ours + theirs).total())

    @property
    def ends_alike(self) -> bool:
        """Returns whether both end in the same token, and have a word in common."""
        ours, theirs = self._tokens
        return ours[-1:] == theirs[-1:] and any(token.isidentifier() for token in {*ours} & {*theirs})

    @property
    def may_be_rewrite(self) -> bool:
        """Returns whether one shared token is sign enough in a line that was cut short: `a, b` for `f(▮, c)`.

        It is not in text or before the editor's closers, and a name's dots say nothing.
        """
        is_common = self._tokens[0][0] in (".", "::") or self.kept.hole.closers or is_in_text(self.kept)
        return self.stands_once or not is_common

    @property
    def stands_once(self) -> bool:
        """Returns whether the first token would stand twice where code has it once: `x = 1▮ = 2`, `f(a)▮(b)`.

        An operator may come again after a separator, as in `f(a=1, b▮=2)`. Commas, dots and sums can go on for ever.
        """
        whole, first = self._whole, self._tokens[0][0]
        if is_in_text(self.kept):
            return False
        outer = list(_outermost(_tokens(" " + whole.cursor.lexer.advance(LexerState(), self.ours).code)))
        is_separated = not _SEPARATORS.isdisjoint(outer[1:])
        if first in ("(", "{"):
            return outer == [first]
        if self.ours[0].isidentifier():  # straight after a value, the rest's first word can only be a keyword
            is_keyword = first not in ("and", "or") and re.search(r"[\w)\]}\"'*] ?$", self.ours)
            return bool(is_keyword) and not (is_separated and self.likeness <= 0.5 and whole.errors == 0)
        if whole.line[: self._column].endswith(" "):
            return first in _ONCE | _ONCE_IF_SPACED and not is_separated
        return first in _ONCE and not (is_separated or re.match(r"=\S+ ", self.ours))  # as in `href="/" class▮="a"`


def is_in_text(cut: CandidateText) -> bool:
    """Returns whether the cut ends in prose, a string or a comment."""
    state = cut.state
    in_literal = bool(state.inside) or state.faults > cut.before.faults or state.comment is not None
    return in_literal or cut.cursor.language.prose


def _outermost(tokens: list[str]) -> Iterator[str]:
    """Yields the tokens that no bracket among them encloses. A bracket is told by its opener."""
    depth = 0
    for token in tokens:
        if depth <= 0:
            yield token
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))


def overlaps(whole: CandidateText) -> list[Overlap]:
    """Returns the places where the model's line starts to read like the rest of the cursor's, from left to right."""
    line, rest = whole.line, whole.hole.rest
    start, wanted, first = max(whole.column, len(line) - _MAX_CHARS), squeezed(rest), _tokens(rest)[0]
    columns = {token.start() for token in _TOKEN.finditer(line, start) if _kind(token) == first}
    # The cursor may be inside a word or an operator.
    letters = (found.start() for found in re.compile(re.escape(rest.lstrip()[0])).finditer(line, start))
    columns |= {at for at in letters if wanted.startswith(squeezed(line[at:])[: len(rest.split()[0])])}
    return [Overlap(whole, column) for column in sorted(columns)[-_MAX_PLACES:]]
