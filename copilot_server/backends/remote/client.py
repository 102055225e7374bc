"""HTTP to one replica. Nothing that it says is ever quoted, since its errors may repeat a prompt or a key."""

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
from yarl import URL

from copilot_server.errors import UserError

# A CPU can take this long over one batch of a prompt. A replica that is dead or frozen fails its health check sooner.
TIMEOUT_SECONDS = 60.0
_MAX_REPLY_BYTES = 2**24
_KEEP_ALIVE_SECONDS = 3.0  # under the 5 s after which vLLM closes an idle connection
NOT_UNDERSTOOD = "sent a reply that is not understood"


class ReplicaError(Exception):
    """What a replica did wrong, worded to follow its name."""

    def __init__(self, problem: str, status: int | None = None) -> None:
        super().__init__(problem)
        self.status = status

    @classmethod
    def of_status(cls, status: object) -> "ReplicaError":
        if not isinstance(status, int):
            return cls("reported an error")
        if status in (401, 403):
            return ReplicaConfigError(f"refused the key (HTTP {status}); check --remote-key")
        if 300 <= status < 400:
            return ReplicaConfigError(f"redirects (HTTP {status}); give --remote the final URL")
        return cls("is loading or overloaded (HTTP 503)" if status == 503 else f"answered HTTP {status}", status)

    @property
    def blames_request(self) -> bool:
        """Returns whether any other replica would answer the same."""
        return self.status in (400, 413, 422)


class ReplicaConfigError(ReplicaError):
    """A replica is set up wrongly, so waiting will not help."""


class ReplicaTimeoutError(ReplicaError):
    """A replica took a request and did nothing with it."""


@contextmanager
def parsing_reply() -> Iterator[None]:
    """Guards code that takes a reply apart, and no other. The cause is kept, since the mistake may be ours."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ReplicaError(NOT_UNDERSTOOD) from error


def base_urls(texts: tuple[str, ...]) -> list[URL]:
    if not texts:
        raise UserError("--backend remote needs --remote, with the URL of a vLLM, SGLang or llama-server")
    return list(dict.fromkeys(_base_url(text, place) for place, text in enumerate(texts, 1)))


def _base_url(text: str, place: int) -> URL:
    """Parses a replica's URL. A bad one is named by its place in the list, since it may hold a password."""
    try:
        url = URL(text)
        valid = url.scheme in ("http", "https") and url.host and url.port and not (url.query_string or url.fragment)
    except ValueError:
        valid = False
    if not valid:
        raise UserError(f"--remote: URL {place} is not of the form http://HOST:PORT or https://HOST/PATH")
    if url.user or url.password:
        raise UserError(f"--remote: URL {place} holds a user name or password; pass the key as --remote-key")
    return url.with_path(url.path.rstrip("/").removesuffix("/v1"))


def open_session(key: str | None) -> aiohttp.ClientSession:
    """Opens an HTTP session that takes no proxy and no credentials from the environment."""

    async def note_reuse(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
        context.trace_request_ctx["reused"] = True

    trace = aiohttp.TraceConfig()
    trace.on_connection_reuseconn.append(note_reuse)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=ssl.create_default_context()
        ),
        headers={"Authorization": f"Bearer {key}"} if key else None,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=_MAX_REPLY_BYTES // 2,  # a line may be twice this
        trust_env=False,
        trace_configs=[trace],
    )


class ReplicaClient:
    """The HTTP client of one replica. Every failure is a `ReplicaError`."""

    def __init__(self, session: aiohttp.ClientSession, base: URL) -> None:
        self.name = str(base.origin())  # a path may hold a key
        self._session = session
        self._base = base
        self._unawaited: set[asyncio.Task[None]] = set()
        self._queued: set[asyncio.Timeout] = set()

    async def read(self, path: str, body: object = None) -> bytes:
        """Returns the reply to a GET, or to a POST of the body as JSON."""
        data = bytearray()
        async with self._request(path, body) as reply, asyncio.timeout(TIMEOUT_SECONDS):
            async for part in reply.content.iter_any():
                data += part
                if len(data) > _MAX_REPLY_BYTES:
                    raise ReplicaError(NOT_UNDERSTOOD)
        return bytes(data)

    async def json(self, path: str, body: object = None) -> Any:
        return _parse(await self.read(path, body))

    async def events(self, path: str, body: object) -> AsyncGenerator[Any]:
        """Yields server-sent events.

        Closing this early drops the connection, which all three servers take as a cancel.
        """
        async with self._request(path, body) as reply:
            async with self._in_queue():
                data = await _next_data(reply.content)
            while data is not None:
                self._note_progress()
                if data != b"[DONE]":
                    yield _parse(data)
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    data = await _next_data(reply.content)

    def tell(self, path: str, body: object) -> None:
        """Posts a body without waiting, or caring, for the answer."""

        async def send() -> None:
            with suppress(ReplicaError):
                await self.read(path, body)

        task = asyncio.create_task(send())
        self._unawaited.add(task)
        task.add_done_callback(self._unawaited.discard)

    @asynccontextmanager
    async def _in_queue(self) -> AsyncIterator[None]:
        """Limits the wait for a request to begin. It may wait for as long as the replica is busy with our others."""
        async with asyncio.timeout(TIMEOUT_SECONDS) as limit:
            self._queued.add(limit)
            try:
                yield
            finally:
                self._queued.remove(limit)

    def _note_progress(self) -> None:
        for limit in self._queued:
            if not limit.expired():
                limit.reschedule(asyncio.get_running_loop().time() + TIMEOUT_SECONDS)

    @asynccontextmanager
    async def _request(self, path: str, body: object) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._in_queue():
                reply = await self._send(path, body)
            async with reply:
                if reply.status != 200:
                    raise ReplicaError.of_status(reply.status)
                yield reply
        except TimeoutError:
            raise ReplicaTimeoutError(f"sent nothing for {TIMEOUT_SECONDS:g} s") from None
        except aiohttp.ClientConnectorCertificateError:
            raise ReplicaConfigError(
                "has a certificate that is not trusted; name its authority in SSL_CERT_FILE"
            ) from None
        except aiohttp.ClientSSLError:
            raise ReplicaError("failed the TLS handshake") from None
        except aiohttp.ClientConnectorError:
            raise ReplicaError("cannot be reached") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise ReplicaError("broke the connection") from None

    async def _send(self, path: str, body: object) -> aiohttp.ClientResponse:
        """Sends a request.

        Since llama-server closes some connections unannounced, only the loss of a new one is a fault.
        """
        route, _, query = path.partition("?")
        method, url = "GET" if body is None else "POST", (self._base / route.lstrip("/")).with_query(parse_qsl(query))
        while True:
            connection = {"reused": False}
            try:
                return await self._session.request(
                    method, url, json=body, allow_redirects=False, trace_request_ctx=connection
                )
            except aiohttp.ClientConnectionError:
                if not connection["reused"]:
                    raise


async def _next_data(stream: aiohttp.StreamReader) -> bytes | None:
    """Comments, which servers send to keep a connection open, are no sign of progress."""
    while line := await stream.readline():
        if line.startswith(b"data:"):
            return line.removeprefix(b"data:").strip()
    return None


def _parse(data: bytes) -> Any:
    with parsing_reply():
        value = json.loads(data)
    if isinstance(value, dict) and (error := value.get("error")):
        raise ReplicaError.of_status(error.get("code") if isinstance(error, dict) else None)
    return value
