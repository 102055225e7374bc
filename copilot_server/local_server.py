"""Finds, stops and restarts this user's own servers on this machine, however they were started.

Each server leaves a record that only its user can read, with a key that is made for that one run and counts as the
admin's. Calls here block, so the adapter makes them on a thread.
"""

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import platformdirs
import psutil
from pydantic import BaseModel, Field, ValidationError

from copilot_server.client import Endpoint, NoAnswerError
from copilot_server.errors import UserError
from copilot_server.settings import APP_NAME, Settings

IDLE_EXIT_SECONDS = 30 * 60  # for a server that an editor started
ANSWER_SECONDS = 5
_EXIT_SECONDS = 5  # beyond the time that open requests get
_START_SECONDS = 60
_POLL_SECONDS = 0.05


class LocalServer(BaseModel):
    """A later version must still read this record, to stop the server that it replaces: give new fields a default."""

    pid: int = Field(gt=0)
    # Either tells the server from a later process with its number. The command is blank for a moment of a restart,
    # and the time moves when the clock is set.
    command: list[str] = Field(repr=False)
    started: float
    machine: str  # a home folder may be shared by several
    port: int
    url: str
    key: str = Field(repr=False)
    certificate: Path | None
    drain_timeout: float
    settings_file: Path
    log: Path | None
    by_editor: bool

    @classmethod
    def this_process(cls, settings: Settings, port: int, key: str, settings_file: Path, by_editor: bool) -> Self:
        return cls(
            pid=os.getpid(),
            command=psutil.Process().cmdline(),
            started=psutil.Process().create_time(),
            machine=socket.gethostname(),
            port=port,
            url=settings.url(port),
            key=key,
            certificate=settings.tls_cert and settings.tls_cert.absolute(),
            drain_timeout=settings.drain_timeout,
            settings_file=settings_file.absolute(),
            log=_file_of_stderr(),
            by_editor=by_editor,
        )

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.key, self.certificate)

    @property
    def process(self) -> psutil.Process | None:
        """None once it has ended, and for another user's, whose records root may be able to read."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_same = process.cmdline() == self.command or abs(process.create_time() - self.started) <= 1
            if is_same and process.username() == psutil.Process().username():
                return process
        return None

    def report(self, path: str) -> dict[str, Any]:
        """What it says at `/health` or `/admin/status`; nothing if it does not answer."""
        try:
            return self.endpoint.call(path, timeout=ANSWER_SECONDS)[1]
        except NoAnswerError:
            return {}

    def stop(self) -> None:
        """Returns once the process has ended. Open requests may finish first; one that hangs is killed."""
        for end in (psutil.Process.terminate, psutil.Process.kill):
            if process := self.process:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            deadline = time.monotonic() + self.drain_timeout + _EXIT_SECONDS
            while self.process and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        self.forget()

    def restart(self) -> "LocalServer":
        """With its flags, and the settings file as it is now. Returns once the port is open, before the model loads.

        Raises UserError if the new settings cannot work, and then the server goes on as it was.
        """
        asked, deadline = False, time.monotonic() + self.drain_timeout + _START_SECONDS
        while process := self.process:
            with suppress(psutil.NoSuchProcess):
                family = {self.pid, *(child.pid for child in process.children(recursive=True))}  # Windows has no exec
                if new := next((each for each in running() if each.pid in family and each.key != self.key), None):
                    return new
            if not asked and (asked := self._ask_to_restart()):
                deadline = time.monotonic() + self.drain_timeout + _START_SECONDS
            if time.monotonic() > deadline:
                raise UserError(f"the server at {self.url} does not answer; `copilot-server stop` ends it")
            time.sleep(_POLL_SECONDS)
        raise self.failure()

    def _ask_to_restart(self) -> bool:
        """False if it is not listening, as when it is already restarting for a changed settings file."""
        try:
            self.endpoint.call("/health", timeout=ANSWER_SECONDS)
            status, reply = self.endpoint.call("/admin/restart", {}, timeout=None)  # it first downloads a new model
        except NoAnswerError:
            return False
        if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.INTERNAL_SERVER_ERROR):
            raise UserError(f"{reply['error']['message'].removeprefix('settings: ')}; the server goes on as it was")
        return status == HTTPStatus.OK

    def failure(self) -> UserError:
        cause = self.log and last_error(self.log)
        return UserError(f"the server did not start again: {cause or 'its own output says why'}")

    def announce(self) -> None:
        """Raises OSError if there is nowhere to write."""
        for old in _records():
            if old.machine == self.machine and not old.process:
                old.forget()
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.touch(mode=0o600)
        self._file.write_text(self.model_dump_json(), "utf-8")

    def forget(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    @property
    def _file(self) -> Path:
        return _folder() / f"{self.pid}.json"


def running() -> list[LocalServer]:
    """By port. One that is restarting is still listed, though nothing answers at its port for a moment."""
    return sorted((each for each in _records() if each.process), key=lambda each: each.port)


def find(port: int) -> LocalServer | None:
    return next((each for each in running() if each.port == port), None)


def last_error(log: Path) -> str | None:
    """Why the server that wrote this log ended, if it was for an error."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        line = log.read_text("utf-8", errors="replace").splitlines()[-1]
        if line.startswith("error: "):
            return line.removeprefix("error: ")
        if (record := json.loads(line))["level"] == "error":
            return str(record["message"])
    return None


def _records() -> Iterator[LocalServer]:
    with suppress(OSError):
        for file in _folder().glob("*.json"):
            with suppress(OSError, ValidationError):  # it may be half written
                yield LocalServer.model_validate_json(file.read_bytes())


def _folder() -> Path:
    return platformdirs.user_state_path(APP_NAME, appauthor=False) / "servers"


def _file_of_stderr() -> Path | None:
    with suppress(OSError, psutil.Error):
        for file in (Path(each.path) for each in psutil.Process().open_files()):
            if os.path.samestat(file.stat(), os.fstat(2)):
                return file
    return None
