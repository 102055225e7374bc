"""Middleware that keeps web pages away.

Any page can post to a local address, and the browser then names it in Origin. A page can also have its own name
resolve to that address, and so read the replies; that name then stands in Host.
"""

import ipaddress
import socket
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from copilot_server.api.failures import Failure, error_reply
from copilot_server.settings import Settings, is_loopback

_EDITOR_SCHEMES = ("vscode-file", "vscode-webview")  # no web page can have these
_WRONG_HOST = Failure(403, "unknown host name; add it to the server's --allowed-hosts")
_WRONG_ORIGIN = Failure(403, "requests from other web pages are refused")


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
