"""One model's life: loading, swapping and unloading, while requests come and go."""

import asyncio
import gc
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, TypeVar

from copilot_server.backends.base import BackendInfo
from copilot_server.errors import BusyError, UnavailableError, UserError, log_fault
from copilot_server.progress import Progress
from copilot_server.request import Usage
from copilot_server.serving.loader import LoadPlan, plan_service, start_service
from copilot_server.serving.mapped_files import MappedFiles
from copilot_server.serving.service import ModelCard, Service
from copilot_server.settings import Settings

log = logging.getLogger(__name__)

# "asleep" is unloaded until the next request; "unloaded" is unloaded until an admin says otherwise.
Status = Literal["loading", "ready", "asleep", "unloaded", "failed"]
Result = TypeVar("Result")

LOADER_THREAD = "loader"
_RETRY_SECONDS = 10  # a model that fails to wake is not tried again on every key
_QUIET_SECONDS = 60  # everyone waits while running requests hold up a swap
_SETTLE_SECONDS = 0.5  # a file that changes again within this time is still being copied
_NOT_LOADED = "the model could not be loaded; the server's log says why"  # the cause may name this machine's files


class ModelHost:
    """The owner of one model, on the event loop.

    It is its loads' `Progress`, so that /health can say how far they are.
    """

    def __init__(
        self, settings: Settings, progress: Progress, on_usage: Callable[[Usage], None], *, asleep: bool = False
    ) -> None:
        self.settings = settings
        self.card: ModelCard | None = None
        self.stage = "Starting"
        self.fraction: float | None = None
        self._progress = progress
        self._on_usage = on_usage
        self._unloaded_status: Status = "asleep" if asleep else "loading"  # the status while there is no service
        self._plan: LoadPlan | None = None
        self._service: Service | None = None
        self._files = MappedFiles(())
        self._held = self._users = 0  # requests that wait for the service, and that use it
        self._last_used = time.monotonic()
        self._open, self._quiet = asyncio.Event(), asyncio.Event()
        self._open.set()
        self._quiet.set()
        self._one_load, self._one_change = asyncio.Lock(), asyncio.Lock()
        self._changes: set[asyncio.Task[None]] = set()
        self._waking: asyncio.Task[None] | None = None
        self._retry_at = 0.0

    @property
    def name(self) -> str:
        return self.card.model.name if self.card else self.settings.model or ""

    @property
    def status(self) -> Status:
        if self._service:
            return "failed" if self._service.broken else "ready"
        return self._unloaded_status

    @property
    def waiting(self) -> int:
        """Requests that wait for a load, or for the backend to have room."""
        return self._held + sum(engine.waiting for engine in (self._service.engines if self._service else ()))

    @property
    def changing(self) -> bool:
        return bool(self._changes)

    @property
    def outage(self) -> str | None:
        """Returns why a completion would be refused just now."""
        match self.status:
            case "loading":
                return f"the model is not ready yet ({self.stage})"
            case "unloaded":
                return "an admin has unloaded the model"
            case "asleep" if time.monotonic() < self._retry_at:
                return _NOT_LOADED
            case "failed":
                return "the model has failed; restart the server"
        return self._service.card.backend.outage() if self._service else None

    @property
    def _local(self) -> BackendInfo | None:
        """Returns the backend, if it holds memory here.

        Freeing a remote one gains nothing, and it may not start again.
        """
        backend = self._service.card.backend if self._service else None
        return backend if backend and backend.name != "remote" else None

    def update(self, stage: str, fraction: float | None = None) -> None:
        self.stage, self.fraction = stage, fraction
        self._progress.update(stage, fraction)

    def note(self, message: str) -> None:
        self._progress.note(message)

    def warn(self, message: str) -> None:
        self._progress.warn(message)

    @asynccontextmanager
    async def using(self) -> AsyncIterator[Service]:
        """Gives the service, which is not swapped or unloaded meanwhile.

        It waits for a swap, and wakes a sleeping model.
        """
        self._held += 1
        try:
            while not (self._service and self._open.is_set()) or self._files.overwritten():
                if self._unloaded_status != "loading" and not self._open.is_set():
                    await self._open.wait()
                elif self._unloaded_status == "asleep":
                    await self._woken()
                else:
                    raise UnavailableError(self.outage)
        finally:
            self._held -= 1
        self._users += 1
        self._quiet.clear()
        try:
            yield self._service
        finally:
            self._users -= 1
            self._last_used = time.monotonic()
            if not self._users:
                self._quiet.set()

    async def load(self, settings: Settings) -> None:
        """Serves this model instead. If that fails, the present one goes on."""
        await asyncio.shield(self._change(self._load(settings)))

    async def unload(self) -> None:
        await asyncio.shield(self._change(self._unload()))

    @asynccontextmanager
    async def making_room(self) -> AsyncIterator[None]:
        """Leaves the GPU to another process meanwhile. Requests are held, and the next one loads the model again."""
        if not (self._local and self._local.on_gpu):
            yield
            return
        async with self._one_change, self._alone():
            await self._free()
            yield

    def allow_waking(self) -> None:
        if self._unloaded_status == "unloaded":
            self._unloaded_status = "asleep"

    def sleep_if_idle(self, seconds: float) -> None:
        if self._local and not (self._users or self._changes) and time.monotonic() - self._last_used > seconds:
            self._change(self._sleep())

    async def close(self) -> None:
        """Closes the model, and fails whatever is running."""
        for change in self._changes:
            change.cancel()
        service, self._service, self._unloaded_status = self._service, None, "unloaded"
        if service:
            await on_thread(service.close)

    def _change(self, change: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs a change in a task of its own, so that a client that leaves cannot stop it half-way."""

        def forget(task: asyncio.Task[None]) -> None:
            self._changes.remove(task)
            if not task.cancelled():
                task.exception()  # whoever still waits gets it; asyncio would log it otherwise

        task = asyncio.create_task(change)
        self._changes.add(task)
        task.add_done_callback(forget)
        return task

    async def _load(self, settings: Settings) -> None:
        try:
            async with self._one_load:
                plan = await on_thread(lambda: plan_service(settings, self))  # a download holds nobody up
                async with self._one_change, self._alone():
                    await self._swap(plan)
        except Exception as error:
            if self._unloaded_status != "loading":  # at start-up the command says it
                _log_failure(settings.model or self.name, error)
            raise

    async def _swap(self, plan: LoadPlan) -> None:
        makes_room = self._local and self._local.on_gpu  # a GPU seldom holds both
        if makes_room:
            await self._free()
        try:
            await self._start(plan)
        except Exception:
            if makes_room:
                try:
                    await self._start_again()
                except Exception:
                    self._unloaded_status = "failed"
            raise

    async def _start_again(self) -> None:
        try:
            plan = self._plan
            if not (plan and plan.is_current) or self._files.overwritten():
                await self._check_settled()
                plan = await on_thread(lambda: plan_service(self.settings, self))
            await self._start(plan)
        except Exception as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            _log_failure(self.name, error)
            raise

    async def _check_settled(self) -> None:
        if self._files.overwritten():
            files = _files_of(self._plan)
            await asyncio.sleep(_SETTLE_SECONDS)
            if files.overwritten():
                raise UserError("its file is still being written")

    async def _woken(self) -> None:
        if not self._waking or (self._waking.done() and time.monotonic() >= self._retry_at):
            self._waking = self._change(self._wake())
        try:
            await asyncio.shield(self._waking)
        except Exception:
            raise UnavailableError(_NOT_LOADED) from None

    async def _wake(self) -> None:
        async with self._one_change:
            if self._service and self._files.overwritten():
                log.warning("the file of %s was overwritten; loading it again", self.name)
                async with self._alone():
                    await self._free()
            if self.status == "asleep":
                await self._start_again()

    async def _sleep(self) -> None:
        async with self._one_change:
            if not self._users:
                await self._free()
                log.info("unloaded %s, which was idle", self.name)

    async def _unload(self) -> None:
        async with self._one_change, self._alone():
            self._unloaded_status = "unloaded"
            if self._service:
                await self._free()
                log.info("unloaded %s", self.name)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """Waits until running requests have ended, and holds new ones meanwhile."""
        self._open.clear()
        try:
            if self._users:
                self.update("Waiting for running requests")
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._quiet.wait(), _QUIET_SECONDS)
            if self._users:
                raise BusyError(f"requests were still running after {_QUIET_SECONDS} s, so nothing changed; try again")
            yield
        finally:
            self._open.set()

    async def _start(self, plan: LoadPlan) -> None:
        files = _files_of(plan)
        service = await on_thread(lambda: start_service(plan, self))
        for engine in service.engines:
            engine.on_usage, engine.is_overwritten = self._on_usage, files.overwritten
        await self._free()
        self._files = files
        if self._unloaded_status != "loading":
            log.info("loaded %s", service.card.model.name)
        self._service, self._plan, self.card, self.settings = service, plan, service.card, plan.settings
        self._unloaded_status, self._last_used, self._retry_at = "asleep", time.monotonic(), 0.0

    async def _free(self) -> None:
        service, self._service = self._service, None
        if service:
            await on_thread(service.close)
            del service
            gc.collect()  # prefetch tasks and their owner refer to each other, and hold users' code


def _files_of(plan: LoadPlan | None) -> MappedFiles:
    return MappedFiles((plan.model, plan.draft, plan.edit_plan.model if plan.edit_plan else None) if plan else ())


def _log_failure(model: str, error: Exception) -> None:
    if isinstance(error, UserError | BusyError):
        log.error("%s could not be loaded: %s", model, error)
    else:
        log_fault(log, f"{model} could not be loaded", error)


async def on_thread(work: Callable[[], Result]) -> Result:
    """Runs work on a daemon thread, since an executor's would hold up Ctrl-C until a download had finished."""
    done: Future[Result] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, name=LOADER_THREAD, daemon=True).start()
    return await asyncio.wrap_future(done)
