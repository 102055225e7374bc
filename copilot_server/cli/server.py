"""A server's life: take the port, load the model, say how to connect, keep house, and stop cleanly."""

import asyncio
import json
import logging
import signal
import time
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from copilot_server.api.app import make_app
from copilot_server.api.state import AppState
from copilot_server.cli.console import TerminalProgress
from copilot_server.cli.handover import Handover
from copilot_server.cli.listening import (
    Certificate,
    check_exposure,
    drop_if_unread,
    listen,
    may_take_another_port,
    ports_to_try,
)
from copilot_server.cli.main import leave_now
from copilot_server.cli.restarts import Restarts
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from copilot_server.local.local_server import LocalServer, Starter
from copilot_server.serving.fallback import FallbackWatch
from copilot_server.serving.keys import Keys
from copilot_server.serving.router import ModelRouter
from copilot_server.serving.service import ModelCard
from copilot_server.settings import Settings

log = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_IDLE_CONNECTION_SECONDS = 300  # also for one that never finishes its headers; longer than proxies keep theirs
_TICK_SECONDS = 0.5


class _Progress(TerminalProgress):
    """What loads have to say belongs in the log once the server is up, and from the start if the log is JSON."""

    to_log = False

    def note(self, message: str) -> None:
        log.info("%s", message) if self.to_log else super().note(message)

    def warn(self, message: str) -> None:
        log.warning("%s", message) if self.to_log else super().warn(message)


async def run(settings: Settings, sources: SettingSources, starter: Starter, handover: Handover) -> Handover | None:
    """Returns what to start again with, if anything."""
    exposure = check_exposure(settings)
    keys, certificate = Keys(settings), Certificate(settings) if settings.tls_cert else None
    progress = _Progress()
    progress.to_log = settings.log == "json"
    state = AppState(settings, ModelRouter(settings, progress))
    may_move = may_take_another_port(settings, sources, starter)
    restarts = Restarts(state, sources, progress, handover, may_move)
    state.restart = restarts.request
    app = make_app(state, keys)
    app.on_response_prepare.append(drop_if_unread)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, keepalive_timeout=_IDLE_CONNECTION_SECONDS, shutdown_timeout=1
    )
    await runner.setup()
    port = await listen(runner, settings, certificate, ports_to_try(settings, may_move, handover.port_for(settings)))
    record = LocalServer.this_process(settings, sources, port, keys.own, starter)
    record.restart_failure = handover.failure
    _announce(record, handover, progress)

    async def live() -> None:
        with progress:
            await state.router.default.load(settings)
            if exposure:
                progress.warn(exposure)
        progress.to_log = True
        handover.previous = None  # these settings work
        _welcome(state.card(), settings, port)
        fallback = FallbackWatch(state.router.default)
        watching = asyncio.create_task(fallback.run())
        try:
            await _keep_house(state, keys, certificate, fallback)
        finally:
            watching.cancel()

    stopped, again = _on_stop_signal(), None
    try:
        await _first_of(live(), stopped.wait(), restarts.due.wait(), restarts.follow_settings_file())
        await _drain(runner, state)
        again = restarts.handover_from(record)
    finally:
        state.draining = True
        await asyncio.gather(*(host.close() for host in state.router.hosts))
        await runner.cleanup()
        _leave_on_stop_signal()
        if stopped.is_set():
            again = handover.previous = None
        # While the record stands, editors wait for this server instead of starting their own.
        if not again and handover.previous is None:
            record.forget()
    return again


def _announce(record: LocalServer, handover: Handover, progress: _Progress) -> None:
    try:
        record.announce()
    except UserError as error:
        if record.starter != "serve":
            raise
        # A service may have no home, and is then managed by its supervisor.
        progress.warn(f"{error}. So `status` and `stop` cannot find this server, and editors need --server URL.")
    if handover.pid and handover.pid != record.pid:  # on Windows the earlier process waits for this one
        local_server.forget(handover.pid)
    if record.detour:
        progress.note(record.detour)


async def _first_of(*work: Coroutine[Any, Any, object]) -> None:
    done, pending = await asyncio.wait(map(asyncio.create_task, work), return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    for task in done:
        task.result()


def _on_stop_signal() -> asyncio.Event:
    """Returns an event that the first stop signal sets. A second signal exits at once."""
    stopped, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(*_: object) -> None:
        _leave_on_stop_signal()
        loop.call_soon_threadsafe(stopped.set)

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    return stopped


def _leave_on_stop_signal() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, leave_now)


async def _keep_house(state: AppState, keys: Keys, certificate: Certificate | None, fallback: FallbackWatch) -> None:
    """Returns when the server has been idle for long enough to exit."""
    settings, router, ready = state.settings, state.router, time.monotonic()
    while not any(host.status == "failed" for host in router.hosts):
        await asyncio.sleep(min(_TICK_SECONDS, settings.idle_exit or _TICK_SECONDS))
        keys.refresh()
        if certificate:
            certificate.refresh()
        if settings.idle_unload:
            for host in router.hosts:
                host.sleep_if_idle(settings.idle_unload)
        busy = router.admission.running or fallback.is_downloading or any(host.changing for host in router.hosts)
        idle = 0 if busy else time.monotonic() - max(ready, state.last.at if state.last else ready)
        if settings.idle_exit and idle > settings.idle_exit:
            return
    raise UserError("the model failed and could not be reset; start the server again")


async def _drain(runner: web.AppRunner, state: AppState) -> None:
    state.draining = True
    for site in runner.sites:
        await site.stop()
    deadline = time.monotonic() + state.settings.drain_timeout
    if state.in_flight:
        log.info("stopping once %d open requests have finished", state.in_flight)
    while state.in_flight and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


def _welcome(card: ModelCard, settings: Settings, port: int) -> None:
    url = settings.url(port)
    family, backend = card.layout.family, card.backend
    if settings.log == "json":
        facts = {"model": card.model.name, "backend": backend.name, "device": backend.device, "address": url}
        log.info("copilot-server is ready", extra={"fields": facts})
        return
    layout = f"{family.name} ({card.layout.order.upper()})" if family.fim else "none (no FIM: prefix only)"
    copilot_url = url + ("/k/YOUR_KEY" if settings.needs_key else "")
    vscode = {"github.copilot.internal.completionsUrl": copilot_url, "github.copilot.completionsDelay": 0}
    text = f"""
copilot-server is ready.
  Model    {card.model.name}
  Family   {layout}
  Backend  {backend.name} on {backend.device}; context {backend.context_size}; speculation: {backend.speculation}
  Address  {url} (open it to try suggestions)

For GitHub Copilot in VS Code, add this to your user settings.json:
{json.dumps(vscode, indent=2)}
For other editors, and for no GitHub account at all: copilot-server setup
"""
    print(text, flush=True)
