"""Debouncing and superseding, which editors leave to their language server."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Longer than the gap between auto-repeated keys, shorter than the gap between typed ones.
DEBOUNCE_SECONDS = 0.04


class Debouncer(Generic[T]):
    """Runs one look-up at a time. Only a look-up that cuts short a very recent one waits before it starts."""

    def __init__(self) -> None:
        self._task: asyncio.Task[T] | None = None
        self._unanswered_since: float | None = None

    async def run(self, look_up: Callable[[], Awaitable[T]]) -> T | None:
        """Returns what `look_up` gives, or None as soon as a newer one takes its place."""
        self.drop()
        now = time.monotonic()
        in_burst = self._unanswered_since is not None and now - self._unanswered_since < DEBOUNCE_SECONDS
        self._unanswered_since = now
        self._task = task = asyncio.create_task(self._answer(look_up, in_burst))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()  # matters when the editor cancels this call
        return None if task.cancelled() else task.result()

    def drop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _answer(self, look_up: Callable[[], Awaitable[T]], in_burst: bool) -> T:
        if in_burst:
            await asyncio.sleep(DEBOUNCE_SECONDS)
        found = await look_up()
        self._unanswered_since = None
        return found
