"""Reads a request's JSON into a typed body, within limits that are checked before the memory and the time are spent.

Large bodies take turns, and are taken apart on a thread. The event loop can run only between that thread's calls into
C, so text goes through the slower ones in pieces.
"""

import asyncio
import codecs
import ctypes
import gc
import json
import re
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any, TypeVar
from weakref import WeakValueDictionary

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler, ValidationError, model_validator
from pydantic_core import CoreSchema

from copilot_server.api.auth import CALLER
from copilot_server.errors import RequestError

MAX_BODY_BYTES = 16 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 300_000
UPLOAD_SECONDS = 30

_TOO_MANY, _TOO_DEEP = f"holds more than {MAX_VALUES} values", f"nested more than {MAX_DEPTH} levels deep"
_TOO_LARGE = f"larger than {MAX_BODY_BYTES} bytes"
_SMALL_BYTES = 2**18  # more than editors send, and quick to parse whatever they are
_MAX_LARGE_BODIES = 4  # in memory at once, each of another user, so that one slow upload holds up nobody else
_PIECE = 2**16
_SURROGATE = re.compile("[\ud800-\udfff]")
_WINDOW_BITS = {"gzip": (31,), "x-gzip": (31,), "deflate": (15, -15)}  # clients send deflate with or without its header

_turns = WeakValueDictionary[str | None, asyncio.Semaphore]()
_worker = ThreadPoolExecutor(1, "body")  # one, since taking a body apart needs up to ten times its size

Kept = TypeVar("Kept")


def _whole_characters(value: object) -> object:
    """Clients cut text by UTF-16 units, which can leave half an emoji at either end."""
    if not isinstance(value, str) or value.isascii():
        return value
    starts = range(0, len(value), _PIECE)
    if not any(_SURROGATE.search(value, start, start + _PIECE) for start in starts):
        return value
    return "".join(_SURROGATE.sub("\ufffd", value[start : start + _PIECE]) for start in starts)


Text = Annotated[str, BeforeValidator(_whole_characters)]


class Body(BaseModel):
    """A request's body. Unknown fields are ignored, null means absent, and no value is converted to another type."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: object) -> object:
        return (
            {name: value for name, value in fields.items() if value is not None} if isinstance(fields, dict) else fields
        )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        """Returns the schema with every list given up at its first error, since a long one's errors take seconds to
        build.
        """
        pending: list[object] = [schema := handler(source)]
        while pending:
            part = pending.pop()
            if isinstance(part, dict) and part.get("type") == "list":
                part["fail_fast"] = True
            pending += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        return schema


AnyBody = TypeVar("AnyBody", bound=Body)


def parse(shape: type[AnyBody], fields: dict[str, Any]) -> AnyBody:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RequestError(".".join(map(str, problem["loc"])) or "body", problem["msg"]) from None


class BodyError(RequestError):
    def __init__(self, status: int, problem: str) -> None:
        super().__init__("body", problem)
        self.status = status


async def read_json(request: web.Request) -> dict[str, Any]:
    """Returns the body's fields, for a route that answers at once.

    One that may wait uses `read_body`, and keeps only what it needs.
    """
    return await read_body(request, lambda fields: fields)


async def read_body(request: web.Request, translate: Callable[[dict[str, Any]], Kept], *, slow: bool = False) -> Kept:
    """Returns what `translate` makes of the body's fields.

    It runs on a thread if it is `slow`, or if the body is large.
    """
    await asyncio.sleep(0)  # a client that has already left is noticed now, before any work is done for it
    data, length = bytearray(), request.content_length or 0
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if length > MAX_BODY_BYTES:
        raise BodyError(413, _TOO_LARGE)

    def work(plain: bytearray) -> Kept:
        return translate(_fields(plain))

    if length <= _SMALL_BYTES and await _read(request, data, _SMALL_BYTES):
        plain = _decompressed(data, encoding, _SMALL_BYTES)
        if len(plain) <= _SMALL_BYTES:
            return await asyncio.to_thread(work, plain) if slow else work(plain)
        del plain
    async with _turn(request[CALLER].user, 1), _turn(None, _MAX_LARGE_BODIES):
        if not await _read(request, data, MAX_BODY_BYTES):
            raise BodyError(413, _TOO_LARGE)
        done = _worker.submit(lambda: work(_decompressed(data, encoding, MAX_BODY_BYTES)))
        _worker.submit(_return_freed_memory)
        return await asyncio.wrap_future(done)


def _return_freed_memory() -> None:
    """Gives freed memory back to the system.

    Otherwise glibc would keep over 100 MB between the parts that waiting requests hold.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _turn(user: str | None, places: int) -> asyncio.Semaphore:
    """Returns one user's semaphore, or everyone's. It exists while somebody holds it or waits for it."""
    return _turns.setdefault(user, asyncio.Semaphore(places))


