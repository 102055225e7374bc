"""One user's next edits: the history of their changes, and what is offered after them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, apart
from copilot_server.analysis.next_edit.findings import NO_FINDINGS, Findings
from copilot_server.analysis.next_edit.history import EditHistory
from copilot_server.analysis.next_edit.predictor import Predictor
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.text import terms

_MAX_CANDIDATES = 2000
_MAX_REMEMBERED = 200  # dismissals, and errors that were seen
_MAX_FILES_COUNTED = 12  # that are read only to say how many remain


class Elsewhere(NamedTuple):
    """The next file that needs a change."""

    document: Document
    edit: NextEdit  # its first
    files: int  # that are known to need one, this one among them
    is_exact: bool  # else there may be more


class EditSession:
    """A history and a predictor. It is for one project, and for one thread at a time."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        """Starts a session. `changes` are those of a caller that has kept the history itself, oldest first."""
        self.history = EditHistory(changes)
        self.predictor = Predictor()
        self._given = {each.path for each in self.history.changes()}  # the caller has vouched for these
        self._needs: dict[str, tuple[int, bool]] = {}  # by path: a hash of what was judged, and whether it had an offer
        self._has_accepted = False  # since some of those verdicts
        self._judged: set[tuple[str, str, str]] = set()  # the changes that those verdicts took in
        self._dismissed: deque[str | None] = deque(maxlen=_MAX_REMEMBERED)  # a jump's rule, or None for an edit
        self._seen: deque[str] = deque(maxlen=_MAX_REMEMBERED)  # the rules of errors whose line the cursor was on

    def record(self, path: str, old: str, new: str, is_accepted: bool = False) -> None:
        """Notes a change to a file, however small. `is_accepted` says that it was an offer."""
        self.history.record(path, old, new, is_accepted)
        self._has_accepted |= is_accepted and bool(self._needs)

    def dismiss(self, document: Document, edit: NextEdit) -> None:
        self.history.dismiss(document, edit)
        self._dismissed.append(None)
        self._needs.pop(document.path, None)

    def dismiss_jump(self, edit: NextEdit) -> None:
        """Ends the jumps to other places for this edit's cause. The edits are still offered to one who goes there."""
        self._dismissed.append(edit.rule)
        self._needs = {path: verdict for path, verdict in self._needs.items() if not verdict[1]}

    def recall(self) -> bool:
        """Takes back the latest dismissal, and returns whether there was one."""
        self._needs.clear()
        return bool(self._dismissed) and (self._dismissed.pop() is not None or self.history.recall())

    def offers(
        self, document: Document, cursor: int, sources: Sources | None = None, findings: Findings = NO_FINDINGS
    ) -> Iterator[NextEdit]:
        """Yields the allowed edits of a document, best first. Changes of files that `sources` lacks do not count."""
        sources, self.predictor.refusals = sources or Sources.of([document]), []
        if changes := self.changes(document, sources):
            dismissed = self.history.dismissed(document.path)
            edits = self.predictor.predict(document, cursor, changes, sources, findings, dismissed)
            yield from self.allowed(document, edits)

    @property
    def refusal(self) -> str:
        """Returns why the latest `offers` withheld an edit, if they did."""
        return next(iter(self.predictor.refusals), "")

    def allowed(self, document: Document, edits: Iterable[NextEdit]) -> Iterator[NextEdit]:
        """Yields those edits, from any source, that change something, and were neither dismissed nor undone."""
        for edit in islice(edits, _MAX_CANDIDATES):
            is_real = 0 <= edit.start <= edit.end <= len(document.text)
            has_effect = document.text[edit.start : edit.end] != edit.text or edit.hole is not None
            if is_real and has_effect and self.history.allows(document, edit):
                yield edit

    def certain(
        self, document: Document, cursor: int, sources: Sources | None = None, findings: Findings = NO_FINDINGS
    ) -> list[NextEdit]:
        """Returns the offers that can be taken together and unseen, from the top."""
        edits = (edit for edit in self.offers(document, cursor, sources, findings) if edit.is_certain)
        return sorted(apart(edits), key=lambda edit: edit.start)

    def elsewhere(self, document: Document, sources: Sources, findings: Findings = NO_FINDINGS) -> Elsewhere | None:
        """Returns the nearest other file with an offer."""
        first, files, counted = None, 0, 0
        for path, takes_guesses in self._worth_visiting(document, sources, findings).items():
            if counted == _MAX_FILES_COUNTED and first:
                return Elsewhere(*first, files, is_exact=False)
            if not (other := sources.read(path)):
                continue
            judged = hash((other.text, takes_guesses, findings.within(path)))
            known, needs = self._needs.get(path, (None, False))
            if known != judged or (needs and not first):
                counted += first is not None
                offers = (each for each in self.offers(other, 0, sources, findings) if each.rule not in self._dismissed)
                edit = next((each for each in offers if takes_guesses or not each.is_guess), None)
                self._needs[path] = judged, (needs := edit is not None)
                first = first or (edit and (other, edit))
            files += needs
        if not first and self._has_accepted:  # an accepted edit may be the cause of others, in files that needed none
            self._has_accepted, self._needs = False, {}
            return self.elsewhere(document, sources, findings)
        return Elsewhere(*first, files, is_exact=True) if first else None

    def visits(
        self, document: Document, cursor: int, sources: Sources, findings: Findings
    ) -> list[tuple[Document, NextEdit]]:
        """Returns the new errors that the user has not seen, as edits that change nothing, the next one first.

        There are none while the latest change has an error itself, since that may be the cause of the others.
        """
        latest, found = self.history.changes()[-1:], []
        for error in (each for each in findings.diagnostics if each.is_new):
            if file := document if error.path == document.path else sources.read(error.path):
                row = file.row(error.start)
                rule = f"error {file.path} {error.message} {file.lines(row, row + 1).strip()}"
                if any(each.covers(file.path, row) and not each.is_accepted for each in latest):
                    return []
                if file is document and row == document.row(cursor) and rule not in self._seen:
                    self._seen.append(rule)
                if rule not in self._seen and rule not in self._dismissed:
                    edit = NextEdit(error.start, error.start, "", rule, is_guess=True, kind="error", why=error.message)
                    found.append(
                        ((file is not document, file.path, file is document and error.start < cursor), file, edit)
                    )
        return [(file, edit) for _, file, edit in sorted(found, key=lambda each: (each[0], each[2].start))]

    def words(self, document: Document, sources: Sources) -> set[str]:
        """Returns the names that the user's changes concern: those that the rules follow, and those that went."""
        changes = self.changes(document, sources)
        return self.predictor.words(document, changes, sources) | removed_words(changes)

    def changes(self, document: Document, sources: Sources) -> list[Change]:
        """Returns the changes that may lead to an offer in a document: its own, and those of files in `sources`."""
        changes, own = self.history.changes(), {document.path, *self._given}
        barred = {path for path in {each.path for each in changes} - own if not sources.read(path)}
        return [each for each in changes if each.path not in barred]

    def _worth_visiting(self, document: Document, sources: Sources, findings: Findings) -> dict[str, bool]:
        """Returns paths, nearest first, each with whether a guess there is reason enough to go."""
        changes = self.changes(document, sources)
        own = {(each.path, each.before, each.after): each for each in changes if not each.is_accepted}
        fresh = [change for key, change in own.items() if key not in self._judged]
        if fresh and self._needs:
            for path in self.predictor.elsewhere(document, fresh, sources):
                self._needs.pop(path, None)
        if self._judged - own.keys():  # a cause may have been undone
            self._needs = {path: verdict for path, verdict in self._needs.items() if not verdict[1]}
        self._judged = set(own)
        paths = dict.fromkeys((*(each.path for each in changes), *findings.paths), False)
        paths |= dict.fromkeys(self.predictor.elsewhere(document, changes, sources) if changes else (), True)
        paths.pop(document.path, None)
        nearest = sorted(paths, key=lambda path: (-path.count("/", 0, Prefix.similarity(path, document.path)), path))
        return {path: paths[path] for path in nearest}


def removed_words(changes: Iterable[Change]) -> set[str]:
    """Returns the words that the user's own changes took out of their lines."""
    return set[str]().union(*(terms(each.before) - terms(each.after) for each in changes if not each.is_accepted))
