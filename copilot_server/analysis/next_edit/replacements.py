"""This module reads the history for words that the user replaced by other words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, paired_lines, split_lines
from copilot_server.analysis.next_edit.tokens import MAX_COMPARED_CHARS, compare
from copilot_server.analysis.text import changed_span

_MAX_LINE_CHARS = 2000
_LAST_PART = re.compile(r"[A-Za-z][a-z]{2,40}$")
# Text that is added to give a thing another name: `a as b`, `a: b`, `b: a`, Go's `b "x/a"`, and a name in the tag `<>`.
_ALIASES = (
    r"(?<![\w$.])(?P<old>WORD)(?P<added>(?: as |: ?)(?P<new>WORD))",
    r'''^(?:import)?\s*(?P<added>(?P<new>\w+) )"(?:[\w.-]+/)*(?P<old>\w+)"''',
    r"(?<![\w$])(?P<added>(?P<new>WORD): )(?P<old>WORD)",
    r"</?(?P<old>)(?P<added>(?P<new>WORD)(?: [^<>]*)?)>",
)


@dataclass(eq=False)
class Replacement:
    """A word that was replaced by another in some places."""

    old: str
    new: str
    starts: list[int] = field(default_factory=list)  # of the new word, oldest first
    age: int = 0  # the number of the user's own changes since the latest
    written: set[int] = field(default_factory=set)  # all starts of the new word that were written since the oldest

    @property
    def rule(self) -> str:
        return f"rename {self.old} {self.new}"

    def edit(self, start: int, text: str = "") -> NextEdit:
        """Returns the edit that puts the new word, or a given text, in place of the old word at `start`."""
        why = f"You renamed `{self.old}` to `{self.new}`."
        return NextEdit(
            start, start + len(self.old), text or self.new, self.rule, examples=len(self.starts) or 1, why=why
        )

    def continued_by(self, others: Iterable["Replacement"]) -> "Replacement":
        """Returns the same replacement with its places in another document, given that document's replacements."""
        return next((each for each in others if each.rule == self.rule), Replacement(self.old, self.new))

    def stands_in(self, document: Document) -> bool:
        """Returns whether the old word is still there."""
        return _count(self.old, document.text) > 0

    def may_be_two_words(self, cursor: int) -> bool:
        """Returns whether letters were typed in front of the old word, as on the way to `mut x` or `self.x`."""
        front = self.new.removesuffix(self.old)
        return front != self.new and front[-1:].isalnum() and cursor - len(front) in self.starts

    def may_be_unfinished(self, document: Document, cursor: int) -> bool:
        """Returns whether the cursor is in the new name, unless it follows a part that the file has elsewhere."""
        start = next((start for start in self.starts if start < cursor <= start + len(self.new)), None)
        if start is None:
            return False
        part = _LAST_PART.search(self.new[: cursor - start])
        if not part or self.new[cursor - start :][:1].islower():
            return True
        first = part[0][0]
        uses = re.findall(rf"[{first.lower()}{first.upper()}]{part[0][1:]}(?![a-z])", document.text)
        return len(uses) <= len(self.starts)

    def is_made_by(self, before: str, after: str) -> bool:
        return _count(self.old, before) > 0 and _count(self.new, after) > _count(self.new, before)


def _count(word: str, text: str) -> int:
    return len(re.findall(rf"{re.escape(word)}(?<!\w{re.escape(word)})(?!\w)", text))


class _Word(NamedTuple):
    """A word that a change wrote."""

    line: int  # in the change's `after`
    column: int
    old: str | None  # what it stands in place of, if anything
    new: str


def replacements(document: Document, changes: Sequence[Change], word: str) -> list[Replacement]:
    """Returns the words that were replaced in a document, latest first. `word` is the pattern of a word."""
    found: dict[tuple[str, str], Replacement] = {}
    later: dict[tuple[int, str], str] = {}  # what a word on a row has since become
    moves: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by row: where later changes ended, and their growth
    written: dict[str, list[tuple[int, int]]] = defaultdict(list)  # by word: its rows and columns
    since: dict[tuple[str, str], int] = {}  # how many of those are no older than a replacement

    def place(row: int, column: int, new: str) -> int | None:
        columns = [m.start() for m in re.finditer(word, document.lines(row, row + 1)[:_MAX_LINE_CHARS]) if m[0] == new]
        return document.offset(row) + min(columns, key=lambda each: abs(each - column)) if columns else None

    age = 0
    for change in reversed(changes):
        words = _written_words(change.before, change.after, word) if change.path == document.path else []
        wanted = {each.old for each in words if each.old in written}  # who writes the old word anew still wants it
        for line, column, old, new in words:
            row = change.row + line
            for end, growth in reversed(moves[row]):
                column += growth * (column >= end)
            if old is not None:
                new = later[row, old] = later.get((row, new), new)
            written[new].append((row, column))
            if old is not None and old not in wanted and old != new and (start := place(row, column, new)) is not None:
                found.setdefault((old, new), Replacement(old, new, age=age)).starts.insert(0, start)
                since[old, new] = len(written[new])
        for line, before, after in _edited_lines(change.before, change.after) if words else ():
            moves[change.row + line].append((changed_span(before, after)[1], len(after) - len(before)))
        age += not change.is_accepted
    for (old, new), each in found.items():
        starts = (place(row, column, new) for row, column in written[new][: since[old, new]])
        each.written = {start for start in starts if start is not None}
    return list(found.values())


@lru_cache(maxsize=256)
def _edited_lines(before: str, after: str) -> list[tuple[int, str, str]]:
    return paired_lines(before, after) if max(len(before), len(after)) <= MAX_COMPARED_CHARS else []


@lru_cache(maxsize=256)
def _written_words(before: str, after: str, word: str) -> list[_Word]:
    """Returns the words that a change added. Those that only moved, as in a list that was wrapped anew, are not."""
    counts = Counter(re.findall(word, after))
    counts.subtract(re.findall(word, before))
    edited = {line: text for line, text, _ in _edited_lines(before, after)}
    found = []
    for line, text in enumerate(split_lines(after)):
        words = [*_aliases(line, edited[line], text, word)] if line in edited else []
        for each in words or _compared(line, edited.get(line, ""), text, word):
            if counts[each.new] > 0:
                found.append(each if words or counts[each.old or ""] < 0 else each._replace(old=None))
    return found


def _aliases(line: int, before: str, after: str, word: str) -> Iterator[_Word]:
    for pattern in _ALIASES if len(before) < len(after) < _MAX_LINE_CHARS else ():
        for match in re.finditer(pattern.replace("WORD", word), after):
            if before == after[: match.start("added")] + after[match.end("added") :]:
                yield _Word(line, match.start("new"), match["old"], match["new"])


def _compared(line: int, before: str, after: str, word: str) -> list[_Word]:
    """Returns the new words of a line. If it was changed in much else, they replace nothing."""
    old, new = (re.findall(rf"{word}|\s+|.", text) for text in (before, after))
    offsets, words, rest = [0, *accumulate(map(len, new))], [], 0
    for start, end, new_start, new_end in compare(old, new):
        pair = (old[start], new[new_start]) if end - start == new_end - new_start == 1 else ("", "")
        if all(re.fullmatch(word, each) and not each[0].isdigit() and each != "_" for each in pair):
            words.append(_Word(line, offsets[new_start], *pair))
        else:
            rest += bool("".join(old[start:end] + new[new_start:new_end]).strip())
            words += [_Word(line, offsets[at], None, new[at]) for at in range(new_start, new_end)]
    return words if rest <= 1 else [each._replace(old=None) for each in words]
