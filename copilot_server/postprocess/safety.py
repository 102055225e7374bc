"""Judges the document that a cut leaves. The model's own end has the benefit of the doubt; ours has not."""

from functools import reduce

from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.candidate import CandidateText


def does_no_harm(cut: CandidateText) -> bool:
    """Returns whether neither the lexer nor the parser finds the document any worse."""
    after, before = cut.imbalance, cut.root.imbalance
    is_open = after.faults or any(o.row > cut.cursor.start.row and o.closer != "}" for o in after.unclosed)
    if is_open and cut.hole.client.overwrites_closers:
        return False  # the client will type our closers over its own, so the line must bring all of them
    if set(after.unclosed) - set(before.unclosed) or after.cost > before.cost or after.faults > before.faults:
        return False
    return after.open_literal <= before.open_literal and (not cut.errors or cut.errors <= (cut.root.errors or 0))


def is_half_typed(cut: CandidateText) -> bool:
    """Returns whether the line is as it would be on the way to typing it, and the lines below read as before.

    A bracket may stay open only at the end of the line, where no closer of the editor's can be taken for its own.
    """
    after, before = cut.imbalance, cut.root.imbalance
    if after.faults > before.faults or after.stray > before.stray or after.open_literal > before.open_literal:
        return False
    if cut.hole.client.overwrites_closers:
        return not (cut.leaves_open or after.faults)
    opened = set(after.unclosed) - set(before.unclosed)
    return not (opened and (cut.hole.rest or any(each.closer not in ")]}" for each in opened)))


def adds_no_error(cut: CandidateText) -> bool:
    """Returns whether more of the file shows no new error, which an excerpt with errors of its own may hide."""
    return not (cut.errors and cut.cursor.adds_errors(cut.text))


def ends_statement(cut: CandidateText, needs_handler: bool = True) -> bool:
    """Returns whether the suggestion may end after this line: after `x = 1`, but not after `x = 1 +`."""
    return not cut.dangles and not (needs_handler and _lacks_handler(cut)) and does_no_harm(cut)


def _lacks_handler(cut: CandidateText) -> bool:
    """Returns whether a `try` has nothing after its body. The grammars accept that; the compilers do not."""
    waiting = cut.open_tries & reduce(line_patterns.open_tries, cut.cursor.following[:2], cut.open_tries)
    return any(indent >= cut.cursor.next_indent for indent in waiting)


def is_header(cut: CandidateText) -> bool:
    """Returns whether the line is a whole header of a block, and leaves nothing open but that block."""
    state, before = cut.state, cut.root.imbalance
    opens = state.has_code and cut.cursor.opens_block(state) and not state.code.endswith(("(", "["))
    is_clean = not (state.inside or cut.imbalance.faults or cut.hole.rest)
    return opens and is_clean and cut.imbalance.cost <= before.cost + 1


def ends_line_in_block(cut: CandidateText) -> bool:
    """Returns whether the line is finished, though blocks around it may not be."""
    state, own = cut.state, [o.closer for o in cut.imbalance.unclosed if o.row > cut.cursor.start.row]
    if cut.hole.rest or state.inside or cut.imbalance.faults or cut.imbalance.stray > cut.root.imbalance.stray:
        return False
    ends_item = state.code.endswith(",") and all(opener.row < state.row for opener in state.stack)
    return (ends_item or own[:1] not in ([")"], ["]"])) and (not cut.dangles or state.code.endswith(":"))


def breaks_file(cut: CandidateText) -> bool:
    """Returns whether the cut leaves half a block, call or string, such as `send("a`."""
    cursor, state, after, before = cut.cursor, cut.state, cut.imbalance, cut.root.imbalance
    if len(cut.filled) == 1 and not cut.hole.rest and cursor.opens_block(state) and not after.faults:
        if _may_open_block(cut):
            return False
        needs_body = after.cost > before.cost or (cursor.language.needs_body and not state.stack)
        # Indentation shows a missing body where the parser forgives it or cannot see it.
        opens = state.has_code and state.code.endswith((":", "{", "(", "["))
        if needs_body and opens and 0 <= cursor.next_indent <= state.indent and state.indent > 0:
            return True
    opened = set(after.unclosed) - set(before.unclosed)
    if after.cost <= before.cost or not (opened or after.open_literal or after.faults > before.faults):
        # The excerpt may lack what makes these lines right, so more of the file has to agree.
        is_suspect = cut.errors and cut.root.errors == 0 and not (cut.dangles or cursor.language.dialects)
        return bool(is_suspect) and cursor.adds_errors(cut.text)
    # The lexer may be wrong, so the parser must agree. The half-typed line that it compares with is often broken too.
    allowed = (cut.root.errors or 0) if len(cut.filled) > 1 and not after.faults else 0
    return (cut.errors or 0) > allowed


def needs_repair(cut: CandidateText) -> bool:
    """Returns whether the cut leaves something open, and the file with more errors.

    An editor closes only what is typed.

    The parser's count is not enough: in a half-typed file it also rises and falls by chance.
    """
    cursor, client, after, before = cut.cursor, cut.hole.client, cut.imbalance, cut.root.imbalance
    if client.explicit or client.single_line or client.overwrites_closers or (cursor.language.prose and cut.count == 1):
        return False
    if cut.is_users_line and cursor.next_indent > cut.state.indent:
        return False  # its body is there, and a closer of ours would shut that out
    is_open = after.cost > before.cost or not set(after.unclosed) <= set(before.unclosed) or cut.dangles
    is_open = is_open or (not cut.hole.rest and cursor.opens_block(cut.state) and bool(cut.errors))
    return is_open and not ends_statement(cut, needs_handler=False) and cursor.adds_errors(cut.text)


def _may_open_block(cut: CandidateText) -> bool:
    """Returns whether one line that opens a block is what the user wants, closed or not."""
    cursor, client = cut.cursor, cut.hole.client
    if client.single_line or client.overwrites_closers:
        return True  # the client cut it here, and will ask for the body next
    # The user began this header, on this line or in one above.
    began = cut.hole.is_begun or (cursor.start.code.endswith(",") and cursor.next_indent < cut.state.indent)
    return began and not cut.state.code.endswith(("(", "["))


def looks_finished(cut: CandidateText) -> bool:
    """Returns whether a line in which the tokens ran out happens to be whole, as `send(a);` is."""
    code = cut.state.code
    ends = code.endswith((";", "}")) or line_patterns.CLOSES.fullmatch(code)
    return cut.state.has_code and bool(ends) and cut.line.endswith(code[-1])
