"""Starts the one local server that all editor windows share."""

import asyncio
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import platformdirs
from filelock import AsyncFileLock

from copilot_lsp.address import Address
from copilot_server import local_server
from copilot_server.config import load_settings
from copilot_server.errors import UserError
from copilot_server.settings import APP_NAME

_BIND_SECONDS = 60
_POLL_SECONDS = 0.05
# On Windows, no console window and no Ctrl+C of the editor's. With DETACHED_PROCESS, a virtual environment's
# python.exe would open a console for the interpreter that it starts.
if sys.platform == "win32":
    _WINDOWS_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _WINDOWS_FLAGS = 0


class Launcher:
    def __init__(self) -> None:
        """Reads the same settings as the server will. Raises UserError if they are bad."""
        settings = load_settings({})
        if settings.port == 0:
            raise UserError("port 0 cannot be found by editors; set a fixed port")
        self.address = Address(settings.url(), settings.api_key)
        self.idle_exit = settings.idle_exit or local_server.IDLE_EXIT_SECONDS
        self._port = settings.port
        self._log = platformdirs.user_log_path(APP_NAME, appauthor=False) / f"server-{settings.port}.log"

    async def start(self, is_listening: Callable[[], Awaitable[bool]]) -> None:
        """Return once a server listens, be it started here or by an adapter that took the lock first."""
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            async with AsyncFileLock(self._log.with_suffix(".lock"), run_in_executor=False):
                await self._wait_for_restart(is_listening)
                if not await is_listening():
                    await self._wait_for_port(self._spawn(), is_listening)
        except OSError as error:
            raise UserError(f"cannot start the server: {error}") from None

    def restart(self) -> None:
        """Blocks until the port is open again."""
        self._own_server().restart()

    def stop(self) -> None:
        """Blocks until the process has ended."""
        self._own_server().stop()

    def failure(self) -> UserError:
        """Why the server has just ended. One that the user started has no log here, and an old log would mislead."""
        try:
            is_recent = time.time() - self._log.stat().st_mtime < _BIND_SECONDS
        except OSError:
            is_recent = False
        cause = local_server.last_error(self._log) if is_recent else None
        return UserError(cause or f"the server ended while starting; see {self._log}")

    def _own_server(self) -> local_server.LocalServer:
        if server := local_server.find(self._port):
            return server
        raise UserError(f"the server at {self.address} is another user's, or an older version")

    async def _wait_for_restart(self, is_listening: Callable[[], Awaitable[bool]]) -> None:
        """A server that is restarting has let go of its port for a moment, and a second one would take it."""
        deadline = time.monotonic() + _BIND_SECONDS
        while not await is_listening():
            if await asyncio.to_thread(local_server.find, self._port) is None:
                return
            if time.monotonic() > deadline:
                raise UserError("the server does not answer; `copilot-server stop` ends it")
            await asyncio.sleep(_POLL_SECONDS)

    def _spawn(self) -> subprocess.Popen[bytes]:
        # It outlives this editor and serves other projects, so it gets its own session and none of this folder.
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "copilot_server", "serve", "--by-editor"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=Path.home() if Path.home().is_dir() else self._log.parent,
                start_new_session=True,
                creationflags=_WINDOWS_FLAGS,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie when it exits
        return process

    async def _wait_for_port(
        self, process: subprocess.Popen[bytes], is_listening: Callable[[], Awaitable[bool]]
    ) -> None:
        deadline = time.monotonic() + _BIND_SECONDS
        while True:
            # Noted before asking: a server that lost the port to another has exited, and the other will do.
            exited = process.returncode is not None
            if await is_listening():
                return
            if exited:
                raise self.failure()
            if time.monotonic() > deadline:
                process.kill()
                raise UserError(f"the server did not open its port; see {self._log}")
            await asyncio.sleep(_POLL_SECONDS)
