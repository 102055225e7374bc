"""Blocks of text that real commits added or changed, each with the hunks that were made before it."""

import random
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from copilot_server.analysis.languages.table import row_for
from copilot_server.analysis.next_edit.changes import paired_lines, split_lines
from copilot_server.analysis.text import changed_span
from copilot_server.evaluation.commits import CommitReader, ModifiedFile
from copilot_server.evaluation.hunks import MAX_HUNKS, hunks_of
from copilot_server.evaluation.replay import moved
from copilot_server.textfile import plain_lines

KINDS = ADDED, CHANGED = "added", "changed"
BLOCK_LINES = 4
_MIN_LINE_CHARS, _MAX_LINE_CHARS = 10, 160  # a shorter line starts no block, and proves no move
_WORD = re.compile(r"\w+")


class Step(NamedTuple):
    """A step takes one file from its old text to its new one."""

    path: str
    old: str
    new: str


@dataclass(frozen=True)
class Block:
    """A block is up to four added lines, or the changed part of one line, to be typed between `above` and `below`."""

    path: str
    above: str
    lines: tuple[str, ...]
    below: str
    kind: str = ADDED
    commit: str = ""
    steps: tuple[Step, ...] = ()  # what the commit has done so far
    before: str = ""  # the file after those, and before any room is made for the block
    goal: str = ""  # the file as the commit leaves it

    def above_row(self, row: int) -> str:
        return self.above + "".join(line + "\n" for line in self.lines[:row])

    def indent(self, row: int) -> str:
        """Returns the start of a line that the editor writes."""
        line = self.lines[row]
        return line[: len(line) - len(line.lstrip())] if self.kind == ADDED else ""

    def whole_line(self, row: int) -> str:
        return self.above_row(row).rpartition("\n")[2] + self.lines[row] + self.below.partition("\n")[0]


def choose_blocks(
    repository: CommitReader, commits: int, count: int, seed: int, kinds: Collection[str] = KINDS
) -> list[Block]:
    """Returns at most one block from each commit, oldest first. With one seed, a larger sample holds a smaller one."""
    latest = repository.latest(commits)

    def drawn() -> Iterator[Block]:
        for commit in sorted(latest, key=lambda commit: random.Random(f"{seed} {commit}").random()):
            files = [
                ModifiedFile(file.path, plain_lines(file.old), plain_lines(file.new))
                for file in islice(repository.modified(commit), MAX_HUNKS + 1)
            ]
            if blocks := [block for block in blocks_of(files, commit) if block.kind in kinds]:
                yield random.Random(f"{commit} {seed}").choice(blocks)

    return sorted(islice(drawn(), count), key=lambda block: -latest.index(block.commit))


def blocks_of(files: Sequence[ModifiedFile], commit: str = "") -> Iterator[Block]:
    """Yields a commit's blocks in the order of its hunks. Prose, settings and lines that only moved are left out."""
    hunks, steps = hunks_of(files), tuple[Step, ...]()
    texts, goals = {file.path: file.old for file in files}, {file.path: file.new for file in files}
    removed = {line.strip() for hunk in hunks for line in split_lines(hunk.change.before)}
    for index, hunk in enumerate(hunks):
        path, edit = hunk.change.path, hunk.edit
        text, language = texts[path], row_for(None, path)
        head, tail = text[: edit.start], text[edit.end :]
        lines, olds = split_lines(edit.text), _old_lines(hunk.change.before, edit.text)
        spans = () if language.prose or language.config else _spans(lines, olds, removed)
        for row, kind, start, typed in spans:
            # The old versions of this line and of later ones stay until they are reached.
            above, waiting = head + "".join(lines[:row]), [old for at, old in olds.items() if at >= row]
            before = above + "".join(waiting) + tail
            rest = lines[row][start + len(typed[0]) :] if kind == CHANGED else "\n"
            below = rest + "".join(waiting[kind == CHANGED :]) + tail
            done = (*steps, Step(path, text, before)) if before != text else steps
            yield Block(path, above + lines[row][:start], typed, below, kind, commit, done, before, goals[path])
        texts[path] = edit.applied(text)
        steps = (*steps, Step(path, text, texts[path]))
        for later in (each for each in hunks[index + 1 :] if each.change.path == path):
            later.edit = moved(later.edit, edit) or later.edit


def _old_lines(before: str, after: str) -> dict[int, str]:
    """Returns, by their rows in `after`, the earlier versions of the lines that were edited and not written anew."""
    # Sides of equal length would be paired however unlike they are.
    pairs = paired_lines(before + "\n" * (len(split_lines(before)) == len(split_lines(after))), after)
    return {row: old for row, old, _ in pairs}


def _spans(
    lines: list[str], olds: dict[int, str], removed: set[str]
) -> Iterator[tuple[int, str, int, tuple[str, ...]]]:
    """Yields each block's row, kind, column and text."""

    def is_new(row: int) -> bool:
        code = lines[row].strip()
        has_moved = len(code) >= _MIN_LINE_CHARS and code in removed
        return bool(code) and len(lines[row]) <= _MAX_LINE_CHARS and not has_moved

    row = 0
    while row < len(lines):
        rows = range(row, min(row + BLOCK_LINES, len(lines)))
        run = list(takewhile(lambda each: is_new(each) and each not in olds, rows))
        if run and len(lines[row].strip()) >= _MIN_LINE_CHARS:
            yield row, ADDED, 0, tuple(lines[each].rstrip() for each in run)
            row = run[-1]
        elif row in olds and is_new(row):
            start, _, end = changed_span(olds[row], lines[row])
            for word in _WORD.finditer(lines[row]):  # a word is typed again whole
                start = word.start() if word.start() < start < word.end() else start
                end = word.end() if word.start() < end < word.end() else end
            if (typed := lines[row][start:end].rstrip()).strip():
                yield row, CHANGED, start, (typed,)
        row += 1
