"""JSON and server-sent events, in and out."""

import json
import re
import uuid
from typing import Annotated, Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from copilot_server.errors import RequestError

_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_REQUEST_ID = web.RequestKey("id", str)

DONE = b"data: [DONE]\n\n"
EVENT_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def _whole_characters(value: object) -> object:
    """Clients cut text by UTF-16 units, which can leave half an emoji at either end."""
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) and not value.isascii() else value


Text = Annotated[str, BeforeValidator(_whole_characters)]


class Body(BaseModel):
    """Unknown fields are ignored, null means absent, and no value is converted to another type."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: object) -> object:
        return (
            {name: value for name, value in fields.items() if value is not None} if isinstance(fields, dict) else fields
        )


AnyBody = TypeVar("AnyBody", bound=Body)


def parse(shape: type[AnyBody], fields: dict[str, Any]) -> AnyBody:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RequestError(".".join(map(str, problem["loc"])) or "body", problem["msg"]) from None


def split_key(path: str) -> tuple[str, str]:
    """The key in a path that starts with /k/KEY, and the rest. It also serves requests that matched no route."""
    if not path.startswith("/k/"):
        return "", path
    key, _, rest = path.removeprefix("/k/").partition("/")
    return key, f"/{rest}"


def route_of(request: web.Request) -> str:
    """The pattern that the request matched. Decide by this: the router reads escapes in a path in its own way."""
    resource = request.match_info.route.resource
    return resource.canonical.removeprefix("/k/{key}") if resource else "unknown"


def request_id(request: web.Request) -> str:
    """The client's own id if it sent a plain one, so that its log and our reply can be matched."""
    if _REQUEST_ID not in request:
        given = request.headers.get("X-Request-Id", "")
        request[_REQUEST_ID] = given if _PLAIN_ID.fullmatch(given) else f"cmpl-{uuid.uuid4().hex}"
    return request[_REQUEST_ID]


def dumps(value: object) -> str:
    # llama.vim drops a reply that has a space after a colon.
    return json.dumps(value, separators=(",", ":"))


def json_reply(value: object, status: int = 200) -> web.Response:
    return web.json_response(value, status=status, dumps=dumps)


def event(value: object) -> bytes:
    return f"data: {dumps(value)}\n\n".encode()
