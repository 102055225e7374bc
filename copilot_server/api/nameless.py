"""Tells apart the callers whom no key names, so that each of them has a cache of their own."""

import asyncio
import hmac
import secrets
from contextlib import suppress
from ipaddress import ip_address
from weakref import WeakKeyDictionary

from aiohttp import web

from copilot_server.api import accounts
from copilot_server.local.proof import SocketAddress
from copilot_server.serving.keys import LOCAL
from copilot_server.settings import is_loopback

_ID_HEADERS = ("X-Client-Id", "VScode-SessionId")  # the adapter's and Copilot's, both random
_MIN_ID_CHARS = 16


def ends_of(request: web.Request) -> tuple[SocketAddress, SocketAddress] | None:
    """Returns the client's and the server's end of the connection, unless it has closed."""
    client, server = request.get_extra_info("peername"), request.get_extra_info("sockname")
    return (client, server) if client and server else None


class NamelessUsers:
    def __init__(self) -> None:
        self._salt = secrets.token_bytes(16)
        self._accounts: WeakKeyDictionary[object, str | None] = WeakKeyDictionary()  # by connection
        self._connection_ids: WeakKeyDictionary[object, str] = WeakKeyDictionary()

    async def user_of(self, request: web.Request) -> str:
        """Returns a name for another machine's address, or for an account of this one.

        Several people may be behind any but the server's own account, as in Docker, so a client's id counts too.
        """
        connection, ends = request.transport, ends_of(request)
        if not (connection and ends):
            raise ConnectionResetError
        client, server = ends
        own_id = self._id_of(request)
        if not (is_loopback(client[0]) or client[0] == server[0]):
            return f"@{client[0]}{own_id}"
        if connection not in self._accounts:
            account = accounts.from_kernel(client, server)
            if account is None:
                account = await asyncio.to_thread(accounts.from_processes, client, server)
            self._accounts[connection] = account
        account = self._accounts[connection]
        if account is None:
            return f"{LOCAL}:?{own_id or self._connection_ids.setdefault(connection, secrets.token_hex(8))}"
        name = LOCAL if account == accounts.OWN else f"{LOCAL}:{account}"
        with suppress(ValueError):  # a proxy on this machine names its caller last
            callers = request.headers.getall("X-Forwarded-For", [""])[-1]
            name += f">{ip_address(callers.rpartition(',')[2].strip().partition('%')[0])}"
        return name if name == LOCAL else name + own_id

    def _id_of(self, request: web.Request) -> str:
        """Returns a digest of the client's random id, which nobody else can claim. It is empty if none was sent."""
        for header in _ID_HEADERS:
            if len(given := request.headers.get(header, "")) >= _MIN_ID_CHARS:
                return "#" + hmac.new(self._salt, ascii(given).encode(), "sha256").hexdigest()[:16]
        return ""
