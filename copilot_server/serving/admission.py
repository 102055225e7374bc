"""The bounded queue in front of the pipeline. A request that waits here has cost no more than its parsing."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from copilot_server.completion.sessions import Sessions
from copilot_server.errors import BusyError
from copilot_server.request import CompletionRequest

Shed = Literal["prefetch", "superseded", "stale", "unfair", "refused"]

MAX_SESSIONS = 128  # of one user, with a request open
_MAX_ACTIVE_REQUESTS = 32  # of one user: enough to fill a backend's batch
_MAX_PREFETCHES = 8  # of one user
_STALE_SECONDS = 2


@dataclass(eq=False)
class _Ticket:
    user: str
    session: str | None
    arrived: float = field(default_factory=time.monotonic)
    # True to go ahead, False if nobody wants the answer any more.
    verdict: asyncio.Future[bool | BusyError] = field(default_factory=lambda: asyncio.Future())


class Admission:
    def __init__(self, limit: int, on_shed: Callable[[Shed], None]) -> None:
        self._limit = limit
        self._on_shed = on_shed
        self._active: list[_Ticket] = []
        self._waiting: list[_Ticket] = []  # oldest first
        self._prefetches = Counter[str]()
        self._sessions = Sessions()

    @property
    def running(self) -> int:
        return len(self._active) + self._prefetches.total()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @asynccontextmanager
    async def turn(self, request: CompletionRequest) -> AsyncIterator[bool]:
        """Holds a place, and gives whether the request is still worth answering.

        It raises BusyError if it is and cannot be.
        """
        async with self._spare_turn(request.user) if request.prefetch else self._own_turn(request) as admitted:
            yield admitted

    @asynccontextmanager
    async def _spare_turn(self, user: str) -> AsyncIterator[bool]:
        """Holds a place for a prefetch, which never waits and takes no typed request's place."""
        if self._waiting or 2 * self.running >= self._limit or self._prefetches[user] >= _MAX_PREFETCHES:
            self._on_shed("prefetch")
            yield False
            return
        self._prefetches[user] += 1
        try:
            yield True
        finally:
            self._prefetches -= Counter([user])

    @asynccontextmanager
    async def _own_turn(self, request: CompletionRequest) -> AsyncIterator[bool]:
        ticket = _Ticket(request.user, request.session)
        self._sessions.supersede(request)
        self._make_room(ticket)
        self._waiting.append(ticket)
        try:
            self._admit_next(ticket.user)
            with self._sessions.holding(request, lambda: self._drop(ticket)):
                verdict = await ticket.verdict
            if isinstance(verdict, BusyError):
                raise verdict
            yield verdict
        finally:
            for tickets in (self._active, self._waiting):
                if ticket in tickets:
                    tickets.remove(ticket)
            self._admit_next(ticket.user)

    def _admit_next(self, user: str) -> None:
        room = _MAX_ACTIVE_REQUESTS - sum(ticket.user == user for ticket in self._active)
        for ticket in [ticket for ticket in self._waiting if ticket.user == user][:room]:
            self._active.append(ticket)
            self._decide(ticket, True)

    def _drop(self, ticket: _Ticket) -> None:
        if ticket in self._waiting:
            self._on_shed("superseded")
            self._decide(ticket, False)

    def _make_room(self, new: _Ticket) -> None:
        """Makes room in the queue.

        The session's running request does not count, since the pipeline is about to end it.
        """
        tickets = (*self._active, *self._waiting)
        others = [t for t in tickets if new.session is None or (t.user, t.session) != (new.user, new.session)]
        own = [ticket for ticket in others if ticket.user == new.user]
        if new.session is not None and len({ticket.session for ticket in own} - {None}) >= MAX_SESSIONS:
            self._on_shed("refused")
            raise BusyError(f"the server is busy with {MAX_SESSIONS} of your sessions, the most at one time")
        if len(others) >= self._limit:
            self._shed_for(new, Counter(ticket.user for ticket in others))

    def _shed_for(self, new: _Ticket, held: Counter[str]) -> None:
        """Drops a waiting request for a new one.

        The user who holds most gives up their oldest. A user's first request always gets in.
        """
        busy = BusyError(f"the server is busy: its queue of {self._limit} requests is full")
        heavier = [ticket for ticket in self._waiting if held[ticket.user] > held[new.user] + 1]
        stale = [t for t in self._waiting if t.user == new.user and new.arrived - t.arrived > _STALE_SECONDS]
        if heavier:
            self._on_shed("unfair")
            self._decide(max(heavier, key=lambda ticket: held[ticket.user]), busy)
        elif stale:
            self._on_shed("stale")
            self._decide(stale[0], busy)
        elif held[new.user]:
            self._on_shed("refused")
            raise busy

    def _decide(self, ticket: _Ticket, verdict: bool | BusyError) -> None:
        self._waiting.remove(ticket)
        if not ticket.verdict.cancelled():  # its client has left, and its task is about to tidy up
            ticket.verdict.set_result(verdict)
