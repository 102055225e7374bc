"""How a server proves, before anything private is sent on a connection, that it is the one in the user's record.

The client sends a random challenge, and the server signs it with the record's key. The signature covers both ends of
the connection, so a program that passes the challenge on to the real server gets an answer that does not fit.
"""

import hmac
import secrets
from typing import Any

CHALLENGE_HEADER, PROOF_HEADER = "X-Challenge", "X-Proof"
END_OF_REPLY = b"\r\n\r\n"  # a reply to HEAD has no body
MAX_REPLY_BYTES = 4096

SocketAddress = tuple[Any, ...]


def sign(key: str, challenge: str, client: SocketAddress, server: SocketAddress) -> str:
    """Returns the proof for this challenge on this connection."""
    message = ascii((challenge, client[:2], server[:2]))
    return hmac.new(key.encode(), message.encode(), "sha256").hexdigest()


class Challenge:
    """The first request on a new connection, which holds nothing private, and the check of its reply."""

    def __init__(self, key: str, client: SocketAddress, server: SocketAddress) -> None:
        challenge = secrets.token_hex(16)
        self.request = f"HEAD /health HTTP/1.1\r\nHost: localhost\r\n{CHALLENGE_HEADER}: {challenge}\r\n\r\n".encode()
        self._proof = f"{PROOF_HEADER}: {sign(key, challenge, client, server)}".encode()

    def is_met_by(self, reply: bytes) -> bool:
        return any(hmac.compare_digest(line, self._proof) for line in reply.split(b"\r\n"))
