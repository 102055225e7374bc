"""From one renamed name to its remaining uses."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

from rapidfuzz.distance import Indel

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, paired_lines
from copilot_server.analysis.next_edit.tokens import MAX_COMPARED_CHARS, compare
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.scopes import Binding, Names

_MAX_CONFLICTING_EXAMPLES = 20  # with more, what looks like a conflict is an example that the history has lost
_MAX_LINE_CHARS = 2000
_FREE_IMPORTS = ("import_clause", "namespace_import", "import_spec.name")
_LEAST_IMPORT_LIKENESS = 0.6
_LAST_PART = re.compile(r"[A-Za-z][a-z]{2,40}$")
_KEYWORD = re.compile(r"[(,]\s*$")


@dataclass(eq=False)
class Replacement:
    """One word was replaced by another, in some places."""

    old: str
    new: str
    starts: list[int] = field(default_factory=list)  # of the new word, oldest first
    age: int = 0  # the number of changes since the latest

    @property
    def rule(self) -> str:
        return f"rename {self.old} {self.new}"

    def edit(self, start: int, text: str = "") -> NextEdit:
        """In place of the old word at `start`: the new one, unless a text is given."""
        return NextEdit(start, start + len(self.old), text or self.new, self.rule, examples=len(self.starts))

    def stands_in(self, document: Document) -> bool:
        """Whether the old word is still there."""
        return _count(self.old, document.text) > 0

    def may_be_two_words(self, cursor: int) -> bool:
        """Whether letters were typed in front of the old word, as on the way to `mut x` or `self.x`."""
        front = self.new.removesuffix(self.old)
        return front != self.new and front[-1:].isalnum() and cursor - len(front) in self.starts

    def may_be_unfinished(self, document: Document, cursor: int) -> bool:
        """Whether the cursor is in the new name, and not just after a part of it that the file has elsewhere too."""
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


def replacements(document: Document, changes: Sequence[Change], word: str) -> list[Replacement]:
    """The words that were replaced in a document and still stand there, latest first. `word` is a pattern."""
    found: dict[tuple[str, str], Replacement] = {}
    later: dict[tuple[int, str], str] = {}  # what a word on a row has since become
    written: set[str] = set()  # who writes the old word anew still wants it
    for age, change in enumerate(reversed(changes)):
        if change.path != document.path:
            continue
        for line, column, old, new in _replaced_words(change.before, change.after, word):
            if old in written:
                continue
            row = change.row + line
            new = later[row, old] = later.get((row, new), new)
            text = document.lines(row, row + 1)[:_MAX_LINE_CHARS]
            columns = [match.start() for match in re.finditer(word, text) if match[0] == new]
            if columns and old != new:
                start = document.offset(row) + min(columns, key=lambda each: abs(each - column))
                found.setdefault((old, new), Replacement(old, new, age=age)).starts.insert(0, start)
        written |= _added_words(change.before, change.after, word)
    return list(found.values())


@lru_cache(maxsize=256)
def _replaced_words(before: str, after: str, word: str) -> list[tuple[int, int, str, str]]:
    """Each with its line in `after`, and its column. A line that was changed in much else has none."""
    found = []
    for line, *texts in paired_lines(before, after) if max(len(before), len(after)) <= MAX_COMPARED_CHARS else ():
        old, new = (re.findall(rf"{word}|\s+|.", text) for text in texts)
        offsets, words, rest = [0, *accumulate(map(len, new))], [], 0
        for start, end, new_start, new_end in compare(old, new):
            pair = (old[start], new[new_start]) if end - start == new_end - new_start == 1 else ("", "")
            if all(re.fullmatch(word, each) and not each[0].isdigit() and each != "_" for each in pair):
                words.append((line, offsets[new_start], *pair))
            else:
                rest += bool("".join(old[start:end] + new[new_start:new_end]).strip())
        found += words if rest <= 1 else []
    # Not where the words only moved, as in a list that was wrapped anew.
    added, removed = _added_words(before, after, word), _added_words(after, before, word)
    return [(line, column, old, new) for line, column, old, new in found if old in removed and new in added]


@lru_cache(maxsize=512)
def _added_words(before: str, after: str, word: str) -> set[str]:
    return set(Counter(re.findall(word, after)) - Counter(re.findall(word, before)))


def renamed(names: Names, replacement: Replacement, document: Document, cursor: int) -> Iterator[Binding]:
    """What the replacement renames, latest first. To use another name that exists already is no rename."""
    examples: dict[Binding, list[Occurrence]] = {}
    for example in filter(None, map(names.at, reversed(replacement.starts))):
        if not example.is_broken and (binding := names.binding(example)):
            examples.setdefault(binding, []).append(example)
    for binding, own in examples.items():
        starts = (start for start in names.ends if _is_word_at(names, document, start, replacement.new))
        others = filter(None, (names.at(start) for start in starts if start not in replacement.starts))
        if all(_imports_another(each, replacement) for each in own):
            continue
        if len(own) > _MAX_CONFLICTING_EXAMPLES:
            yield binding
        elif any(map(names.declares, own)):
            if not any(names.declares(each) and names.binding(each) == binding for each in others):
                yield binding
        elif not any(others) and names.is_declared(binding) and not _is_half_typed(own[0], document, cursor):
            yield binding


def _imports_another(example: Occurrence, replacement: Replacement) -> bool:
    """An import that is changed to an unlike name brings in something else. Only an alias is free to choose."""
    is_alias = "alias" in example.path[1].name or example.path[1].name in _FREE_IMPORTS
    likeness = Indel.normalized_similarity(replacement.old.lower(), replacement.new.lower())
    return example.role == "imports" and not is_alias and likeness < _LEAST_IMPORT_LIKENESS


def _is_word_at(names: Names, document: Document, start: int, word: str) -> bool:
    return document.text[start : names.ends[start]] == word


def _is_half_typed(example: Occurrence, document: Document, cursor: int) -> bool:
    """Whether the user may be on the way to another name of the file."""
    word = re.escape(document.text[example.start : example.end])
    return cursor == example.end and re.search(rf"{word}(?<!\w{word})\w", document.text) is not None


def remaining(names: Names, replacement: Replacement, document: Document, cursor: int) -> Iterator[int]:
    """Where the old word still stands: from the cursor's line down, then from the top."""
    starts = [start for start in names.ends if _is_word_at(names, document, start, replacement.old)]
    first = bisect_left(starts, document.offset(document.row(cursor)))
    return iter(starts[first:] + starts[:first])


def rename_edits(
    names: Names, replacement: Replacement, binding: Binding, document: Document, cursor: int
) -> Iterator[NextEdit]:
    old, new = replacement.old, replacement.new
    for start in remaining(names, replacement, document, cursor):
        in_reach = not binding.span or binding.span[0] <= start < binding.span[1]
        if not in_reach and not _may_be_keyword(document.text, start, start + len(old)):
            continue
        occurrence = names.at(start)
        if not occurrence or (occurrence.is_broken and not binding.span):
            continue
        if names.binding(occurrence) == binding:
            yield replacement.edit(start, f"{old}: {new}" if occurrence.is_shorthand else new)
        elif binding.owner and occurrence.is_shorthand and names.member_binding(occurrence) == binding:
            yield replacement.edit(start, f"{new}: {old}")


def _may_be_keyword(text: str, start: int, end: int) -> bool:
    return (
        text[end : end + 2].lstrip()[:1] in ("=", ":") and _KEYWORD.search(text, max(0, start - 80), start) is not None
    )
