"""One choice of a job: everything about it that must outlive the library's own job."""

from collections import deque
from typing import Literal

from copilot_server.backends.base import Ended, Event, Job, Logits
from copilot_server.backends.drafting import Draft, DraftAcceptRate
from copilot_server.backends.logits_cache import LogitsCache
from copilot_server.backends.sampling import Sampler

# Fills a row whose draft is shorter than its neighbours', since a pass is rectangular.
PADDING = 0


class ExLlamaSequence:
    def __init__(
        self, job: Job, index: int, vocabulary_size: int, logits: LogitsCache, acceptance: DraftAcceptRate
    ) -> None:
        self.job = job
        self.index = index
        self.tokens = list(job.prompt)  # and the output
        self.ended = False
        self.events: list[Event] = []
        self.vocabulary_size = vocabulary_size
        self._logits = logits
        self._acceptance = acceptance
        self._sampler = Sampler(job, index)
        self._guesses: deque[tuple[int, int]] = deque()
        self._drafted = 0  # how many of the guesses are in the pass

    @property
    def remaining(self) -> int:
        return self.job.sampling.max_tokens - len(self._sampler.generated)

    def recall(self) -> bool:
        """Chooses a token without a pass if its logits are known, and returns whether it did."""
        row = self._logits.get(self.job.owner, self.tokens) if self.remaining else None
        if row is not None:
            self._sample(row)
        return row is not None

    def adopt(self, draft: Draft) -> list[int]:
        """Returns the tokens for the next pass to check."""
        self._guesses, self._drafted = deque(draft.guesses), draft.length
        self.job.usage.drafted_tokens += draft.length
        return draft.tokens

    def choose(self, logits: Logits) -> int:
        """Returns the next token, as the library's sampler.

        It is called for each position of a pass until the answer differs from the draft.
        """
        guess, kind = self._guesses.popleft() if self._guesses else (None, 0)
        drafted, self._drafted = guess if self._drafted else None, max(0, self._drafted - 1)
        row = logits[: self.vocabulary_size]  # the rest only pads the output layer
        if not self.ended:
            self._logits.put(self.job.owner, self.tokens, row)
        if self.ended or not self.remaining:
            self._end("length")
            # Rejecting the rest of the draft makes the library roll its pages back, which ending its job does not.
            return min({PADDING + 1, PADDING + 2} - {drafted})
        token = self._sample(row)
        if guess is not None:
            self._acceptance.record(kind, token == guess)
        if token != guess:
            self._guesses.clear()
        self.job.usage.accepted_tokens += token == drafted
        return token

    def _sample(self, row: Logits) -> int:
        token = self._sampler.sample(row)
        if token.id in self.job.end_tokens:
            self._end("stop")
            return token.id
        self.tokens.append(token.id)
        self.events.append(token)
        if not self.remaining:
            self._end("length")
        return token.id

    def _end(self, reason: Literal["stop", "length"]) -> None:
        if not self.ended:
            self.ended = True
            self.events.append(Ended(self.job, self.index, reason))
