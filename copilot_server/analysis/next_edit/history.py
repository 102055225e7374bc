"""What the user changed lately, in all open files: keys joined into changes, and without what was undone."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from rapidfuzz.distance import Postfix

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import (
    Change,
    NextEdit,
    count_lines,
    hunks_between,
    in_context,
    located,
    split_lines,
    trimmed,
    undoes,
)
from copilot_server.analysis.next_edit.tokens import differences
from copilot_server.analysis.text import changed_span

MAX_CHANGES = 64  # of the user's own, and as many accepted ones beside them
_MAX_CHANGE_CHARS = 8000
_MAX_REJECTED = 100
_WORD = re.compile(r" ?\S{1,60} ?")


@dataclass(eq=False)
class _HistoryEntry:
    change: Change
    typing_row: int | None = None  # while more keys may join it: the row of its latest one
    rule: str | None = None  # of a dismissed edit


class EditHistory:
    """The latest changes, as lines and never whole files. The caller keeps secret and ignored files away from it."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self._made = deque(map(_HistoryEntry, changes))
        self._rejected: deque[_HistoryEntry] = deque(maxlen=_MAX_REJECTED)  # dismissed or undone
        self._typed_at: tuple[int, int] | None = None

    def changes(self) -> list[Change]:
        """Returns the changes, oldest first. A line that was changed twice, with others between, is in two."""
        changes = [entry.change for entry in self._made]
        if changes and self._typed_at:
            changes[-1] = replace(changes[-1], typed_at=self._typed_at)
        return changes

    def record(self, path: str, old: str, new: str, is_accepted: bool = False) -> None:
        """Notes a change. An accepted one is joined by no key, and pushes out none of the user's own."""
        hunks = hunks_between(path, old, new)
        if is_accepted:
            self.close()
            hunks = [replace(hunk, is_accepted=True) for hunk in hunks]
        if len(hunks) > MAX_CHANGES and not is_accepted:  # a formatter or a checkout
            self.forget(path)
        elif hunks:
            document, is_same_file = Document(path, new), bool(self._made) and self._made[-1].change.path == path
            typed = [self._add(hunk, document) for hunk in hunks]  # several cursors type in several changes
            self._typed_at = _key_at(hunks[0], document, self._typed_at if is_same_file else None)
            for entry in self._made:
                if entry not in typed:
                    entry.typing_row = None
        if is_accepted:
            self.close()

    def close(self) -> None:
        """Lets no more keys join the latest change."""
        self._typed_at = None
        for entry in self._made:
            entry.typing_row = None

    def forget(self, path: str) -> None:
        for entries in (self._made, self._rejected):
            for entry in _in_file(entries, path):
                entries.remove(entry)

    def keep_standing(self, document: Document) -> None:
        """Keeps only the changes that a file still has, after it was closed unsaved or changed by another program."""
        for entry in _in_file(self._rejected, document.path):
            self._rejected.remove(entry)
        for entry in _in_file(self._made, document.path):
            change = located(entry.change, document)
            if change.after and document.lines(change.row, change.end_row) == change.after:
                entry.change, entry.typing_row = in_context(replace(change, above="", below=""), document), None
            else:
                self._made.remove(entry)

    def dismiss(self, document: Document, edit: NextEdit) -> None:
        self._rejected.append(_HistoryEntry(edit.as_change(document), rule=edit.rule))

    def dismissed(self, path: str) -> list[str]:
        """Returns the rules of the edits that were dismissed in a file."""
        return [entry.rule for entry in _in_file(self._rejected, path) if entry.rule]

    def recall(self) -> bool:
        """Takes back the latest dismissal, and returns whether there was one."""
        latest = next((entry for entry in reversed(self._rejected) if entry.rule is not None), None)
        if latest:
            self._rejected.remove(latest)
        return latest is not None

    def allows(self, document: Document, edit: NextEdit) -> bool:
        """Returns False for an edit that was dismissed or undone, and one that undoes. Dismissals end a rule, too."""
        dismissals = sum(entry.rule == edit.rule for entry in self._rejected)
        if edit.rule and dismissals >= (1 if edit.is_guess else 2):
            return False
        offered = edit.as_change(document)
        rejected = any(_are_alike(entry.change, offered) for entry in self._rejected)
        return not rejected and not undoes(self.changes(), document, edit)

    def _add(self, hunk: Change, document: Document) -> _HistoryEntry | None:
        """Adds one hunk. They come from the top down, so the rows above this one are the document's already."""
        joined = next((entry for entry in _in_file(self._made, hunk.path) if _continues(entry, hunk)), None)
        change = _joined(joined.change, hunk) if joined else hunk
        if joined:
            self._made.remove(joined)
        earlier = reversed(_in_file(self._made, hunk.path))
        undone = joined if change.before == change.after else next((e for e in earlier if _reverts(change, e)), None)
        if undone and undone is not joined:
            self._made.remove(undone)
        for entry in (*_in_file(self._made, hunk.path), *_in_file(self._rejected, hunk.path)):
            _move(entry, hunk)
        if undone:
            self._rejected.append(_HistoryEntry(undone.change))
            return None
        if len(change.before) + len(change.after) > _MAX_CHANGE_CHARS:
            return None
        if any(entry.rule is None and _are_alike(entry.change, change) for entry in self._rejected):  # a redo
            self._rejected = deque((entry for entry in self._rejected if entry.rule is not None), _MAX_REJECTED)
        self._made.append(_HistoryEntry(in_context(change, document), typing_row=max(hunk.end_row - 1, change.row)))
        alike = [entry for entry in self._made if entry.change.is_accepted == change.is_accepted]
        if len(alike) > MAX_CHANGES:
            self._made.remove(alike[0])
        return self._made[-1]


