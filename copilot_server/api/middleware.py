"""Middleware that counts and logs each request, and turns every failure into a JSON error."""

import logging
import time
from dataclasses import dataclass, field

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from copilot_server.api.auth import CALLER
from copilot_server.api.errors import Failure, describe, error_reply
from copilot_server.api.state import STATE
from copilot_server.api.wire import request_id, route_of
from copilot_server.errors import UnavailableError
from copilot_server.request import Usage

log = logging.getLogger("copilot_server.requests")

CLIENT_LEFT = 499


@dataclass
class Notes:
    """What a handler adds to its request's line."""

    fields: dict[str, str | int] = field(default_factory=dict)
    status: int | None = None  # for a stream that failed after it had begun with 200

    def add(self, model: str, usage: Usage) -> None:
        self.fields["model"] = model
        for name in ("prompt_tokens", "cached_tokens", "completion_tokens"):
            self.fields[name] = int(self.fields.get(name, 0)) + getattr(usage, name)


NOTES = web.RequestKey("notes", Notes)


@web.middleware
async def observe(request: web.Request, handler: Handler) -> web.StreamResponse:
    state, began, status = request.app[STATE], time.perf_counter(), CLIENT_LEFT
    notes = request[NOTES] = Notes()
    state.in_flight += 1
    try:
        response = await handler(request)
        status = notes.status or response.status
        return response
    finally:
        state.in_flight -= 1
        seconds, route = time.perf_counter() - began, route_of(request)
        if route != "/health":  # editors and probes ask it all the time, and its 503 is an answer
            state.router.metrics.request(route, status, seconds)
            caller = request.get(CALLER)
            line = {
                "method": request.method if request.method in hdrs.METH_ALL else "OTHER",
                "route": route,
                "status": status,
                "ms": round(1000 * seconds, 1),
                "user": caller.user if caller else "-",
                "id": request_id(request),
            }
            log.info("request", extra={"fields": line | notes.fields})


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return error_reply(request, Failure(404, _why_not_found(request.path)))
    except web.HTTPMethodNotAllowed as error:
        response = error_reply(request, Failure(405, f"this route takes {error.headers['Allow']}"))
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except ConnectionError:  # in the middle of a stream
        return web.Response(status=CLIENT_LEFT)
    except Exception as error:
        return error_reply(request, describe(error))


@web.middleware
async def refuse_while_draining(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuses requests during a shutdown. The port is closed by then, but connections that were kept open are not."""
    if request.app[STATE].draining and route_of(request) != "/health":
        raise UnavailableError("the server is shutting down")
    return await handler(request)


def _why_not_found(path: str) -> str:
    if path.endswith(("/chat", "/chat/completions")):
        return "chat is not supported: this server only completes code, at /v1/completions"
    if "/v1/v1/" in path:
        return "no such route; leave /v1 off the URL in the editor's settings"
    return "no such route"
