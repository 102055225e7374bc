"""Cuts a line that the model wrote in front of code, so that the code is not there twice.

The model may write only what is missing, or go on into the rest of the line: exactly, in part, or in its own way.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Literal

from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.overlap import Overlap, code_of, is_in_text, overlaps, squeezed

# The model ended the line with a line break, or ended its output there; or we ended it.
LineEnd = Literal["break", "stop", "cut"]

_MAX_CLOSERS = 12
_MAX_PARSED_CUTS = 3
_MAX_CHANCE_CHARS = 16  # a longer overlap is surely a repeat
_MAX_CLASH_CUTS, _MAX_CLASH_CHARS = 12, 400
_VALUE_END = re.compile(r"""\w+|[)\]}>"'`]""")
_TERMINATORS = (";", ":", "{")


def at_rest(whole: CandidateText, end: LineEnd) -> CandidateText | None:
    """Returns the cut in the last line that the rest of the cursor's line follows best.

    None if the line is best left whole, and the root if it would double the rest and has no sound cut.
    """
    hole, pair = whole.hole, whole.hole.pair
    if pair and pair.closer == ">" and pair.depth_after(whole.text):
        return None  # any `>` in it closes a `<` of its own
    if end == "break" and whole.count > 1 and hole.rest_closes_bracket and whole.is_in_cursor_bracket:
        return None  # a line in the middle of the bracket's contents
    found = overlaps(whole)
    closers = [Overlap(whole, at) for at in whole.state.closers[-_MAX_CLOSERS:] if at >= whole.column]
    sound = _soundest([whole, *(each.kept for each in found + closers)])
    # The parser may vouch for a repeat, since a cut that leaves a string open can hide a stray closer from the lexer.
    found = [each for each in found if each.kept in sound or (each.is_exact and each.kept.errors == 0)]
    # Brackets in a string or a comment mean nothing to the lexer, but they mostly pair up too.
    if whole in sound and not _before_comment(whole):
        found = [each for each in found if _lopsided(each.kept) <= _lopsided(whole)]
    if kept := _before_repeat(whole, found, end) or _before_end_of_pair(whole):
        return kept
    rewrites = [each for each in found if each.shared]
    if end == "break" and not _stands_alone(whole, sound[0]) and (whole in sound or whole.leaves_open):
        return next((each.kept for each in rewrites if each.stands_once), None)  # more lines are to come
    if whole not in sound:
        kept = _likest([each for each in found if each.is_start or each.shared])
        kept = kept or _unless_doubled([each.kept for each in closers if each.kept in sound])
        return None if kept and kept.errors and whole.errors == 0 else kept  # the parser may know better
    if end == "cut" and (kept := _before_unfinished(whole, found)):
        return kept
    if _has_terminator(whole) and (rewrites or whole.errors != 0):
        return _likest(rewrites) or _unless_doubled([whole.cut(len(code_of(whole)[:-1].rstrip()))])
    if end == "cut":
        return None
    return _before_rewrite(whole, rewrites) if end == "break" else _before_doubt(whole, found)


def before_rest(whole: CandidateText, end: LineEnd) -> CandidateText | None:
    """Returns the same as `at_rest` for an output that gets no more lines, or less if the rest cannot follow that."""
    kept = at_rest(whole, end)
    return _before_clash(kept or whole) or kept


def takes_in_rest(line: CandidateText, end: LineEnd) -> bool:
    """Returns whether a line that is written in front of code is a new start for it, and does not go above it.

    It is if it ends with that code, or with its own version of code that cannot stand alone: `x = 2` for `▮ = 1`.
    """
    rest, kept = line.hole.rest, before_rest(line, end)
    if not (kept and kept.is_filled):
        return False
    overlap = Overlap(line, len(kept.line))
    if overlap.is_exact and overlap.theirs.strip():
        return True
    may_lead = line_patterns.STARTS_STATEMENT.match(rest) or line_patterns.CLOSES.match(rest)
    is_rewrite = overlap.shared and (overlap.stands_once or line.root.errors != 0)
    return not may_lead and bool(is_rewrite or (line.root.errors and kept.errors == 0))


