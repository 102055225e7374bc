"""How a file arranges its imports: the order of their groups, and which of them blank lines part."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple


class Layout(NamedTuple):
    """Each statement's group, such as the standard library, and its block, which is a run with no blank line."""

    groups: Sequence[int]
    blocks: Sequence[int]

    @property
    def borders(self) -> list[bool]:
        """Returns for each change of group whether a blank line marks it."""
        return [a[1] != b[1] for a, b in pairwise(zip(self.groups, self.blocks, strict=True)) if a[0] != b[0]]

    @property
    def is_interleaved(self) -> bool:
        return len(self.borders) > len({*self.groups})

    def precedes(self, first: int, second: int) -> bool:
        """Returns whether one group comes before another: here, if that shows, and otherwise by rank."""
        if {first, second} <= {*self.groups} and not (self.is_interleaved or self._joins(first, second)):
            return self.groups.index(first) < self.groups.index(second)
        return first < second

    def company(self, group: int, sample: "Layout", is_usual: bool) -> set[int]:
        """Returns the groups whose block a statement of this group may join. `sample` is another file's layout.

        `is_usual` says whether groups share a block where neither file shows it.
        """
        others = {each for each in self.groups if each >= 0}
        mixed = {each for each in others for other in others - {each} if self._joins(each, other)}
        if group in self.groups or group < 0 or (len(others) > 1 and not mixed):
            return {group}
        shown = others & {*sample.groups} if group in sample.groups else set()
        return {each for each in shown if sample._joins(group, each)} if shown else others if is_usual else mixed

    def best_blocks(self, scores: Mapping[int, tuple[int, bool]]) -> set[int]:
        """Returns the blocks of the statements that have the best score."""
        most = max(scores.values())
        return {self.blocks[at] for at, score in scores.items() if score == most}

    def _joins(self, first: int, second: int) -> bool:
        pairs = {*zip(self.groups, self.blocks, strict=True)}
        return any((second, block) in pairs for group, block in pairs if group == first)
