"""The HTTP calls that the adapter makes."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Literal, TypeVar

import aiohttp
from pydantic import BaseModel, NonNegativeInt, ValidationError

from copilot_lsp.address import Address
from copilot_lsp.choices import Choice
from copilot_lsp.notices import BUSY
from copilot_lsp.own_connector import OwnConnector, UnprovenConnectionError
from copilot_server.errors import UserError

Reply = TypeVar("Reply", bound=BaseModel)

_HEALTH_SECONDS, _COMPLETION_SECONDS, _CONNECT_SECONDS = 10, 120, 3
_MAX_HEALTH_REPLY_BYTES = 65_536
_MAX_EDITOR_CHARS = 80


class NoAnswerError(Exception):
    """Means that nothing listens at the address, or the connection broke."""


class UnprovenError(NoAnswerError):
    """What answers is not the server of the user's record."""


class FrozenError(Exception):
    """Means that something takes the connection, and then says nothing."""


@dataclass(frozen=True)
class Answer:
    choices: list[Choice] = field(default_factory=list)  # those that say something, best first
    reasons: tuple[str, ...] = ()  # why the best is not what the model wrote
    untrimmed: str = ""


class Health(BaseModel):
    service: Literal["copilot-server"]
    status: str
    model: str | None = None
    edit_model: str | None = None
    device: str | None = None
    warnings: list[str] = []
    stage: str | None = None
    progress: float | None = None


class _Choice(BaseModel):
    text: str
    replaces: NonNegativeInt = 0
    has_rest: bool = False
    reasons: tuple[str, ...] = ()
    untrimmed: str = ""


class Completion(BaseModel):
    choices: list[_Choice]

    def answer(self) -> Answer:
        best = self.choices[0] if self.choices else _Choice(text="")
        choices = [Choice(each.text, each.replaces, each.has_rest) for each in self.choices if each.text]
        return Answer(choices, best.reasons, best.untrimmed)


class ServerEdit(BaseModel):
    start: int
    end: int
    text: str


class Edits(BaseModel):
    edits: list[ServerEdit]


class Receipt(BaseModel):
    """A reply that says nothing of interest."""


class _Fault(BaseModel):
    message: str


class _Refusal(BaseModel):
    error: _Fault


class Client:
    """An HTTP client that follows no redirect and uses no proxy, so that code goes to the given address only."""

    def __init__(self, editor: str, own: bool) -> None:
        """Makes the client.

        With `own`, every server must prove that it has the address's key before it is sent anything.
        """
        name = re.sub(r"[^ -~]", "?", editor[:_MAX_EDITOR_CHARS]).strip()
        headers = {"X-Client-Id": secrets.token_hex(16)} | ({"Editor-Version": name} if name else {})
        self._http = aiohttp.ClientSession(headers=headers, connector=OwnConnector() if own else None)
        self._own = own

    async def close(self) -> None:
        await self._http.close()

    async def health(self, address: Address) -> Health:
        """Raises UserError if what answers is not a copilot-server, or is one that turns this address away."""
        url, headers = f"{address.url}/health", _authorization(address) if self._own else {}
        try:
            async with self._http.get(
                url, headers=headers, timeout=self._timeout(_HEALTH_SECONDS), allow_redirects=False
            ) as reply:
                if reply.status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT):
                    raise NoAnswerError  # a reverse proxy whose server is down
                too_long = (reply.content_length or 0) > _MAX_HEALTH_REPLY_BYTES
                body = b"" if too_long else await reply.read()
            if reply.status == HTTPStatus.FORBIDDEN:  # such as for a host name that the server does not go by
                raise UserError(_Refusal.model_validate_json(body).error.message)
            health = Health.model_validate_json(body)
            if self._own and health.status == "draining":  # it is about to end, or to start again
                raise NoAnswerError
            return health
        except UnprovenConnectionError:
            raise UnprovenError from None
        except aiohttp.ClientSSLError:
            raise UserError(f"TLS with {address} failed; check the URL and the certificate") from None
        except (aiohttp.ClientResponseError, ValidationError):
            raise UserError(f"{address} is another program; use another port") from None
        except aiohttp.ClientError:
            raise NoAnswerError from None
        except TimeoutError:
            raise FrozenError from None

    async def post(self, address: Address, route: str, body: Mapping[str, object], kind: type[Reply]) -> Reply | None:
        """Returns the reply, or None for a prefetch that was shed.

        Cancelling closes the connection, which stops the model.
        """
        url = address.url + route
        headers = _authorization(address)
        try:
            async with self._http.post(
                url, json=body, headers=headers, timeout=self._timeout(_COMPLETION_SECONDS), allow_redirects=False
            ) as reply:
                content = await reply.read()
        except TimeoutError:
            raise UserError(f"{address} took too long to answer") from None
        except aiohttp.ClientError:
            raise NoAnswerError from None
        if reply.status == HTTPStatus.UNAUTHORIZED:
            raise UserError("missing or wrong key; set COPILOT_SERVER_API_KEY")
        if reply.status == HTTPStatus.SERVICE_UNAVAILABLE and "Retry-After" in reply.headers:
            if any(map(body.get, ("prefetch", "document", "rest"))):  # these are shed first, and nobody waits for them
                return None
            raise UserError(BUSY)
        try:
            if reply.status == HTTPStatus.OK:
                return kind.model_validate_json(content)
            message = _Refusal.model_validate_json(content).error.message
        except ValidationError:
            message = f"{address} gave an unreadable answer (HTTP {reply.status})"
        raise UserError(message)

    def _timeout(self, seconds: float) -> aiohttp.ClientTimeout:
        """Returns a request's time limits.

        The wait for a proof counts as connecting, and a server that gives none for a while hangs but is there.
        """
        return aiohttp.ClientTimeout(seconds, connect=None if self._own else _CONNECT_SECONDS)


def _authorization(address: Address) -> dict[str, str]:
    return {"Authorization": f"Bearer {address.key}"} if address.key else {}
