"""A server's life: take the port, load the model, say how to connect, and stop cleanly."""

import asyncio
import errno
import json
import logging
import signal
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from aiohttp import web

from copilot_server.api.app import make_app
from copilot_server.api.state import State
from copilot_server.cli.console import TerminalProgress
from copilot_server.cli.main import leave_now
from copilot_server.errors import UserError
from copilot_server.service import Service, load_service
from copilot_server.settings import Settings

_DRAIN_SECONDS = 3  # aiohttp may wait this long twice, which is still within a container's grace
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class _Progress(TerminalProgress):
    """Also tells /health, from where editors show it."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def update(self, stage: str, fraction: float | None = None) -> None:
        self._state.stage, self._state.fraction = stage, fraction
        super().update(stage, fraction)


async def run(settings: Settings) -> None:
    state = State()
    # aiohttp's own log lines quote request lines and headers, which hold keys and GitHub's token.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    runner = web.AppRunner(
        make_app(state, settings.api_key), access_log=None, handler_cancellation=True, shutdown_timeout=_DRAIN_SECONDS
    )
    await runner.setup()
    life = asyncio.create_task(_live(runner, state, settings))
    loop = asyncio.get_running_loop()

    def drain(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, leave_now)
        loop.call_soon_threadsafe(life.cancel)

    for number in _STOP_SIGNALS:
        signal.signal(number, drain)
    try:
        with suppress(asyncio.CancelledError):
            await life
    finally:
        await runner.cleanup()
        if state.service:
            state.service.close()


async def _live(runner: web.AppRunner, state: State, settings: Settings) -> None:
    port = await _listen(runner, settings)
    with _Progress(state) as progress:
        service = state.service = await _load(settings, progress)
        if settings.host not in _LOOPBACK and not settings.api_key:
            progress.warn(f"Anyone who can reach {settings.host} can use this server. Set --api-key.")
    print(_welcome(service, settings, port), flush=True)

    ready = time.monotonic()
    while not service.engine.broken:
        await asyncio.sleep(min(1, settings.idle_exit or 1))
        idle = 0 if state.in_flight else time.monotonic() - max(ready, state.last_request or ready)
        if settings.idle_exit and idle > settings.idle_exit:
            return
    raise UserError("the model failed and could not be reset; start the server again")


async def _listen(runner: web.AppRunner, settings: Settings) -> int:
    try:
        await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            raise UserError(
                f"cannot listen on {settings.host}:{settings.port} ({error}); check --host and --port"
            ) from None
        holder = " (macOS gives it to AirPlay Receiver)" if sys.platform == "darwin" and settings.port == 5000 else ""
        raise UserError(f"port {settings.port} is already in use{holder}; choose another with --port") from None
    return int(runner.addresses[0][1])


async def _load(settings: Settings, progress: TerminalProgress) -> Service:
    """On a daemon thread, since an executor's would hold up Ctrl-C until a download had finished."""
    loaded: Future[Service] = Future()
    loaded.set_running_or_notify_cancel()

    def load() -> None:
        try:
            loaded.set_result(load_service(settings, progress))
        except BaseException as error:
            loaded.set_exception(error)

    threading.Thread(target=load, name="loader", daemon=True).start()
    return await asyncio.wrap_future(loaded)


def _welcome(service: Service, settings: Settings, port: int) -> str:
    url = settings.url(port)
    family, backend = service.layout.family, service.engine.info
    layout = f"{family.name} ({service.layout.order.upper()})" if family.fim else "none (no FIM: prefix only)"
    copilot_url = url + ("/k/YOUR_KEY" if settings.api_key else "")
    vscode = {"github.copilot.internal.completionsUrl": copilot_url, "github.copilot.completionsDelay": 0}
    return f"""
copilot-server is ready.
  Model    {service.model.name}
  Family   {layout}
  Backend  {backend.name} on {backend.device}; context {backend.context_size}; speculation: {backend.speculation}
  Address  {url} (open it to try suggestions)

For GitHub Copilot in VS Code, add this to your user settings.json:
{json.dumps(vscode, indent=2)}
For other editors, and for no GitHub account at all: copilot-server setup
"""
