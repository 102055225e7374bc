"""Lists the places at which the output could be cut, and takes the one that leaves the best document."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from copilot_server.analysis.languages.lexer import margin
from copilot_server.postprocess import line_patterns, repetition, safety, seams
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.rest_of_line import before_rest

# Why there is no more output. The model ended it, or a rule did; or the last line is unfinished, for want of tokens,
# confidence or time.
Finish = Literal["stop", "length", "unsure", "deadline"]
Ending = Finish | Literal["rule"]
# What it is worth to show the model's text up to an offset. A cut must be worth more than 0.
Worth = Callable[[int], float]
# The whole output, a seam, the end of a line or a word short of that, or the sure start of a line that goes on.
Kind = Literal["whole", "rest", "copy", "closer", "line", "word", "start"]

_MAX_WORDS = 24
_BOUNDARY = re.compile(r"\w+|[)\]};]|[\"'`]+|\+\+|(?<=\S)>|(?<=\w)[.!?](?=\s|$)")
# Where a part of a name ends. The underscore stays, to show that the name goes on.
_PART_END = re.compile(r"(?<=[^\W_])_+|[a-z0-9](?=[A-Z])")
_TOKEN = re.compile(r"""\w+|[][(){}.,;"'`]|[^][\w\s(){}.,;"'`]+""")
_NEEDS_MORE = re.compile(
    r"(?<![\w.])(?:and|or|not|in|is|if|elif|else|for|while|as|from|import|new|await|lambda|def|class|const|let|var|fn"
    r"|func|function|with|of)$"
)
_LEADS_A_PHRASE = re.compile("the|an?|to|by|on|at|that")
_LONE_NAME = re.compile(r"\s*[\w.$]+")


class Cut(NamedTuple):
    """Holds the text that is kept, and the kind of place at which it ends."""

    kept: CandidateText
    kind: Kind


def select(written: CandidateText, ending: Ending, worth: Worth | None = None, must_close: bool = False) -> Cut:
    """Returns the cut of most worth among those that leave a sound document; failing that, among those that are of use.

    With `must_close`, even a block that the deadline cut gets its closers.
    """
    end, is_natural = _seam(written, ending)
    if is_natural and not end.kept.filled:
        return end
    ending = "unsure" if worth else ending
    cuts = [end] * is_natural + [*_shorter(end.kept, ending, is_natural, must_close or ending == "unsure")]
    cuts += _starts(end.kept) if worth and not must_close else ()
    worths = {cut: (worth or float)(cut.kept.stripped.offset) for cut in cuts}
    ranked = sorted((cut for cut in cuts if worths[cut] > 0), key=lambda cut: -worths[cut])
    passing = (cut for test in (_is_sound, _is_of_use) for cut in ranked if test(cut, ending))
    return next(passing, Cut(written.root, "line"))


def _seam(written: CandidateText, ending: Ending) -> tuple[Cut, bool]:
    """Returns the most that can be kept, and whether the output or the file says that it ends there."""
    hole, has_ended = written.hole, ending in ("stop", "rule")
    whole = written.stripped if ending == "rule" else written
    if hole.rest and (kept := before_rest(whole, "break" if ending == "rule" else "stop" if has_ended else "cut")):
        return Cut(kept, "rest"), True
    if kept := seams.at_copy(written, partial=ending != "rule" and written.is_filled):
        return Cut(kept, "copy"), has_ended or len(written.filled) > len(kept.filled) + 1
    if kept := seams.at_closer(written):
        return Cut(kept, "closer"), True
    ran_out = ending == "length" and not written.is_finished  # a rule that cuts a loop leaves whole lines
    if ran_out and (kept := repetition.before_loop(written.above, exhausted=True)):
        return Cut(kept, "line"), False
    return Cut(whole, "whole"), has_ended


def _shorter(longest: CandidateText, ending: Ending, is_natural: bool, closes: bool) -> Iterator[Cut]:
    filled = longest.filled
    is_finished = is_natural or longest.is_finished or safety.looks_finished(longest)
    lines = [each for each in reversed(filled) if is_finished or each is not longest]
    for each in lines:
        if each.is_users_line:
            yield Cut(each, "line")
            if ending not in ("length", "deadline"):
                yield Cut(_closed(each), "line")
        else:
            yield Cut(_closed(each) if closes else each, "line")
    if not filled or longest.hole.pushes_down:  # half a line is of no use above the cursor's
        return
    first = filled[0]
    is_header = not first.hole.rest and first.state.code.endswith(("{", ":"))
    is_alone = len(filled) == 1 and (not is_header or (is_natural and first.is_users_line))
    if ending == "unsure" or (is_alone and (is_natural or first.hole.client.explicit)):
        words = [word for word in _BOUNDARY.finditer(first.line) if word.end() > first.column][-_MAX_WORDS:]
        ends = {word.end() for word in words if _may_end_on(first, word, ending)}
        if ending == "unsure" and not re.match(r"\w", first.hole.rest):
            ends.update(_part_ends(first)[-_MAX_WORDS:])
        yield from (Cut(first.cut(end), "word") for end in sorted(ends, reverse=True))


def _starts(longest: CandidateText) -> Iterator[Cut]:
    """Yields the first line of code up to each of its tokens: `total +=`, `box.` or `max(size,`."""
    hole = longest.hole
    if not longest.filled or hole.rest.strip() != hole.closers.strip() or hole.pushes_down or hole.is_in_prose:
        return
    first = longest.filled[0]
    code = first.line[: first.state.comment]
    ends = {each.end() for each in _TOKEN.finditer(code, first.column)}
    ends.update(end for end in _part_ends(first) if end <= len(code))
    for end in sorted(ends, reverse=True):
        is_whole = first.is_finished if end == len(first.line) else unicodedata.category(first.line[end])[0] != "M"
        if is_whole:
            yield Cut(first.cut(end), "start")


def _part_ends(line: CandidateText) -> list[int]:
    """Returns the columns at which a part of one of the model's names ends: after `max_` or `get` of `getSize`."""
    return [part.end() for part in _PART_END.finditer(line.line, line.column)]


def _closed(line: CandidateText) -> CandidateText:
    """Returns the line with the closers of the blocks that it is in: `if (a) {` gets its `}`.

    Then doubt about a later line need not take it back.
    """
    if line.cursor.language.prose or not safety.ends_line_in_block(line):
        return line
    first_row, closed = line.cursor.start.row + 1, line
    unclosed = [opener for opener in line.imbalance.unclosed if opener.row >= first_row]
    if unclosed and line.cursor.language.strict_lists and line.state.code.endswith(",") and line.line.endswith(","):
        closed = line.cut(len(line.line) - 1)
    for row, openers in groupby(unclosed, lambda opener: opener.row):
        closers = "".join(opener.closer for opener in openers)
        closed = closed.plus(margin(line.rows[row - first_row]) + closers, line.offset)
    return closed


def _may_end_on(line: CandidateText, word: re.Match[str], ending: Ending) -> bool:
    text, end, cursor = line.line, word.end(), line.cursor
    if not re.match(r"\w", word[0]):
        return True
    if end == len(text) and not (line.is_finished or cursor.uses_word(word[0])):
        return False  # the token that was not written may have been the rest of this word
    if unicodedata.category(text[end : end + 1] or " ").startswith("M"):
        return False  # a vowel sign or an accent belongs to the word
    if ending == "unsure" and not line.hole.rest and _LONE_NAME.fullmatch(text, 0, end):
        return not (cursor.language.prose and _LEADS_A_PHRASE.fullmatch(word[0]))  # a sure `return` starts its line
    if re.match(r"\w", line.hole.rest) or _NEEDS_MORE.search(text, max(0, end - 12), end):
        return False
    if text[end : end + 1] == "(" and ending != "unsure":
        return False  # where the model is sure of a call, its name alone would say something else
    state = line.cut(end).state
    if cursor.language.prose or not (state.has_code and state.code.endswith(word[0])):
        return not _LEADS_A_PHRASE.fullmatch(word[0])
    # A name alone is worth showing only as the end of one that the user began.
    return not _LONE_NAME.fullmatch(text, 0, end) or bool(text[: line.column].strip())


def _is_sound(cut: Cut, ending: Ending) -> bool:
    kept = cut.kept if cut.kept.hole.rest else cut.kept.stripped
    if cut.kind in ("word", "line", "start") and kept.hole.rest and before_rest(kept, "cut"):
        return False  # a shorter cut may end inside the model's version of the rest of the line
    if cut.kind == "start":
        return safety.is_half_typed(kept)
    if cut.kind == "word":
        return safety.does_no_harm(kept) and safety.adds_no_error(kept)
    if cut.kind == "line":
        # A block that the deadline cut goes on once it is accepted, and a header is ready for the user's own body.
        is_header = kept.is_users_line or (kept.cursor.language.offside and kept.state.code.endswith(":"))
        may_stay_open = ending == "deadline" or (ending == "unsure" and is_header)
        if may_stay_open and safety.ends_line_in_block(kept):
            return ending == "deadline" or not safety.needs_repair(kept)
        return safety.ends_statement(kept, needs_handler=ending != "unsure")
    return not (safety.breaks_file(kept) or safety.needs_repair(kept))


def _is_of_use(cut: Cut, ending: Ending) -> bool:
    """Returns whether an unsound cut is better than nothing: the user asked, or wants this header without its body."""
    kept, is_asked = cut.kept, cut.kept.hole.client.explicit
    if cut.kind != "line" or (is_asked and safety.ends_line_in_block(kept)):
        return cut.kind not in ("word", "start") and is_asked
    is_wanted = kept.hole.is_begun or bool(line_patterns.DEFINITION.match(kept.line))
    return kept.count == 1 and is_wanted and ending not in ("stop", "rule") and safety.is_header(kept)
