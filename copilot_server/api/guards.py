"""Middleware: every failure becomes a JSON error."""

from aiohttp import web
from aiohttp.typedefs import Handler

from copilot_server.api.failures import Failure, describe, error_reply
from copilot_server.api.observation import CLIENT_LEFT
from copilot_server.api.state import STATE
from copilot_server.api.wire import route_of
from copilot_server.errors import UnavailableError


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
    """The port is closed by then, but connections that were kept open are not."""
    if request.app[STATE].draining and route_of(request) != "/health":
        raise UnavailableError("the server is shutting down")
    return await handler(request)


def _why_not_found(path: str) -> str:
    if path.endswith(("/chat", "/chat/completions")):
        return "chat is not supported: this server only completes code, at /v1/completions"
    if "/v1/v1/" in path:
        return "no such route; leave /v1 off the URL in the editor's settings"
    return "no such route"
