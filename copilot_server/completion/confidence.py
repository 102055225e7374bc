"""Works out what a start of the model's text is worth showing, from the model's own probabilities. It is pure."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from copilot_server.completion.members import MemberEvidence
from copilot_server.postprocess import FimHole
from copilot_server.request import ScoredToken

ALTERNATIVES = 4  # to ask for with each token, to find those that differ only in white space

# The costs below hold at this confidence. Others scale them by the square root of the odds.
_USUAL_CONFIDENCE = 0.05
# A right suggestion saves one key more than waiting for the next key's would. A wrong one costs this many, to read.
_WRONG_COST = 1.1
_TAB_COST, _TAB_COST_PER_CHARACTER = 2.0, 0.05  # of what is left to later suggestions: the next Tab, and the others
_MIN_CUT_CHARS = 3  # a shorter start of a line is typed sooner than it is read
_MIN_CLOSER_CHANCE = 0.8  # a closer this likely comes with the text before it, and costs no second Tab
_CLOSERS, _LINE_CLOSERS = ")]}\"'`; ", ".:,"
_MAX_CLOSERS = 8
_MAX_ATTEMPT_LOSS = 1.3  # nats a token, over the first line
_MIN_PHRASE_CHARS = 6  # a sure start this long is no stub, and an attempt that is likely to fail may not hide it
_MIN_ATTEMPT_TOKENS = 10  # an attempt that is still being written may spend the allowance of this many
_TEXT_OR_BREAK = re.compile(r"\S(?:[^\n]*\S)?|\n")
_TWO_WORDS = re.compile(r"\w\W+\w|\S\s+\S")


@dataclass
class _Line:
    """Holds one line of output and its losses. The tokens of the blank lines above it count towards it."""

    start: int  # of its text, in the whole output
    text: str = ""
    ends: list[int] = field(default_factory=list)  # of each token's text
    tokens: list[tuple[float, ScoredToken]] = field(default_factory=list)  # each after the line's loss before it
    _expected: list[float] = field(default_factory=lambda: [0.0])

    @property
    def loss(self) -> float:
        before, last = self.tokens[-1]
        return before + _loss(last)

    def chance(self, offset: int) -> float:
        """Returns the chance that the line is right up to here. The tokens `)` and `),` both count for a `)`."""
        before, token = self.tokens[min(bisect_left(self.ends, offset), len(self.ends) - 1)]
        start = token.text[: max(1, offset - token.offset)]
        alike = sum(math.exp(logprob) for text, logprob in token.alternatives if text.startswith(start))
        return math.exp(-before) * max(min(alike, 1), math.exp(-_loss(token)))

    def expected_right(self, offset: int) -> float:
        """Returns how many characters up to here are expected to come before the first wrong one."""
        while len(self._expected) <= offset - self.start:
            self._expected.append(self._expected[-1] + self.chance(self.start + len(self._expected)))
        return self._expected[offset - self.start]


class Confidence:
    """Judges one line after another. Later tokens never change a line's verdict, so one that was sent stays.

    A first line is cut where its expected worth is greatest. A later one is kept whole or not at all. Where there are
    many right answers, the first line is judged by its mean loss, which does not punish length, and decides for all.
    If it fails there, or has a long sure start, that start is shown, unless it would be a stub.
    """

    def __init__(self, level: float, hole: FimHole, goes_on: bool = False) -> None:
        """Makes the judge for one place. With `goes_on`, the output continues lines that were accepted."""
        odds = level / max(1 - level, 1e-30) * (1 - _USUAL_CONFIDENCE) / _USUAL_CONFIDENCE
        self._caution, self._hole, self._goes_on = math.sqrt(odds), hole, goes_on

    def doubt(self, line: _Line, index: int, is_whole: bool) -> "Doubt | None":
        """Returns the doubt about the output's line of this number, or None if it is worth showing whole."""
        is_first = not (index or self._goes_on)
        passes = not self._caution or (self._passes_first(line, is_whole) if is_first else self._passes_later(line))
        return None if passes else Doubt(self, line, is_first)

    def _passes_later(self, line: _Line) -> bool:
        return self._hole.is_open_ended or self._pays(line.chance(line.ends[-1]))

    def _passes_first(self, line: _Line, is_whole: bool) -> bool:
        if self._hole.is_open_ended and self._is_fair_attempt(line, is_whole):
            return True
        if not is_whole:
            return self._pays(line.chance(line.ends[-1]))
        rivals = [self.worth(line, end) for end in line.ends]
        return self.worth(line, line.ends[-1]) >= max([*rivals, 1e-9])

    def _pays(self, chance: float) -> bool:
        """Returns whether text that is this likely is worth showing."""
        return chance > (1 - chance) * self._caution * _WRONG_COST

    def _is_fair_attempt(self, line: _Line, is_whole: bool) -> bool:
        """Returns whether the line is likely enough on average, and has no long start that is much surer than all."""
        allowed = _MAX_ATTEMPT_LOSS * max(len(line.ends), 0 if is_whole else _MIN_ATTEMPT_TOKENS)
        is_stub = is_whole and not _TWO_WORDS.search(line.text) and not line.text.endswith(("{", ":", "("))
        if self._hole.is_mid_phrase or is_stub or line.loss * self._caution > allowed:
            return False
        end = line.ends[-1]
        forgone = line.expected_right(end) - line.chance(end) * (end - line.start)
        return forgone * self._caution <= _MIN_PHRASE_CHARS

    def worth(self, line: _Line, offset: int) -> float:
        """Returns the keys that the first line is expected to save, if it is shown up to here and its rest later.

        A suggestion that goes wrong near its end loses all of its start, so a sure start is best offered alone.
        """
        worth, closers = self._own_worth(line, offset), _CLOSERS + _LINE_CLOSERS * (offset == line.ends[-1])
        bare = line.start + max(1, len(line.text[: offset - line.start].rstrip(closers)))
        for short in range(max(bare, offset - _MAX_CLOSERS), offset) if worth else ():
            if line.chance(offset) >= _MIN_CLOSER_CHANCE * line.chance(short):
                worth = max(worth, self._own_worth(line, short) + (offset - short) * 1e-6)
        return worth

    def _own_worth(self, line: _Line, offset: int) -> float:
        chance, length, end = line.chance(offset), offset - line.start, line.ends[-1]
        least = _MIN_PHRASE_CHARS if self._hole.wants_phrase else _MIN_CUT_CHARS
        if length < (least if offset < end else 1) or not self._pays(chance):
            return 0
        share = self._caution / (self._caution + _TAB_COST_PER_CHARACTER)
        later = share * (line.expected_right(end) - line.expected_right(offset))
        return chance * length + later - (_TAB_COST * line.chance(offset + 1) if offset < end else 0)


