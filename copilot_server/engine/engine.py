"""Runs the thread that owns the backend: queue, fair turns, preemption, cancel and recovery."""

import logging
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from functools import partial

from copilot_server.backends.base import Backend, BackendInfo, Ended, Failed, Job, Token
from copilot_server.engine.generation import Generation
from copilot_server.errors import BusyError, UnavailableError, log_fault
from copilot_server.request import Sampling, Usage

log = logging.getLogger(__name__)

_HUNG_SECONDS = 300  # for one round; a GPU's first may compile kernels for minutes
_MAX_FAILED_RESETS = 3
_CLOSED = "the model is being unloaded"
_OVERWRITTEN = "the model's file was overwritten; the next request loads it again"
# Longer than an editor's request decodes, so only bulk work is ever interrupted.
_TIME_SLICE_SECONDS = 3.0


class Engine:
    """Runs generations on a backend. Any thread may `submit`, `cancel` and `close`: they only leave a message."""

    def __init__(self, load: Callable[[], Backend]) -> None:
        """Loads the backend on the engine's thread and waits for it."""
        # Its owner may set these two, which are called on the engine's thread.
        self.on_usage: Callable[[Usage], None] = lambda usage: None
        self.is_overwritten: Callable[[], bool] = lambda: False  # whether the weights have changed under the backend
        self._commands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._closing = threading.Lock()
        self._closed = False
        self._arriving: deque[Generation] = deque()  # submitted, and not yet seen by the engine's thread
        self._waiting: list[Generation] = []
        self._running: dict[Job, Generation] = {}
        self._busy_since: float | None = None
        self._failed_resets = 0  # in a row
        loaded: Future[BackendInfo] = Future()
        self._thread = threading.Thread(target=self._main, args=(load, loaded), name="engine", daemon=True)
        self._thread.start()
        self.info = loaded.result()

    @property
    def broken(self) -> bool:
        """Returns whether only a new process can help: resets do not, or the backend hangs."""
        return self._hangs or self._failed_resets >= _MAX_FAILED_RESETS

    @property
    def waiting(self) -> int:
        """Returns jobs that someone is waiting for, and that the backend has not started."""
        return sum(not generation.job.background for generation in [*self._arriving, *self._waiting])

    @property
    def _hangs(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > _HUNG_SECONDS

    def submit(self, generation: Generation) -> None:
        generation.on_end = self.on_usage
        with self._closing:
            if self._closed:
                generation.fail(UnavailableError(_CLOSED))
            else:
                self._arriving.append(generation)
                self._commands.put(lambda: self._waiting.append(self._arriving.popleft()))

    def cancel(self, generation: Generation) -> None:
        self._commands.put(partial(self._drop, generation))

    def close(self) -> None:
        """Fails what is left, and frees the device unless it hangs."""
        with self._closing:
            self._closed = True
            self._commands.put(None)
        while self._thread.is_alive() and not self._hangs:
            self._thread.join(1)

    def _main(self, load: Callable[[], Backend], loaded: Future[BackendInfo]) -> None:
        try:
            self._backend = load()
        except BaseException as error:
            loaded.set_exception(error)
            return
        loaded.set_result(self._backend.info)
        while True:
            try:
                if not self._drain_commands():
                    break
                self._busy_since = time.monotonic()
                self._check_weights()
                self._admit()
                self._step()
            except Exception as error:
                self._recover(error)
            self._busy_since = None
        self._busy_since = time.monotonic()
        _fail([*self._running.values(), *self._waiting], _CLOSED)
        try:
            self._backend.close()
        except Exception as error:
            log_fault(log, "the backend could not be closed", error)
        del self._backend
        self._busy_since = None

    def _drain_commands(self) -> bool:
        """Carries out every pending command, waiting for one if there is no work. False means close."""
        while not (self._running or self._waiting) or self._has_commands():
            command = self._commands.get()
            if command is None:
                return False
            command()
        return True

    def _has_commands(self) -> bool:
        return not self._commands.empty()

    def _admit(self) -> None:
        if self.broken:
            _fail(self._waiting, "the model has failed; restart the server")
            self._waiting.clear()
        while self._waiting:
            generation = next_to_run(self._waiting, self._running.values())
            while not self._backend.has_room(generation.job):
                other = preemption_victim(generation, self._running.values())
                if not other:
                    return
                self._preempt(other)
            self._waiting.remove(generation)
            self._running[generation.job] = generation
            generation.start()
            generation.job.interrupted = self._has_commands
            self._backend.submit(generation.job)

    def _preempt(self, generation: Generation) -> None:
        self._backend.cancel(generation.job)
        del self._running[generation.job]
        if generation.job.background:
            generation.abandon()
        elif generation.resumable:
            generation.preempt()
            self._waiting.append(generation)
        else:
            generation.fail(BusyError("the server is busy, and this long request had to make room for other users"))

    def _step(self) -> None:
        events = self._backend.step() if self._running else ()
        self._check_weights()
        for event in events:
            generation = self._running.get(event.job)
            if not generation:
                continue
            if isinstance(event, Failed):
                _fail([self._running.pop(event.job)], event.reason)
            else:
                self._deliver(generation, event)

    def _deliver(self, generation: Generation, event: Token | Ended) -> None:
        try:
            is_over = generation.take(event)
        except Exception as error:  # in the request's own rules, so the device and its cache are sound
            self._backend.cancel(event.job)
            self._running.pop(event.job).fail(error)
            return
        if is_over:
            self._backend.cancel(event.job, event.choice)
            if generation.done:
                del self._running[event.job]
                self._failed_resets = 0

    def _check_weights(self) -> None:
        """Fails every job if the model's file has changed.

        Before a pass, which would crash on a truncated file; and after it, since its tokens may be garbage.
        """
        if self.is_overwritten():
            for job in self._running:
                self._backend.cancel(job)
            _fail([*self._running.values(), *self._waiting], _OVERWRITTEN)
            self._running.clear()
            self._waiting.clear()

    def _drop(self, generation: Generation) -> None:
        if generation.job in self._running:
            self._backend.cancel(generation.job)
            del self._running[generation.job]
        elif generation in self._waiting:
            self._waiting.remove(generation)
        else:
            return
        generation.abandon()

    def _recover(self, error: Exception) -> None:
        log_fault(log, "generation failed", error)
        failed = list(self._running.values())
        if not failed and self._waiting:  # the fault came from the next job in line, which would fail for ever
            failed = [next_to_run(self._waiting, ())]
            self._waiting.remove(failed[0])
        self._running.clear()
        if not self.is_overwritten():
            self._reset()
        _fail(failed, f"the model failed on this request ({type(error).__name__})")

    def _reset(self) -> None:
        try:
            self._backend.reset()
            self._failed_resets = 0 if self._works() else self._failed_resets + 1
            self._backend.reset()
        except Exception as error:
            log_fault(log, "the backend could not be reset", error)
            self._failed_resets = _MAX_FAILED_RESETS

    def _works(self) -> bool:
        """Returns whether a test job runs. A prompt that fails a sound device must not end the server."""
        try:
            self._backend.submit(Job([0], Sampling(max_tokens=1), frozenset()))
            while not self._backend.step():
                pass
        except Exception as error:
            log_fault(log, "the backend fails after a reset too", error)
            return False
        return True


def _fail(generations: Iterable[Generation], reason: str) -> None:
    for generation in generations:
        generation.fail(UnavailableError(reason))


def next_to_run(waiting: Sequence[Generation], running: Collection[Generation]) -> Generation:
    """Returns typed work before background work, then that of the user who holds least, then the oldest."""
    held = _held(running)
    return min(waiting, key=lambda generation: (generation.job.background, held[generation.job.owner]))


def preemption_victim(of: Generation, running: Collection[Generation]) -> Generation | None:
    """Returns the running job that should make room, if any should. `running` is oldest first."""
    if of.job.background:
        return None
    newest_first = list(running)[::-1]
    if ahead := next((generation for generation in newest_first if generation.job.background), None):
        return ahead
    jobs = Counter(generation.job.owner for generation in running)
    if jobs[of.job.owner]:
        return None
    held = _held(running)
    candidates = (
        generation
        for generation in newest_first
        if generation.decoding_seconds > _TIME_SLICE_SECONDS
        or (generation.resumable and jobs[generation.job.owner] > 1)
    )
    return max(candidates, key=lambda generation: (generation.resumable, held[generation.job.owner]), default=None)


def _held(running: Collection[Generation]) -> Counter[str]:
    """Returns the tokens of cache that each user holds."""
    held = Counter[str]()
    for job in (generation.job for generation in running):
        held[job.owner] += job.max_cache_tokens
    return held
