"""Makes a commit hunk by hunk, and asks for the next edit after each as an editor would."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from rapidfuzz.distance import Postfix

from copilot_server.analysis.next_edit import Change, Document, EditSession, NextEdit, Predictor, Sources
from copilot_server.evaluation.commits import ModifiedFile
from copilot_server.evaluation.hunks import Hunk, hunks_of
from copilot_server.evaluation.token_diff import Substitution, at_next_match, leads_to, substitutions

Fill = Callable[[Document, NextEdit, Sequence[Change]], NextEdit]  # has a model write an edit's hole


@dataclass(frozen=True)
class JudgedOffer:
    examples: int
    is_right: bool
    kind: str = field(default="", compare=False)
    has_hole: bool = False


@dataclass
class Replay:
    hunks: list[Hunk]
    offers: list[JudgedOffer] = field(default_factory=list)  # an edit that is offered again counts once
    literal_offers: list[JudgedOffer] = field(default_factory=list)
    ends_in_silence: bool = True


def replay(
    files: Sequence[ModifiedFile],
    predictor: Predictor | None = None,
    project: Callable[[], Sources] = Sources.of,
    fill: Fill | None = None,
) -> Replay | None:
    """Returns None for a commit with no hunk, or too many. `project` gives the files as they stood before it."""
    hunks = hunks_of(files)
    return _Author(hunks, predictor or Predictor(), project(), fill).make(files) if hunks else None


class _Author:
    """A user who dismisses a wrong offer, and passes on from a right one as if it had been taken.

    No offer is applied, so that the history holds the commit's own hunks.
    """

    def __init__(self, hunks: list[Hunk], predictor: Predictor, project: Sources, fill: Fill | None) -> None:
        self._result = Replay(hunks)
        self._session, self._project, self._fill = EditSession(), project, fill
        self._session.predictor = predictor
        self._opened: dict[str, Document] = {}
        self._made = Counter[Substitution]()

    def make(self, files: Sequence[ModifiedFile]) -> Replay:
        for file in files:
            if hunks := [hunk for hunk in self._result.hunks if hunk.change.path == file.path]:
                self._edit(file, hunks)
        return self._result

    def _edit(self, file: ModifiedFile, hunks: list[Hunk]) -> None:
        document = self._opened[file.path] = Document(file.path, file.old)
        self._project.listing.add(file.path)
        standing = self._ask(document, 0, file.new, hunks, [])
        for index, hunk in enumerate(hunks, 1):
            made = hunk.edit
            text, end = made.applied(document.text), made.start + len(made.text)
            self._session.history.record(file.path, document.text, text)
            self._session.history.close()  # the hunk is finished, however small
            document = self._opened[file.path] = Document(file.path, text)
            for later in hunks[index:]:
                later.edit = moved(later.edit, made) or later.edit
            standing = [each for edit in standing if (each := moved(edit, made))]
            standing = self._ask(document, end - _unchanged_end(hunk.change), file.new, hunks[index:], standing)
            self._ask_baseline(hunk.change, text, end, file.new)

    def _sources(self) -> Sources:
        project, opened = self._project, Sources.of(self._opened.values())

        def mentioning(word: str) -> list[str]:
            return [*opened.mentioning(word), *(path for path in project.mentioning(word) if path not in self._opened)]

        return replace(project, read=lambda path: opened.read(path) or project.read(path), mentioning=mentioning)

    def _ask(
        self, document: Document, cursor: int, goal: str, hidden: list[Hunk], counted: list[NextEdit]
    ) -> list[NextEdit]:
        """Returns the edits that have been counted, with those of this turn.

        The turn ends with a wrong offer, or once the next hunk has had a right one.
        """
        counted = list(counted)
        self._result.ends_in_silence = True
        for edit in self._session.offers(document, cursor, self._sources()):
            self._result.ends_in_silence = False
            place = NextEdit(edit.start, edit.end, edit.text)
            if any(moved(place, each) is None or place == each for each in counted):
                continue
            if not self._judge(document, edit, goal, hidden):
                self._session.dismiss(document, edit)
                break
            counted.append(place)
            if hidden[0].is_offered:
                break
        return counted

    def _judge(self, document: Document, edit: NextEdit, goal: str, hidden: list[Hunk]) -> bool:
        if self._fill and edit.hole is not None:
            edit = self._fill(document, edit, self._session.history.changes())
        made = (each.edit.applied(document.text) for each in hidden)
        is_right = bool(hidden) and (edit.applied(document.text) in made or leads_to(document.text, edit, goal))
        self._result.offers.append(JudgedOffer(edit.examples, is_right, edit.kind, edit.hole is not None))
        if is_right:
            _nearest(hidden, edit).is_offered = True
        return is_right

    def _ask_baseline(self, change: Change, text: str, start: int, goal: str) -> None:
        own = substitutions(change)
        self._made.update(own)
        for each in own if len(own) == 1 and change.before and change.after else ():
            if edit := at_next_match(each, text, start):
                self._result.literal_offers.append(JudgedOffer(self._made[each], leads_to(text, edit, goal)))


def moved(edit: NextEdit, made: NextEdit) -> NextEdit | None:
    """Returns the same edit in the text that `made` leaves, or None if the two overlap."""
    if edit.start >= made.end:
        shift = len(made.text) - (made.end - made.start)
        return NextEdit(edit.start + shift, edit.end + shift, edit.text)
    return edit if edit.end <= made.start else None


def _unchanged_end(change: Change) -> int:
    """Returns how far before the end of a hunk its author stopped typing."""
    return Postfix.similarity(change.before or "\n", change.after)


def _nearest(hidden: list[Hunk], edit: NextEdit) -> Hunk:
    return min(hidden, key=lambda hunk: max(hunk.edit.start - edit.end, edit.start - hunk.edit.end, 0))
