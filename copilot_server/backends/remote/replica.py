"""One server: whether it is fit for work, and who is using it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from copilot_server.backends.remote.client import (
    ReplicaClient,
    ReplicaConfigError,
    ReplicaError,
    ReplicaTimeoutError,
    parsing_reply,
)
from copilot_server.backends.remote.discovery import TokenSample, identify, shown
from copilot_server.backends.remote.server_api import Capacity, RemoteRequest, ServerApi
from copilot_server.errors import frames_of, log_fault
from copilot_server.request import Sampling

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 1.0
CHECK_TIMEOUT_SECONDS = 5.0


@dataclass
class Requirements:
    """What a replica must offer. The last three are settled by those that answer at start-up."""

    model: str | None
    tokens: TokenSample
    names: frozenset[str] = frozenset()
    context: int = 0
    isolation: bool = False


class PreemptedError(Exception):
    """A turn was cut short, for typed work or because the replica went down."""


class Replica:
    server: ServerApi  # both are known once it has been up
    capacity: Capacity

    def __init__(self, client: ReplicaClient, requirements: Requirements) -> None:
        self.name = client.name
        self.problem: ReplicaError | None = ReplicaError("has not been asked yet")
        self.skip_cache = False  # its next request is to reuse nothing
        self._client = client
        self._requirements = requirements
        self._weights: object = None
        self._doubted = asyncio.Event()
        self._changed = asyncio.Event()
        self._typed: list[asyncio.Timeout] = []
        self._background: list[asyncio.Timeout] = []

    @property
    def up(self) -> bool:
        return self.problem is None

    @property
    def load(self) -> float:
        """Returns the number of typed choices for each slot."""
        return len(self._typed) / self.capacity.slots

    @asynccontextmanager
    async def turn(self, *, background: bool) -> AsyncIterator[ServerApi]:
        """Holds a place around a choice's requests. Background work runs only where it slows no typed work."""
        while background and self.up and self._spare() < 1:
            self._changed.clear()
            await self._changed.wait()
        if not self.up:
            raise PreemptedError
        turns = self._background if background else self._typed
        try:
            # A timeout that never expires by itself: it lets another task interrupt this block and nothing else.
            async with asyncio.timeout(None) as turn:
                turns.append(turn)
                _interrupt(self._background[max(0, self.server.free_concurrency - len(self._typed)) :])
                try:
                    yield self.server
                finally:
                    turns.remove(turn)
                    self._changed.set()
        except TimeoutError:
            raise PreemptedError from None

    def report(self, fault: ReplicaError) -> None:
        """Notes a failure. One failure may be the request's doing, so it mostly only brings on a thorough check."""
        if fault.__cause__:
            log_fault(log, f"the replica at {self.name} {fault}", fault.__cause__)
        if isinstance(fault, ReplicaTimeoutError):
            self._go_down(fault)
        self._doubted.set()

    async def watch(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_INTERVAL_SECONDS):
                    await self._doubted.wait()
            was_up = self.up
            await self.check()
            if self.up and not was_up:
                log.warning("the replica at %s is up", self.name)

    async def check(self, *, quietly: bool = False) -> None:
        doubted = self._doubted.is_set()
        self._doubted.clear()
        try:
            with parsing_reply():
                server = await self._ask_health()
                if self.up and server.identity != self.server.identity:
                    self._go_down(ReplicaError("has been restarted with other settings"))
                if doubted or not self.up:
                    await self._examine(server)
        except ReplicaError as fault:
            self._go_down(fault, quietly=quietly)
        except Exception as error:  # the watch must go on
            log_fault(log, "a health check failed", error)
            self._go_down(ReplicaError(f"could not be checked ({type(error).__name__})"))

    async def _ask_health(self) -> ServerApi:
        try:
            async with asyncio.timeout(seconds := CHECK_TIMEOUT_SECONDS):
                server = await identify(self._client, self._requirements.model)
            async with asyncio.timeout(seconds := seconds + server.health_seconds):
                await server.check_health()
        except TimeoutError:
            raise ReplicaError(f"did not answer a health check in {seconds:g} s") from None
        return server

    async def _examine(self, server: ServerApi) -> None:
        """Ends with real work, since a server's health route can outlive its model."""
        capacity, sample = await server.capacity(), self._requirements.tokens
        await sample.check(server)
        self._check_requirements(server, capacity)
        ask = RemoteRequest(sample.words[:1], Sampling(), seed=0, salt="check")
        await server.find_limits(ask)
        await server.among(ask, sample.words[:3])
        if not self.up:
            self.server, self.capacity, self._weights = server, capacity, server.weights
            self.problem = None

    def _check_requirements(self, server: ServerApi, capacity: Capacity) -> None:
        requirements, remedy = self._requirements, "restore it, or load the model here again"
        if (requirements.names and server.model not in requirements.names) or self._weights not in (
            None,
            server.weights,
        ):
            raise ReplicaConfigError(f"now serves another model, {shown(server.model)}; {remedy}")
        if capacity.context < requirements.context:
            raise ReplicaConfigError(
                f"has a context of {capacity.context} tokens, under the {requirements.context} in use; {remedy}"
            )
        if requirements.isolation and not server.salts:
            raise ReplicaConfigError(
                f"is a {server.title}, which cannot keep users' caches apart as the others do; {remedy}"
            )
        if min(capacity.context, capacity.slots) < 1:
            raise ReplicaConfigError("has no model loaded")

    def _go_down(self, fault: ReplicaError, *, quietly: bool = False) -> None:
        earlier, self.problem = self.problem, fault
        if not quietly and str(fault) != str(earlier):
            cause = f": {frames_of(fault.__cause__)}" if fault.__cause__ else ""
            log.warning("the replica at %s %s%s", self.name, fault, cause)
        _interrupt([*self._typed, *self._background])
        self._changed.set()

    def _spare(self) -> int:
        return self.server.free_concurrency - len(self._typed) - len(self._background)


def _interrupt(turns: list[asyncio.Timeout]) -> None:
    for turn in turns:
        if not turn.expired():
            turn.reschedule(0)
