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
from copilot_server.config import load_settings
from copilot_server.errors import UserError
from copilot_server.settings import APP_NAME

IDLE_EXIT_SECONDS = 30 * 60
_BIND_SECONDS = 60
_POLL_SECONDS = 0.05


class Launcher:
    def __init__(self) -> None:
        """Reads the same settings as the server will. Raises UserError if they are bad."""
        settings = load_settings({})
        if settings.port == 0:
            raise UserError("port 0 cannot be found by editors; set a fixed port")
        self.address = Address(settings.url(), settings.api_key)
        self.idle_exit = settings.idle_exit or IDLE_EXIT_SECONDS
        self._flags = ["--host", settings.host, "--port", str(settings.port), "--idle-exit", str(self.idle_exit)]
        if "log" not in settings.model_fields_set:
            self._flags += ["--log", "off"]  # or the file would record when each key was pressed
        self._log = platformdirs.user_log_path(APP_NAME, appauthor=False) / f"server-{settings.port}.log"

    async def start(self, is_listening: Callable[[], Awaitable[bool]]) -> None:
        """Return once a server listens, be it started here or by an adapter that took the lock first."""
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            async with AsyncFileLock(self._log.with_suffix(".lock"), run_in_executor=False):
                if not await is_listening():
                    await self._wait_for_port(self._spawn(), is_listening)
        except OSError as error:
            raise UserError(f"cannot start the server: {error}") from None

    def failure(self) -> UserError:
        """Why the server has just ended. One that the user started has no log here, and an old log would mislead."""
        try:
            is_recent = time.time() - self._log.stat().st_mtime < _BIND_SECONDS
            lines = self._log.read_text(errors="replace").splitlines() if is_recent else []
        except OSError:
            lines = []
        causes = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
        return UserError(causes[-1] if causes else f"the server ended while starting; see {self._log}")

    def _spawn(self) -> subprocess.Popen[bytes]:
        # It outlives this editor and serves other projects, so it gets its own session and none of this folder.
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "copilot_server", "serve", *self._flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=Path.home() if Path.home().is_dir() else self._log.parent,
                start_new_session=True,
                creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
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