def _before_clash(cut: CandidateText) -> CandidateText | None:
    """Returns the longest start that parses, if the line does not: `total` of `total = 0` for `let ▮: u8 = 1;`.

    The model ended the statement in its own way, with nothing that reads like the rest. A cut before a space is best.
    """
    has_words = re.search(r"\w", Overlap(cut, len(cut.line)).theirs)  # marks alone cannot be doubled unseen
    if not (cut.filled and has_words) or cut.leaves_open or not cut.errors:
        return None
    hole, first = cut.hole, cut.filled[0]
    starts = (first.cut(end.end()) for end in _VALUE_END.finditer(code_of(first)[:_MAX_CLASH_CHARS], first.column))
    level = (each for each in starts if each.state.stack == hole.typed.stack and not is_in_text(each))
    apart = (each for each in level if not re.fullmatch(r"\w\w", each.line[-1] + hole.rest[0]))
    ranked = sorted(
        islice(apart, _MAX_CLASH_CUTS), key=lambda c: (not first.line.startswith(c.line + " "), -len(c.line))
    )
    kept = next((each for each in ranked if each.errors == 0), None)
    return kept if kept and cut.cursor.adds_errors(cut.text, instead_of=kept.text) else None


def _soundest(cuts: list[CandidateText]) -> list[CandidateText]:
    """Returns the cuts that leave the fewest brackets and quotes unmatched."""
    costs = [cut.imbalance.cost + _comments_out_closer(cut) for cut in cuts]
    return [cut for cut, cost in zip(cuts, costs, strict=True) if cost == min(costs)]


def _comments_out_closer(cut: CandidateText) -> bool:
    """Returns whether the line closes the cursor's bracket, then ends in a comment that would swallow the rest."""
    return cut.hole.rest_closes_bracket and not cut.is_in_cursor_bracket and cut.joined.closers == cut.state.closers


def _lopsided(cut: CandidateText) -> int:
    """Returns how far the kind of bracket that starts the rest of the line is from pairing up."""
    text, closer = cut.lines.removesuffix(cut.line) + code_of(cut) + cut.hole.rest, cut.hole.rest.lstrip()[0]
    opener = {")": "(", "]": "[", "}": "{"}.get(closer)
    return abs(text.count(opener) - text.count(closer)) if opener else 0


def _before_repeat(whole: CandidateText, found: list[Overlap], end: LineEnd) -> CandidateText | None:
    """Returns the cut before an exact repeat of the rest: `id` of `id FROM orders;` for `select ▮ from orders;`."""
    pair, rest = whole.hole.pair, whole.hole.rest
    for each in (each for each in reversed(found) if each.is_exact):
        if not pair or pair.depth_after(each.kept.text) == 1 or pair.is_closed_by(rest, each.kept.lines):
            if end != "break" and _may_be_meant(whole, each):
                return whole.root
            is_chance = end != "break" and (each.spells_known_word or (each.kept.errors and whole.errors == 0))
            return None if is_chance else each.kept
    return None


def _may_be_meant(whole: CandidateText, repeat: Overlap) -> bool:
    """Returns whether nothing tells a repeat from new text: `a |` for `▮|` may be the first half of `||`."""
    errors = repeat.kept.errors, whole.errors
    return repeat.may_join and (all(errors) or (repeat.ours in "|&" and errors == (0, 0)))


def _before_end_of_pair(whole: CandidateText) -> CandidateText | None:
    """Returns the cut before a closer that the rest has too: `very` of `very** useful.` for `**▮**`."""
    pair, text = whole.hole.pair, whole.text
    if not pair or pair.depth_after(text):
        return None
    column = len(whole.line) - len(text) + next(at for at, depth in pair.depths(text) if not depth)
    if column < whole.column:
        return None
    kept = Overlap(whole, column).kept
    if pair.is_closed_by(whole.hole.rest, whole.lines) and (whole.errors or 0) <= (kept.errors or 0):
        return None  # it closed an inner pair, as `Path>` does in `<P: AsRef<▮>`
    after, before = kept.imbalance, whole.imbalance
    return None if after.open_literal > before.open_literal or after.faults > before.faults else kept


def _stands_alone(whole: CandidateText, best: CandidateText) -> bool:
    """Returns whether the brackets of the model's line need nothing from the rest, as those of `f(a,` would."""
    return whole.cursor.imbalance(whole.state).cost <= best.imbalance.cost