async def _read(request: web.Request, data: bytearray, limit: int) -> bool:
    """Adds the rest of the body to `data`. It returns False, and reads no more, once that is over the limit."""
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            while len(data) <= limit and (part := await request.content.readany()):
                data += part
    except TimeoutError:
        raise BodyError(408, f"did not arrive within {UPLOAD_SECONDS} seconds") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise RequestError("body", "is cut short, or its chunks are malformed") from None
    return len(data) <= limit


def _decompressed(data: bytearray, encoding: str, limit: int) -> bytearray:
    """Returns the decompressed body, or only its start if it is over the limit."""
    if encoding in ("", "identity", "utf-8"):  # some clients mistake this header for the character set
        return data
    if encoding not in _WINDOW_BITS:
        raise BodyError(415, "Content-Encoding should be gzip, deflate or absent")
    for bits in _WINDOW_BITS[encoding]:
        stream = zlib.decompressobj(bits)
        with suppress(zlib.error):
            plain = stream.decompress(data, limit + 1)
            if stream.eof or len(plain) > limit:
                return bytearray(plain)
    raise RequestError("body", f"is not valid {encoding}")


def _fields(data: bytearray) -> dict[str, Any]:
    if len(data) > MAX_BODY_BYTES:
        raise BodyError(413, f"{_TOO_LARGE} once decompressed")
    text = _text(data)
    if len(text) > _SMALL_BYTES:
        _return_freed_memory()  # of its pieces, before parsing makes a third copy
    gc.disable()  # many small lists would bring on several full collections within the one call
    try:
        fields = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise RequestError("body", f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos}") from None
    except ValueError:
        raise RequestError("body", "holds a number with too many digits") from None
    except RecursionError:
        raise RequestError("body", _TOO_DEEP) from None
    finally:
        gc.enable()
    _check_shape(fields)
    if not isinstance(fields, dict):
        raise RequestError("body", "should be a JSON object")
    return fields


def _text(data: bytearray) -> str:
    """Empties `data`, to make room."""
    decoder, pieces = codecs.getincrementaldecoder(json.detect_encoding(data[:4]))("surrogatepass"), []
    for start in range(0, len(data), _PIECE):
        end = min(len(data), start + _PIECE)
        try:
            pieces.append(decoder.decode(bytes(data[start:end]), final=end == len(data)))
        except UnicodeDecodeError as error:
            at = end - len(error.object) + error.start
            raise RequestError("body", f"not JSON in UTF-8: byte {at} is of another encoding") from None
    if len(data) > _SMALL_BYTES:
        _count_before_parsing(b"".join(piece.encode("ascii", "replace") for piece in pieces))
    data.clear()
    return "".join(pieces)


def _number(text: str) -> float:
    """Languages with one type of number write a count as 16.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


# `int` is wrapped so that the loop can run between numbers: one of 4,000 digits takes a tenth of a millisecond.
_DECODER = json.JSONDecoder(strict=False, parse_float=_number, parse_int=lambda text: int(text))


def _count_before_parsing(data: bytes) -> None:
    """Refuses a body with too many values.

    Parsing 16 MiB of `{},` or `[[]]` would take half a gigabyte and stall everyone.
    """
    parts = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES)
    if len(parts) > 4 * MAX_VALUES:
        raise BodyError(413, _TOO_MANY)
    syntax = b"".join(parts[::2])
    if max(syntax.count(b","), syntax.count(b"[") + syntax.count(b"{") - 1) > MAX_VALUES:
        raise BodyError(413, _TOO_MANY)


def _check_shape(fields: object) -> None:
    level, count = [fields], 0
    for _ in range(MAX_DEPTH + 1):
        containers = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if not containers:
            return
        count += sum(map(len, containers))
        if count > MAX_VALUES:
            raise BodyError(413, _TOO_MANY)
        level = list(chain.from_iterable(containers))
    raise RequestError("body", _TOO_DEEP)
