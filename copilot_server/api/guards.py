"""Middleware: every failure becomes a JSON error, and the key is checked."""

import hmac
import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from copilot_server.api.health import health
from copilot_server.api.wire import json_reply, request_id
from copilot_server.errors import RequestError, UnavailableError, log_fault

log = logging.getLogger(__name__)


def error_reply(request: web.Request, status: int, message: str, field: str | None = None) -> web.Response:
    """Never 402, 429 or 466: each makes Copilot's client stop asking."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    error = {"message": message, "type": kind, "param": field}
    response = json_reply({"id": request_id(request), "error": error}, status)
    # Without this header Copilot's client hides the message and blames a firewall.
    response.headers["X-GitHub-Request-Id"] = request_id(request)
    return response


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RequestError as error:
        return error_reply(request, 400, str(error), error.field)
    except UnavailableError as error:
        return error_reply(request, 503, str(error))
    except web.HTTPRequestEntityTooLarge:
        return error_reply(request, 413, f"body: larger than {request.client_max_size} bytes", "body")
    except web.HTTPNotFound:
        return error_reply(request, 404, _why_not_found(request.path))
    except web.HTTPMethodNotAllowed as error:
        response = error_reply(request, 405, f"this route takes {error.headers['Allow']}")
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except ConnectionError:  # the client left in the middle of a stream
        return web.Response(status=499)
    except Exception as error:
        log_fault(log, "a request failed", error)
        return error_reply(request, 500, f"the server failed on this request ({type(error).__name__})")


def require_key(key: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Copilot's client fills Authorization with GitHub's token, so its key comes in the path.
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        offered = (request.match_info.get("key", ""), token.strip() if scheme.lower() == "bearer" else "")
        known = any(hmac.compare_digest(each.encode(errors="replace"), key.encode()) for each in offered)
        if known or request.match_info.handler is health or request.match_info.http_exception:
            return await handler(request)
        return error_reply(request, 401, "this server needs its API key: as a bearer token, or in the URL as /k/KEY")

    return check


def _why_not_found(path: str) -> str:
    if path.endswith(("/chat", "/chat/completions")):
        return "chat is not supported: this server only completes code, at /v1/completions"
    if "/v1/v1/" in path:
        return "no such route; leave /v1 off the URL in the editor's settings"
    return "no such route"