def _has_terminator(whole: CandidateText) -> bool:
    """Returns whether the model ended its statement as the rest of the line does: `1;` for `SELECT ▮ FROM t;`."""
    mark = code_of(whole)[whole.column :][-1:]
    if mark not in _TERMINATORS or not whole.state.code.endswith(mark) or whole.cursor.language.prose:
        return False
    return squeezed(Overlap(whole, len(whole.line)).theirs).endswith(mark)


def _likest(rewrites: Sequence[Overlap]) -> CandidateText | None:
    """Returns the cut before the best likeness of the rest: `self.name` of `self.name.lower();` for `▮.strip();`."""
    ranked = sorted(rewrites, key=lambda each: (not each.is_start, -each.likeness))
    return _first_to_parse([each.kept for each in ranked])


def _first_to_parse(cuts: list[CandidateText]) -> CandidateText | None:
    """Returns the first of the cuts that has no syntax error, or else the first."""
    if len(cuts) < 2:
        return next(iter(cuts), None)
    return next((cut for cut in cuts[:_MAX_PARSED_CUTS] if not cut.errors), cuts[0])


def _unless_doubled(cuts: list[CandidateText]) -> CandidateText | None:
    """Returns the longest cut that parses, where nothing is like the start of the rest: `a` of `a)` for `f(▮.b)`.

    Nothing, if it ends in the same word as the rest does: `a, c)` for `f(▮b, c)`.
    """
    if not (kept := _first_to_parse(cuts[::-1])):
        return None
    ours, theirs = (re.findall(r"\w+", text)[-1:] for text in (kept.text, Overlap(kept, len(kept.line)).theirs))
    return kept.root if ours and ours == theirs else kept


def _before_unfinished(whole: CandidateText, found: list[Overlap]) -> CandidateText | None:
    """Returns the cut at any sign of the rest in a line that we ended: `row` of `row in table` for `for ▮ in rows:`."""
    repeats = (each.kept for each in found if each.is_start or each.shared > 1 or (each.shared and each.may_be_rewrite))
    return next(repeats, None) or _before_comment(whole)


def _before_rewrite(whole: CandidateText, rewrites: list[Overlap]) -> CandidateText | None:
    """Returns the cut before a whole line's own version of the rest: `x` of `x = 2` for `▮ = 1`."""
    likely = [each for each in rewrites if each.stands_once or each.is_start or each.shared > 1 or each.likeness > 0.5]
    if kept := _likest(likely or (rewrites if whole.errors or whole.root.errors else [])):
        return kept
    kept = _unless_doubled([_before_comment(whole) or whole])
    return None if kept is whole else kept


def _before_doubt(whole: CandidateText, found: list[Overlap]) -> CandidateText | None:
    """Returns the cut for a line in which the model stopped, and may have meant all: `0, 0` for `f(▮, 0, 1)`.

    The parser decides. Where it accepts the line both whole and cut, nothing is offered.
    """
    start = next((each for each in found if each.is_start and not each.may_join), None)
    if start and len(start.ours) > _MAX_CHANCE_CHARS and not start.kept.errors:
        return start.kept
    rewrites = [each for each in found if each.shared]
    alike = [each for each in rewrites if each.ends_alike and each.likeness > 0.5 and _stands_alone(whole, whole)]
    likely = alike or [each for each in rewrites if each.stands_once]
    kept = start.kept if start else _likest(likely) or _before_comment(whole)
    if not kept:
        kept = _likest(rewrites) if rewrites and whole.errors else None
        return kept if kept and not kept.errors else None
    if start and kept.state.faults > kept.before.faults and kept.errors is None and kept.cursor.language.grammar:
        return whole.root  # a string may hold anything twice
    if kept.errors is None or whole.errors is None or (whole.errors and not kept.errors):
        return kept
    return None if kept.errors and not whole.errors else whole.root


def _before_comment(whole: CandidateText) -> CandidateText | None:
    """Returns the cut before a comment that would swallow the rest: `a` of `a  # note` for `x = ▮ + 1`."""
    code, comment = code_of(whole), whole.joined.comment
    swallows = comment is not None and code != whole.line and comment < len(whole.line) and whole.state.has_code
    return whole.cut(max(len(code), whole.column)) if swallows else None
