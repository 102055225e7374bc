"""One project's edit session, fed with an editor's documents and held to the policy. One thread at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from lsprotocol import types

from copilot_lsp.documents import EditorDocument
from copilot_lsp.offers import Offer, together
from copilot_lsp.privacy import Policy
from copilot_lsp.project_view import ProjectView, admits, as_read, name_of
from copilot_lsp.reports import Marks, Reports
from copilot_server.analysis import next_edit
from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.analysis.next_edit import EditSession, NextEdit
from copilot_server.analysis.next_edit.findings import Findings
from copilot_server.analysis.next_edit.history import MAX_CHANGES
from copilot_server.analysis.next_edit.session import removed_words
from copilot_server.analysis.symbols.outline import definitions_in
from copilot_server.analysis.text import IDENTIFIER

Places = Sequence[tuple[types.Range, str]]  # each with its message, if it has one
_DEFINITION_LINES = 30  # a change this far below a definition's name may still be in its signature


@dataclass(frozen=True)
class TrackedChange:
    """A change to a document: one key, several in one line, or anything larger."""

    old_text: str
    document: EditorDocument
    is_accept: bool = False  # of a next edit, which keys before and after it do not join


class Question(NamedTuple):
    """A changed definition whose references are not known yet."""

    key: tuple[str, ...]
    document: EditorDocument
    offset: int


class EditTracker:
    """A project's history and reports. Its methods give nothing for a document that the policy refuses."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.session = EditSession()
        self.refusal = ""  # why the latest prediction found no edit, if a rule withheld one
        self._reports = Reports()
        self._texts: dict[str, int] = {}  # for each changed file, a hash of the text that the history knows

    def record(self, steps: Sequence[TrackedChange]) -> None:
        last = {name_of(step.document): step.document for step in steps}
        allowed = {name: admits(self._policy, document) for name, document in last.items()}
        for step in steps:
            name, texts = name_of(step.document), (step.old_text, step.document.text)
            if not allowed[name] or any(map(holds_private_key, texts)):
                self._forget(name)
                continue
            self._follow(next_edit.Document(name, step.old_text))
            self.session.record(name, *texts, step.is_accept)
            self._texts[name] = hash(step.document.text)
            self._reports.edits += not step.is_accept

    def closed(self, view: ProjectView, document: EditorDocument) -> None:
        """Keeps the changes that were saved. Unsaved text must not live on."""
        if (name := name_of(document)) not in self._texts:
            return
        saved = view.saved(name) if document.is_file else None
        if not saved or saved.text != document.text:
            self._reports.forget(name)
        if saved:
            self._follow(saved)
        else:
            self._forget(name)

    def take_errors(self, view: ProjectView, errors: Places, encoding: str) -> None:
        if document := view.own if view.document.version is not None else view.read(name_of(view.document)):
            self._reports.take_errors(Marks.of(document, errors, encoding))

    def take_references(self, view: ProjectView, asked: Question, found: Mapping[str, Places], encoding: str) -> None:
        files = filter(None, map(view.read, found))
        self._reports.take_references(asked.key, (Marks.of(each, found[each.path], encoding) for each in files))

    def predict(self, view: ProjectView, cursor: int, takes_holes: bool = True, counts: bool = False) -> Offer | None:
        """Returns the best offer in the view's document. With `counts`, it says whether more certain ones follow."""
        self.refusal = ""
        if not (own := self._prepared(view)):
            return None
        offers = self.session.offers(own, cursor, view.sources, self._findings(view, own))
        edit = next((each for each in offers if takes_holes or each.hole is None), None)
        self.refusal = "" if edit else self.session.refusal
        has_more = bool(counts and edit and edit.is_certain) and any(each.is_certain for each in offers)
        return Offer(view.document, edit, view.drawn_on, has_more) if edit else None

    def predict_all(self, view: ProjectView) -> Offer | None:
        """Returns all the certain offers in the view's document, as one."""
        own = self._prepared(view)
        edits = self.session.certain(own, -1, view.sources, self._findings(view, own)) if own else []
        return replace(together(view.document, edits), drawn_on=view.drawn_on) if edits else None

    def elsewhere(self, view: ProjectView) -> Offer | None:
        own = self._prepared(view) if view.document.is_file else None
        if found := own and self.session.elsewhere(own, view.sources, self._findings(view, own)):
            return Offer(view.document_of(found.document), found.edit, files=found.files, is_exact=found.is_exact)
        return None

    def errors(self, view: ProjectView, cursor: int) -> tuple[list[Offer], list[Offer]]:
        """Returns the new errors in the view's document, and the new errors that are still to be visited."""
        if not (own := self._prepared(view)):
            return [], []
        findings = self._findings(view, own)
        new = [each for each in findings.within(own.path).diagnostics if each.is_new]
        here = [Offer(view.document, NextEdit(each.start, each.end, "", why=each.message)) for each in new]
        visits = self.session.visits(own, cursor, view.sources, findings)
        return here, [Offer(view.document_of(document), edit) for document, edit in visits]

    def questions(self, view: ProjectView) -> list[Question]:
        """Returns the definitions that the user has changed in open files, if their references were not asked for."""
        own = self._prepared(view)
        changes = self.session.changes(own, view.sources) if own else []
        words = self.session.predictor.words(own, changes, view.sources) if own and changes else set()
        found = {}
        for name in {each.path for each in changes} & view.opened.keys() if words else ():
            document = as_read(view.opened[name])
            rows = [each.row for each in changes if each.path == name and not each.is_accepted]
            for word, _, _, row, signature in definitions_in(document.text, name):
                if word in words and any(0 <= each - row < _DEFINITION_LINES for each in rows):
                    names = IDENTIFIER.finditer(document.text, document.offset(row))
                    found[name, word, signature] = next((each.start() for each in names if each[0] == word), 0)
        return [Question(key, view.opened[key[0]], at) for key, at in found.items() if not self._reports.has_asked(key)]

    def leftovers(self, view: ProjectView) -> dict[str, list[str]]:
        """Returns the names that the user renamed, each with the other files that still have such a word."""
        own = self._prepared(view)
        changes = self.session.changes(own, view.sources) if own else []
        words = self.session.predictor.words(own, changes, view.sources) if own else set()
        found = {word: set(view.sources.mentioning(word)) for word in words & removed_words(changes)}
        others = {word: sorted(filter(view.read, paths - {name_of(view.document)})) for word, paths in found.items()}
        return {word: paths for word, paths in others.items() if paths}

    def first_allowed(self, view: ProjectView, edits: Iterable[NextEdit]) -> Offer | None:
        edit = next(self.session.allowed(view.own, edits), None) if view.own else None
        return Offer(view.document, edit) if edit else None

    def history_to_send(self, view: ProjectView) -> list[dict[str, object]] | None:
        """Returns the changes for a model, or None if the document itself may not be sent.

        Those of other files go only where snippets of them could.
        """
        if not (own := self._prepared(view)):
            return [] if view.own else None
        changes, policy = self.session.changes(own, view.sources), self._policy
        others = {each.path for each in changes} & view.opened.keys() if policy.options.project_context else ()
        shared = [name for name in others if policy.is_project_source(view.opened[name])]
        labels = {name: view.opened[name].label for name in (*shared, own.path)}
        return [asdict(each) | {"path": labels[each.path]} for each in changes if each.path in labels][-MAX_CHANGES:]

    def _prepared(self, view: ProjectView) -> next_edit.Document | None:
        """Brings the history up to the files as they are now, and returns the document if any change is left."""
        names = {change.path for change in self.session.history.changes()}
        for name in names:
            buffer = view.opened.get(name)
            if now := view.own if buffer == view.document else view.read(name):
                self._follow(now)
            elif not (buffer and admits(self._policy, buffer)):
                self._forget(name)
        return view.own if names else None

    def _findings(self, view: ProjectView, own: next_edit.Document) -> Findings:
        words: Callable[[], set[str]] = cache(partial(self.session.words, own, view.sources))
        return self._reports.findings(lambda name: own if name == own.path else view.read(name), words)

    def _follow(self, now: next_edit.Document) -> None:
        if self._texts.get(now.path, known := hash(now.text)) != known:
            self.session.history.keep_standing(now)
            self._texts[now.path] = known

    def _forget(self, name: str) -> None:
        self.session.history.forget(name)
        self._reports.forget(name)
        self._texts.pop(name, None)
