"""The backend contract on the engine's thread, over choices that run on the network's."""

import logging
import queue
from concurrent.futures import Future

from copilot_server.backends.base import BackendInfo, Ended, Event, Failed, Job
from copilot_server.backends.remote.io_thread import IoThread
from copilot_server.backends.remote.pool import Pool
from copilot_server.backends.remote.sequence import RemoteSequence
from copilot_server.errors import log_fault
from copilot_server.vocabulary import Vocabulary

log = logging.getLogger(__name__)

# An event ends the wait at once. Only `interrupted` has to be polled.
_POLL_SECONDS, _POLLS = 0.002, 25


class RemoteBackend:
    def __init__(self, info: BackendInfo, network: IoThread, pool: Pool, vocabulary: Vocabulary) -> None:
        self.info = info
        self.cache_block = max(replica.server.cache_block for replica in pool.up)
        self._network = network
        self._pool = pool
        self._vocabulary = vocabulary
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._running: dict[Job, dict[int, Future[None]]] = {}

    @property
    def cache_advice(self) -> str | None:
        """Returns what to do about replicas that have never said how much of a prompt was cached."""
        return next(filter(None, (replica.server.cache_advice for replica in self._pool.up)), None)

    def has_room(self, job: Job) -> bool:
        """Returns whether a replica can start the job.

        What none can start waits in the engine's queue, which is fair and drops stale work.

        Background jobs give way at their replica, so they take no room from a typed one. In an outage there is always
        room: a job then fails at once.
        """
        slots = sum(replica.capacity.slots for replica in self._pool.up)
        busy = sum(len(choices) for other, choices in self._running.items() if job.background or not other.background)
        return not slots or busy < slots

    def submit(self, job: Job) -> None:
        self._running[job] = {index: self._network.start(self._run(job, index)) for index in range(job.sampling.n)}

    def step(self) -> list[Event]:
        arrived = self._wait()
        arrived += [self._events.get() for _ in range(self._events.qsize())]
        return [event for event in arrived if self._is_news(event)]

    def cancel(self, job: Job, choice: int | None = None) -> None:
        choices = self._running.get(job, {})
        for index in [index for index in choices if choice in (None, index)]:
            choices.pop(index).cancel()
        if not choices:
            self._running.pop(job, None)

    def reset(self) -> None:
        for job in list(self._running):
            self.cancel(job)
        self._network.start(self._forget()).result()

    def close(self) -> None:
        self._running.clear()
        self._network.close()

    def _wait(self) -> list[Event]:
        for _ in range(_POLLS):
            if not self._running or any(job.interrupted() for job in self._running):
                break
            try:
                return [self._events.get(timeout=_POLL_SECONDS)]
            except queue.Empty:
                continue
        return []

    def _is_news(self, event: Event) -> bool:
        """Events that were on their way when their choice ended are not."""
        choices = self._running.get(event.job, {})
        if isinstance(event, Failed):
            running = bool(choices)
            self.cancel(event.job)
            return running
        running = event.choice in choices
        if isinstance(event, Ended):
            self.cancel(event.job, event.choice)
        return running

    async def _run(self, job: Job, index: int) -> None:
        try:
            await RemoteSequence(job, index, self._pool, self._vocabulary, self._events.put).run()
        except Exception as error:
            log_fault(log, "a remote job failed", error)
            self._events.put(Failed(job, f"the remote backend failed on this request ({type(error).__name__})"))

    async def _forget(self) -> None:
        self._pool.forget()
