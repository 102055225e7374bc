"""Shortening output that was interrupted, to the longest start that leaves the document no worse."""

import re

from copilot_server.syntax import shapes
from copilot_server.syntax.draft import Draft
from copilot_server.syntax.lexer import indent_of

_MAX_PARSES = 4
_MAX_BOUNDARIES = 24
_BOUNDARY = re.compile(r"\w+|[)\]}\"'`;]|\+\+|(?<=\S)>|(?<=\w)[.!?](?=\s|$)")
_TRY = re.compile(r"\s*try ?[:{]?")
_HANDLER = re.compile(r"[\s}]*(?:except|catch|finally)\b")
_NEEDS_MORE = re.compile(
    r"(?<![\w.])(?:and|or|not|in|is|if|elif|else|for|while|as|from|import|new|await|lambda|def|class|const|let|var|fn"
    r"|func|function|with|of|the|a|an|to)$"
)


def is_safe(draft: Draft, count: int) -> bool:
    """Whether the suggestion may end after `count` lines."""
    state = draft.state_before(count)
    if draft.dangles(state) or _lacks_handler(draft, count):
        return False
    return _does_no_harm(draft, count - 1, draft.lines[count - 1].text)


def _lacks_handler(draft: Draft, count: int) -> bool:
    """The grammars accept a `try` with nothing after its body; the compilers do not."""
    lines = [line.text for line in draft.lines[:count]]
    lines += [line for line in draft.site.following[:2] if _HANDLER.match(line)]
    waiting: set[int] = set()
    for line in lines:
        if _TRY.fullmatch(line):
            waiting.add(indent_of(line))
        elif _HANDLER.match(line):
            waiting.discard(indent_of(line))
    return any(indent >= draft.site.next_indent for indent in waiting)


def _balances(draft: Draft, index: int, text: str) -> bool:
    gap, before = draft.gap_with(index, text), draft.gap(0)
    if draft.overwrites_closers:
        # The client will type our closers over its own, so the line must bring all of them.
        own = any(opener.row > draft.site.start.row and opener.closer != "}" for opener in gap.unclosed)
        if own or gap.faults:
            return False
    opened = set(gap.unclosed) - set(before.unclosed)
    return not opened and gap.cost <= before.cost and gap.open_literal <= before.open_literal


def _does_no_harm(draft: Draft, index: int, text: str) -> bool:
    if not _balances(draft, index, text):
        return False
    errors = draft.errors_with(index, text)
    return not errors or errors <= (draft.errors_with(0, draft.site.head) or 0)


def back_off(draft: Draft) -> None:
    """Drops lines until the draft ends at a safe point."""
    draft.keep(next((index + 1 for index in reversed(draft.filled) if is_safe(draft, index + 1)), 0))


def keep_finished_line(draft: Draft) -> bool:
    """Whether the line in which the tokens ran out happens to be whole."""
    state = draft.state
    ends = state.code.endswith((";", "}")) or shapes.CLOSES.fullmatch(state.code)
    return (
        state.has_code
        and bool(ends)
        and draft.lines[-1].text.endswith(state.code[-1])
        and is_safe(draft, len(draft.lines))
    )


def keep_sure_start(draft: Draft) -> bool:
    """Cuts the last line at its last natural boundary that does no harm; False if it has none."""
    index, text = len(draft.lines) - 1, draft.lines[-1].text
    parses = 0
    for column in _boundaries(draft)[::-1][:_MAX_BOUNDARIES]:
        if not _balances(draft, index, text[:column]):
            continue
        if _does_no_harm(draft, index, text[:column]):
            draft.cut_last_line(column)
            return True
        parses += 1
        if parses == _MAX_PARSES:
            break
    return False


def _boundaries(draft: Draft) -> list[int]:
    text, first = draft.lines[-1].text, draft.first_column
    columns = []
    for match in _BOUNDARY.finditer(text):
        end, is_word = match.end(), match[0][-1].isalnum() or match[0][-1] == "_"
        if end <= first or _NEEDS_MORE.search(text, max(0, end - 12), end):
            continue
        # The token that was not trusted may have been the rest of the last word.
        if is_word and end == len(text) and not draft.site.uses_word(match[0]):
            continue
        if is_word and (text[end : end + 1] == "(" or re.match(r"\w", draft.rest)):
            continue  # a function's name without its call, or a word that would run into the next
        columns.append(end)
    return columns
