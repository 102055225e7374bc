"""The models' part in next edits: the completion model writes a rule's hole, and an edit model predicts whole edits."""

import math
from collections.abc import Sequence
from dataclasses import replace

from copilot_server.analysis.languages.lexer import LexerState, lexer_for
from copilot_server.analysis.languages.table import row_for
from copilot_server.analysis.next_edit import Change, Document, NextEdit
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.request import Chunk, CompletionRequest, Mode, Sampling, Snippet, Suggestion

LEAST_CHANCE = 0.6  # by the model's own probabilities, that a hole's text is right and ends where it does
_HOLE_PREFIX_CHARS, _HOLE_SUFFIX_CHARS, _HOLE_TOKENS = 1200, 400, 24
_CHANGES_SHOWN, _MAX_SHOWN_CHARS = 3, 500
_REACH_CHARS = 8000  # of an edit model, on each side of the cursor: more than a prompt holds


def hole_question(
    document: Document, edit: NextEdit, changes: Sequence[Change], session: str | None
) -> CompletionRequest | None:
    """Returns what the completion model is asked for an edit's hole, or None if it has none.

    It runs in the background and in a session of its own, so that it neither ends nor delays a keystroke.
    """
    if edit.hole is None:
        return None
    text, at = edit.applied(document.text), edit.start + edit.hole
    prefix, suffix = text[max(at - _HOLE_PREFIX_CHARS, 0) : at], text[at : at + _HOLE_SUFFIX_CHARS]
    prefix = prefix[prefix.find("\n") + 1 :] if at > _HOLE_PREFIX_CHARS else prefix
    shown = (
        Snippet(each.path, (each.above + each.after + each.below)[:_MAX_SHOWN_CHARS]) for each in reversed(changes)
    )
    return CompletionRequest(
        prefix,
        suffix,
        path=document.path,
        language=document.language_id,
        snippets=tuple(each for each in shown if each.text not in prefix)[:_CHANGES_SHOWN],
        sampling=Sampling(max_tokens=_HOLE_TOKENS, logprobs=0),
        session=session and f"{session}/hole",
        mode=Mode.RAW | Mode.PREFETCH,
    )


def filled(edit: NextEdit, question: CompletionRequest, answer: Suggestion) -> NextEdit:
    """Returns the edit with its hole written, or as it is if the model is not sure enough."""
    text = _sure_text(question, answer.edits[0])
    if text is None:
        return edit
    return replace(edit, text=edit.text[: edit.hole] + text + edit.text[edit.hole :], hole=None, is_guess=True)


def _sure_text(question: CompletionRequest, written: Chunk) -> str | None:
    """Returns what the model wrote until it was back at the hole's depth and came to the text after the hole."""
    typed, rest = question.prefix.rpartition("\n")[2], (question.suffix or "").partition("\n")[0].strip()
    lexer, line = lexer_for(row_for(question.language, question.path)), written.text.partition("\n")[0]
    around = lexer.advance(LexerState(), typed)
    is_quoted = bool(around.faults or around.inside)
    for end in range(1, len(line) + 1):
        is_over = end == len(line) and (line != written.text or written.finish == "stop")
        if not (is_over or line[end:].lstrip().startswith((rest[:1] or ",", rest[:1] if is_quoted else ","))):
            continue
        state = lexer.advance(LexerState(), typed + line[:end])
        if (state.stack, state.faults, state.inside) == (around.stack, around.faults, around.inside):
            chance = math.exp(sum(token.logprob for token in written.tokens if token.offset <= end))
            text = line[:end].rstrip()
            return text if written.tokens and chance >= LEAST_CHANCE and text.strip() else None
    return None


def edit_question(
    document: Document, cursor: int, changes: Sequence[Change], snippets: tuple[Snippet, ...], session: str | None
) -> EditRequest | None:
    """Returns what an edit model is asked, or None if the cursor's line is too long for one."""
    row = document.row(cursor)
    if len(document.lines(row, row + 1)) > _REACH_CHARS:
        return None
    first = min(row, document.row(cursor - _REACH_CHARS) + 1)
    end = max(row + 1, document.row(cursor + _REACH_CHARS))
    return EditRequest(
        document.text[document.offset(first) : cursor],
        document.text[cursor : document.offset(end)],
        path=document.path,
        snippets=snippets,
        session=session,
        mode=Mode.PREFETCH,  # completions go first
        changes=tuple(changes),
        first_row=first,
    )


def predicted(suggestion: Suggestion, cursor: int) -> list[NextEdit]:
    """Returns an edit model's answer as edits of the document."""
    written = (edit for edit in suggestion.edits if edit.text or edit.start != edit.end)
    return [
        NextEdit(cursor + each.start, cursor + each.end, each.text, is_guess=True, kind="model") for each in written
    ]
