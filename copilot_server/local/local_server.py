"""Finds, stops and restarts this user's own servers on this machine, however they were started.

Each server leaves a record that only its user can read, with a key that is made for that one run. The server proves
itself by that key, and takes it as an admin's. Calls here block, so the adapter makes them on a thread.
"""

import json
import os
import socket
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal, Self

import psutil
from pydantic import BaseModel, Field, ValidationError

from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import state_folder
from copilot_server.local.client import Endpoint, NoAnswerError, UnprovenError
from copilot_server.settings import Settings

IDLE_EXIT_SECONDS = 30 * 60  # for a server that an editor started
ANSWER_SECONDS = 5
UNPROVEN_SECONDS = 10  # for a restarting server to move, if another program has taken its port meanwhile
USE_ANOTHER = "to use a server in Docker or under another account, pass --server URL"
_EXIT_SECONDS = 5  # beyond the time that open requests get
_START_SECONDS = 60
_POLL_SECONDS = 0.05

Starter = Literal["serve", "start", "editor"]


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
    drain_timeout: float
    settings_file: Path
    log: Path | None
    starter: Starter = "serve"
    wanted_port: int | None = None  # the one in its settings, which may have been taken
    port_from_file: bool = False  # and not from a flag or the environment
    restart_failure: str | None = None  # why it went back to its previous settings

    @classmethod
    def this_process(
        cls, settings: Settings, sources: SettingSources, port: int, key: str, starter: Starter = "serve"
    ) -> Self:
        return cls(
            pid=os.getpid(),
            command=psutil.Process().cmdline(),
            started=psutil.Process().create_time(),
            machine=socket.gethostname(),
            port=port,
            url=settings.url(port),
            key=key,
            drain_timeout=settings.drain_timeout,
            settings_file=sources.file.absolute(),
            log=_file_of_stderr(),
            starter=starter,
            wanted_port=settings.port,
            port_from_file="port" not in sources.given(),
        )

    @property
    def by_editor(self) -> bool:
        return self.starter == "editor"

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.key, secret=self.key)

    @property
    def detour(self) -> str | None:
        """Returns why the server is not at the port in its settings, if it is not."""
        if not self.wanted_port or self.wanted_port == self.port:
            return None
        return f"port {self.wanted_port} was taken, so your server is at {self.url}; {USE_ANOTHER}"

    @property
    def process(self) -> psutil.Process | None:
        """Returns the server's process.

        It is None once it has ended, and for another user's, whose records root may be able to read.
        """
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_same = process.cmdline() == self.command or abs(process.create_time() - self.started) <= 1
            if is_same and process.username() == psutil.Process().username():
                return process
        return None

    def has_failed(self) -> bool:
        """Returns whether it ended by an error, or by a crash, which leaves its record behind."""
        return not self.process and bool(_files(f"{self.pid}.json") or (self.log and last_error(self.log)))

    def reads(self, settings_file: Path) -> bool:
        return self.settings_file.resolve() == settings_file.resolve()

    def report(self, path: str) -> dict[str, Any]:
        """Returns what the server says at `/health` or `/admin/status`, or nothing if it does not answer."""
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
            self.wait_for_exit()
        self.forget()

    def wait_for_exit(self) -> None:
        """Returns once the process has ended, or has had the time that an orderly end takes."""
        deadline = time.monotonic() + self.drain_timeout + _EXIT_SECONDS
        while self.process and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def latest(self) -> "LocalServer | None":
        """Returns this server's present record, which a restart replaces, or None once it has ended."""
        if process := self.process:
            with suppress(psutil.NoSuchProcess):
                family = {self.pid, *(child.pid for child in process.children(recursive=True))}  # Windows has no exec
                return next((each for each in running() if each.pid in family and each.key != self.key), self)
        return None

    def restart(self) -> "LocalServer":
        """Restarts the server with its flags and the present settings file.

        It returns once the port is open, before the model loads.

        Raises UserError if the new settings cannot work, and then the server goes on as it was.
        """
        asked, deadline = False, time.monotonic() + self.drain_timeout + _START_SECONDS
        while latest := self.latest():
            if latest.key != self.key:
                return latest
            try:
                if not asked and (asked := self._ask_to_restart()):
                    deadline = time.monotonic() + self.drain_timeout + _START_SECONDS
            except UnprovenError:
                deadline = min(deadline, time.monotonic() + UNPROVEN_SECONDS)
            if time.monotonic() > deadline:
                raise self.silence()
            time.sleep(_POLL_SECONDS)
        raise self.failure()

    def _ask_to_restart(self) -> bool:
        """Asks the server to restart.

        The result is False if it is not listening, as when it is already restarting for a changed settings file.
        """
        try:
            status, reply = self.endpoint.call("/admin/restart", {}, timeout=None)  # it first tries the settings
        except UnprovenError:
            raise
        except NoAnswerError:
            return False
        if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.INTERNAL_SERVER_ERROR):
            raise not_restarted(reply["error"]["message"].removeprefix("settings: "))
        return status == HTTPStatus.OK

    def silence(self) -> UserError:
        return UserError(f"your server does not answer; `copilot-server stop` ends it (process {self.pid}, {self.url})")

    def failure(self) -> UserError:
        cause = self.log and last_error(self.log)
        return UserError(f"the server did not start again: {cause or 'its own output says why'}")

    def announce(self) -> None:
        """Raises UserError if there is nowhere to write."""
        for old in _records():
            if old.machine == self.machine and not old.process:
                old.forget()
        folder = records_folder()
        try:
            state_folder.replace_file(folder / f"{self.pid}.json", self.model_dump_json())
            if self.detour:
                state_folder.replace_file(folder / f"instead-of-{self.wanted_port}", str(self.port))
        except OSError as error:
            raise UserError(f"{error.strerror}: cannot write in {folder}") from None

    def forget(self) -> None:
        forget(self.pid)


