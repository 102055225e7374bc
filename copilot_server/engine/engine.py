"""The thread that owns the backend: queue, priority, cancel and recovery."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from copilot_server.backends.base import Backend, BackendInfo, Failed, Job
from copilot_server.engine.generation import Generation
from copilot_server.errors import log_fault

log = logging.getLogger(__name__)


class Engine:
    """`submit`, `cancel` and `close` may be called from any thread; they only leave a message."""

    def __init__(self, load: Callable[[], Backend]) -> None:
        """Load the backend on the engine's thread and wait for it."""
        self._commands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._waiting: list[Generation] = []
        self._running: dict[Job, Generation] = {}
        self.broken = False  # the backend failed and could not be reset
        loaded: Future[BackendInfo] = Future()
        self._thread = threading.Thread(target=self._main, args=(load, loaded), name="engine", daemon=True)
        self._thread.start()
        self.info = loaded.result()

    def submit(self, generation: Generation) -> None:
        self._commands.put(partial(self._waiting.append, generation))

    def cancel(self, generation: Generation) -> None:
        self._commands.put(partial(self._drop, generation))

    def close(self) -> None:
        self._commands.put(None)
        self._thread.join()

    def _main(self, load: Callable[[], Backend], loaded: Future[BackendInfo]) -> None:
        try:
            self._backend = load()
        except BaseException as error:
            loaded.set_exception(error)
            return
        loaded.set_result(self._backend.info)
        while True:
            try:
                if not self._obey():
                    break
                self._admit()
                self._step()
            except Exception as error:
                self._recover(error)
        self._fail([*self._running.values(), *self._waiting], "the server is shutting down")
        self._backend.close()

    def _obey(self) -> bool:
        """Carry out every pending command, waiting for one if there is no work. False means close."""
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
            self._fail(self._waiting, "the model has failed; restart the server")
            self._waiting.clear()
        self._waiting.sort(key=lambda generation: generation.job.background)
        while self._waiting:
            job = self._waiting[0].job
            if self._backend.has_room(job):
                generation = self._running[job] = self._waiting.pop(0)
                generation.start()
                job.interrupted = self._has_commands
                self._backend.submit(job)
            elif not job.background and (shed := [g for g in self._running.values() if g.job.background]):
                self._drop(shed[-1])
            else:
                break

    def _step(self) -> None:
        for event in self._backend.step() if self._running else ():
            generation = self._running.get(event.job)
            if not generation:
                continue
            if isinstance(event, Failed):
                self._running.pop(event.job).fail(event.reason)
            elif generation.take(event):
                self._backend.cancel(event.job, event.choice)
                if generation.done:
                    del self._running[event.job]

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
        self._fail(list(self._running.values()), f"the model failed on this request ({type(error).__name__})")
        if not self._running:  # the fault came from the next job in line, which would fail for ever
            self._fail(self._waiting[:1], f"the model refused this request ({type(error).__name__})")
            del self._waiting[:1]
        self._running.clear()
        try:
            self._backend.reset()
        except Exception as second:
            log_fault(log, "the backend could not be reset", second)
            self.broken = True

    @staticmethod
    def _fail(generations: list[Generation], reason: str) -> None:
        for generation in generations:
            generation.fail(reason)
