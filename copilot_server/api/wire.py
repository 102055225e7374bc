"""A request's key, route and id; and JSON and server-sent events for its reply."""

import json
import re
import uuid

from aiohttp import web

_PLAIN_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_REQUEST_ID = web.RequestKey("id", str)
_ENCODER = json.JSONEncoder(separators=(",", ":"))  # llama.vim drops a reply that has a space after a colon

DONE = b"data: [DONE]\n\n"
EVENT_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def split_key(path: str) -> tuple[str, str]:
    """Returns the key in a path that starts with /k/KEY, and the rest.

    It also serves requests that matched no route.
    """
    if not path.startswith("/k/"):
        return "", path
    key, _, rest = path.removeprefix("/k/").partition("/")
    return key, f"/{rest}"


def route_of(request: web.Request) -> str:
    """Returns the pattern that the request matched.

    Decide by this: the router reads escapes in a path in its own way.
    """
    resource = request.match_info.route.resource
    return resource.canonical.removeprefix("/k/{key}") if resource else "unknown"


def request_id(request: web.Request) -> str:
    """Returns the client's own id if it sent a plain one, so that its log and our reply can be matched."""
    if _REQUEST_ID not in request:
        given = request.headers.get("X-Request-Id", "")
        request[_REQUEST_ID] = given if _PLAIN_ID.fullmatch(given) else f"cmpl-{uuid.uuid4().hex}"
    return request[_REQUEST_ID]


def dumps(value: object) -> str:
    return _ENCODER.encode(value)


def dumps_in_pieces(value: object) -> str:
    """Returns JSON, for use on a thread. It is slower than `dumps`, but the event loop can run meanwhile."""
    return "".join(_ENCODER.iterencode(value))


def json_reply(value: object, status: int = 200) -> web.Response:
    return web.json_response(value, status=status, dumps=dumps)


def event(value: object) -> bytes:
    return f"data: {dumps(value)}\n\n".encode()
