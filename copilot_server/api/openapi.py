"""`GET /openapi.json`, made from the routes and from the types that parse their bodies."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic.json_schema import models_json_schema

from copilot_server import __version__
from copilot_server.api.parsing import Body
from copilot_server.api.wire import json_reply
from copilot_server.settings import APP_NAME

routes = web.RouteTableDef()

SSE, NDJSON = "text/event-stream", "application/x-ndjson"
_PARAMETER = re.compile(r"\{(\w+)\}")
_ERRORS = {
    "400": "A field is malformed or cannot be honoured; the message names it",
    "401": "The server has an API key, and the request lacks it",
    "403": "The request came from a web page or by an unknown host name, or lacks the admin key",
    "413": "The body is too large",
    "503": "The server is busy, or the model is loading or has failed",
}


@dataclass(frozen=True)
class _Operation:
    summary: str
    bodies: tuple[type[Body], ...] = ()
    stream: str | None = None


_OPERATIONS: dict[object, _Operation] = {}


def documented(summary: str, *bodies: type[Body], stream: str | None = None) -> Callable[[Handler], Handler]:
    """Returns a decorator that lists a handler's routes in the description, with the types of their bodies and of a
    streamed reply.
    """

    def register(handler: Handler) -> Handler:
        _OPERATIONS[handler] = _Operation(summary, bodies, stream)
        return handler

    return register


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return json_reply(_description(tuple(request.app.router.routes())))


@lru_cache(maxsize=1)
def _description(routes: tuple[web.AbstractRoute, ...]) -> dict[str, Any]:
    bodies = [body for operation in _OPERATIONS.values() for body in operation.bodies]
    _, schemas = models_json_schema([(body, "validation") for body in bodies], ref_template=_reference("{model}"))
    paths: dict[str, dict[str, object]] = {}
    for route in routes:
        path = route.resource.canonical if route.resource else ""
        if route.handler in _OPERATIONS and route.method != "HEAD" and not path.startswith("/k/"):
            tags = {"tags": [route.handler.__module__.rpartition(".")[2]]}
            paths.setdefault(path, {})[route.method.lower()] = _describe(path, _OPERATIONS[route.handler]) | tags
    about = "Unknown fields are ignored, and null means absent. Every path also works under /k/KEY."
    return {
        "openapi": "3.1.0",
        "info": {"title": APP_NAME, "version": __version__, "description": about},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"key": []}],
    }


def _describe(path: str, operation: _Operation) -> dict[str, object]:
    json: dict[str, object] = {"application/json": {}}
    replies = {
        "200": {"description": "Success", "content": json | ({operation.stream: {}} if operation.stream else {})}
    }
    replies |= {status: {"description": text, "content": json} for status, text in _ERRORS.items()}
    described: dict[str, object] = {"summary": operation.summary, "responses": replies}
    if names := _PARAMETER.findall(path):
        schema = {"type": "string", "minLength": 1}
        described["parameters"] = [{"name": name, "in": "path", "required": True, "schema": schema} for name in names]
    if operation.bodies:
        shapes = [{"$ref": _reference(body.__name__)} for body in operation.bodies]
        content = {"application/json": {"schema": shapes[0] if len(shapes) == 1 else {"anyOf": shapes}}}
        described["requestBody"] = {"required": True, "content": content}
    return described


def _reference(name: str) -> str:
    return f"#/components/schemas/{name}"
