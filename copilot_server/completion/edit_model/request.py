"""A request for the next edit. It waits in the same queue as completions."""

from dataclasses import dataclass

from copilot_server.analysis.next_edit import Change
from copilot_server.request import CompletionRequest


@dataclass(frozen=True)
class EditRequest(CompletionRequest):
    """Asks the edit model for an edit.

    If it is raw, `prefix` is a whole prompt that the client has built, and the answer is the model's own text.

    Otherwise `prefix` and `suffix` are whole lines around the cursor, and the answer has one edit, which may be empty.
    """

    changes: tuple[Change, ...] = ()  # oldest first
    first_row: int = 0  # where `prefix` starts in the file
