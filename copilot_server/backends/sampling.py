"""Chooses a token from one row of logits."""

import math
from collections.abc import Sequence

import numpy as np

from copilot_server.backends.base import Job, Logits, Token, TokenIds
from copilot_server.request import REPETITION_WINDOW

# Under this, dividing by the temperature only overflows on the way to the same token.
_GREEDY_BELOW = 1e-4
# Tokens this far below the best, in nats, have a chance of under one in ten million together, and are slow to weigh.
_NEGLIGIBLE_NATS = 30
# The few likeliest are nearly always this near the best, and sorting so many is quicker than partitioning them all.
_NEAR_NATS, _MAX_NEAR_TOKENS = 12, 2000
_BLOCK_TOKENS = 512


class Sampler:
    """Tracks one choice of a job: its output so far and its random numbers."""

    def __init__(self, job: Job, choice: int) -> None:
        self.job = job
        self.choice = choice
        self.generated: list[int] = []
        seed = job.sampling.seed
        self._random = np.random.default_rng(None if seed is None else (seed % 2**64, choice))
        self._end_tokens = np.fromiter(job.end_tokens, np.intp)

    def sample(self, logits: Logits) -> Token:
        """Chooses and records the next token, which may be an end token. `logits` is left as it was."""
        sampling, constraint = self.job.sampling, self.job.constraint
        allowed = constraint.allowed(self.generated) if constraint else None
        scores = self._adjusted(logits)
        if allowed is not None:
            logits, scores = logits[allowed], scores[allowed]
        best = int(scores.argmax())
        peak = float(logits[best] if scores is logits else logits.max())
        normaliser = _log_sum_exp(logits, peak)
        if not math.isfinite(normaliser):
            raise FloatingPointError("the model gave logits that are not numbers")

        def scored(index: int) -> tuple[int, float]:
            return int(index if allowed is None else allowed[index]), float(logits[index]) - normaliser

        token, logprob = scored(best if sampling.temperature < _GREEDY_BELOW else self._draw(scores))
        alternatives = tuple(map(scored, _largest(logits, peak, sampling.logprobs))) if sampling.logprobs else ()
        self.generated.append(token)
        return Token(self.job, self.choice, token, logprob, alternatives)

    def _adjusted(self, logits: Logits) -> Logits:
        sampling = self.job.sampling
        must_go_on = sampling.ignore_eos or len(self.generated) < sampling.min_tokens
        counts_output = self.generated and (sampling.frequency_penalty or sampling.presence_penalty)
        if not (must_go_on or counts_output or sampling.repetition_penalty != 1):
            return logits
        scores = logits.copy()
        if sampling.repetition_penalty != 1:
            seen = np.unique(self._recent())
            penalty = sampling.repetition_penalty
            scores[seen] *= np.where(scores[seen] > 0, 1 / penalty, penalty)
        if counts_output:
            seen, counts = np.unique(self.generated, return_counts=True)
            scores[seen] -= counts * sampling.frequency_penalty + sampling.presence_penalty
        if must_go_on:
            scores[self._end_tokens] = -np.inf
        return scores

    def _recent(self) -> Sequence[int]:
        return [*self.job.prompt[-REPETITION_WINDOW:], *self.generated][-REPETITION_WINDOW:]

    def _draw(self, scores: Logits) -> int:
        """Draws a rank and then finds its token: sorting scores is many times quicker than sorting tokens by score."""
        sampling = self.job.sampling
        if not (sampling.top_k or sampling.min_p or sampling.top_p < 1):
            return self._draw_from_all(scores)
        # Lowest first, so that small weights are not lost in a 32-bit total.
        ranked = np.sort(scores)[-sampling.top_k :]
        ranked = ranked[ranked.searchsorted(ranked[-1] - _NEGLIGIBLE_NATS * sampling.temperature) :]
        weights = ranked - ranked[-1]
        weights /= sampling.temperature
        np.exp(weights, out=weights)
        under_min_p = weights.searchsorted(np.float32(sampling.min_p))  # the likeliest token has weight 1
        totals = weights.cumsum(out=weights)
        # The best token is left out of both searches, so it is always kept.
        dropped = max(under_min_p, totals[:-1].searchsorted(totals[-1] * (1 - sampling.top_p), "right"))
        kept_weight = totals[-1] - (totals[dropped - 1] if dropped else 0)
        rank = max(dropped, totals[:-1].searchsorted(totals[-1] - kept_weight * self._random.random(), "right"))
        tied = np.flatnonzero(scores == ranked[rank])
        return int(tied[ranked.searchsorted(ranked[rank], "right") - 1 - rank])

    def _draw_from_all(self, scores: Logits) -> int:
        """Draws a block of tokens and then one of them, which needs no sorting and no running total of them all."""

        def pick(weights: Logits) -> int:
            totals = weights.cumsum(dtype=np.float64)
            return int(totals[:-1].searchsorted(totals[-1] * self._random.random(), "right"))

        weights = scores - scores.max()
        weights /= self.job.sampling.temperature
        np.exp(weights.clip(-2 * _NEGLIGIBLE_NATS, None, out=weights), out=weights)
        start = _BLOCK_TOKENS * pick(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK_TOKENS)))
        return start + pick(weights[start : start + _BLOCK_TOKENS])


def _log_sum_exp(logits: Logits, peak: float) -> float:
    weights = logits - peak
    return peak + math.log(np.exp(weights, out=weights).sum())


def _largest(values: Logits, peak: float, count: int) -> TokenIds:
    """Returns indices of the `count` largest values, largest first."""
    count = min(count, len(values))
    indices = np.flatnonzero(values >= peak - _NEAR_NATS)
    if not count <= len(indices) <= _MAX_NEAR_TOKENS:
        indices = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return indices[np.argsort(-values[indices], kind="stable")[:count]]
