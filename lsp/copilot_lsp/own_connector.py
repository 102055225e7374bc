"""Connections to the user's own server, each of which is verified before a request may use it."""

import asyncio
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

from copilot_server.local.proof import END_OF_REPLY, MAX_REPLY_BYTES, Challenge


class UnprovenConnectionError(aiohttp.ClientConnectionError):
    """The other end does not have the key."""


class OwnConnector(aiohttp.TCPConnector):
    """Hands out a connection only once its other end has proved that it already has the request's bearer token."""

    def __init__(self) -> None:
        super().__init__(ssl=False)  # the proof says more than a certificate would

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        key = req.headers["Authorization"].removeprefix("Bearer ")
        handler = await super()._create_connection(req, traces, timeout)
        try:
            if not (handler.transport and await _is_proved(handler.transport, key)):
                raise UnprovenConnectionError
        except BaseException:
            handler.abort()
            raise
        return handler


async def _is_proved(transport: asyncio.Transport, key: str) -> bool:
    client, server = transport.get_extra_info("sockname"), transport.get_extra_info("peername")
    if not (client and server):  # it has been reset already
        return False
    challenge, reader = Challenge(key, client, server), asyncio.StreamReader(MAX_REPLY_BYTES)
    handler = transport.get_protocol()
    transport.set_protocol(_Reading(reader))
    try:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            transport.write(challenge.request)
            return challenge.is_met_by(await reader.readuntil(END_OF_REPLY)) and not transport.is_closing()
        return False
    finally:
        if not transport.is_closing():
            transport.set_protocol(handler)


class _Reading(asyncio.Protocol):
    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    def data_received(self, data: bytes) -> None:
        self._reader.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._reader.feed_eof()
