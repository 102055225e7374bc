"""Finds or starts the one local server that all editor windows share."""

import asyncio
import subprocess
import sys
import threading
import time
from pathlib import Path

import platformdirs
from filelock import AsyncFileLock

from copilot_lsp.address import Address
from copilot_lsp.client import Client, FrozenError, NoAnswerError, UnprovenError
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server, state_folder
from copilot_server.local.local_server import LocalServer
from copilot_server.settings import APP_NAME

_BIND_SECONDS = 60
_POLL_SECONDS = 0.05
# On Windows, no console window and no Ctrl+C of the editor's. With DETACHED_PROCESS, a virtual environment's
# python.exe would open a console for the interpreter that it starts.
if sys.platform == "win32":
    _WINDOWS_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _WINDOWS_FLAGS = 0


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
        deadline = time.monotonic() + _BIND_SECONDS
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
        log = await asyncio.to_thread(_log_file)
        try:
            async with AsyncFileLock(log.with_suffix(".lock"), run_in_executor=False):
                return await self.reach() or await self._wait_for_port(_spawn(log), log)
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
        deadline = time.monotonic() + _BIND_SECONDS
        while not (server := await self.reach()):
            if process.returncode is not None:
                raise failure(log)
            if time.monotonic() > deadline:
                process.kill()
                raise UserError(f"the server did not open its port; see {log}")
            await asyncio.sleep(_POLL_SECONDS)
        return server


def failure(log: Path | None) -> UserError:
    """Returns why the server that wrote this log has just ended."""
    if log is None:
        return UserError("the server ended while starting; its own output says why")
    return UserError(local_server.last_error(log) or f"the server ended while starting; see {log}")


def _log_file() -> Path:
    """Raises UserError if the settings are bad, or a server would have nowhere to write."""
    port = SettingSources({}).load().port
    local_server.records_folder()
    return state_folder.writable(platformdirs.user_log_path(APP_NAME, appauthor=False)) / f"server-{port}.log"


def _spawn(log: Path) -> subprocess.Popen[bytes]:
    # It outlives this editor and serves other projects, so it gets its own session and none of this folder.
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "copilot_server", "serve", "--by-editor"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=Path.home() if Path.home().is_dir() else log.parent,
            start_new_session=True,
            creationflags=_WINDOWS_FLAGS,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie when it exits
    return process
