"""Middleware that decides who may call: it keeps web pages away, and checks API keys.

Any page can post to a local address, and the browser then names it in Origin. A page can also have its own name
resolve to that address, and so read the replies; that name then stands in Host.
"""

import base64
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from copilot_server.api.errors import Failure, error_reply
from copilot_server.api.nameless import NamelessUsers, ends_of
from copilot_server.api.wire import route_of, split_key
from copilot_server.local.proof import CHALLENGE_HEADER, PROOF_HEADER, sign
from copilot_server.serving.keys import ADMIN, OWNER, SHARED, Keys
from copilot_server.settings import APP_NAME, Settings, is_loopback

_ADMINS = (ADMIN, OWNER)
_EDITOR_SCHEMES = ("vscode-file", "vscode-webview")  # no web page can have these
_WRONG_HOST = Failure(403, "unknown host name; add it to the server's --allowed-hosts")
_WRONG_ORIGIN = Failure(403, "requests from other web pages are refused")

_NEEDS_KEY = Failure(401, "this server needs a key: as a bearer token, or in the URL as /k/KEY")
_KEY_FORM = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<title>copilot-server playground</title><form><label>This server needs one of its keys:
<input name="key" type="password" required autofocus></label> <button>Use this key</button></form></html>"""
_FORM_HEADERS = {"Content-Security-Policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'"}
_NEEDS_ADMIN_KEY = "this route needs the admin key"


def keep_pages_out(settings: Settings) -> Middleware:
    listed = {_name(host if "://" in host else f"//{host}") for host in settings.allowed_hosts} - {None}
    machine = socket.gethostname().lower()
    own = {
        "localhost",
        "host.docker.internal",
        machine,
        f"{machine.removesuffix('.local')}.local",
        settings.host.lower(),
    }
    # A team's server goes by names that it cannot know, and a page has no key.
    checks_host = is_loopback(settings.host) or not settings.needs_key

    def is_ours(name: str | None) -> bool:
        return name is not None and (name in own or name in listed or name.endswith(".localhost") or _is_address(name))

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if checks_host and host and not is_ours(_name(f"//{host}")):
            return error_reply(request, _WRONG_HOST)
        if origin is not None:
            scheme, _, place = origin.lower().partition("://")
            same = scheme in ("http", "https") and (place == (host or "").lower() or _name(origin) in listed)
            if not (same or scheme in _EDITOR_SCHEMES):
                return error_reply(request, _WRONG_ORIGIN)
        return await handler(request)

    return check


def _name(url: str) -> str | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return parts.hostname.removesuffix(".") if parts.hostname and "@" not in parts.netloc else None


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Caller:
    user: str  # a key's name; without one, @ and the account or the address, so that people are still kept apart
    admitted: bool  # /health answers the others too
    key: str | None = field(default=None, repr=False)

    @property
    def is_admin(self) -> bool:
        return self.user in _ADMINS


CALLER = web.RequestKey("caller", Caller)


def answer_challenges(keys: Keys) -> Middleware:
    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        challenge = request.headers.get(CHALLENGE_HEADER)
        if not (challenge and route_of(request) == "/health" and (ends := ends_of(request))):
            return await handler(request)
        return web.Response(headers={PROOF_HEADER: sign(keys.own, challenge, *ends), "Content-Length": "0"})

    return answer


def check_keys(settings: Settings, keys: Keys) -> Middleware:
    nameless = NamelessUsers()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        holders = [(name, key) for key in _offered(request) if (name := keys.holder(key))]
        name, key = min(holders, key=lambda pair: pair[0] not in _ADMINS, default=(None, None))
        user = name if name and name != SHARED else await nameless.user_of(request)
        caller = request[CALLER] = Caller(user, bool(name) or not settings.needs_key, key)
        route = route_of(request)
        if not caller.admitted and route != "/health":
            return _ask_for_key(request, route)
        if route.startswith("/admin/") and not caller.is_admin:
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


def _ask_for_key(request: web.Request, route: str) -> web.Response:
    response = error_reply(request, _NEEDS_KEY)
    if route == "/" and "text/html" in request.headers.get("Accept", ""):
        if key := request.query.get("key", "").strip():
            folder = "k" if request.path == "/" else ".."
            return web.Response(status=303, headers={"Location": f"{folder}/{quote(key, safe='')}/"})
        response = web.Response(status=401, text=_KEY_FORM, content_type="text/html", headers=_FORM_HEADERS)
    # For the playground, the browser then asks for the key as a password, and sends it with all that follows.
    response.headers["WWW-Authenticate"] = f'{"Basic" if route == "/" else "Bearer"} realm="{APP_NAME}"'
    return response
