"""Defines the contract between the scheduler and a runtime that computes in this process."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

from copilot_server.backends.base import Logits


@dataclass(frozen=True)
class TokenSpan:
    """Describes tokens to add to the end of one sequence, and for how many of the last of them logits are wanted."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: int


class CacheFullError(Exception):
    """Means that nothing was computed, and that some sequence must be freed first."""


class InterruptedPassError(Exception):
    """Means that the pass was given up, and the cache is as it was before."""


class Runner(Protocol):
    """Runs a model with a key-value cache of numbered sequences."""

    sequences: int
    batch: int  # the most tokens in one pass
    vocabulary_size: int
    rewinds: bool  # whether a sequence can be cut short, which one with recurrent layers cannot
    # Where `share` copies: the tokens that all sequences together should stay within. The caller sees to that.
    token_budget: int | None

    def decode(self, spans: Sequence[TokenSpan], interrupted: Callable[[], bool] | None = None) -> list[Logits]:
        """Runs one pass, and returns each span's rows of logits, which the next pass may overwrite.

        `interrupted` is asked now and then, from any thread, whether to give the pass up.
        """

    def truncate(self, sequence: int, length: int) -> None:
        """Drops a sequence's last tokens. Unless the runner `rewinds`, only all of them."""

    def share(self, source: int, target: int, length: int) -> None:
        """Lets the empty sequence `target` start as `source` does. Unless the runner `rewinds`, with all of it."""

    def clear(self) -> None:
        """Empties every sequence."""

    def close(self) -> None:
        """Frees the cache and the weights."""


def rows_by_span(rows: Logits, spans: Sequence[TokenSpan]) -> list[Logits]:
    """Divides a pass's logits among its spans."""
    ends = accumulate(span.outputs for span in spans)
    return [rows[end - span.outputs : end] for span, end in zip(spans, ends, strict=True)]


def time_pass(runner: Runner, rows: int, outputs: int | None = None) -> float:
    """Returns the seconds for a pass of `rows` tokens, while nothing is cached. By default each has logits."""
    started = time.perf_counter()
    runner.decode([TokenSpan(0, 0, [row % runner.vocabulary_size for row in range(rows)], outputs or rows)])
    seconds = time.perf_counter() - started
    runner.truncate(0, 0)
    return seconds
