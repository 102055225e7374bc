"""Keeps a server within reach: finds or starts it, waits while it loads, and notices when it goes."""

import asyncio
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress

import psutil
from lsprotocol.types import ClientInfo

from copilot_lsp.address import Address
from copilot_lsp.client import (
    Answer,
    Client,
    Completion,
    Edits,
    FrozenError,
    Health,
    NoAnswerError,
    Receipt,
    Reply,
    ServerEdit,
)
from copilot_lsp.launcher import Launcher, address_of
from copilot_lsp.notices import Notices
from copilot_server.errors import UserError
from copilot_server.local.background import failure
from copilot_server.local.local_server import LocalServer

_COMPLETIONS, _EDITS, _EVENTS = "/v1/completions", "/v1/edits", "/v1/events"
_LOADING_POLL_SECONDS = 0.1
_MAX_WAIT_SECONDS = 15  # for a loading model; Helix gives up on a request after 20
_TRUSTED_SECONDS = 2
_FIRST_PAUSE_SECONDS = 5
_MAX_PAUSE_SECONDS = 300


class Connection:
    """The adapter's server. It is not polled once the model is loaded, so an open editor does not keep it alive."""

    def __init__(self, remote: Address | None, notices: Notices, editor: ClientInfo | None) -> None:
        self.session = uuid.uuid4().hex
        self.has_edit_model = False
        self._remote = remote
        self._notices = notices
        name = "/".join(filter(None, (editor.name, editor.version))) if editor else ""
        self._client = Client(name, own=remote is None)
        self._launcher = Launcher(self._client)
        self._local: LocalServer | None = None
        self._told_of_port = False
        self._background: set[asyncio.Task[None]] = set()
        self._telling = asyncio.Lock()
        self._ready: Address | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._last_used = 0.0
        self._pause = 0.0
        self._next_start = 0.0
        self._lifetime = asyncio.create_task(self._close_at_exit())

    def connect(self) -> asyncio.Task[None]:
        """Works towards a ready server in the background, unless that is under way."""
        if self._connecting is None or self._connecting.done():
            self._ready = None
            self._connecting = asyncio.create_task(self._connect())
        return self._connecting

    async def settle(self) -> None:
        """Waits for as long as connecting takes. A first start downloads a model, which no request waits for."""
        if self._connecting and not self._connecting.done():
            await asyncio.wait([self._connecting])

    async def complete(self, body: Mapping[str, object]) -> Answer:
        """Returns the server's answer. A failure gives no choices, and is told to the user."""
        reply = await self._ask(body)
        return reply.answer() if reply else Answer(reasons=(self._notices.status["detail"],))

    async def edits(self, body: Mapping[str, object]) -> list[ServerEdit]:
        """Returns the server's next edits. Nobody waits for these, so a failure goes only to the editor's log."""
        reply = await self._ask_quietly(_EDITS, {**body, "session": self.session}, Edits)
        return reply.edits if reply else []

    async def tell(self, body: Mapping[str, object]) -> None:
        """Sends a request only if a server is running, and says nothing of a failure."""
        await self._ask_quietly(_COMPLETIONS, body, Receipt)

    def tell_later(self, body: Mapping[str, object], route: str = _COMPLETIONS) -> None:
        async def in_turn() -> None:
            await asyncio.sleep(0)  # the editor's reply goes first
            async with self._telling:
                await self._ask_quietly(route, body, Receipt)

        task = asyncio.create_task(in_turn())
        self._background.add(task)
        task.add_done_callback(self._background.remove)

    def report(self, event: str, suggestion: str) -> None:
        self.tell_later({"type": event, "completion_id": suggestion, "session": self.session}, _EVENTS)

    async def refresh(self, timeout: float) -> None:
        """Checks the server, and if it is not ready gives it so many seconds in all."""
        deadline = time.monotonic() + timeout
        if not await self._is_still_ready():
            await asyncio.wait([self.connect()], timeout=max(deadline - time.monotonic(), 0))

    async def restart(self) -> bool:
        """Returns whether it is ready by now. A server named by --server is not ours to end, and is only looked up."""
        if self._connecting:
            self._connecting.cancel()
        self._ready, self._pause, self._next_start = None, 0.0, 0.0
        self._notices.forget_problems()
        self._connecting = asyncio.create_task(self._connect(restart=True))
        await asyncio.wait([self._connecting], timeout=_MAX_WAIT_SECONDS)
        return self._ready is not None

    async def _ask(self, body: Mapping[str, object]) -> Completion | None:
        # The local server comes and goes, so it is looked for every time.
        # A remote one is spared the round trip while the user keeps typing.
        is_trusted = self._remote and self._was_just_used()
        if not is_trusted:
            await self.refresh(_MAX_WAIT_SECONDS)
        if self._ready is None:
            return None
        try:
            reply = await self._client.post(self._ready, _COMPLETIONS, body, Completion)
        except NoAnswerError:
            self._report_loss() if self._remote else self._notices.loading("Connecting", None)
            self.connect()
        except UserError as error:
            if await self._is_still_ready():
                self._notices.problem(str(error))
            else:
                self.connect()
        else:
            self._last_used = time.monotonic()
            self._pause = self._next_start = 0.0
            self._notices.working()
            return reply
        return None

    async def _ask_quietly(self, route: str, body: Mapping[str, object], kind: type[Reply]) -> Reply | None:
        is_trusted = route == _EVENTS and self._was_just_used()  # an event holds no code
        if (is_trusted or await self._is_still_ready(quietly=True)) and self._ready:
            try:
                return await self._client.post(self._ready, route, body, kind)
            except UserError as error:
                self._notices.log(f"{route}: {error}")
            except NoAnswerError:
                pass  # the next key finds that out
        return None

    def _was_just_used(self) -> bool:
        return self._ready is not None and time.monotonic() - self._last_used < _TRUSTED_SECONDS

    async def _is_still_ready(self, quietly: bool = False) -> bool:
        if (address := self._ready) is None:
            return False
        try:
            if self._local and not psutil.pid_exists(self._local.pid):
                raise NoAnswerError  # without waiting for whatever has its port now
            if (health := await self._client.health(address)).status == "ok":
                self.has_edit_model = health.edit_model is not None
                self._notices.serving(_describe(health, address), health.warnings)
                return True
        except (FrozenError, NoAnswerError) as error:
            if await self._follow_restart(address):
                return await self._is_still_ready(quietly)
            if isinstance(error, FrozenError):
                self._report_freeze()
            elif self._remote and not quietly:
                self._report_loss()
        except UserError:
            pass  # connecting meets it again, and says so
        return False

    async def _follow_restart(self, old: Address) -> bool:
        """Returns whether the local server has a new record, and so a new key and perhaps a new port."""
        with suppress(UserError):
            if not self._remote and (server := await self._launcher.find()) and address_of(server) != old:
                if self._ready == old:
                    self._local, self._ready = server, address_of(server)
                return True
        return False

    async def _connect(self, restart: bool = False) -> None:
        try:
            if self._remote:
                await self._wait_until_loaded(self._remote)
            else:
                if restart:
                    self._notices.loading("Restarting", None)
                    await self._launcher.restart()
                await self._connect_locally()
        except FrozenError:
            self._report_freeze()
        except NoAnswerError:
            self._report_loss()
        except UserError as error:
            self._notices.problem(str(error))

    async def _connect_locally(self) -> None:
        server = await self._launcher.reach()
        if not server:
            lost, self._local = self._local, None
            if lost is not None and await asyncio.to_thread(lost.has_failed):
                self._notices.problem("stopped; starting it again")
            if time.monotonic() < self._next_start:
                return
            self._notices.loading("Starting", None)
            self._slow_down()
            server = await self._launcher.start()
            if server.detour and not self._told_of_port:
                self._told_of_port = True
                self._notices.say(
                    f"port {server.wanted_port} is taken; using {server.port}, unless you pass --server URL"
                )
        while server:
            self._local = last = server
            with suppress(NoAnswerError):
                await self._wait_until_loaded(address_of(server))
                return
            server = await self._launcher.reach()  # it may have started again
        self._local = None
        await asyncio.to_thread(last.wait_for_exit)  # it withdraws its record before it writes the cause
        raise failure(last.log)

    def _slow_down(self) -> None:
        """Lengthens the pause between starts: a model that fails must not be loaded again on every keystroke."""
        self._next_start = time.monotonic() + self._pause
        self._pause = min(self._pause * 2 or _FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS)

    async def _wait_until_loaded(self, address: Address) -> None:
        while (health := await self._client.health(address)).status != "ok":
            if health.status != "loading":  # it may stay so for days, and the next key will ask again
                raise UserError(health.stage or "the server is not ready")
            self._notices.loading(health.stage or "Loading", health.progress)
            await asyncio.sleep(_LOADING_POLL_SECONDS)
        self._ready, self._last_used = address, time.monotonic()
        self.has_edit_model = health.edit_model is not None
        self._notices.ready(_describe(health, address), health.warnings)

    def _report_loss(self) -> None:
        self._notices.problem(f"no answer from {self._remote}")

    def _report_freeze(self) -> None:
        self._notices.problem(f"no answer from {self._remote}" if self._remote else "the server hangs; restart it")

    async def _close_at_exit(self) -> None:
        """Closes the client at exit.

        pygls has no hook for the end of its input, but leaving the event loop cancels this.
        """
        try:
            await asyncio.Future()
        finally:
            await self._client.close()


def _describe(health: Health, address: Address) -> str:
    return f"{health.model} on {health.device} at {address}"
