"""Defines the contract between the engine and a backend."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from copilot_server.request import Sampling, Usage
from copilot_server.settings import BackendName

Logits = NDArray[np.float32]
TokenIds = NDArray[np.intp]


class Constraint(Protocol):
    def allowed(self, generated: Sequence[int]) -> TokenIds | None:
        """Returns the tokens that may follow a choice's output so far. Once None, for any token, it stays None."""


@dataclass(eq=False)
class Job:
    """Describes one prompt and its `sampling.n` choices. Jobs compare by identity.

    The prompt is not empty, and with `max_tokens` it fits the context. With `max_tokens` 0 the prompt is only
    computed into the cache. The backend keeps the cached, drafted and accepted counts in `usage` current,
    since most jobs end by `cancel`; the engine owns the other fields of `usage`.
    """

    prompt: Sequence[int]
    sampling: Sampling
    end_tokens: frozenset[int]  # never chosen before `min_tokens`, nor at all with `ignore_eos`
    constraint: Constraint | None = None
    owner: str = ""  # a backend that `isolates` reuses nothing that it computed for another owner
    editor: Hashable | None = None  # equal for jobs whose prompts are likely to start alike
    background: bool = False  # a backend on which jobs slow each other pauses this one for the others
    interrupted: Callable[[], bool] = lambda: False  # other work has arrived: a background pass may be given up
    likely_last: frozenset[int] = frozenset()  # the caller will probably cancel after these: do not draft beyond
    checkpoints: tuple[int, ...] = ()  # lengths of the prompt's start that later prompts will probably share
    lasting: bool = False  # many later prompts will start with part of this one, so it should outlive them
    old_text: Sequence[int] = ()  # what its one choice rewrites, and will mostly repeat: the best of drafts
    usage: Usage = field(default_factory=Usage)
    passes: int = 0  # forward passes that it has taken part in, where the backend runs them itself
    prefilled: int = 0  # how far into the prompt a backend that knows has come

    @property
    def max_cache_tokens(self) -> int:
        """Returns how much of the cache it can come to hold."""
        return len(self.prompt) + self.sampling.n * self.sampling.max_tokens

    def after(self, tokens: Sequence[int]) -> "Job":
        """Returns the job that goes on from these tokens of its one choice. They must have met its constraint."""
        sampling, count = self.sampling, len(tokens)
        left = replace(sampling, max_tokens=sampling.max_tokens - count, min_tokens=max(0, sampling.min_tokens - count))
        constraint = None if count else self.constraint
        return replace(self, prompt=[*self.prompt, *tokens], sampling=left, constraint=constraint, prefilled=0)


@dataclass(frozen=True)
class Token:
    """Reports one chosen token.

    `logprob` is the model's own, before penalties and temperature, renormalised over what a constraint allows.
    """

    job: Job
    choice: int
    id: int
    logprob: float
    alternatives: tuple[tuple[int, float], ...] = ()  # the `sampling.logprobs` likeliest, best first


@dataclass(frozen=True)
class Ended:
    """Reports a choice's last event. An end token gives "stop" and is not reported as a `Token`."""

    job: Job
    choice: int
    reason: Literal["stop", "length"]


@dataclass(frozen=True)
class Failed:
    """Reports the last event of a whole job that could not be computed. Other jobs go on, and no reset is needed."""

    job: Job
    reason: str  # told to the client, so it quotes no prompt and no key


Event = Token | Ended | Failed


@dataclass(frozen=True)
class BackendInfo:
    name: BackendName
    device: str  # for people: "CPU, 4 threads"
    on_gpu: bool
    context_size: int
    cache_size: int  # tokens in the pool that all jobs share
    speculation: Literal["n-gram", "draft model", "off"]
    prefill_speed: float | None = None  # tokens a second, where that is slow enough to matter
    isolates: bool = False  # whether owners' caches are apart, so that `cached_tokens` says nothing of another's prompt
    keeps_logits: bool = False  # whether a job that was done before needs no pass, so that working ahead pays
    keeps_one_prompt: bool = False  # whether a new prompt always replaces the last in the cache
    rewinds: bool = True  # whether any start of a cached prompt is reused, or only its job's `checkpoints`
    # From any thread: how long a start of this owner's prompt is in the cache. Needed where there is a `prefill_speed`.
    cached: Callable[[str, Sequence[int]], int] = lambda owner, tokens: 0
    outage: Callable[[], str | None] = lambda: None  # from any thread: why no job can run just now


class Backend(Protocol):
    """Computes jobs. It is made, used and closed on one thread."""

    info: BackendInfo

    def has_room(self, job: Job) -> bool:
        """Returns whether `job` could start now. Always true while nothing runs."""

    def submit(self, job: Job) -> None:
        """Starts a job for which there is room."""

    def step(self) -> list[Event]:
        """Does one short round of work, or wait briefly for it. After an exception the caller must `reset`."""

    def cancel(self, job: Job, choice: int | None = None) -> None:
        """Ends one choice or all, with no further event, keeping what was computed. Harmless if already ended."""

    def reset(self) -> None:
        """Drops every job and all cached state."""

    def close(self) -> None:
        """Frees the device."""
