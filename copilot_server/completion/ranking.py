"""Chooses which of the proposed edits are shown, and in what order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from copilot_server.request import CompletionRequest, Edit, Suggestion, Usage


def filter_and_rank(request: CompletionRequest, proposals: Sequence[Suggestion]) -> Suggestion:
    """Returns the distinct edits, likeliest first, or one empty edit if there is none. Raw text is left as it is."""
    edits = [edit for proposal in proposals for edit in proposal.edits]
    everything = Suggestion(tuple(edits), reduce(Usage.followed_by, (proposal.usage for proposal in proposals)))
    if request.raw or everything.cancelled:
        return everything
    usable = (edit for edit in edits if edit.start == 0 and (request.can_replace or edit.end == 0))
    ranked = sorted(usable, key=lambda edit: -edit.score)
    distinct: dict[str, Edit] = {}
    for edit in ranked:
        if edit.text and not any(_is_fragment(edit, other) for other in ranked):
            distinct.setdefault(edit.text.rstrip(), edit)
    shown = [*distinct.values()][: request.sampling.n] or ranked[:1] or [Edit(0, "", "stop")]
    return replace(everything, edits=tuple(replace(edit, index=index) for index, edit in enumerate(shown)))


def _is_fragment(edit: Edit, other: Edit) -> bool:
    """Returns whether doubt left of `edit` only a start of `other`.

    Being all sure tokens, it would outrank the whole.
    """
    return edit.cut_by == "doubt" and other.text.rstrip().startswith(edit.text) and other.text.rstrip() != edit.text
