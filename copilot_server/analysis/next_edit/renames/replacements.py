"""This module reads the history for words that the user replaced by other words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, paired_lines
from copilot_server.analysis.next_edit.tokens import MAX_COMPARED_CHARS, compare
from copilot_server.analysis.text import changed_span, parts

_MAX_LINE_CHARS = 2000
_LEAST_WORD_CHARS = 4  # shorter ones, such as `not`, start many others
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
    is_retyped: bool = False  # its type changed with it, and the two words have nothing in common

    @property
    def rule(self) -> str:
        return f"rename {self.old} {self.new}"

    @property
    def refusal(self) -> str:
        return f"`{self.old}` is not renamed: `{self.new}` has another meaning."

    def edit(self, start: int, text: str = "") -> NextEdit:
        """Returns the edit that puts the new word, or a given text, in place of the old word at `start`."""
        why = f"You renamed `{self.old}` to `{self.new}`."
        end, examples = start + len(self.old), len(self.starts) or 1
        return NextEdit(start, end, text or self.new, self.rule, self.is_retyped, examples, why=why)

    def continued_by(self, others: Iterable["Replacement"]) -> "Replacement":
        """Returns the same replacement with its places in another document, given that document's replacements."""
        own = next((each for each in others if each.rule == self.rule), Replacement(self.old, self.new))
        return replace(own, is_retyped=self.is_retyped)

    def stands_in(self, document: Document) -> bool:
        """Returns whether the old word is still there."""
        return _count(self.old, document.text) > 0

    def may_be_two_words(self, cursor: int) -> bool:
        """Returns whether letters were typed in front of the old word, as on the way to `mut x` or `self.x`."""
        front = self.new.removesuffix(self.old)
        return front != self.new and front[-1:].isalnum() and cursor - len(front) in self.starts

    def may_be_unfinished(self, document: Document, cursor: int) -> bool:
        """Returns whether the cursor is in the new name, unless it ends in a word that the file has elsewhere."""
        start = next((start for start in self.starts if start <= cursor <= start + len(self.new)), None)
        if start is None:
            return False
        part = _LAST_PART.search(self.new)
        if not part or len(part[0]) < _LEAST_WORD_CHARS or cursor < start + len(self.new):
            return True
        first = part[0][0]
        uses = re.findall(rf"(?:{first.upper()}|(?<![A-Za-z]){first.lower()}){part[0][1:]}(?![a-z])", document.text)
        return len(uses) <= len(self.starts)

    def is_made_by(self, before: str, after: str) -> bool:
        return _count(self.old, before) > 0 and _count(self.new, after) > _count(self.new, before)


def _count(word: str, text: str) -> int:
    return len(re.findall(rf"{re.escape(word)}(?<!\w{re.escape(word)})(?!\w)", text))


class _Swap(NamedTuple):
    """One place where a change put a word for another."""

    line: int  # in the change's `after`
    column: int
    old: str
    new: str


def replacements(document: Document, changes: Sequence[Change], word: str) -> list[Replacement]:
    """Returns the words that were replaced in a document, latest first. `word` is the pattern of a word."""
    found: dict[tuple[str, str], Replacement] = {}
    later: dict[tuple[int, str], str] = {}  # what a word on a row has since become
    moves: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by row: where later changes ended, and their growth
    added: set[str] = set()  # who writes the old word anew still wants it
    oldest: dict[Replacement, int] = {}
    age = 0
    for index, change in reversed(list(enumerate(changes))):
        if change.path == document.path:
            for line, column, old, new in _swaps(change.before, change.after, word):
                if old in added:
                    continue
                row = change.row + line
                new = later[row, old] = later.get((row, new), new)
                for end, growth in reversed(moves[row]):
                    column += growth * (column >= end)
                if old != new and (starts := _starts(document, row, new, word)):
                    each = found.setdefault((old, new), Replacement(old, new, age=age))
                    each.starts.insert(0, min(starts, key=lambda at: abs(at - document.offset(row) - column)))
                    each.is_retyped |= _is_retyped(change, old, new)
                    oldest[each] = index
            for line, end, growth in _moves(change.before, change.after):
                moves[change.row + line].append((end, growth))
            for use in (word, rf"(?:{word})(?=\()"):  # a new call may be of a built-in that the old name hid
                added |= _added_words(change.before, change.after, use)
        age += not change.is_accepted
    for each, index in oldest.items():
        each.written = {*each.starts, *_written(document, changes[index:], each.new, word)}
    return list(found.values())


