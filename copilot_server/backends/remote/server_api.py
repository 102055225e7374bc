"""What the backend needs of a server, whichever it is."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from copilot_server.backends.remote.client import NOT_UNDERSTOOD, ReplicaClient, ReplicaError
from copilot_server.request import Sampling

_IMPOSSIBLE = -9999.0  # as vLLM writes a probability of 0


@dataclass(frozen=True)
class RemoteRequest:
    """One request for one choice. Of `sampling`, only what shapes a single token counts."""

    prompt: Sequence[int]
    sampling: Sampling
    seed: int  # under 2**31
    salt: str
    editor: Hashable | None = None
    skip_cache: bool = False  # reuse nothing, on a server that takes no salt
    length: int = 1
    stops: Sequence[int] = ()  # a server may be told only some of these, and may stop at others
    banned: Sequence[int] = ()


@dataclass(frozen=True)
class SampledToken:
    """A token from a stream. llama-server can leave out its probability, or even which it was."""

    id: int | None
    logprob: float | None = None
    alternatives: tuple[tuple[int, float], ...] = ()
    fragment: bool = False  # all that is known is that it holds part of a character


@dataclass(frozen=True)
class ReplicaChunk:
    tokens: Sequence[SampledToken] = ()
    cached: int | None = None
    prefilled: int = 0
    last: bool = False  # the server has stopped by itself


@dataclass(frozen=True)
class Scores:
    """The candidates for the next token."""

    logprobs: dict[int, float]
    cached: int | None = None

    def __post_init__(self) -> None:
        if not self.logprobs:
            raise ReplicaError(NOT_UNDERSTOOD)


@dataclass(frozen=True)
class Capacity:
    context: int
    slots: int  # requests that run at once
    sources: tuple[str, ...] = ()  # where the model came from: a path on that machine, or a hub name


class ServerApi(ABC):
    """One kind of server's routes. Those that compute raise only `ReplicaError`; the others need `parsing_reply`."""

    title: ClassVar[str]
    salts: ClassVar[bool]  # whether caches can be kept apart, and so left behind
    on_gpu: ClassVar[bool]  # what to assume, since no server says
    cache_block: ClassVar[int]  # a cached prompt is reused in blocks of at most this many tokens
    free_concurrency: ClassVar[int]  # this many requests hardly slow each other
    max_scored_tokens: ClassVar[int]  # `among` takes one quick request for this many tokens
    health_seconds: ClassVar[float] = 0  # how long its health route may wait for the model

    def __init__(self, client: ReplicaClient, card: dict[str, Any], base: dict[str, Any]) -> None:
        """Wraps a server.

        `card` is the model's entry in /v1/models. `base` is the same, or for a LoRA adapter its parent's.
        """
        self.client = client
        self.card = card
        self.base = base
        self.cache_advice: str | None = None  # while it has not said how much was cached: how to make it
        self.model = str(card["id"])

    @property
    def weights(self) -> object:
        """Returns what tells two models of one name apart, as far as the server shows."""
        return self.card.get("root"), self.base.get("root")

    @property
    def identity(self) -> object:
        """Returns what changes when it is restarted with other settings."""
        return self.title, self.model, self.weights, self.base.get("max_model_len")

    async def check_health(self) -> None:
        await self.client.read("/health")

    async def find_limits(self, ask: RemoteRequest) -> None:  # noqa: B027
        """Finds by trying the limits that the server does not state."""

    @abstractmethod
    async def capacity(self) -> Capacity: ...

    @abstractmethod
    async def spell(self, tokens: Sequence[int]) -> str:
        """Returns the text of these tokens, control tokens included."""

    @abstractmethod
    def stream(self, ask: RemoteRequest) -> AsyncGenerator[ReplicaChunk]:
        """Streams a completion. Closing it cancels the request."""

    @abstractmethod
    async def likeliest(self, ask: RemoteRequest) -> Scores:
        """Returns the top of the model's own distribution."""

    @abstractmethod
    async def among(self, ask: RemoteRequest, tokens: Sequence[int]) -> Scores:
        """Returns the likelier of `tokens`, scored up to a constant.

        If they are too many to ask for, the first ones count.
        """


def scored(token: Any, logprob: Any) -> tuple[int, float]:
    """Returns a checked pair from a reply. JSON has no minus infinity, so servers write null or a huge number."""
    if type(token) is not int or not 0 <= token < 2**22 or math.isnan(logprob or 0):
        raise ValueError
    return token, _IMPOSSIBLE if logprob is None else min(0.0, max(_IMPOSSIBLE, float(logprob)))


def best(pairs: Iterable[tuple[int, float]], count: int | None) -> tuple[tuple[int, float], ...]:
    return tuple(sorted(pairs, key=lambda pair: -pair[1])[: count or 0])
