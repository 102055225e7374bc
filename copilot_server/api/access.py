"""Middleware that learns who is calling, and refuses those without a key."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from copilot_server.api.failures import Failure, error_reply
from copilot_server.api.wire import route_of, split_key
from copilot_server.keys import ADMIN, SHARED, Keys
from copilot_server.settings import APP_NAME, Settings, is_loopback

_NEEDS_KEY = Failure(401, "this server needs a key: as a bearer token, or in the URL as /k/KEY")
_NEEDS_ADMIN_KEY = "this route needs the admin key"


@dataclass(frozen=True)
class Caller:
    user: str  # a key's name; without one, @ and the address, so that people are still kept apart
    admitted: bool  # /health answers the others too
    key: str | None = field(default=None, repr=False)


CALLER = web.RequestKey("caller", Caller)


def check_keys(settings: Settings, keys: Keys) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        holders = [(keys.holder(key), key) for key in _offered(request)]
        name, key = min(((n, k) for n, k in holders if n), key=lambda pair: pair[0] != ADMIN, default=(None, None))
        user = name if name and name != SHARED else _by_address(request.remote or "")
        caller = request[CALLER] = Caller(user, bool(name) or not settings.needs_key, key)
        route = route_of(request)
        if not caller.admitted and route != "/health":
            return _ask_for_key(request, route)
        if route.startswith("/admin/") and name != ADMIN:
            if not settings.admin_key:
                return error_reply(request, Failure(403, "the admin routes are off; start the server with --admin-key"))
            return error_reply(request, Failure(403 if name else 401, _NEEDS_ADMIN_KEY))
        return await handler(request)

    return check


def _offered(request: web.Request) -> Iterator[str]:
    # Copilot's client fills Authorization with GitHub's token, so its key comes in the path.
    yield split_key(request.path)[0]
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield token.strip()
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            yield from base64.b64decode(token).decode().split(":", 1)


def _by_address(address: str) -> str:
    return "@local" if is_loopback(address) else f"@{address}"


def _ask_for_key(request: web.Request, route: str) -> web.Response:
    response = error_reply(request, _NEEDS_KEY)
    # For the playground, the browser then asks for the key as a password, and sends it with all that follows.
    response.headers["WWW-Authenticate"] = f'{"Basic" if route == "/" else "Bearer"} realm="{APP_NAME}"'
    return response
