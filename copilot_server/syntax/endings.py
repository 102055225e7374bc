"""How a draft ends: by a rule, by the model's own choice, or by being interrupted."""

from typing import Literal

from copilot_server.syntax import joins, loops, shortening, stops
from copilot_server.syntax.draft import Draft
from copilot_server.syntax.lexer import State
from copilot_server.syntax.reasons import Reason

Finish = Literal["stop", "length", "unsure"]


def end(draft: Draft, reason: Reason) -> None:
    """Ends the draft because a rule said so."""
    draft.ended, draft.ended_by = True, reason
    if not draft.rest and reason != Reason.COPIES_BELOW and (found := joins.copied_from(draft)):
        draft.keep(found[0])
        draft.note(Reason.COPIES_BELOW)
    draft.note(reason)
    _drop_what_stays_open(draft)


def last_line(draft: Draft, text: str, finish: Finish) -> None:
    """Ends the draft with a line that has no line break."""
    draft.add(text if finish == "stop" else text.rstrip("\ufffd"))
    draft.ended = True
    if finish == "length" and loops.loops_within(text, exhausted=True):
        draft.keep(len(draft.lines) - 1)
        shortening.back_off(draft)
        end(draft, Reason.LOOP)
    elif not _meets_file(draft, finish) and finish != "stop":
        _interrupted(draft, finish)
    elif draft.lines and not draft.rest and stops.chatter(draft):
        end(draft, Reason.CHATTER)
    elif stops.repeats_to_no_effect(draft):
        end(draft, Reason.LOOP)
    else:
        _drop_what_stays_open(draft)


def _meets_file(draft: Draft, finish: Finish) -> bool:
    """Takes off the end of the draft if the file already has it; True if what is left needs no more care."""
    if draft.rest:
        column = joins.meet_rest(draft, complete=False)
        if column is not None and (finish == "stop" or draft.lines[-1].text[column:].strip() == draft.rest.strip()):
            draft.cut_last_line(column)
            draft.note(Reason.COPIES_REST)
        draft.joined = finish == "stop" or Reason.COPIES_REST in draft.reasons
        return draft.joined
    if found := joins.copied_from(draft, partial=bool(draft.lines[-1].text.strip())):
        draft.keep(found[0])
        draft.note(Reason.COPIES_BELOW)
        return found[1] > 1
    if reason := stops.closed_twice(draft):
        end(draft, reason)
        return True
    return False


def _interrupted(draft: Draft, finish: Finish) -> None:
    before = draft.text(len(draft.lines))
    if Reason.COPIES_BELOW in draft.reasons:
        shortening.back_off(draft)  # the unfinished line went with the copy
    elif not _rescue_last_line(draft, finish):
        draft.keep(len(draft.lines) - 1)
        if finish == "length" and (reason := stops.repeats_itself(draft, exhausted=True)):
            draft.note(reason)
        shortening.back_off(draft)
    if draft.text(len(draft.lines)).rstrip() != before.rstrip():
        draft.note(Reason.TOKEN_LIMIT if finish == "length" else Reason.UNSURE)


def _rescue_last_line(draft: Draft, finish: Finish) -> bool:
    if finish == "unsure":
        return shortening.keep_sure_start(draft)
    in_loop = loops.looping_lines(stops.recent_lines(draft), len(draft.filled), exhausted=True)
    return not in_loop and shortening.keep_finished_line(draft)


def _drop_what_stays_open(draft: Draft) -> None:
    """Half a block, half a call or half a string only needs repair, even if the model chose to end there."""
    if not draft.filled or not _breaks_file(draft):
        return
    shorter = draft.fork()
    shorter.keep(draft.filled[-1] + 1)
    is_header = not draft.rest and shorter.state.code.endswith(("{", ":"))  # no part of it stands alone
    if len(draft.filled) > 1 or is_header or not shortening.keep_sure_start(shorter):
        shortening.back_off(shorter)
    if shorter.filled or not draft.client.explicit:  # someone who asked would rather repair than get nothing
        draft.lines, draft.filled, draft.joined = shorter.lines, shorter.filled, False
        draft.note(Reason.LEFT_OPEN)


def _breaks_file(draft: Draft) -> bool:
    index = draft.filled[-1] if not draft.rest else len(draft.lines) - 1
    text, state = draft.lines[index]
    site, gap, before = draft.site, draft.gap(index + 1), draft.gap(0)
    if len(draft.filled) == 1 and not draft.rest and site.opens_block(state) and not gap.faults:
        if _may_open_block(draft, state):
            return False
        needs_body = gap.cost > before.cost or (site.language.name == "python" and not state.stack)
        if needs_body and _lacks_body(draft, state):
            return True
    opened = set(gap.unclosed) - set(before.unclosed)
    if gap.cost <= before.cost or not (opened or gap.open_literal or gap.faults > before.faults):
        return False
    # The lexer may be wrong, so the parser must agree. The half-typed line that it compares with is often broken too.
    allowed = (draft.errors_with(0, site.head) or 0) if len(draft.filled) > 1 and not gap.faults else 0
    return (draft.errors_with(index, text) or 0) > allowed


def _may_open_block(draft: Draft, state: State) -> bool:
    """Whether one line that opens a block is what the user wants, closed or not."""
    site, client = draft.site, draft.client
    if client.single_line or client.overwrites_closers:
        return True  # the client cut it here, and will ask for the body next
    # The user began this header, on this line or in one above.
    began = site.head.strip() or (site.start.code.endswith(",") and site.next_indent < state.indent)
    return bool(began) and not state.code.endswith(("(", "["))


def _lacks_body(draft: Draft, state: State) -> bool:
    """Indentation shows what the parser forgives, or cannot see in an excerpt: no body follows this opener."""
    opens = state.has_code and state.code.endswith((":", "{", "(", "["))
    return opens and 0 <= draft.site.next_indent <= state.indent and state.indent > 0
