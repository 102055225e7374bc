"""`GET /health`: 200 once the model is ready, 503 before that and after it has failed for good."""

import time

from aiohttp import web

from copilot_server import __version__
from copilot_server.api.state import STATE
from copilot_server.api.wire import json_reply
from copilot_server.settings import APP_NAME

routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    state = request.app[STATE]
    service, about = state.service, {"service": APP_NAME, "version": __version__}
    if not service:
        return json_reply({**about, "status": "loading", "stage": state.stage, "progress": state.fraction}, 503)
    if service.engine.broken:
        return json_reply({**about, "status": "failed"}, 503)
    backend = service.engine.info
    idle = None if state.last_request is None else round(time.monotonic() - state.last_request, 1)
    return json_reply(
        {
            **about,
            "status": "ok",
            "model": service.model.name,
            "family": service.layout.family.name,
            "fim": service.layout.family.fim,
            "backend": backend.name,
            "device": backend.device,
            "context_size": backend.context_size,
            "speculation": backend.speculation,
            "warnings": service.warnings,
            "seconds_since_request": idle,
            "editor": state.editor,
        }
    )
