"""Feeds the model's text through the rules. Whole lines are read once, so a token costs little."""

import copy

from copilot_server.postprocess import cleanup, line_patterns, repetition, seams, stop_rules
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.hole import FimHole
from copilot_server.postprocess.indentation import Indenter, stray_space
from copilot_server.postprocess.render import SureLines
from copilot_server.postprocess.rest_of_line import takes_in_rest
from copilot_server.postprocess.selector import Ending, Finish

_MAX_LINE_CHARS = 4_000
_ECHO = "repeats the text before the cursor"


class Reader:
    """Builds a candidate from one growing output, until a rule or the output ends it."""

    def __init__(self, hole: FimHole, sentinels: cleanup.Sentinels) -> None:
        self.candidate = CandidateText(hole)
        self.ending: Ending | None = None
        self.reasons: tuple[str, ...] = ()
        self.read = ""  # the raw text that `candidate` has taken in
        self.sure_lines = SureLines()
        self._sentinels = sentinels
        self._indenter = Indenter()
        self._echoes = cleanup.echoes(hole.cursor)
        self._skipped = 0  # the length of the false start in `read`
        self._passed = ""  # the start of the unfinished line, if the rules have let it through
        self._searched = ""  # the part of the unfinished line that is known not to loop

    def fork(self) -> "Reader":
        other = copy.copy(self)
        other._indenter = copy.copy(self._indenter)
        return other

    @property
    def _typed(self) -> str:
        """Returns what stands in front of the line that is being read."""
        return "" if self.candidate.count else self.candidate.cursor.head

    def can_read(self, raw: str) -> bool:
        """Returns whether `raw` goes on from what was read.

        Another choice may share its first lines and yet be an echo.
        """
        return not self.read or (raw.startswith(self.read) and self._false_start(raw, False) == self._skipped)

    def feed(self, raw: str, final: bool = False) -> str | None:
        """Takes in the whole lines of `raw`, and returns the unfinished line, or None while that cannot be told."""
        if not self.read:
            if (skip := self._false_start(raw, final)) is None:
                return None
            self._skipped, self.read = skip, raw[:skip]
            self.reasons = (cleanup.preamble(self.candidate.cursor, raw)[1] or _ECHO,) * bool(skip)
        while not self.ending and (end := raw.find("\n", len(self.read))) >= 0:
            self._take(raw[len(self.read) : end], None)
            self.read = raw[: end + 1]
        return raw[len(self.read) :]

    def finish(self, raw: str, finish: Finish) -> None:
        tail = self.feed(raw, final=True)
        if not self.ending:
            self._take(tail or "", finish)

    def _false_start(self, raw: str, final: bool) -> int | None:
        """Returns the length of a preamble or an echo of the prefix, or None while that cannot be told."""
        if length := cleanup.preamble(self.candidate.cursor, raw)[0]:
            return length if final or length < len(raw) else None
        text = raw.lstrip(" \t")
        for echo in self._echoes:
            if text.startswith(echo):
                return len(raw) - len(text) + len(echo)
            if not final and echo.startswith(text):
                return None
        return 0

    def is_over(self, raw: str) -> bool:
        """Returns whether the suggestion has ended, however the unfinished line goes on."""
        if (tail := self.feed(raw)) is None or self.ending:
            return bool(self.ending)
        if self._runs_away(tail) or self._sentinels.find(tail, self._typed, complete=False) is not None:
            return True
        start = line_patterns.START.match(tail)
        if not self.candidate.count or not start or start[0] == self._passed:
            return False
        if self._stops_before(copy.copy(self._indenter).reindent(self.candidate, tail)):
            return True
        self._passed = start[0]
        return False

    def _runs_away(self, line: str) -> bool:
        done = len(self._searched) if line.startswith(self._searched) else 0
        for length in range(done + repetition.STEP, min(len(line), _MAX_LINE_CHARS) + 1, repetition.STEP):
            if repetition.loops_within(line[:length]):
                return True
            self._searched = line[:length]
        return len(line) > _MAX_LINE_CHARS

    def _stops_before(self, line: str) -> str | None:
        """Returns why the suggestion ends before this line, if it does.

        Rules see only the start of a line, so that they decide alike however much of it is written.
        """
        seen = start[0] if (start := line_patterns.START.match(line)) else line
        return next((why for rule, why in stop_rules.BEFORE_A_LINE.items() if rule(self.candidate, seen)), None)

    def _end(self, kept: CandidateText, ending: Ending, *reasons: str) -> None:
        self.candidate, self.ending, self.reasons = kept, ending, self.reasons + reasons

    def _take(self, line: str, finish: Finish | None) -> None:
        """Adds a line to the candidate, or ends it. Without a `finish`, the line has its line break."""
        self._passed, line = "", line.removesuffix("\r").rstrip("\ufffd" if finish not in (None, "stop") else "")
        if (leak := self._sentinels.find(line[:_MAX_LINE_CHARS], self._typed, complete=True)) is not None:
            line, finish, self.reasons = line[:leak], "stop", (*self.reasons, "sentinel")
        elif self._ends_in_fence(line):
            line, finish, self.reasons = line.rstrip()[:-3], "stop", (*self.reasons, "Markdown fence")
        text = self._placed(line[:_MAX_LINE_CHARS])
        if line.strip() and (reason := self._stops_before(text if self.candidate.count else line)):
            self._end(self._with_copy(line), "rule", reason)
        elif self._runs_away(line) or (finish == "length" and repetition.loops_within(text, exhausted=True)):
            self._end(self.candidate, "length", "repeats itself")
        else:
            self._make_room(text, finish)
            self._judge(self.candidate.plus(text, len(self.read) + len(line), is_finished=not finish), finish)

    def _with_copy(self, line: str) -> CandidateText:
        """Returns the candidate with the file's next line, if this one starts like it, to keep the blank lines."""
        candidate, start = self.candidate, line_patterns.START.match(line)
        below = "".join(candidate.cursor.following[:1])
        if candidate.cursor.head or not below.startswith(start[0] if start else line):
            return candidate
        copied = candidate.plus(below, len(self.read) + len(line))
        return copied if seams.at_copy(copied) is candidate else candidate

    def _judge(self, candidate: CandidateText, finish: Finish | None) -> None:
        for rule, reason in stop_rules.AFTER_A_LINE.items() if candidate.is_filled else ():
            if (not finish or rule in stop_rules.ON_A_LAST_LINE) and (kept := rule(candidate)):
                self._end(kept, "length" if rule in stop_rules.LOOPS else "rule", reason)
                return
        if finish:
            self._end(candidate, finish)
        elif stop_rules.is_endless(candidate):
            self._end(candidate, "length", "too long")
        else:
            self.candidate = candidate

    def _ends_in_fence(self, line: str) -> bool:
        """Returns whether a Markdown fence is glued to the end of a line of code."""
        cursor, (code, fence, after) = self.candidate.cursor, line.partition("```")
        if not (fence and code.strip()) or after.strip() or cursor.language.prose:
            return False
        return cursor.lexer.advance(self.candidate.state, f"{self._typed}{code}\0").code.endswith("\0")

    def _placed(self, line: str) -> str:
        """Returns the line as it will stand in the document."""
        candidate, hole = self.candidate, self.candidate.hole
        if self._skipped and not candidate.count and _ECHO in self.reasons:
            return self._typed + line
        if not candidate.count and (stray := stray_space(hole, line)):
            self.reasons += ("leading space",)
            self._indenter.surplus = "" if hole.is_begun else line[:stray]
            line = line[stray:]
            if not self._typed:
                return line
        if self._typed:
            repeated = cleanup.repeated_mark(hole.cursor, line) or cleanup.repeated_word(hole.cursor, line)
            self.reasons += (_ECHO,) * bool(repeated)
            return self._typed + line[repeated:]
        text = self._indenter.reindent(candidate, line)
        self.reasons += ("indentation converted",) * (text != line)
        return text

    def _make_room(self, text: str, finish: Finish | None) -> None:
        """Pushes the cursor's line down if the model writes whole lines in front of it: `a = 1` at `▮b = 2`."""
        root, hole = self.candidate, self.candidate.hole
        if root.count or hole.is_begun or not hole.rest:
            return
        if takes_in_rest(root.plus(text, 0), "stop" if finish else "break"):
            return
        may_be_whole = finish == "stop" or text.endswith(";")
        if not finish or (may_be_whole and text.strip() and seams.is_own_line(root, text)):
            self.candidate = CandidateText(FimHole(hole.cursor.pushed_down(), hole.client, pushes_down=True))
