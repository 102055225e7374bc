"""The edit history of an editor's open documents, and the rules' predictions from it. One thread at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice

from copilot_lsp.documents import Document
from copilot_lsp.privacy import Policy
from copilot_server import next_edit
from copilot_server.next_edit import EditHistory, NextEdit, Predictor
from copilot_server.retrieval.files import MAX_FILE_BYTES
from copilot_server.secret_files import holds_private_key

_MAX_CANDIDATES = 200


@dataclass(frozen=True)
class Step:
    """A change to a document: one key, several in one line, or anything larger."""

    old_text: str
    document: Document
    is_accept: bool = False  # of a next edit, which keys before and after it do not join


class EditTracker:
    """Every call asks the policy again, since an ignore file may have been written since the last."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._history = EditHistory()
        self._predictor = Predictor()

    def record(self, steps: Sequence[Step]) -> None:
        allowed = {name: self._admits(last) for name, last in {_name(s.document): s.document for s in steps}.items()}
        for step in steps:
            name, texts = _name(step.document), (step.old_text, step.document.text)
            if not allowed[name] or any(map(holds_private_key, texts)):
                self._history.forget(name)
                continue
            if step.is_accept:
                self._history.close()
            self._history.record(name, *texts)
            if step.is_accept:
                self._history.close()

    def forget(self, document: Document) -> None:
        self._history.forget(_name(document))

    def dismiss(self, document: Document, edit: NextEdit) -> None:
        self._history.dismiss(_as_read(document), edit)

    def predict(self, document: Document, cursor: int, opened: Sequence[Document]) -> NextEdit | None:
        changed = self._changed(opened)
        if not (changed and self._admits(document)):
            return None
        others = [_as_read(other) for other in changed if other.uri != document.uri]
        read = _as_read(document)  # once, since it remembers where its lines start
        return self._first_allowed(read, self._predictor.predict(read, cursor, self._history.changes(), others))

    def first_allowed(self, document: Document, edits: Iterable[NextEdit]) -> NextEdit | None:
        return self._first_allowed(_as_read(document), edits)

    def history_to_send(self, document: Document, opened: Sequence[Document]) -> list[dict[str, object]]:
        """For an edit model. Changes to other files go only where snippets of those files could."""
        if not self._admits(document):
            return []
        others = self._changed(opened) if self._policy.options.project_context else []
        shared = [other for other in others if self._policy.is_project_source(other) and other.root == document.root]
        labels = {_name(each): each.label for each in (*shared, document)}
        return [asdict(each) | {"path": labels[each.path]} for each in self._history.changes() if each.path in labels]

    def _first_allowed(self, document: next_edit.Document, edits: Iterable[NextEdit]) -> NextEdit | None:
        real = (edit for edit in islice(edits, _MAX_CANDIDATES) if _changes(edit, document.text))
        return next((edit for edit in real if self._history.allows(document, edit)), None)

    def _changed(self, opened: Sequence[Document]) -> list[Document]:
        """The open documents that the history names. It forgets those that are no longer allowed."""
        names = {change.path for change in self._history.changes()}
        changed = [each for each in opened if _name(each) in names and self._admits(each)]
        for name in names.difference(map(_name, changed)):
            self._history.forget(name)
        return changed

    def _admits(self, document: Document) -> bool:
        return len(document.text) <= MAX_FILE_BYTES and not self._policy.refusal(document)


def _name(document: Document) -> str:
    """A notebook's cells, and the old versions of a file, share a path."""
    return document.path.as_posix() if document.is_file else document.uri


def _as_read(document: Document) -> next_edit.Document:
    return next_edit.Document(_name(document), document.text, document.language or None)


def _changes(edit: NextEdit, text: str) -> bool:
    return 0 <= edit.start <= edit.end <= len(text) and text[edit.start : edit.end] != edit.text
