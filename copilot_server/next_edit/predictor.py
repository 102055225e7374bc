"""Runs the rules in order."""

import re
from collections.abc import Iterable, Iterator, Sequence

from copilot_server.next_edit.changes import Change, Document, NextEdit
from copilot_server.next_edit.tokens import differences


class Predictor:
    def predict(
        self, document: Document, cursor: int, changes: Sequence[Change], others: Iterable[Document] = ()
    ) -> Iterator[NextEdit]:
        """Edits of `document`, best first, worked out as they are taken. `others` are the other changed files."""
        for change in changes[-1:]:
            for old, new in differences(change.before, change.after):
                if old.isidentifier() and new.isidentifier():
                    for match in re.finditer(rf"\b{old}\b", document.text):
                        yield NextEdit(*match.span(), new, f"rename {old} {new}")
