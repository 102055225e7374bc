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
        """Returns a name for another machine's address, or for an account of this one."""
        connection, ends = request.transport, ends_of(request)
        if not (connection and ends):
            raise ConnectionResetError
        client, server = ends
        if not (is_loopback(client[0]) or client[0] == server[0]):
            return f"@{client[0]}"
        if connection not in self._accounts:
            account = accounts.from_kernel(client, server)
            if account is None:
                account = await asyncio.to_thread(accounts.from_processes, client, server)
            self._accounts[connection] = account
        account = self._accounts[connection]
        if account is None:
            return f"{LOCAL}:?{self._stand_in(request, connection)}"
        name = LOCAL if account == accounts.OWN else f"{LOCAL}:{account}"
        with suppress(ValueError):  # a proxy on this machine names its caller last
            callers = request.headers.getall("X-Forwarded-For", [""])[-1]
            name += f">{ip_address(callers.rpartition(',')[2].strip().partition('%')[0])}"
        return name

    def _stand_in(self, request: web.Request, connection: object) -> str:
        """Returns what nobody else can claim: a digest of the client's random id, or else a name for the connection."""
        for header in _ID_HEADERS:
            if len(given := request.headers.get(header, "")) >= _MIN_ID_CHARS:
                return hmac.new(self._salt, ascii(given).encode(), "sha256").hexdigest()[:16]
        return self._connection_ids.setdefault(connection, secrets.token_hex(8))
