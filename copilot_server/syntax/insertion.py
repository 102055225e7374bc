"""From a draft to the text that goes in at the cursor, with LF line endings."""

from copilot_server.syntax import loops, shortening, stops
from copilot_server.syntax.draft import Draft
from copilot_server.syntax.lexer import margin
from copilot_server.syntax.reasons import Reason


def insertion(draft: Draft) -> str:
    """The text of a draft that has ended."""
    head = draft.site.head
    text = draft.text(len(draft.lines))[len(head) :]
    body = text.rstrip()
    if not body:
        return text if draft.joined and text == " " and head.strip() else ""
    if draft.rest and _leaves_brace_hanging(draft):
        return body + "\n" + margin(head)
    if draft.joined:
        return text
    if draft.pushes_down:
        return _above_the_line(draft, text)
    if draft.client.overwrites_closers:
        return body + _missing_closers(draft)
    return body if head else body + _own_line_breaks(draft, text)


def sure_lines(draft: Draft) -> str:
    """The lines of an unfinished draft that no rule can take back.

    Rules remove a copy of the lines below, the repeats of a loop, and whatever follows the last safe point.
    """
    if draft.rest:
        return ""
    repeats = max((run for _, run in loops.runs(stops.recent_lines(draft))), default=0)
    sure = draft.filled[: max(0, len(draft.filled) - repeats)]
    next_line = draft.site.following[:1]
    copy = next((n for n, index in enumerate(sure) if draft.lines[index].text.rstrip() in next_line), None)
    end = next((index + 1 for index in reversed(sure[:copy]) if shortening.is_safe(draft, index + 1)), 0)
    return draft.text(end)[len(draft.site.head) :].rstrip()


def _leaves_brace_hanging(draft: Draft) -> bool:
    """In `{▮}`, a body on lines of its own wants the closing brace on one too."""
    between_braces = draft.site.head.rstrip().endswith("{") and draft.rest.lstrip().startswith("}")
    on_own_lines = draft.filled[0] > 0 and draft.lines[-1].text[-1:].strip() != ""
    return between_braces and on_own_lines and Reason.COPIES_REST not in draft.reasons and not draft.state.inside


def _above_the_line(draft: Draft, text: str) -> str:
    """Ends the text so that the line which it pushes down keeps its indentation."""
    last = draft.lines[-1].text
    if not draft.reasons and len(draft.lines) > 1 and (not last.strip() or last.endswith(" ")):
        return text  # the model met the line by itself
    blank = len(draft.lines) - draft.filled[-1] - 1 if Reason.COPIES_BELOW in draft.reasons else 0
    return text.rstrip() + "\n" * (blank + 1) + draft.site.head


def _own_line_breaks(draft: Draft, text: str) -> str:
    """From column 0 a model writes whole lines, so a final break that the suffix does not supply is meant."""
    breaks = text[len(text.rstrip()) :].count("\n")
    if Reason.COPIES_BELOW in draft.reasons:
        blank = next(index for index, line in enumerate(draft.site.below) if line.strip())
        return "\n" * max(0, breaks - blank)
    return "\n" if breaks == 1 and not draft.reasons and not draft.site.suffix.isspace() else ""


def _missing_closers(draft: Draft) -> str:
    """The client types over its closers with any that we send, so a line that has some must have all."""
    state = draft.state
    if len(draft.lines) > 1 or not any(column >= draft.first_column for column in state.closers):
        return ""
    typed = draft.typed.stack
    own = [opener for opener in draft.gap(1).unclosed if opener.row > draft.site.start.row]
    unfinished = draft.dangles(state) or state.code.endswith((",", ";", "(", "[", "{")) or state.inside
    if unfinished or state.stack != typed[: len(state.stack)] or state.faults > draft.site.start.faults:
        return ""
    return "".join(opener.closer for opener in own if opener.closer in (")", "]"))
