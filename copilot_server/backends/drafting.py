"""Guesses at the next tokens for one pass to check, and reckons how many guesses pay on this machine."""

import statistics
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Protocol

import numpy as np

from copilot_server.backends.base import Job
from copilot_server.tokens import common_length

# The chance that a repeat goes on, by how many tokens have matched. Only a start: acceptance is tracked.
_CHANCE_BY_MATCH = {1: 0.2, 2: 0.35, 3: 0.45, 4: 0.55, 6: 0.65, 8: 0.7, 12: 0.8, 16: 0.85, 32: 0.9}
_MATCHES = tuple(_CHANCE_BY_MATCH)
DRAFT_MODEL_CHANCE = 0.75
# The estimates are noisy, so a draft must promise this many saved passes for each pass that it costs.
_MARGIN = 0.15
_SAMPLES = 7
_MEMORY_TOKENS = 50
_PRIOR_SHARE = 0.08  # of a full memory's weight


class PassCosts:
    """Holds the time of a pass by its number of tokens, in single-token passes. Measured at load, then kept current."""

    def __init__(self, time_pass: Callable[[int], float], max_rows: int) -> None:
        """Measures the costs. `time_pass(rows)` gives the seconds of one pass with logits for so many tokens."""
        sizes = sorted({1, 2, min(4, max_rows), max_rows})
        seconds = [min(time_pass(rows) for _ in range(2)) for rows in sizes]
        self.seconds_at_load = seconds[0]
        measured = np.maximum.accumulate(np.interp(range(1, max_rows + 1), sizes, seconds) / seconds[0])
        self._ratios = {rows: deque([float(ratio)] * 2, _SAMPLES) for rows, ratio in enumerate(measured, start=1)}
        self._singles: deque[float] = deque(maxlen=3)
        self.max_rows = max_rows

    def of(self, rows: int) -> float:
        if rows > self.max_rows:
            return self.of(self.max_rows) * rows / self.max_rows
        return statistics.median(self._ratios[rows])

    def record(self, rows: int, seconds: float) -> None:
        # A long prompt slows every pass, so a pass is compared with the single-token ones just before it.
        if rows == 1:
            self._singles.append(seconds)
        elif rows <= self.max_rows and self._singles:
            self._ratios[rows].append(max(1.0, seconds / statistics.median(self._singles)))

    def best_length(self, rows: int, chances: Sequence[float], drafting: Callable[[int], float] = lambda _: 0) -> int:
        """Returns how many tokens to draft onto a pass of `rows`, given each one's chance once those before it hold."""
        best, best_gain = 0, 0.0
        reach, saved = 1.0, 0.0
        for length, chance in enumerate(chances, start=1):
            reach *= chance
            saved += reach
            gain = saved - (self.of(rows + length) - self.of(rows) + drafting(length)) * (1 + _MARGIN)
            if gain > best_gain:
                best, best_gain = length, gain
        return best


class DraftAcceptRate:
    """Tracks how often guesses of each kind came true lately, starting from a prior."""

    def __init__(self, prior: Callable[[int], float], memory: int = _MEMORY_TOKENS) -> None:
        """Starts with no guesses. `memory` is about how many guesses of a kind count."""
        self._prior = prior
        self._prior_weight = _PRIOR_SHARE * memory
        self._decay = 1 - 1 / memory
        self._hits: defaultdict[int, float] = defaultdict(float)
        self._tries: defaultdict[int, float] = defaultdict(float)

    def chance(self, kind: int) -> float:
        return (self._hits[kind] + self._prior_weight * self._prior(kind)) / (self._tries[kind] + self._prior_weight)

    def record(self, kind: int, hit: bool) -> None:
        self.fade(kind)
        self._hits[kind] += hit
        self._tries[kind] += 1

    def fade(self, kind: int) -> None:
        self._hits[kind] *= self._decay
        self._tries[kind] *= self._decay


@dataclass(frozen=True)
class Draft:
    """Holds guesses with their kinds. The first `length` are worth checking; one more can be scored for nothing."""

    guesses: Sequence[tuple[int, int]] = ()
    length: int = 0

    @property
    def tokens(self) -> list[int]:
        return [token for token, _ in self.guesses[: self.length]]


class Drafter(Protocol):
    acceptance: DraftAcceptRate

    def propose(self, job: Job, tokens: list[int], rows: int, limit: int) -> Draft:
        """Returns up to `limit` tokens to follow `tokens`, for a pass that already has `rows` tokens."""


class NgramDrafter:
    """Expects what followed the longest earlier occurrence of the last tokens."""

    def __init__(self, costs: PassCosts | None) -> None:
        """Makes the drafter. Without `costs` it always drafts."""
        self._costs = costs
        self.acceptance = DraftAcceptRate(_CHANCE_BY_MATCH.__getitem__)
        self._tokens: list[int] = []
        self._text = ""

    def _as_text(self, tokens: list[int]) -> str:
        """Returns the tokens as one character each, for the speed of `rfind`."""
        kept = common_length(self._tokens, tokens)
        self._tokens, self._text = tokens.copy(), self._text[:kept] + "".join(map(chr, tokens[kept:]))
        return self._text

    def propose(self, job: Job, tokens: list[int], rows: int, limit: int) -> Draft:
        text = self._as_text(tokens)
        matched, follows = 0, 0
        for length in _MATCHES:
            start = text.rfind(text[-length:], 0, -1)
            if start < 0:
                break
            matched, follows = length, start + length
        if not matched:
            return Draft()
        period = tokens[follows:]  # a repeat that reaches the present goes round again
        repeat = (period[index % len(period)] for index in range(limit + 1))
        guesses = [(token, _MATCHES[bisect_right(_MATCHES, matched + n) - 1]) for n, token in enumerate(repeat)]
        if not permitted(job, tokens, guesses[0][0]):
            return Draft()
        return worth_checking(job, guesses, limit, rows, self.acceptance, self._costs)


def worth_checking(
    job: Job,
    guesses: Sequence[tuple[int, int]],
    limit: int,
    rows: int,
    acceptance: DraftAcceptRate,
    costs: PassCosts | None,
) -> Draft:
    """Returns as many of the guesses as pay, up to `limit`, in a pass that already has `rows` tokens."""
    useful = list(takewhile(lambda guess: not ends(job, guess[0]), guesses[:limit]))
    chances = [acceptance.chance(kind) for _, kind in useful]
    return Draft(guesses, costs.best_length(rows, chances) if costs else len(useful))


def ends(job: Job, token: int) -> bool:
    """Returns whether the token is a last one, which the pass before it already chooses, so that no draft needs it."""
    return token in job.likely_last or token in job.end_tokens


def permitted(job: Job, tokens: list[int], token: int) -> bool:
    allowed = job.constraint.allowed(tokens[len(job.prompt) :]) if job.constraint else None
    return allowed is None or token in allowed