def forget(pid: int) -> None:
    for file in _files(f"{pid}.json"):
        with suppress(OSError):
            file.unlink()


def running() -> list[LocalServer]:
    """Returns the user's running servers, by port.

    One that is restarting is still listed, though nothing answers at its port for a moment.
    """
    return sorted((each for each in _records() if each.process), key=lambda each: each.port)


def find(port: int) -> LocalServer | None:
    return next((each for each in running() if each.port == port), None)


def for_editors(sources: SettingSources) -> LocalServer | None:
    """Returns the user's server for these settings, wherever it listens. Raises UserError if they are needed and bad.

    A server that follows the same file counts even while the file is broken, or names a port that is not in use yet.
    """
    servers, port = running(), sources.named_port()
    following = []
    if port is None:
        following = [each for each in servers if each.port_from_file and each.reads(sources.file)]
        try:
            port = sources.load().port
        except UserError:
            if not following:
                raise
    at_port = [each for each in servers if each.port == port]
    moved = [each for each in servers if port is not None and each.wanted_port == port]
    return next(iter(at_port + moved + following), None)


def ports_used_instead_of(port: int) -> list[int]:
    """Returns where the editors' server last went when this port was taken, so that plug-ins find it there again."""
    ports = []
    for file in _files(f"instead-of-{port}"):
        with suppress(OSError, ValueError):
            ports.append(int(file.read_bytes()))
    return ports


def is_taken(settings: Settings) -> bool:
    """Returns whether anything listens at the settings' address. It is sent nothing."""
    try:
        socket.create_connection((settings.local_host, settings.port), timeout=1).close()
    except (OSError, UnicodeError):
        return False
    return True


def not_restarted(cause: str) -> UserError:
    return UserError(f"{cause}; the server goes on as it was")


def records_folder() -> Path:
    """Returns where a server that starts now leaves its record. Raises UserError if there is no such place."""
    return state_folder.writable(_folder())


def record_folders() -> list[Path]:
    """Returns the folders in which a server may have left its record."""
    return state_folder.readable(_folder())


def last_error(log: Path) -> str | None:
    """Returns why the server that wrote this log ended, if it was for an error."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        line = log.read_text("utf-8", errors="replace").splitlines()[-1]
        if line.startswith("error: "):
            return line.removeprefix("error: ")
        if (record := json.loads(line))["level"] == "error":
            return str(record["message"])
    return None


def _records() -> list[LocalServer]:
    """Returns the newest of each process, since a folder that has become read-only keeps its last one."""
    records = {}
    for file in _files("[0-9]*.json"):
        with suppress(OSError, ValidationError):
            record = LocalServer.model_validate_json(file.read_bytes())
            records[record.pid] = record
    return list(records.values())


def _files(pattern: str) -> list[Path]:
    """Returns the oldest first."""
    times = {}
    for folder in record_folders():
        with suppress(OSError):
            for file in folder.glob(pattern):
                with suppress(OSError):
                    times[file] = file.stat().st_mtime_ns
    return sorted(times, key=times.__getitem__)


def _folder() -> Path:
    return state_folder.usual() / "servers"


def _file_of_stderr() -> Path | None:
    with suppress(OSError, psutil.Error):
        for file in (Path(each.path) for each in psutil.Process().open_files()):
            if os.path.samestat(file.stat(), os.fstat(2)):
                return file
    return None
