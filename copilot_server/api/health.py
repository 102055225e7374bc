"""`GET /health`: 200 while completions are served, else 503. It needs no key, so it tells nothing about users."""

import time

from aiohttp import web

from copilot_server import __version__
from copilot_server.api.access import CALLER
from copilot_server.api.state import STATE
from copilot_server.api.wire import json_reply
from copilot_server.keys import ADMIN
from copilot_server.settings import APP_NAME

routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    state = request.app[STATE]
    host, about = state.desk.default, {"service": APP_NAME, "version": __version__}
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
            "family": card.layout.family.name,
            "fim": card.layout.family.fim,
            "backend": card.backend.name,
            "device": card.backend.device,
            "context_size": card.backend.context_size,
            "speculation": card.backend.speculation,
            "warnings": card.warnings,
            **_last_request(request),
        }
    )


def _last_request(request: web.Request) -> dict[str, object]:
    """Only for the user who made it, and for the admin."""
    last, caller = request.app[STATE].last, request[CALLER]
    if not caller.admitted or (last and caller.user not in (last.user, ADMIN)):
        return {}
    return {"seconds_since_request": last and round(time.monotonic() - last.at, 1), "editor": last and last.editor}
