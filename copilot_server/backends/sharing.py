"""Lets two models share a device. The more urgent work has it alone, since passes side by side slow each other."""

import time
from enum import IntEnum

from copilot_server.backends.base import Backend, Event, Job, Token

_WAIT_SECONDS = 0.005  # the engine reads its commands in between


class _Urgency(IntEnum):
    IDLE = 0
    PREFETCH = 1
    EDIT = 2
    COMPLETION = 3


class SharedBackend:
    """Wraps a `Backend`, whose passes then wait, or are given up, while the other model has more urgent work."""

    def __init__(self, backend: Backend, sharers: list["SharedBackend"], *, for_edits: bool) -> None:
        """Wraps the backend and adds it to `sharers`.

        Workers of one model have cores of their own, and do not wait for each other.
        """
        self.info = backend.info
        self._backend = backend
        self._for_edits = for_edits
        self._sharers = sharers
        self._choices: frozenset[tuple[Job, int]] = frozenset()  # replaced whole, since other threads read it
        sharers.append(self)

    def has_room(self, job: Job) -> bool:
        return self._backend.has_room(job)

    def submit(self, job: Job) -> None:
        interrupted = job.interrupted
        job.interrupted = lambda: interrupted() or self._must_wait()
        self._choices |= {(job, choice) for choice in range(job.sampling.n)}
        self._backend.submit(job)

    def step(self) -> list[Event]:
        if self._must_wait():
            time.sleep(_WAIT_SECONDS)
            return []
        events = self._backend.step()
        for event in events:
            if not isinstance(event, Token):
                self._forget(event.job, getattr(event, "choice", None))
        return events

    def cancel(self, job: Job, choice: int | None = None) -> None:
        self._forget(job, choice)
        self._backend.cancel(job, choice)

    def reset(self) -> None:
        self._choices = frozenset()
        self._backend.reset()

    def close(self) -> None:
        self._choices = frozenset()
        self._backend.close()

    def _forget(self, job: Job, choice: int | None) -> None:
        self._choices -= {(job, each) for each in range(job.sampling.n) if choice in (None, each)}

    def _must_wait(self) -> bool:
        rivals = (each._urgency() for each in self._sharers if each._for_edits != self._for_edits)
        return max(rivals, default=_Urgency.IDLE) > self._urgency()

    def _urgency(self) -> _Urgency:
        if not (choices := self._choices):
            return _Urgency.IDLE
        if self._for_edits:
            return _Urgency.EDIT
        return _Urgency.PREFETCH if all(job.background for job, _ in choices) else _Urgency.COMPLETION
