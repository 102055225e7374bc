"""Driving a backend as the engine does, and comparing what it writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from copilot_server.backends.base import Backend, Ended, Event, Failed, Job, Token

# Kernels round differently for each shape of batch, and quantised ones by this much in a log-probability.
TOLERANCE = 0.35
_MAX_SILENT_STEPS = 10_000


class ContractViolation(Exception):
    """A backend did not keep the contract."""


def require(condition: object, violation: str) -> None:
    if not condition:
        raise ContractViolation(violation)


@dataclass
class SampledChoice:
    """One choice."""

    tokens: list[Token] = field(default_factory=list)
    reason: str | None = None

    @property
    def ids(self) -> list[int]:
        return [token.id for token in self.tokens]


class Run:
    """A set of jobs that are submitted in order as there is room for them."""

    def __init__(self, backend: Backend, *jobs: Job) -> None:
        self._backend = backend
        self._waiting: list[Job] = []
        self._silent_steps = 0
        self.outputs: dict[Job, list[SampledChoice]] = {}
        for job in jobs:
            self.add(job)

    def add(self, job: Job) -> None:
        self._waiting.append(job)
        self.outputs[job] = [SampledChoice() for _ in range(job.sampling.n)]

    @property
    def finished(self) -> bool:
        return all(output.reason for outputs in self.outputs.values() for output in outputs)

    def step(self) -> None:
        while self._waiting and self._backend.has_room(self._waiting[0]):
            self._backend.submit(self._waiting.pop(0))
        events = self._backend.step()
        self._silent_steps = 0 if events else self._silent_steps + 1
        require(self._silent_steps < _MAX_SILENT_STEPS, "a job never ended")
        self._record(events)

    def finish(self) -> dict[Job, list[SampledChoice]]:
        while not self.finished:
            self.step()
        return self.outputs

    def cancel(self, job: Job, choice: int | None = None) -> None:
        if job in self._waiting:
            self._waiting.remove(job)
            choice = None
        self._backend.cancel(job, choice)
        for index, output in enumerate(self.outputs[job]):
            if choice in (None, index):
                output.reason = output.reason or "cancelled"

    def _record(self, events: Iterable[Event]) -> None:
        for event in events:
            require(event.job in self.outputs, "an event came for a job that was over")
            if isinstance(event, Failed):
                raise ContractViolation(f"a job failed: {event.reason}")
            output = self.outputs[event.job][event.choice]
            require(not output.reason, "an event came for a choice that was over")
            if isinstance(event, Ended):
                output.reason = event.reason
            else:
                output.tokens.append(event)


def generate(backend: Backend, job: Job) -> SampledChoice:
    """Returns the first choice of a job that runs alone."""
    return Run(backend, job).finish()[job][0]


def require_same(got: Sequence[Token], wanted: Sequence[Token], what: str) -> None:
    """Requires equal greedy outputs, which may part only where two tokens are as good as tied.

    Both need alternatives.
    """
    for position, (ours, theirs) in enumerate(zip(got, wanted, strict=False)):
        expected = dict(theirs.alternatives)
        gap = theirs.logprob - expected.get(ours.id, float("-inf"))
        require(gap <= TOLERANCE, f"{what}: token {position} is {ours.id} instead of {theirs.id}")
        drift = abs(ours.logprob - expected[ours.id])
        require(drift <= TOLERANCE, f"{what}: the log-probability of token {position} is off by {drift:.2f}")
        if ours.id != theirs.id:
            return
    require(len(got) == len(wanted), f"{what}: {len(got)} tokens instead of {len(wanted)}")
