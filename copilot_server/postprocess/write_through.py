"""Handles output that goes on past the closers after the cursor, and so must replace them."""

import re

from copilot_server.postprocess.pairs import writes_over
from copilot_server.postprocess.render import insertion
from copilot_server.postprocess.selector import Cut, Worth

_GOES_ON = re.compile(r"([)\]}\"'`]+) ?(?:[,:%+.*/<>&|?-]|[=!]=|(?:and|or|if|for|in|is)\b)")
_PUNCTUATION = ",;: \t"


def is_needed(cut: Cut, raw: str, closers: str, worth: Worth | None) -> bool:
    """Returns whether the model wrote something between two closers that the line's meaning needs: `f("%s▮", x)`."""
    more = _GOES_ON.match(raw, cut.kept.offset)
    is_between = cut.kind == "rest" and more and re.match(rf"{re.escape(more[1])} ?[)\]}}]", closers)
    return bool(more and is_between and (not worth or worth(more.end()) > 0))


def is_worse(beyond: Cut, before: Cut) -> bool:
    """Returns whether all of the output fits better in front of the closers than in their place: `a).g(` for `f(▮)`."""
    leaves_more_open = beyond.kept.imbalance.cost > before.kept.imbalance.cost
    return before.kind == "whole" and (leaves_more_open or beyond.kind in ("line", "word"))


def replacement(cut: Cut, closers: str) -> str:
    """Returns what stands in place of the closers, if the cut has them all: `a).g();` for `f(▮);`.

    The user's comma or semicolon stays.
    """
    last, brackets = cut.kept.stripped, closers.rstrip(_PUNCTUATION)
    if last.leaves_open or last.imbalance.faults or not writes_over(last.text, brackets):
        return ""
    mark = closers[len(brackets) :].strip()
    if any(line.state.code.endswith(mark) for line in (last.filled if mark == ":" else [last])):
        return insertion(cut)
    is_open = last.dangles or last.state.code.endswith((",", ";", ":", "{"))
    takes_mark = not is_open and last.above.plus(last.line + mark, 0).state.code.endswith(mark)
    return last.text.rstrip() + closers[len(brackets) :] if takes_mark else ""
