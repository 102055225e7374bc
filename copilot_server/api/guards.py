"""Middleware: every failure becomes a JSON error, and the key is checked."""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from copilot_server.api import playground
from copilot_server.api.failures import Failure, describe, error_reply
from copilot_server.api.health import health

# The playground's files hold nothing private, and the page has to load before it can ask for the key.
_OPEN = (health, playground.page, playground.asset)
_NEEDS_KEY = Failure(401, "this server needs its API key: as a bearer token, or in the URL as /k/KEY")


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return error_reply(request, Failure(413, f"body: larger than {request.client_max_size} bytes", "body"))
    except web.HTTPNotFound:
        return error_reply(request, Failure(404, _why_not_found(request.path)))
    except web.HTTPMethodNotAllowed as error:
        response = error_reply(request, Failure(405, f"this route takes {error.headers['Allow']}"))
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except ConnectionError:  # the client left in the middle of a stream
        return web.Response(status=499)
    except Exception as error:
        return error_reply(request, describe(error))


def require_key(key: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Copilot's client fills Authorization with GitHub's token, so its key comes in the path.
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        offered = (request.match_info.get("key", ""), token.strip() if scheme.lower() == "bearer" else "")
        known = any(hmac.compare_digest(each.encode(errors="replace"), key.encode()) for each in offered)
        if known or request.match_info.handler in _OPEN or request.match_info.http_exception:
            return await handler(request)
        return error_reply(request, _NEEDS_KEY)

    return check


def _why_not_found(path: str) -> str:
    if path.endswith(("/chat", "/chat/completions")):
        return "chat is not supported: this server only completes code, at /v1/completions"
    if "/v1/v1/" in path:
        return "no such route; leave /v1 off the URL in the editor's settings"
    return "no such route"
