"""The routes for whoever runs the server: its health, its models, and Prometheus's metrics."""

import asyncio
import time
from typing import Annotated

from aiohttp import web
from prometheus_client import generate_latest
from pydantic import ConfigDict, Field

from copilot_server import __version__
from copilot_server.api.auth import CALLER
from copilot_server.api.openapi import documented
from copilot_server.api.parsing import Body, parse, read_json
from copilot_server.api.state import STATE, AppState
from copilot_server.api.wire import json_reply
from copilot_server.errors import RequestError, UserError
from copilot_server.request import MAX_LABEL_CHARS
from copilot_server.serving.keys import LOCAL, OWNERS
from copilot_server.serving.model_host import ModelHost
from copilot_server.serving.router import for_model
from copilot_server.settings import APP_NAME, BackendName, Settings

routes = web.RouteTableDef()

Name = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_CHARS, pattern=r"^[^\x00]*$")]


@routes.get("/health")
@documented("Report the model and the backend, or how far loading is; needs no key")
async def health(request: web.Request) -> web.Response:
    state = request.app[STATE]
    host = state.router.default
    about = {"service": APP_NAME, "version": __version__, "admitted": request[CALLER].admitted}
    if state.draining:
        return json_reply({**about, "status": "draining", "stage": "the server is shutting down"}, 503)
    if not host.card:
        return json_reply({**about, "status": "loading", "stage": host.stage, "progress": host.fraction}, 503)
    if outage := host.outage:
        status = "unavailable" if host.status in ("ready", "asleep") else host.status
        return json_reply({**about, "status": status, "stage": outage}, 503)
    card = host.card
    return json_reply(
        {
            **about,
            "status": "ok",
            "loaded": host.status == "ready",
            "model": card.model.name,
            "edit_model": card.edit_model,
            "family": card.layout.family.name,
            "fim": card.layout.family.fim,
            "backend": card.backend.name,
            "device": card.backend.device,
            "context_size": card.backend.context_size,
            "speculation": card.backend.speculation,
            "warnings": [*card.warnings, *_settings_warning(request)],
            **_last_request(request),
        }
    )


def _settings_warning(request: web.Request) -> list[str]:
    """Returns the warning about the settings file.

    It names this machine's files, so only the admin and the user who runs the server are told.
    """
    state, caller = request.app[STATE], request[CALLER]
    may_know = caller.is_admin or (caller.user == LOCAL and not state.settings.is_shared)
    return [state.settings_warning] if state.settings_warning and may_know else []


def _last_request(request: web.Request) -> dict[str, object]:
    """Returns the facts of the latest request, but only to the user who made it and to the admin."""
    last, caller = request.app[STATE].last, request[CALLER]
    is_own = not last or caller.user == last.user or (caller.user in OWNERS and last.user in OWNERS)
    if not (caller.admitted and (is_own or caller.is_admin)):
        return {}
    return {"seconds_since_request": last and round(time.monotonic() - last.at, 1), "editor": last and last.editor}


class LoadBody(Body):
    model_config = ConfigDict(extra="forbid")  # a misspelt field would quietly load something else

    model: Name | None = None
    backend: BackendName | None = None
    family: Name | None = None
    draft_model: Name | None = None
    remote_model: Name | None = None


@routes.get("/admin/status")
@documented("Report the models, the queue and the editors; needs the admin key")
async def status(request: web.Request) -> web.Response:
    return _status(request.app[STATE])


@routes.post("/admin/load")
@documented("Load a model in place of the present one; needs the admin key", LoadBody)
async def load(request: web.Request) -> web.Response:
    body, state = parse(LoadBody, await read_json(request) if request.body_exists else {}), request.app[STATE]
    host, given = state.router.default, body.model_dump(exclude_none=True)
    try:
        await host.load(for_model(host.settings, **given) if body.model else host.settings.model_copy(update=given))
    except UserError as error:
        raise RequestError("model", str(error)) from None
    for other in state.router.listed.values():
        other.allow_waking()
    return _status(state)


@routes.post("/admin/unload")
@documented("Unload every model; needs the admin key")
async def unload(request: web.Request) -> web.Response:
    state = request.app[STATE]
    await asyncio.gather(*(host.unload() for host in state.router.hosts))
    return _status(state)


@routes.post("/admin/restart")
@documented("Start again with the settings as they are now, if they can work; needs the admin key")
async def restart(request: web.Request) -> web.Response:
    state = request.app[STATE]
    assert state.restart, "`serve` gives it"
    try:
        await state.restart()
    except UserError as error:
        raise RequestError("settings", str(error)) from None
    return _status(state)


@routes.get("/metrics")
@documented("Report metrics to Prometheus", stream="text/plain")
async def metrics(request: web.Request) -> web.Response:
    text = generate_latest(request.app[STATE].router.metrics.registry)
    return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


def _status(state: AppState) -> web.Response:
    models = [_describe(host) for host in state.router.hosts]
    now, count = time.monotonic(), state.router.metrics.registry.get_sample_value
    editors = [
        {"editor": last.editor, "user": last.user, "seconds_since_request": round(now - last.at, 1)}
        for last in reversed(state.clients.values())
    ]
    counts = {
        kind: {name: int(count(f"copilot_server_{kind}_{name}_total") or 0) for name in ("shown", "accepted")}
        for kind in ("suggestions", "next_edits")
    }
    queue = {"running": state.router.running, "waiting": state.router.waiting}
    keys = {name for name, field in Settings.model_fields.items() if not field.repr}
    settings = state.router.default.settings.model_dump(mode="json", exclude=keys)
    return json_reply({"models": models, **queue, "editors": editors, **counts, "settings": settings})


def _describe(host: ModelHost) -> dict[str, object]:
    backend = host.card.backend if host.card else None
    return {
        "model": host.name,
        "status": host.status,
        "backend": backend and backend.name,
        "device": backend and backend.device,
        "stage": host.stage if host.changing else host.outage,
    }