@dataclass(frozen=True)
class Doubt:
    """Marks the first line that is not worth showing whole, and says what each cut is worth instead."""

    _confidence: Confidence
    _line: _Line
    _is_first: bool

    @property
    def start(self) -> int:
        """Returns the offset up to which the output passed."""
        return self._line.start

    def worth(self, offset: int) -> float:
        if not self._is_first:
            return offset if offset <= self.start else 0
        return self._confidence.worth(self._line, offset) if offset <= self._line.ends[-1] else 0


class Assessment:
    """Keeps the verdict on one output while it grows. Each token is read once."""

    def __init__(self, confidence: Confidence, members: MemberEvidence) -> None:
        self._confidence, self._members = confidence, members
        self._tokens_read = self._lines_read = 0
        self._line: _Line | None = None
        self._loss = 0.0
        self._doubt: Doubt | None = None  # about a finished line

    def doubt(self, tokens: Sequence[ScoredToken], final: bool) -> Doubt | None:
        """Returns the first line that is not worth showing whole. Unless the output is `final`, it may yet recover."""
        for token in tokens[self._tokens_read :]:
            self._add(self._members.backed(token))
        self._tokens_read = len(tokens)
        return self._doubt or (self._confidence.doubt(self._line, self._lines_read, final) if self._line else None)

    def _add(self, token: ScoredToken) -> None:
        before, self._loss = self._loss, self._loss + _loss(token)
        for part in _TEXT_OR_BREAK.finditer(token.text):
            if part[0] != "\n":
                line = self._line = self._line or _Line(token.offset + part.start())
                line.text = line.text.ljust(token.offset + part.start() - line.start) + part[0]
                line.ends.append(token.offset + part.end())
                line.tokens.append((before, token))
            elif self._line:
                self._doubt = self._doubt or self._confidence.doubt(self._line, self._lines_read, is_whole=True)
                self._line, self._loss, self._lines_read = None, 0.0, self._lines_read + 1


def _loss(token: ScoredToken) -> float:
    """Returns the token's loss in nats. Tokens that differ only in trailing white space count as one."""

    def shape(text: str) -> str:
        return text.rstrip() or ("\n" if "\n" in text else text)

    alike = sum(math.exp(logprob) for text, logprob in token.alternatives if shape(text) == shape(token.text))
    return -max(token.logprob, math.log(min(alike, 1)) if alike else -math.inf)