def _is_retyped(change: Change, old: str, new: str) -> bool:
    """Returns whether a change is like `link: Link` to `filename: str`, after which the uses need more than a name."""
    sides = (change.before, old), (change.after, new)
    was, now = (re.search(rf"(?<![\w.]){re.escape(name)}: ([^,;=){{\n]+)", text) for text, name in sides)
    return bool(was and now and was[1].strip() != now[1].strip()) and not parts(old) & parts(new)


def _starts(document: Document, row: int, new: str, word: str) -> list[int]:
    matches = re.finditer(word, document.lines(row, row + 1)[:_MAX_LINE_CHARS])
    return [document.offset(row) + match.start() for match in matches if match[0] == new]


def _written(document: Document, changes: Sequence[Change], new: str, word: str) -> Iterator[int]:
    """Yields the starts of a word in the lines that changes brought it into."""
    for change in changes:
        if change.path == document.path and new in change.after and not _count(new, change.before):
            for row in range(change.row, change.end_row):
                yield from _starts(document, row, new, word)


@lru_cache(maxsize=512)
def _added_words(before: str, after: str, word: str) -> set[str]:
    return set(Counter(re.findall(word, after)) - Counter(re.findall(word, before)))


def _edited_lines(before: str, after: str) -> list[tuple[int, str, str]]:
    return paired_lines(before, after) if max(len(before), len(after)) <= MAX_COMPARED_CHARS else []


@lru_cache(maxsize=256)
def _moves(before: str, after: str) -> list[tuple[int, int, int]]:
    """Returns for each edited line its number, the column where the edit ended, and the line's growth."""
    return [(line, changed_span(old, new)[1], len(new) - len(old)) for line, old, new in _edited_lines(before, after)]


@lru_cache(maxsize=512)
def _swaps(before: str, after: str, word: str) -> list[_Swap]:
    """Returns the swaps of a change. Words that only moved, as in a list that was wrapped anew, make none."""
    found: list[_Swap] = []
    for line, old, new in _edited_lines(before, after):
        added, removed = _added_words(before, after, word), _added_words(after, before, word)
        compared = _compared(line, old, new, word)
        removed = removed - {each.new for each in compared}  # `T = any` to `J = T` still wants `T`
        swaps = (each for each in compared if each.old in removed and each.new in added)
        found += [*_aliases(line, old, new, word)] or swaps
    return found


def _aliases(line: int, before: str, after: str, word: str) -> Iterator[_Swap]:
    for pattern in _ALIASES if len(before) < len(after) < _MAX_LINE_CHARS else ():
        for match in re.finditer(pattern.replace("WORD", word), after):
            if before == after[: match.start("added")] + after[match.end("added") :]:
                yield _Swap(line, match.start("new"), match["old"], match["new"])


def _compared(line: int, before: str, after: str, word: str) -> list[_Swap]:
    """Returns the swaps in a line. One that was changed in much else has none."""
    old, new = (re.findall(rf"{word}|\s+|.", text) for text in (before, after))
    offsets, swaps, rest = [0, *accumulate(map(len, new))], [], 0
    for start, end, new_start, new_end in compare(old, new):
        pair = (old[start], new[new_start]) if end - start == new_end - new_start == 1 else ("", "")
        if all(re.fullmatch(word, each) and not each[0].isdigit() and each != "_" for each in pair):
            swaps.append(_Swap(line, offsets[new_start], *pair))
        else:
            rest += bool("".join(old[start:end] + new[new_start:new_end]).strip())
    return swaps if rest <= 1 else []
