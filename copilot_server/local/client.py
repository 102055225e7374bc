"""How the commands call a running server."""

import json
import socket
import ssl
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from copilot_server.errors import UserError
from copilot_server.local.proof import END_OF_REPLY, MAX_REPLY_BYTES, Challenge

_MAX_REPLY_BYTES = 2**22
_PROOF_SECONDS = 5


class NoAnswerError(UserError):
    """Means that nothing listens at the address, or the connection broke."""


class UnprovenError(NoAnswerError):
    """What answers is not the server of the user's record."""


@dataclass(frozen=True)
class Endpoint:
    """Calls a server at one address. No proxy and no redirect gets the key."""

    url: str
    key: str | None = field(default=None, repr=False)
    certificate: Path | None = None  # the only one to trust, where it is known
    secret: str | None = field(default=None, repr=False)  # nothing is sent until the server proves that it has this

    def __str__(self) -> str:
        return self.url.partition("/k/")[0]

    def call(self, path: str, body: object = None, *, timeout: float | None) -> tuple[int, dict[str, Any]]:
        """Returns the reply's status and its JSON object, or an empty one."""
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
            if self.secret:
                connection.connect()
                self._verify(connection.sock, self.secret)
            data = None if body is None else json.dumps(body)
            connection.request("POST" if data else "GET", parts.path.rstrip("/") + path, data, headers)
            reply = connection.getresponse()
            return reply.status, reply.read(_MAX_REPLY_BYTES)
        finally:
            connection.close()

    def _verify(self, connection: socket.socket, secret: str) -> None:
        challenge, reply = Challenge(secret, connection.getsockname(), connection.getpeername()), b""
        timeout = connection.gettimeout()
        connection.settimeout(_PROOF_SECONDS)
        connection.sendall(challenge.request)
        while END_OF_REPLY not in reply and len(reply) < MAX_REPLY_BYTES:
            if not (more := connection.recv(MAX_REPLY_BYTES)):
                break
            reply += more
        if not challenge.is_met_by(reply):
            raise UnprovenError(f"what answers at {self} cannot prove that it is your server")
        connection.settimeout(timeout)

    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.certificate)
        if self.secret:  # the proof says more than a certificate would
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.certificate:  # it is seldom made out to the address that the server listens on
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context
