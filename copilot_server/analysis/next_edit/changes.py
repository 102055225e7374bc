"""The changes that were made to documents, and the edits that are offered."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rapidfuzz.distance import Indel, Postfix, Prefix

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.tokens import differences
from copilot_server.analysis.text import changed_span, differing_rows

CONTEXT_LINES = 3
_MAX_CONTEXT_CHARS = 1000
_MAX_PAIRED_LINES = 20
_LEAST_LIKENESS = 0.7
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True)
class Change:
    """A change is a run of whole lines that the user replaced, with their line ends. Either side may be empty."""

    path: str
    row: int  # where `after` starts in the file as it is now
    before: str
    after: str
    above: str = ""  # a few lines around it, as they were when it was made
    below: str = ""
    # If its latest step was a key: the first and last offset where that may have left the cursor.
    typed_at: tuple[int, int] | None = field(default=None, compare=False)
    is_accepted: bool = field(default=False, compare=False)  # it was an offer, which the user took

    @property
    def end_row(self) -> int:
        return self.row + count_lines(self.after)

    def is_typed_at(self, cursor: int) -> bool:
        """Returns whether its latest step was a key that left the cursor here."""
        return self.typed_at is not None and self.typed_at[0] <= cursor <= self.typed_at[1]

    def covers(self, path: str, row: int) -> bool:
        return path == self.path and self.row <= row < self.end_row


@dataclass(frozen=True)
class NextEdit:
    """A next edit puts `text` in place of the document's characters from `start` to `end`."""

    start: int
    end: int
    text: str
    rule: str = ""  # the same for all edits that have one cause. It may quote the user's code
    is_guess: bool = False  # unlike a rename's, the code is whole without it
    examples: int = 1  # how often the user has made it
    needs_pause: bool = False  # the user may be in the middle of the name that it copies
    kind: str = ""  # the name of the rule that made it, as in `predictor.RULES`
    why: str = ""  # a sentence for the user. It may quote the user's code
    hole: int | None = None  # the offset in `text` of a part that no rule can write, but a model or the user can
    keeps_cursor: bool = False  # taking it leaves the cursor where it is, as an import does
    unfinished: str = ""  # a sentence about the places that its cause may concern, but that get no offer

    @property
    def is_certain(self) -> bool:
        """Returns whether the edit can be taken unseen."""
        return not self.is_guess and self.hole is None

    def applied(self, text: str) -> str:
        return text[: self.start] + self.text + text[self.end :]

    def as_change(self, document: Document) -> Change:
        """Returns the same edit as a change of whole lines."""
        row = document.row(self.start)
        start, end = document.offset(row), document.offset(document.row(self.end) + 1)
        after = document.text[start : self.start] + self.text + document.text[self.end : end]
        return trimmed(Change(document.path, row, document.text[start:end], after))


def apart(edits: Iterable[NextEdit]) -> list[NextEdit]:
    """Returns the edits without those that touch an earlier one."""
    kept: list[NextEdit] = []
    for edit in edits:
        if all(edit.end < other.start or other.end < edit.start for other in kept):
            kept.append(edit)
    return kept


def split_lines(text: str) -> list[str]:
    return _LINE.findall(text)


def count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def paired_lines(before: str, after: str, least: float = _LEAST_LIKENESS) -> list[tuple[int, str, str]]:
    """Returns the lines that were edited, not added or removed: each one's number in `after`, and both texts."""
    old, new = split_lines(before), split_lines(after)
    if len(old) == len(new):
        return [(line, a, b) for line, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]
    pairs, first = [], 0
    for a in old[:_MAX_PAIRED_LINES]:
        likeness = [Indel.normalized_similarity(a.strip(), b.strip()) for b in new[first : first + _MAX_PAIRED_LINES]]
        if likeness and max(likeness) >= least:
            first += likeness.index(max(likeness)) + 1
            pairs.append((first - 1, a, new[first - 1]))
    return pairs


def trimmed(change: Change) -> Change:
    """Returns the change without the lines that both sides start or end with."""
    old, new = split_lines(change.before), split_lines(change.after)
    head, old_end, new_end = changed_span(old, new)
    return replace(change, row=change.row + head, before="".join(old[head:old_end]), after="".join(new[head:new_end]))


def in_context(change: Change, document: Document) -> Change:
    above = document.lines(change.row - CONTEXT_LINES, change.row)
    below = document.lines(change.end_row, change.end_row + CONTEXT_LINES)
    return replace(change, above=above, below=below) if len(above + below) <= _MAX_CONTEXT_CHARS else change


def hunks_between(path: str, old: str, new: str) -> list[Change]:
    """Returns the runs of lines that differ, from the top, without context. Rows are those of `new`."""
    start = old.rfind("\n", 0, Prefix.similarity(old, new)) + 1
    shared = Postfix.similarity(old[start:], new[start:])
    line_end = old.find("\n", len(old) - shared)
    tail = 0 if line_end < 0 else len(old) - line_end - 1
    whole = trimmed(Change(path, old.count("\n", 0, start), old[start : len(old) - tail], new[start : len(new) - tail]))
    before, after = split_lines(whole.before), split_lines(whole.after)
    return [
        Change(
            path, whole.row + added.start, "".join(before[row] for row in removed), "".join(after[row] for row in added)
        )
        for removed, added in differing_rows(before, after)
    ]


def changes_between(path: str, old: str, new: str) -> list[Change]:
    """Returns the changes that turn one text into the other, as if they were made from the top down."""
    document = Document(path, new)
    return [in_context(hunk, document) for hunk in hunks_between(path, old, new)]


def located(change: Change, document: Document) -> Change:
    """Returns the change at the nearest row where the document has its `after`, or as it is if there is none."""
    text, start = "\n" + document.text, document.offset(change.row)
    wanted = "\n" + change.after
    found = [at for at in (text.find(wanted, start), text.rfind(wanted, 0, start + len(wanted))) if at >= 0]
    return replace(change, row=document.row(min(found, key=lambda at: abs(at - start)))) if found else change


def text_before(change: Change, document: Document) -> str:
    """Returns the document's text with this change taken back. Its lines must not have changed since."""
    text = document.text
    return text[: document.offset(change.row)] + change.before + text[document.offset(change.end_row) :]


def undoes(changes: Iterable[Change], document: Document, edit: NextEdit) -> bool:
    """Returns whether the edit takes back one of the changes, or a part of one, in the place where it was made."""
    offered = edit.as_change(document)
    end_row = offered.row + count_lines(offered.before)
    taken_back = differences(offered.after, offered.before)
    for change in changes:
        overlaps = change.row < end_row and offered.row < change.end_row
        same_place = change.path == document.path and (overlaps or change.row == offered.row)
        if same_place and taken_back & differences(change.before, change.after):
            return True
    return False
