"""Drafts for a rewrite. Most of it repeats the old text, so they follow that, and find their place after a change."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from copilot_server.backends.base import Job
from copilot_server.backends.drafting import Draft, DraftAcceptRate, PassCosts, worth_checking

# The chance that the old text goes on, by how many of its tokens have matched. Only a start: acceptance is tracked.
_CHANCE_BY_MATCH = (0.0, 0.4, 0.6, 0.75, 0.85, 0.9, 0.93, 0.95, 0.985)
_IN_STEP = len(_CHANCE_BY_MATCH) - 1  # a shorter match may be a common phrase, with the text before it yet to come
_MEMORY_TOKENS = 1000  # a miss comes once in a hundred tokens or so, and must not be taken for a trend


class _OldTextPosition:
    """Tracks where in the old text a job's output has come to. Both are held as one character a token, for `find`."""

    def __init__(self, old_text: Sequence[int]) -> None:
        self._old = "".join(map(chr, old_text))
        self._output = ""
        self._passed = 0
        self.at = 0
        self.matched = _IN_STEP

    def follow(self, output: Sequence[int]) -> None:
        for token in map(chr, output[len(self._output) :]):
            self._output += token
            if self.matched == _IN_STEP and self._old.startswith(token, self.at):
                self.at += 1
            else:
                self.at, self.matched = self._resynchronised()
            if self.matched == _IN_STEP:
                self._passed = self.at

    def _resynchronised(self) -> tuple[int, int]:
        """Returns the end and the length of the longest end of the output that the old text has, ahead if it can be."""
        for length in range(min(self.matched + 1, _IN_STEP, len(self._output)), 0, -1):
            end, ahead = self._output[-length:], max(0, self._passed - length + 1)
            if (start := self._old.find(end, ahead)) >= 0 or (start := self._old.rfind(end)) >= 0:
                return start + length, length
        return self.at, 0


class OldTextDrafter:
    """Drafts for jobs that have an `old_text`."""

    def __init__(self, costs: PassCosts | None) -> None:
        """Makes the drafter. Without `costs` it always drafts."""
        self._costs = costs
        self._places = WeakKeyDictionary[Job, _OldTextPosition]()
        self.acceptance = DraftAcceptRate(_CHANCE_BY_MATCH.__getitem__, _MEMORY_TOKENS)

    def propose(self, job: Job, tokens: list[int], rows: int, limit: int) -> Draft:
        place = self._places.get(job) or self._places.setdefault(job, _OldTextPosition(job.old_text))
        place.follow(tokens[len(job.prompt) :])
        expected = job.old_text[place.at : place.at + limit + 1] if place.matched else ()
        guesses = [(token, min(place.matched + n, _IN_STEP)) for n, token in enumerate(expected)]
        return worth_checking(job, guesses, limit, rows, self.acceptance, self._costs)
