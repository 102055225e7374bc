"""Turns the chosen cut into the text to insert."""

from itertools import takewhile

from copilot_server.analysis.languages.lexer import margin
from copilot_server.postprocess import line_patterns, repetition, safety
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.selector import Cut


def insertion(cut: Cut) -> str:
    """Returns the text to insert for the cut."""
    kept, hole = cut.kept, cut.kept.hole
    text, body = kept.text, kept.text.rstrip()
    joins = hole.rest and cut.kind in ("whole", "rest")
    if not body:
        return text if joins and text == " " and hole.is_begun else ""
    if _ends_list_with_comma(kept.stripped):
        return body[:-1]
    if cut.kind != "rest" and _leaves_brace_hanging(kept):
        return body + "\n" + margin(hole.cursor.head)
    if joins:
        return text
    if hole.pushes_down:
        return _above_the_line(cut)
    if hole.client.overwrites_closers:
        return body + _missing_closers(kept.stripped)
    return body if hole.cursor.head else body + _own_line_breaks(cut)


class SureLines:
    """Finds the first lines of a growing output that no rule can take back. Each line is judged once.

    Rules remove a copy of the lines below, a loop's repeats, a last comma, and whatever follows the last safe point.
    """

    def __init__(self) -> None:
        self._judged, self._text = 0, ""

    def of(self, candidate: CandidateText) -> str:
        if candidate.hole.rest:
            return ""
        repeats = max((run for _, run in repetition.runs(repetition.recent_lines(candidate))), default=0)
        unjudged = candidate.filled[self._judged : max(0, len(candidate.filled) - repeats)]
        new = list(takewhile(lambda each: each.line.rstrip() not in candidate.cursor.following[:1], unjudged))
        self._judged += len(new)
        if last := next(filter(safety.ends_statement, reversed(new)), None):
            self._text = last.text.rstrip().removesuffix(",")
        return self._text


def _ends_list_with_comma(last: CandidateText) -> bool:
    """Returns whether the line ends in a comma that its list allows none of: `"a": 1,` above JSON's `}`."""
    cursor, line = last.cursor, last.line.rstrip()
    if last.hole.rest or not (last.state.has_code and last.state.code.endswith(",") and line.endswith(",")):
        return False
    if not any(map(line_patterns.ENDS_LIST.match, cursor.following[:1])):
        return False
    return cursor.language.strict_lists or (last.cut(len(line) - 1).errors or 0) < (last.errors or 0)


def _leaves_brace_hanging(kept: CandidateText) -> bool:
    """Returns whether a body in `{▮}` has lines of its own, and so wants the closing brace on one too."""
    between_braces = kept.cursor.head.rstrip().endswith("{") and kept.hole.rest.lstrip().startswith("}")
    return between_braces and kept.filled[0].count > 1 and kept.line[-1:].strip() != "" and not kept.state.inside


def _above_the_line(cut: Cut) -> str:
    """Returns the text, ended so that the line which it pushes down keeps its indentation."""
    kept = cut.kept
    if cut.kind == "whole" and kept.count > 1 and (not kept.line.strip() or kept.line.endswith(" ")):
        return kept.text  # the model met the line by itself
    blank = kept.count - kept.stripped.count if cut.kind == "copy" else 0
    return kept.text.rstrip() + "\n" * (blank + 1) + kept.cursor.head


def _own_line_breaks(cut: Cut) -> str:
    """Returns the last line breaks to keep.

    From column 0 a model writes whole lines, and means those the suffix lacks.
    """
    cursor, breaks = cut.kept.cursor, cut.kept.count - cut.kept.stripped.count
    if cut.kind == "copy":
        return "\n" * max(0, breaks - next(index for index, line in enumerate(cursor.below) if line.strip()))
    return "\n" if breaks == 1 and cut.kind == "whole" and not cursor.suffix.isspace() else ""


def _missing_closers(last: CandidateText) -> str:
    """Returns the closers to add.

    The client types over its own with any that we send, so a line with some needs all.
    """
    state, start = last.state, last.cursor.start
    if last.count > 1 or not any(column >= last.column for column in state.closers):
        return ""
    unfinished = last.dangles or state.code.endswith((",", ";", "(", "[", "{")) or state.inside
    if unfinished or state.stack != last.hole.typed.stack[: len(state.stack)] or state.faults > start.faults:
        return ""
    return "".join(o.closer for o in last.imbalance.unclosed if o.row > start.row and o.closer in (")", "]"))
