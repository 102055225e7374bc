"""Finds or starts the one local server that all editor windows share."""

import asyncio
import subprocess
import time
from pathlib import Path

from filelock import AsyncFileLock

from copilot_lsp.address import Address
from copilot_lsp.client import Client, FrozenError, NoAnswerError, UnprovenError
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import background, local_server
from copilot_server.local.local_server import LocalServer

_POLL_SECONDS = 0.05


def address_of(server: LocalServer) -> Address:
    return Address(server.url, server.key)


class Launcher:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def find(self) -> LocalServer | None:
        """Returns the record of the user's server. Raises UserError if there is none and the settings are bad."""
        return await asyncio.to_thread(local_server.for_editors, SettingSources({}))

    async def reach(self) -> LocalServer | None:
        """Returns the user's server once it has proved itself, or None if none runs. It may be restarting."""
        deadline = time.monotonic() + background.BIND_SECONDS
        while server := await self.find():
            try:
                await self._client.health(address_of(server))
                return server
            except FrozenError:
                if await self.find() == server:
                    raise
            except UnprovenError:
                deadline = min(deadline, time.monotonic() + local_server.UNPROVEN_SECONDS)
            except NoAnswerError:
                pass
            if time.monotonic() > deadline:
                raise server.silence()
            await asyncio.sleep(_POLL_SECONDS)
        return None

    async def start(self) -> LocalServer:
        """Returns a server that listens, be it started here or by an adapter that took the lock first."""
        log = await asyncio.to_thread(lambda: background.log_file(SettingSources({}).load().port))
        try:
            async with AsyncFileLock(log.with_suffix(".lock"), run_in_executor=False):
                return await self.reach() or await self._wait_for_port(background.spawn("editor", log), log)
        except OSError as error:
            raise UserError(f"cannot start the server: {error}") from None

    async def restart(self) -> None:
        """Returns once the port is open again. A server that does not answer is ended, so that it can be started."""
        if server := await self.find():
            try:
                await self._client.health(address_of(server))
            except (FrozenError, UnprovenError):
                await asyncio.to_thread(server.stop)
            except NoAnswerError:
                pass  # it is restarting or ending already
            else:
                await asyncio.to_thread(server.restart)

    async def _wait_for_port(self, process: subprocess.Popen[bytes], log: Path) -> LocalServer:
        deadline = time.monotonic() + background.BIND_SECONDS
        while not (server := await self.reach()):
            background.check_starting(process, log, time.monotonic() > deadline)
            await asyncio.sleep(_POLL_SECONDS)
        return server
