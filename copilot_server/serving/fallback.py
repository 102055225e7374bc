"""Takes a server off the fall-back model as soon as the default one can be downloaded."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from copilot_server.backends.registry import this_machine
from copilot_server.errors import BusyError, UserError
from copilot_server.models.resolve import fallback_warning, resolve_model
from copilot_server.serving.model_host import ModelHost, on_thread

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 2, 300


class FallbackWatch:
    """The wait for the default model while a fall-back serves.

    It is its downloads' `Progress`, and says nothing, since each try would repeat the start's notes.
    """

    def __init__(self, host: ModelHost) -> None:
        self.is_downloading = False
        self._host = host

    def update(self, stage: str, fraction: float | None = None) -> None:
        self.is_downloading |= fraction is not None

    def note(self, message: str) -> None:
        pass

    warn = note

    async def run(self) -> None:
        """Returns once another model serves, or the default one has arrived and does not load."""
        host, pause = self._host, _FIRST_PAUSE_SECONDS
        while self._is_needed():
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)
            try:
                await on_thread(lambda: resolve_model(None, this_machine(host.settings), self, may_fall_back=False))
            except UserError as error:
                self._say(fallback_warning(error))
                continue
            finally:
                self.is_downloading = False
            if self._is_needed() and host.status != "unloaded":
                try:
                    with suppress(BusyError):
                        await host.load(host.settings)
                except Exception:  # the host has logged it
                    self._say("No code model: the default one does not load, and the server's log says why.")
                    return

    def _is_needed(self) -> bool:
        return bool(self._host.card and self._host.card.model.is_fallback)

    def _say(self, warning: str) -> None:
        """Puts this in the place of the fall-back's own warning, which is the first."""
        if (card := self._host.card) and self._is_needed() and not card.warnings[0].startswith(warning):
            log.warning("%s", warning)
            self._host.card = replace(card, warnings=(warning, *card.warnings[1:]))
