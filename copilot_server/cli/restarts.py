"""When a server starts again: on request, or because its settings file has changed."""

import asyncio
import logging
import socket
from pathlib import Path

from copilot_server.api.state import State
from copilot_server.cli.listening import Certificate, cannot_listen, check_exposure
from copilot_server.config import Sources
from copilot_server.errors import UserError
from copilot_server.keys import Keys
from copilot_server.progress import Progress
from copilot_server.serving.loader import plan_service
from copilot_server.serving.model_host import on_thread
from copilot_server.serving.router import ModelRouter
from copilot_server.settings import Settings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class Restarts:
    """A server ends only for settings that have passed every check that can be made while it still serves."""

    def __init__(self, state: State, sources: Sources, progress: Progress) -> None:
        self.due = asyncio.Event()
        self._state = state
        self._sources = sources
        self._progress = progress
        self._read = _stamp(sources.file)

    async def request(self) -> None:
        """Raises UserError if the server would not come back."""
        for file in (self._sources.file, self._state.settings.keys_file):
            if file and file.is_fifo():
                raise UserError(f"{file} is a pipe, which cannot be read again; stop the server and start it anew")
        settings = self._sources.load()
        if settings != self._state.settings:
            await on_thread(lambda: self._check(settings))
        self.due.set()

    async def follow_settings_file(self) -> None:
        """A change counts once it has been seen twice, since the file may be half written."""
        file, seen = self._sources.file, self._read
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, seen = seen, _stamp(file)
            if before == seen != self._read:
                self._read = seen
                self._state.settings_warning = await self._apply(file)
                if self._state.settings_warning:
                    log.warning("%s", self._state.settings_warning)

    async def _apply(self, file: Path) -> str | None:
        """Returns why the file is not in effect, if it is not."""
        try:
            if self._sources.load() == self._state.settings:
                return None
            if self._state.settings.is_shared:  # its admin chooses when everybody waits
                return "the settings file has changed; `copilot-server restart` applies it"
            log.info("%s has changed", file)
            await self.request()
        except UserError as error:
            # An editor shows one line, which the file's path would fill.
            return f"the changed settings are not in use: {str(error).removeprefix(f'{file}: ')}"
        return None

    def _check(self, settings: Settings) -> None:
        check_exposure(settings)
        Keys(settings)
        if settings.tls_cert:
            Certificate(settings)
        old = self._state.settings
        if (settings.host, settings.port) != (old.host, old.port):
            _try_port(settings, 0 if settings.port == old.port else settings.port)
        ModelRouter(settings, self._progress)
        plan_service(settings, self._progress)


def _try_port(settings: Settings, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        socket.create_server((settings.host, port), family=family).close()
    except (OSError, UnicodeError) as error:
        raise cannot_listen(settings, error) from None


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None
    except OSError:
        return None