def _key_at(hunk: Change, document: Document, last: tuple[int, int] | None) -> tuple[int, int] | None:
    """Returns where a step of typing may have left the cursor, or None if this is no such step.

    A key may bring its closer or indentation. At the place of the `last` key, completing or deleting a word counts too.
    """
    head, old_end, new_end = changed_span(hunk.before, hunk.after)
    removed, added = hunk.before[head:old_end], hunk.after[head:new_end]
    start = document.offset(hunk.row) + head
    # An `i` that is typed before `item` looks like one typed after its first letter.
    earliest = start - Postfix.similarity(hunk.before[:old_end], hunk.after[:new_end]) * (removed + added).isalnum()
    is_key = len(added.strip()) <= 2 and (bool(added) or len(removed.strip()) <= 1)
    is_word = _WORD.fullmatch(removed + added) is not None
    goes_on = last is not None and is_word and earliest <= last[1] and last[0] <= start + len(removed)
    return (earliest + bool(added.strip()), start + len(added)) if is_key or goes_on else None


def _in_file(entries: deque[_HistoryEntry], path: str) -> list[_HistoryEntry]:
    return [entry for entry in entries if entry.change.path == path]


def _continues(entry: _HistoryEntry, hunk: Change) -> bool:
    change = entry.change
    if entry.typing_row is None or hunk.is_accepted:
        return False
    if not hunk.before:  # a new line, among new lines or in place of a deleted one
        return not (change.before and change.after) and change.row <= hunk.row <= change.end_row
    return bool(change.after) and hunk.row <= entry.typing_row < hunk.row + count_lines(hunk.before)


def _joined(change: Change, hunk: Change) -> Change:
    """Returns one change for both. The hunk replaces some lines that the change left, and perhaps their neighbours."""
    left, replaced = split_lines(change.after), split_lines(hunk.before)
    lead = hunk.row - change.row
    before = [*replaced[: max(-lead, 0)], change.before, *replaced[max(len(left) - lead, 0) :]]
    after = [*left[: max(lead, 0)], hunk.after, *left[max(lead + len(replaced), 0) :]]
    return trimmed(Change(hunk.path, min(change.row, hunk.row), "".join(before), "".join(after)))


def _reverts(change: Change, entry: _HistoryEntry) -> bool:
    return (change.row, change.before, change.after) == (entry.change.row, entry.change.after, entry.change.before)


def _are_alike(first: Change, second: Change) -> bool:
    same_place = (first.path, first.row) == (second.path, second.row)
    return same_place and bool(differences(first.before, first.after) & differences(second.before, second.after))


def _move(entry: _HistoryEntry, hunk: Change) -> None:
    row, end = entry.change.row, hunk.row + count_lines(hunk.before)
    moved = row + hunk.end_row - end if row >= end else min(row, hunk.end_row)
    if moved != row:
        entry.change = replace(entry.change, row=moved)
        if entry.typing_row is not None:
            entry.typing_row += moved - row
