"""One thread owns an editor's indexes, so that no keystroke waits for a disk or a parser."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class IndexThread:
    """Runs calls in order on one thread, each before the next step of any chore."""

    def __init__(self) -> None:
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._chores: deque[tuple[Iterator[None], Future[None]]] = deque()
        self._pauses = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="context", daemon=True).start()

    def call(self, function: Callable[[], T]) -> Future[T]:
        result: Future[T] = Future()
        with self._changed:
            self._calls.append((function, result))
            self._changed.notify()
        return result

    def chore(self, steps: Iterator[None]) -> Future[None]:
        """Adds a chore, which goes before the older ones. Cancelling the future ends it."""
        finished: Future[None] = Future()
        with self._changed:
            self._chores.appendleft((steps, finished))
            self._changed.notify()
        return finished

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Holds chores back, since they would take a core from the model and the interpreter from the caller."""
        with self._changed:
            self._pauses += 1
        try:
            yield
        finally:
            with self._changed:
                self._pauses -= 1
                if self._chores:
                    self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._calls or (self._chores and not self._pauses))
                call = self._calls.popleft() if self._calls else None
                chore = None if call else self._chores[0]
            if call:
                _settle(*call)
            elif chore and not _step(*chore):
                with self._changed:
                    self._chores.remove(chore)


def _settle(function: Callable[[], T], result: Future[T]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)


def _step(steps: Iterator[None], finished: Future[None]) -> bool:
    """Takes one step of a chore, and returns whether there is more to do."""
    try:
        if not finished.cancelled():
            next(steps)
            return True
    except StopIteration:
        _settle(lambda: None, finished)
    except Exception as error:
        if finished.set_running_or_notify_cancel():
            finished.set_exception(error)
    return False
