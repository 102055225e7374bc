"""Keeps each editor with the worker or replica that holds its cache."""

import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Place = TypeVar("Place")

_MAX_EDITORS = 4096


class Affinity(Generic[Place]):
    def __init__(self, seconds: float) -> None:
        """Starts with no editors. An editor that is silent for `seconds` is placed anew."""
        self._seconds = seconds
        self._homes: dict[Hashable, tuple[Place, float]] = {}  # least recently heard first

    def home(
        self, editor: Hashable, choose: Callable[[Counter[Place]], Place], usable: Callable[[Place], bool] = bool
    ) -> Place:
        """Returns the editor's place.

        If it has no usable one, `choose` picks one from the counts of editors at each.
        """
        now = time.monotonic()
        while self._homes:
            oldest = next(iter(self._homes))
            if len(self._homes) <= _MAX_EDITORS and now - self._homes[oldest][1] < self._seconds:
                break
            del self._homes[oldest]
        known = self._homes.pop(editor, None)
        home = known[0] if known and usable(known[0]) else choose(Counter(place for place, _ in self._homes.values()))
        self._homes[editor] = home, now
        return home
