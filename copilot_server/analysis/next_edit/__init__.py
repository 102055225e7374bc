"""Next edits without a model: from what the user just changed to the changes that follow.

    session = EditSession()
    session.record(path, old_text, new_text)                      # on every change, however small
    edit = next(session.offers(document, cursor, sources), None)  # else session.elsewhere(document, sources)
    draw(spans_of(document, edit))
    session.dismiss(document, edit)                               # or record(..., is_accepted=True)

Offsets count code points, rows count "\\n" from 0, and texts keep their own line ends. A caller that keeps the history
itself makes `Change`s, and has `located` find their rows. A model's prompt is made from `Change`s and `text_before`.
"""

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, changes_between, located, text_before, undoes
from copilot_server.analysis.next_edit.history import EditHistory
from copilot_server.analysis.next_edit.predictor import Predictor
from copilot_server.analysis.next_edit.session import EditSession
from copilot_server.analysis.next_edit.spans import Span, spans_of
from copilot_server.analysis.symbols.sources import Sources

__all__ = [
    "Change",
    "Document",
    "EditHistory",
    "EditSession",
    "NextEdit",
    "Predictor",
    "Sources",
    "Span",
    "changes_between",
    "located",
    "spans_of",
    "text_before",
    "undoes",
]
