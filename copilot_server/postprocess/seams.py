"""Finds the cuts at which the output runs into text that is already there: the lines below, or a closer."""

import re

from copilot_server.analysis.languages.lexer import margin
from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.hole import FimHole

_MAX_CUTS = 12
_MAX_COPIED_LINES = 40


def at_copy(whole: CandidateText, partial: bool = False) -> CandidateText | None:
    """Returns the first harmless cut after which the output only repeats the lines below.

    Above `return x`, the lines `x = 1` and `return x` become `x = 1`. A `partial` last line may stop short.
    """
    following, filled = whole.cursor.following, whole.filled
    for count in range(0 if whole.hole.rest else min(len(filled), len(following), _MAX_COPIED_LINES), 0, -1):
        first = filled[-count]
        if first.is_users_line or (count > 1 and first.line.rstrip() != following[0]):
            continue  # a line that the user began is there on purpose
        ours = [each.line.rstrip() for each in filled[-count:]]
        # A bare `#` or `*` is how most comment lines start, so alone it proves nothing.
        is_bare = not ours[-1].strip(" \t#/*-") and following[0].startswith(ours[-1] + " ")
        may_stop_short = partial and (count > 1 or (len(filled) > 1 and not is_bare))
        theirs = [*following[: count - 1], following[count - 1][: len(ours[-1]) if may_stop_short else None]]
        is_row = len(filled) == 1 and not (line_patterns.NAME.search(ours[0]) or line_patterns.CLOSES.match(ours[0]))
        if ours != theirs or is_row:  # rows of a table are often alike
            continue
        if _own_depth(first.above) <= _own_depth(whole) and first.above.imbalance.cost <= whole.imbalance.cost:
            return first.above
    return None


def _own_depth(candidate: CandidateText) -> int:
    """Returns how many brackets that the suggestion opened are open, deeper than the next line."""
    cursor, own = candidate.cursor, set(candidate.state.stack) - set(candidate.hole.typed.stack)
    return sum(opener.row > cursor.start.row and opener.indent > cursor.next_indent for opener in own)


def at_closer(whole: CandidateText) -> CandidateText | None:
    """Returns the cut before the first closer in the last line that the file already has, or that closes nothing.

    Above a function's `}`, the line `return 1; }` becomes `return 1;`.
    """
    line, state = whole.line.lstrip(), whole.state
    keeps_context = whole.is_in_cursor_bracket and state.inside == whole.hole.typed.inside
    if whole.hole.rest or not whole.is_filled or not state.closers:
        return None
    if keeps_context and state.extra == whole.before.extra:
        return None
    if line.startswith("} ") and line_patterns.DEFINES.match(line[1:]) and not whole.above.imbalance.unclosed:
        return whole.cut(state.closers[0])  # balanced, but the file's closer would go to a new definition
    if whole.imbalance.stray <= whole.above.imbalance.stray:
        return None
    cuts = [whole.cut(column) for column in state.closers[-_MAX_CUTS:] if column >= whole.column]
    # Of equal cuts, one that leaves none of this line's own brackets open.
    best = min(cuts, key=lambda c: (c.imbalance.cost, any(o.row == state.row for o in c.state.stack)), default=whole)
    if best.imbalance.cost >= whole.imbalance.cost:
        return None
    # The parser may know better, as in a regular expression that the lexer took for code.
    return None if best.line.strip() and whole.errors == 0 and best.errors else best


def is_own_line(root: CandidateText, text: str) -> bool:
    """Returns whether a line without a break belongs above the code that it stands in front of: `a();` at `▮b();`."""
    cursor, rest, line = root.cursor, root.hole.rest, root.plus(text, 0)
    if len(margin(rest).expandtabs()) > 1 and margin(text) and not cursor.head:
        return True  # each has its own indentation
    if text[-1].isspace() or cursor.start.inside or cursor.language.prose:
        return False
    wanted, state = rest.strip(), line.state
    if any(text.endswith(wanted[:length]) for length in range(min(4, len(wanted)), len(wanted) + 1)):
        return False  # it ran on into the line
    if (line_patterns.ends_in_operator(state.code) and state.has_code) or re.search(r"(?:::|\w +\[\])$", text[-80:]):
        return False
    if state.faults > cursor.start.faults or any(o.row == state.row for o in set(state.stack) - set(line.joined.stack)):
        return False  # the rest of the line closes what it opened
    if not line_patterns.STARTS_STATEMENT.match(rest):
        return False
    if state.has_code and (text.endswith((";", "{")) or (line_patterns.CLAUSE.match(rest) and text[-1] not in "}_.")):
        return True
    joined, apart = line.errors, root.hole.excerpt.errors(f"{text}\n{cursor.head}{rest}")
    if joined is not None and apart is not None and joined != apart and 0 in (joined, apart):
        return apart == 0
    if joined == 0 and text.endswith("]") and rest[0].isalpha():
        return False  # a type follows, as in Go's `[]string`, which the parser also accepts on two lines
    return (state.has_code or apart == 0) and _reads_apart(root.hole, line.text, state.has_code)


def _reads_apart(hole: FimHole, text: str, is_code: bool) -> bool:
    """Returns whether the text is a line of its own, where the parser has no preference.

    Text with spaces in it would have had one before the next word too.
    """
    cursor, rest = hole.cursor, hole.rest
    is_spaced = " " in text or "\t" in text
    left, right = re.search(r"\w+$", text[-80:]), re.match(r"\w{1,80}", rest)
    if left and right:  # two words, or two halves of one?
        is_word = cursor.uses_word(right[0]) if is_code else bool(re.search(r"\w\(| = ", rest))
        return is_spaced and not cursor.uses_word(left[0] + right[0]) and (is_word or len(text) > len(text.lstrip()))
    if line_patterns.LEAVES.match(text.lstrip()):
        return False  # the line under it would never run
    if left:
        return is_spaced and rest[0].isspace()
    return (is_spaced and text[-1] in ",:)]") or (text[-1] == ")" and rest[0].isalpha())
