"""This module starts a server again, on request or because its settings file has changed."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack
from itertools import takewhile
from typing import Any

from copilot_server.api.state import AppState
from copilot_server.cli.handover import Handover, file_stamp
from copilot_server.cli.listening import Certificate, cannot_listen, check_exposure, try_port
from copilot_server.config import SettingSources
from copilot_server.errors import BusyError, UserError, log_fault
from copilot_server.local.local_server import LocalServer
from copilot_server.progress import Progress
from copilot_server.serving.keys import Keys
from copilot_server.serving.loader import plan_service
from copilot_server.serving.model_host import on_thread
from copilot_server.serving.router import ModelRouter
from copilot_server.settings import Settings
from copilot_server.textfile import read_text

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_KEYS = ("api_key", "admin_key", "keys_file", "remote_key", "tls_cert", "tls_key")
_NOT_IN_USE = "the changed settings are not in use"


class Restarts:
    """A server gives way only to settings that have passed every check, and whose model has loaded in a trial."""

    def __init__(
        self, state: AppState, sources: SettingSources, progress: Progress, began: Handover, may_move: bool
    ) -> None:
        self.due = asyncio.Event()
        self._state = state
        self._sources = sources
        self._progress = progress
        self._began = began
        self._may_move = may_move
        self._next: Handover | None = None
        self._one_check = asyncio.Lock()
        if began.failure:
            state.settings_warning = f"{_NOT_IN_USE}: {began.failure}"

    def handover_from(self, record: LocalServer) -> Handover | None:
        """Returns what the next run starts with, if one is due."""
        own = {"pid": record.pid, "ports": {self._state.settings.port: record.port}}
        return self._next and self._next.model_copy(update=own)

    async def request(self) -> None:
        """Raises UserError if the server would not come back."""
        self._refuse_pipes()
        async with self._one_check:
            await self._prepare(*self._read())

    async def follow_settings_file(self) -> None:
        """Watches the settings file, and restarts when it changes.

        A change counts once it has been seen twice, since the file may be half written.
        """
        read = seen = self._began.stamp
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, seen = seen, file_stamp(self._sources.file)
            if before == seen != read:
                read = seen
                async with self._one_check:
                    self._state.settings_warning = await self._apply()
                if self._state.settings_warning:
                    log.warning("%s", self._state.settings_warning)

    async def _apply(self) -> str | None:
        """Returns why the file is not in effect, if it is not."""
        file = self._sources.file
        try:
            self._refuse_pipes()
            settings, handover = self._read()
            if settings == self._state.settings:
                return None
            if reason := self._reason_to_wait(settings, handover.table):
                return f"the settings file {reason}; `copilot-server restart` applies it"
            log.info("%s has changed", file)
            await self._prepare(settings, handover)
        except (UserError, BusyError) as error:
            # An editor shows one line, which the file's path would fill.
            return f"{_NOT_IN_USE}: {str(error).removeprefix(f'{file}: ')}"
        except Exception as error:
            log_fault(log, "checking the settings failed", error)
            return f"{_NOT_IN_USE}: checking them failed, and the server's log says where"
        return None

    def _refuse_pipes(self) -> None:
        for file in (self._sources.file, self._state.settings.keys_file):
            if file and file.is_fifo():
                raise UserError(f"{file} is a pipe, which cannot be read again; stop the server and start it anew")

    def _read(self) -> tuple[Settings, Handover]:
        stamp, sources = file_stamp(self._sources.file), self._sources.snapshot()
        return sources.load(), Handover(table=sources.table or {}, stamp=stamp, previous=self._began.table)

    def _reason_to_wait(self, new: Settings, table: Mapping[str, Any]) -> str | None:
        """Returns why only the user may put this file into effect, if that is so."""
        old = self._state.settings
        if not table:
            return "is empty or gone"
        if dropped := [name for name in _KEYS if getattr(old, name) and not getattr(new, name)]:
            return f"has lost {dropped[0]}"
        if self._is_cut_short(new, _by_name(table)):
            return "may be half written, since its end is missing"
        if old.is_shared:  # its admin chooses when everybody waits
            return "has changed"
        return None

    def _is_cut_short(self, new: Settings, values: Mapping[str, Any]) -> bool:
        """Returns whether the file has lost its last settings, or stops in the middle of a number that it had."""
        old_values = _by_name(self._began.table)
        lost_at_end = takewhile(lambda name: name not in values, reversed(old_values))
        if any(getattr(new, name) != getattr(self._state.settings, name) for name in lost_at_end):
            return True
        last = list(values)[-1]
        was, now = str(old_values.get(last)), str(values[last])
        return was != now and was.startswith(now) and read_text(self._sources.file).endswith(now)

    async def _prepare(self, settings: Settings, handover: Handover) -> None:
        if self.due.is_set():
            return
        await on_thread(lambda: self._check(settings))
        async with AsyncExitStack() as room:
            for host in self._state.router.hosts:
                await room.enter_async_context(host.making_room())
            await handover.try_out()
        self._next = handover
        self.due.set()

    def _check(self, settings: Settings) -> None:
        check_exposure(settings)
        Keys(settings)
        if settings.tls_cert:
            Certificate(settings)
        old = self._state.settings
        if (settings.host, settings.port) != (old.host, old.port):
            try:
                try_port(settings, 0 if settings.port == old.port or self._may_move else settings.port)
            except (OSError, UnicodeError) as error:
                raise cannot_listen(settings, error) from None
        ModelRouter(settings, self._progress)
        plan_service(settings, self._progress)


def _by_name(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
