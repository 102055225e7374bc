"""Makes a commit hunk by hunk, from the top of its first file down, and asks for the next edit as an editor would."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rapidfuzz.distance import Postfix

from copilot_server.analysis.next_edit import (
    Change,
    Document,
    EditHistory,
    NextEdit,
    Predictor,
    Sources,
    changes_between,
)
from copilot_server.analysis.next_edit.changes import count_lines
from copilot_server.evaluation.commits import ModifiedFile
from copilot_server.evaluation.token_diff import Substitution, at_next_match, leads_to, substitutions

MAX_HUNKS = 30  # a larger commit is more often a tool's work, and would outweigh the rest


@dataclass
class Hunk:
    change: Change
    repeats: bool  # earlier hunks of the commit made all of its substitutions
    repeats_in_file: bool
    is_offered: bool = False  # a right offer lay in it, before it was made


@dataclass(frozen=True)
class Offer:
    examples: int
    is_right: bool


@dataclass
class Replay:
    hunks: list[Hunk]
    offers: list[Offer] = field(default_factory=list)  # an edit that is offered again counts once
    literal_offers: list[Offer] = field(default_factory=list)
    ends_in_silence: bool = True


def replay(files: Iterable[ModifiedFile], predictor: Predictor | None = None) -> Replay | None:
    """None for a commit with no hunk, or too many."""
    taken, changes = list[ModifiedFile](), list[Change]()
    for file in files:
        taken.append(file)
        changes += changes_between(file.path, file.old, file.new)
        if len(changes) > MAX_HUNKS:
            return None
    return _Author(list(_hunks(changes)), predictor or Predictor()).make(taken) if changes else None


def _hunks(changes: Sequence[Change]) -> Iterator[Hunk]:
    in_commit, in_file = set[Substitution](), dict[str, set[Substitution]]()
    for change in changes:
        own, earlier = substitutions(change), in_file.setdefault(change.path, set())
        yield Hunk(change, bool(own) and own <= in_commit, bool(own) and own <= earlier)
        in_commit |= own
        earlier |= own


class _Author:
    """Neither accepts nor dismisses anything: the history holds the commit's own hunks."""

    def __init__(self, hunks: list[Hunk], predictor: Predictor) -> None:
        self._result = Replay(hunks)
        self._history, self._predictor = EditHistory(), predictor
        self._opened: dict[str, Document] = {}
        self._made = Counter[Substitution]()

    def make(self, files: Sequence[ModifiedFile]) -> Replay:
        for file in files:
            if hunks := [hunk for hunk in self._result.hunks if hunk.change.path == file.path]:
                self._edit(file, hunks)
        return self._result

    def _edit(self, file: ModifiedFile, hunks: list[Hunk]) -> None:
        document = self._opened[file.path] = Document(file.path, file.old)
        standing = self._ask(document, 0, file.new, hunks, [])
        for index, change in enumerate((hunk.change for hunk in hunks), 1):
            start = document.offset(change.row)
            made = NextEdit(start, start + len(change.before), change.after)
            text = made.applied(document.text)
            self._history.record(file.path, document.text, text)
            self._history.close()  # the hunk is finished, however small
            document = self._opened[file.path] = Document(file.path, text)
            cursor = start + len(change.after) - _unchanged_end(change)
            standing = [each for edit in standing if (each := moved(edit, made))]
            standing = self._ask(document, cursor, file.new, hunks[index:], standing)
            self._ask_baseline(change, text, start + len(change.after), file.new)

    def _ask(
        self, document: Document, cursor: int, goal: str, hidden: list[Hunk], counted: list[NextEdit]
    ) -> list[NextEdit]:
        """Returns the edits that have been counted, with this one."""
        edits = self._predictor.predict(document, cursor, self._history.changes(), Sources.of(self._opened.values()))
        edit = next((each for each in edits if self._history.allows(document, each)), None)
        self._result.ends_in_silence = edit is None
        if edit is None or (place := NextEdit(edit.start, edit.end, edit.text)) in counted:
            return counted
        is_right = bool(hidden) and leads_to(document.text, edit, goal)
        self._result.offers.append(Offer(edit.examples, is_right))
        if is_right:
            _nearest(hidden, edit.as_change(document).row).is_offered = True
        return [*counted, place]

    def _ask_baseline(self, change: Change, text: str, start: int, goal: str) -> None:
        own = substitutions(change)
        self._made.update(own)
        for each in own if len(own) == 1 and change.before and change.after else ():
            if edit := at_next_match(each, text, start):
                self._result.literal_offers.append(Offer(self._made[each], leads_to(text, edit, goal)))


def moved(edit: NextEdit, made: NextEdit) -> NextEdit | None:
    """The same edit in the text that `made` leaves. None if the two overlap."""
    if edit.start >= made.end:
        shift = len(made.text) - (made.end - made.start)
        return NextEdit(edit.start + shift, edit.end + shift, edit.text)
    return edit if edit.end <= made.start else None


def _unchanged_end(change: Change) -> int:
    """How far before the end of a hunk its author stopped typing."""
    return Postfix.similarity(change.before or "\n", change.after)


def _nearest(hidden: list[Hunk], row: int) -> Hunk:
    """A hunk's own row holds once those above it are made."""
    distances, shift = [], 0
    for change in (hunk.change for hunk in hidden):
        first, lines = change.row - shift, count_lines(change.before)
        distances.append(max(first - row, row - (first + max(lines - 1, 0)), 0))
        shift += count_lines(change.after) - lines
    return hidden[distances.index(min(distances))]
