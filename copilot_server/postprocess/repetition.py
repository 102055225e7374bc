"""Tells a model that repeats itself from code that repeats on purpose."""

import re
from collections.abc import Iterator, Sequence

from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.candidate import CandidateText

_MAX_PERIOD_LINES = 10
STEP = 16  # a line is examined at multiples of this length, so that token boundaries cannot change the verdict
_MIN_LOOP_CHARS = 128
_MIN_DATA_LOOP_CHARS = 512
_MAX_PHRASE_CHARS = 64
_ASSIGNMENT = re.compile(r"(?:\w+ ){0,3}(?P<target>[@$]?\w+(?:(?:\.|->)\w+)*)(?:\[[\w\"]+\])* ?:?=(?!=) ?(?P<value>.+)")
_MAY_ACT = re.compile(r"[(`=]|\+\+|--|<-|<<|>>|\b(?:await|yield|new)\b|[,{\[\\]$")
_ONCE_IS_ENOUGH = re.compile(r"(?:import|from [\w.]+ import|return) [^({\[]*[\w\";]$")


def is_idempotent(code: str, bare_calls: bool) -> bool:
    """Returns whether running this statement a second time changes nothing.

    With `bare_calls`, any name may be a call.
    """
    found = _ASSIGNMENT.fullmatch(code)
    if not found:
        return bool(_ONCE_IS_ENOUGH.match(code))
    target, value = found["target"], found["value"]
    if _MAY_ACT.search(value) or re.search(rf"(?<![\w.]){re.escape(target)}\b", value):
        return False
    return not bare_calls or value in target or not line_patterns.NAME.search(value)


def runs(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yields each period, and how many of the last lines equal the line that far above."""
    for period in range(1, min(_MAX_PERIOD_LINES + 1, len(lines))):
        run = 0
        while run + period < len(lines) and lines[-1 - run] == lines[-1 - run - period]:
            run += 1
        if run:
            yield period, run


def recent_lines(candidate: CandidateText) -> list[str]:
    above = [line for line in candidate.cursor.above[-_MAX_PERIOD_LINES:] if line.strip()]
    return above + [each.line for each in candidate.filled[-60:]]


def before_loop(candidate: CandidateText, exhausted: bool = False) -> CandidateText | None:
    """Returns the candidate without the repeats of a loop that it ends in, such as `step()` seven times over.

    Less proof is needed once the model has `exhausted` its tokens, since intended repeats come to an end.
    """
    lines, filled = recent_lines(candidate), candidate.filled
    for period, run in runs(lines):
        if exhausted:
            needed = max(2, period)
        elif any(line_patterns.NAME.search(line) for line in lines[-period:]):
            needed = max(6, 2 * period + 1)
        else:
            needed = max(16, 3 * period)  # rows of a table
        if (repeats := min(run, len(filled))) >= needed:
            return filled[-repeats].above
    return None


def loops_within(line: str, exhausted: bool = False) -> bool:
    """Returns whether the line ends in one phrase over and over: `a or a or a or …`."""
    span = 32 if exhausted else _MIN_LOOP_CHARS
    if len(line) < span:
        return False
    probe = line[-12:]
    at = len(line) - 12
    while (at := line.rfind(probe, max(0, len(line) - 12 - _MAX_PHRASE_CHARS), at + 11)) >= 0:
        period = len(line) - 12 - at
        is_data = not exhausted and not line_patterns.NAME.search(line[-2 * period :])
        length = max(_MIN_DATA_LOOP_CHARS if is_data else span, (3 if exhausted else 5) * period)
        if length <= len(line) and line[-length:-period] == line[period - length :]:
            return True
    return False
