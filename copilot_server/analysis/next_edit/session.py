"""One user's next edits: the history of their changes, and what is offered after them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, apart
from copilot_server.analysis.next_edit.findings import NO_FINDINGS, Findings
from copilot_server.analysis.next_edit.history import EditHistory
from copilot_server.analysis.next_edit.predictor import Predictor
from copilot_server.analysis.symbols.sources import Sources

_MAX_CANDIDATES = 2000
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
        """`changes` are those of a caller that has kept the history itself, oldest first."""
        self.history = EditHistory(changes)
        self.predictor = Predictor()
        self._needs: dict[str, tuple[int, bool]] = {}  # by path: a hash of what was judged, and whether it had an offer
        self._judged: set[tuple[str, str, str]] = set()  # the changes that those verdicts took in

    def record(self, path: str, old: str, new: str, is_accepted: bool = False) -> None:
        """Notes a change to a file, however small. `is_accepted` says that it was an offer."""
        self.history.record(path, old, new, is_accepted)

    def dismiss(self, document: Document, edit: NextEdit) -> None:
        self.history.dismiss(document, edit)
        self._needs = {path: verdict for path, verdict in self._needs.items() if not verdict[1]}

    def recall(self) -> bool:
        """Takes back the latest dismissal, and returns whether there was one."""
        self._needs.clear()
        return self.history.recall()

    def offers(
        self, document: Document, cursor: int, sources: Sources | None = None, findings: Findings = NO_FINDINGS
    ) -> Iterator[NextEdit]:
        """Yields the allowed edits of a document, best first. Changes of files that `sources` lacks do not count."""
        sources = sources or Sources.of([document])
        if changes := self.changes(document, sources):
            yield from self.allowed(document, self.predictor.predict(document, cursor, changes, sources, findings))

    def allowed(self, document: Document, edits: Iterable[NextEdit]) -> Iterator[NextEdit]:
        """Yields those edits, from any source, that change something, and were neither dismissed nor undone."""
        for edit in islice(edits, _MAX_CANDIDATES):
            is_real = 0 <= edit.start <= edit.end <= len(document.text)
            if is_real and document.text[edit.start : edit.end] != edit.text and self.history.allows(document, edit):
                yield edit

    def certain(
        self, document: Document, cursor: int, sources: Sources | None = None, findings: Findings = NO_FINDINGS
    ) -> list[NextEdit]:
        """Returns the offers that can be taken together and unseen, from the top."""
        edits = (edit for edit in self.offers(document, cursor, sources, findings) if edit.is_certain)
        return sorted(apart(edits), key=lambda edit: edit.start)

    def elsewhere(
        self,
        document: Document,
        sources: Sources,
        findings: Findings = NO_FINDINGS,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> Elsewhere | None:
        """Returns the nearest other file with an offer. It asks `is_wanted` before each file, and may give up."""
        first, files, counted = None, 0, 0
        for path, takes_guesses in self._worth_visiting(document, sources, findings).items():
            if counted == _MAX_FILES_COUNTED or not is_wanted():
                return Elsewhere(*first, files, is_exact=False) if first else None
            if not (other := sources.read(path)):
                continue
            judged = hash((other.text, takes_guesses, findings.within(path)))
            known, needs = self._needs.get(path, (None, False))
            if known != judged or (needs and not first):
                counted += first is not None
                offers = self.offers(other, 0, sources, findings)
                edit = next((each for each in offers if takes_guesses or not each.is_guess), None)
                self._needs[path] = judged, (needs := edit is not None)
                first = first or (edit and (other, edit))
            files += needs
        return Elsewhere(*first, files, is_exact=True) if first else None

    def changes(self, document: Document, sources: Sources) -> list[Change]:
        """Returns the changes that may lead to an offer in a document: its own, and those of files in `sources`."""
        changes = self.history.changes()
        barred = {path for path in {each.path for each in changes} - {document.path} if not sources.read(path)}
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
