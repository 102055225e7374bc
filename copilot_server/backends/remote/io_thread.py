"""The thread on which all talk with the replicas happens."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import aiohttp

from copilot_server.backends.remote.client import ReplicaClient, base_urls, open_session
from copilot_server.settings import Settings

T = TypeVar("T")


class IoThread:
    """The thread that talks to replicas.

    Health is checked while the engine's thread sleeps, so this cannot share it.
    """

    def __init__(self, settings: Settings) -> None:
        urls = base_urls(settings.remote)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="remote", daemon=True)
        self._thread.start()
        self._session = self.start(self._open(settings.remote_key)).result()
        self.links = [ReplicaClient(self._session, url) for url in urls]

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Starts work on the thread. Cancelling the future cancels the work."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self.start(self._shut()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @staticmethod
    async def _open(key: str | None) -> aiohttp.ClientSession:
        return open_session(key)

    async def _shut(self) -> None:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()
