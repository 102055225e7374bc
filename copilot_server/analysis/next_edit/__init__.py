"""Next edits without a model: from what the user just changed to the changes that follow.

    history, predictor = EditHistory(), Predictor()
    history.record(path, old_text, new_text)                      # on every change, however small
    edits = predictor.predict(document, cursor, history.changes(), Sources.of(documents))
    edit = next((each for each in edits if history.allows(document, each)), None)
    history.dismiss(document, edit)                               # or, once it is applied, history.close()

Offsets count code points, rows count "\\n" from 0, and texts keep their own line ends. A caller without a history makes
`Change`s itself, and has `located` find their rows. A model's prompt is made from `Change`s and `text_before`, and its
edit is checked with `undoes`.
"""

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, changes_between, located, text_before, undoes
from copilot_server.analysis.next_edit.history import EditHistory
from copilot_server.analysis.next_edit.predictor import Predictor
from copilot_server.analysis.symbols.sources import Sources

__all__ = [
    "Change",
    "Document",
    "EditHistory",
    "NextEdit",
    "Predictor",
    "Sources",
    "changes_between",
    "located",
    "text_before",
    "undoes",
]
