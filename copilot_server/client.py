"""How the commands call a running server."""

import json
import ssl
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from copilot_server.errors import UserError
from copilot_server.settings import Settings, is_loopback

_MAX_REPLY_BYTES = 2**22


class NoAnswerError(UserError):
    """Nothing listens at the address, or the connection broke."""


@dataclass(frozen=True)
class Endpoint:
    """No proxy and no redirect gets the key."""

    url: str
    key: str | None = field(default=None, repr=False)
    certificate: Path | None = None  # the only one to trust, where it is known

    @classmethod
    def of(cls, settings: Settings, url: str | None = None) -> Self:
        """Without `url` it is the server of `settings`."""
        own = not url or is_loopback(urlsplit(url).hostname or "")
        return cls(url or settings.url(), settings.admin_key or settings.api_key, settings.tls_cert if own else None)

    def __str__(self) -> str:
        return self.url.partition("/k/")[0]

    def call(self, path: str, body: object = None, *, timeout: float | None) -> tuple[int, dict[str, Any]]:
        """The status and the JSON object, or an empty one."""
        try:
            status, content = self._exchange(path, body, timeout)
        except (OSError, HTTPException, ValueError) as error:
            raise NoAnswerError(f"no answer from {self} ({error})") from None
        try:
            fields = json.loads(content)
        except ValueError:
            fields = None
        return status, fields if isinstance(fields, dict) else {}

    def ask(self, path: str, body: object = None, *, timeout: float | None) -> dict[str, Any]:
        """Raises UserError with the server's own message, unless it succeeds."""
        status, reply = self.call(path, body, timeout=timeout)
        if status == 200 and reply:
            return reply
        message = error.get("message") if isinstance(error := reply.get("error"), dict) else None
        raise UserError(message or f"{self} is not a copilot-server (HTTP {status})")

    def _exchange(self, path: str, body: object, timeout: float | None) -> tuple[int, bytes]:
        parts = urlsplit(self.url)
        if parts.scheme == "https":
            connection: HTTPConnection = HTTPSConnection(parts.netloc, timeout=timeout, context=self._tls())
        else:
            connection = HTTPConnection(parts.netloc, timeout=timeout)
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        try:
            data = None if body is None else json.dumps(body)
            connection.request("POST" if data else "GET", parts.path.rstrip("/") + path, data, headers)
            reply = connection.getresponse()
            return reply.status, reply.read(_MAX_REPLY_BYTES)
        finally:
            connection.close()

    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.certificate)
        if self.certificate:  # it is seldom made out to the address that the server listens on
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context
