"""One choice of a job: everything about it that must outlive the library's own job."""

from collections import deque
from collections.abc import Iterable
from itertools import cycle, islice, takewhile
from typing import Literal

from copilot_server.backends.base import Ended, Event, Job, Logits
from copilot_server.backends.sampling import Sampler

# Fills a row whose draft is shorter than its neighbours', since a pass is rectangular.
PADDING = 0
_MATCH_LENGTHS = (8, 4, 3, 2)


class Choice:
    def __init__(self, job: Job, index: int, vocabulary_size: int) -> None:
        self.job = job
        self.index = index
        self.ended = False
        self.events: list[Event] = []
        self._vocabulary_size = vocabulary_size
        self._sampler = Sampler(job, index)
        self._draft: deque[int] = deque()
        # One character a token, so that `str.rfind` does the n-gram search.
        self._history = "".join(map(chr, job.prompt))

    @property
    def tokens(self) -> list[int]:
        return [*self.job.prompt, *self._sampler.generated]

    @property
    def remaining(self) -> int:
        return self.job.sampling.max_tokens - len(self._sampler.generated)

    def look_up(self, length: int) -> Iterable[int]:
        """What followed the last time the history ended as it does now."""
        history = self._history
        for matched in _MATCH_LENGTHS:
            start = history.rfind(history[-matched:], 0, -1)
            if start >= 0:
                # A continuation that runs into the present is a loop, and goes round again.
                return map(ord, islice(cycle(history[start + matched :]), length))
        return ()

    def adopt(self, proposal: Iterable[int]) -> list[int]:
        """Take the part of a draft that is worth checking in the next pass."""
        job = self.job

        def leads_on(token: int) -> bool:
            return token < self._vocabulary_size and token not in job.likely_last and token not in job.end_tokens

        self._draft = deque(islice(takewhile(leads_on, proposal), max(0, self.remaining - 1)))
        job.usage.drafted_tokens += len(self._draft)
        return list(self._draft)

    def choose(self, logits: Logits) -> int:
        """The library's sampler: called for each position of a pass until the answer differs from the draft."""
        drafted = self._draft.popleft() if self._draft else None
        if self.ended or not self.remaining:
            self._end("length")
            # Rejecting the rest of the draft makes the library roll its pages back, which ending its job does not.
            return min({PADDING + 1, PADDING + 2} - {drafted})
        # Rows beyond the vocabulary only pad the output layer.
        token = self._sampler.sample(logits[: self._vocabulary_size])
        if token.id in self.job.end_tokens:
            self._end("stop")
            return token.id
        self.job.usage.accepted_tokens += token.id == drafted
        self._history += chr(token.id)
        self.events.append(token)
        if not self.remaining:
            self._end("length")
        return token.id

    def _end(self, reason: Literal["stop", "length"]) -> None:
        if not self.ended:
            self.ended = True
            self.events.append(Ended(self.job, self.index, reason))
