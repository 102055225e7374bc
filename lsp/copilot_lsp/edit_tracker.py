"""The edit history of an editor's open documents, and the rules' predictions from it. One thread at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

from copilot_lsp.documents import Document
from copilot_lsp.privacy import Policy
from copilot_server.analysis import next_edit
from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.analysis.files.source import MAX_FILE_BYTES
from copilot_server.analysis.next_edit import EditHistory, NextEdit, Predictor, Sources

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
        self._drawn_on: dict[str, set[str]] = {}  # for each document, those that its last offer may quote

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
        self._drawn_on.pop(_name(document), None)

    def dismiss(self, document: Document, edit: NextEdit) -> None:
        self._history.dismiss(_as_read(document), edit)

    def predict(self, document: Document, cursor: int, opened: Sequence[Document]) -> NextEdit | None:
        sources = self._sources(document, opened)
        names = self._drawn_on[_name(document)] = set(map(_name, sources))
        if not (changes := [change for change in self._history.changes() if change.path in names]):
            return None
        others = [_as_read(other) for other in sources if other.uri != document.uri]
        read = _as_read(document)  # once, since it remembers where its lines start
        return self._first_allowed(
            read, self._predictor.predict(read, cursor, changes, Sources.of([*others, read], Path("/")))
        )

    def may_still_offer(self, document: Document, opened: Sequence[Document]) -> bool:
        """Returns whether all that the last prediction here drew on is still allowed."""
        return self._drawn_on.get(_name(document), set()) <= set(map(_name, self._sources(document, opened)))

    def first_allowed(self, document: Document, edits: Iterable[NextEdit]) -> NextEdit | None:
        return self._first_allowed(_as_read(document), edits)

    def history_to_send(self, document: Document, opened: Sequence[Document]) -> list[dict[str, object]]:
        """For an edit model. Changes to other files go only where snippets of those files could."""
        if not self._admits(document):
            return []
        others = self._sources(document, opened) if self._policy.options.project_context else []
        shared = [other for other in others if self._policy.is_project_source(other)]
        labels = {_name(each): each.label for each in (*shared, document)}
        return [asdict(each) | {"path": labels[each.path]} for each in self._history.changes() if each.path in labels]

    def _first_allowed(self, document: next_edit.Document, edits: Iterable[NextEdit]) -> NextEdit | None:
        real = (edit for edit in islice(edits, _MAX_CANDIDATES) if _changes(edit, document.text))
        return next((edit for edit in real if self._history.allows(document, edit)), None)

    def _sources(self, document: Document, opened: Sequence[Document]) -> list[Document]:
        """Returns the open documents whose changes may lead to an offer in this one."""
        changed = self._changed(opened)
        if not (changed and self._admits(document)):
            return []
        return [each for each in changed if self._policy.may_serve(each, document)]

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
