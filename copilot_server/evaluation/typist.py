"""The typist by whom "keys saved" is measured, here and in the benchmarks."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from copilot_server.analysis.next_edit import Document, NextEdit
from copilot_server.evaluation.blocks import Block
from copilot_server.evaluation.token_diff import leads_to

MIN_ACCEPTED_CHARACTERS = 3
_WORD = re.compile(r"\W*\w+|.+")
_RESAMPLES = 2000


@dataclass(frozen=True)
class Key:
    """A key is the document as one key press leaves it."""

    path: str
    prefix: str
    suffix: str
    rest: str | None  # the true rest of the line; None after a typo
    cold: bool = False  # the first key at this place
    new_line: bool = False


class Shown(NamedTuple):
    """This is what the editor shows at the cursor."""

    text: str = ""
    faint: str = ""  # the unsure rest


@dataclass
class Tally:
    """A tally counts what one block cost."""

    characters: int = 0
    keys: list[int] = field(default_factory=list)  # for each line, with completions alone
    accepted: int = 0
    wrong: int = 0
    offered_rows: frozenset[int] = frozenset()  # the lines that a next edit writes

    @property
    def keys_with_next_edit(self) -> int:
        others = (keys for row, keys in enumerate(self.keys) if row not in self.offered_rows)
        return bool(self.offered_rows) + sum(others)


@dataclass(frozen=True)
class Estimate:
    """An estimate is a ratio with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, style: str) -> str:
        return f"{self.value:{style}} ({self.low:{style}} to {self.high:{style}})"


def first_line(suggestion: str) -> str:
    return suggestion.partition("\n")[0].rstrip()


def characters_entered(suggestion: str, rest: str) -> int:
    """Returns how many characters the next key enters.

    It takes the suggestion's first line if all of that starts `rest`, or else types one.
    """
    line = first_line(suggestion)
    return len(line) if len(line) >= MIN_ACCEPTED_CHARACTERS and rest.startswith(line) else 1


async def type_block(block: Block, press: Callable[[Key], Awaitable[Shown]], takes_words: bool = False) -> Tally:
    """Types a block. `press` returns what is shown by the next key. Enter and the indent cost nothing."""
    tally = Tally()
    for row, line in enumerate(block.lines):
        above, indent, followed = block.above_row(row), len(block.indent(row)), ""
        at, keys = indent, 0
        while True:
            rest, is_first = line[at:], at == indent
            key = Key(block.path, above + line[:at], block.below, rest, is_first and not row, is_first and row > 0)
            shown = await press(key)
            text = first_line(shown.text)
            tally.wrong += text != followed and not rest.startswith(text)  # once, while the typing follows it
            if not rest:
                break
            entered = characters_entered(text, rest)
            if takes_words and entered == 1 and (word := _WORD.match(first_line(shown.text + shown.faint))):
                entered = characters_entered(word[0], rest)
            followed = text[entered:] if text.startswith(rest[:entered]) else ""
            tally.accepted += entered > 1
            at, keys = at + entered, keys + 1
        tally.characters += len(line) - indent
        tally.keys.append(keys)
    return tally


def rows_written(block: Block, offer: NextEdit | None) -> frozenset[int]:
    """Returns the block's lines that an offer writes. There are none unless all of the offer is in the commit."""
    if not (offer and leads_to(block.before, offer, block.goal)):
        return frozenset()
    change = offer.as_change(Document(block.path, block.before))
    if abs(change.row - block.above.count("\n")) > len(block.lines):
        return frozenset()
    written = {line.strip() for line in change.after.split("\n")}
    return frozenset(row for row in range(len(block.lines)) if block.whole_line(row).strip() in written)


def ratio(parts: Sequence[float], wholes: Sequence[float]) -> Estimate:
    """Returns the ratio of two sums over blocks. The interval comes from drawing the blocks again."""
    top, bottom = np.array(parts), np.array(wholes)
    draws = np.random.default_rng(0).integers(len(top), size=(_RESAMPLES, len(top)))
    low, high = np.percentile(top[draws].sum(1) / np.maximum(1, bottom[draws].sum(1)), (2.5, 97.5))
    return Estimate(*(round(float(each), 4) for each in (top.sum() / max(1, bottom.sum()), low, high)))


def keys_saved(tallies: Sequence[Tally], with_next_edits: bool = False) -> Estimate:
    saved = [each.characters - (each.keys_with_next_edit if with_next_edits else sum(each.keys)) for each in tallies]
    return ratio(saved, [each.characters for each in tallies])


def wrong_per_accepted(tallies: Sequence[Tally]) -> Estimate:
    return ratio([each.wrong for each in tallies], [each.accepted for each in tallies])
