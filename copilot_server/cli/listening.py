"""Taking the port: who may be listened to, TLS, and what bounds a connection."""

import errno
import logging
import socket
import ssl
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from aiohttp import web

from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from copilot_server.local.local_server import Starter
from copilot_server.settings import Settings, is_loopback

log = logging.getLogger(__name__)

_UNREAD_MILLISECONDS = 30_000
_MAX_OPEN_FILES = 65_536
_FREE_PORT_TRIES = 3


class Certificate:
    """Follows its files, since a certificate may well be renewed while the server runs."""

    def __init__(self, settings: Settings) -> None:
        assert settings.tls_cert
        self._files = settings.tls_cert, settings.tls_key or settings.tls_cert
        self._stamp = self._times()
        self.context = self._into(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))

    def refresh(self) -> None:
        if (stamp := self._times()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self._into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))  # a failed load would spoil the one in use
            self._into(self.context)
            log.info("read the certificate again")
        except UserError as error:
            log.error("the certificate is unchanged: %s", error)

    def _times(self) -> list[int] | None:
        try:
            return [file.stat().st_mtime_ns for file in self._files]
        except OSError:
            return None

    def _into(self, context: ssl.SSLContext) -> ssl.SSLContext:
        names = " and ".join(map(str, dict.fromkeys(self._files)))
        try:
            context.load_cert_chain(*self._files, password="")  # or OpenSSL would ask at the terminal
        except ssl.SSLError:
            raise UserError(f"{names} should hold a PEM certificate and its own unencrypted key") from None
        except OSError as error:
            raise UserError(f"cannot read {names}: {error.strerror}") from None
        return context


def check_exposure(settings: Settings) -> str | None:
    """Raises UserError if the settings would open the server by mistake. Returns a warning, if one is due."""
    if settings.tls_key and not settings.tls_cert:
        raise UserError("--tls-key needs --tls-cert")
    if is_loopback(settings.host):
        return None
    if not settings.needs_key and not settings.allow_anyone:
        raise UserError(
            f"listening on {settings.host} would let anyone who can reach it use this server; "
            "set --api-key or --keys-file, or pass --allow-anyone"
        )
    if not settings.needs_key:
        return f"Anyone who can reach {settings.host} can use this server."
    return None if settings.tls_cert else "Keys and code cross the network unencrypted. Set --tls-cert, or add a proxy."


async def listen(
    runner: web.AppRunner, settings: Settings, certificate: Certificate | None, ports: Iterable[int]
) -> int:
    """Returns the first of the ports that could be taken."""
    _allow_many_connections()
    context = certificate.context if certificate else None
    for port in ports:
        site = web.TCPSite(runner, settings.host, port, ssl_context=context, backlog=1024)
        try:
            await site.start()
            return site.port
        except (OSError, UnicodeError, OverflowError) as error:
            failure = cannot_listen(settings, error)
            await site.stop()
    raise failure


def may_take_another_port(settings: Settings, sources: SettingSources, starter: Starter) -> bool:
    """Returns whether a server whose port is taken moves to a free one. Scripts and teams rely on that of `serve`."""
    if starter != "serve":
        return starter == "editor" or "port" not in sources.given()
    # AirPlay Receiver has the default port of every Mac.
    is_default = "port" not in settings.model_fields_set and is_loopback(settings.host)
    return sys.platform == "darwin" and is_default and not local_server.for_editors(sources)


def ports_to_try(settings: Settings, may_move: bool, kept: int | None) -> Iterator[int]:
    """Yields the port from before a restart, then the settings', and if it may move, others that may be free."""
    if kept:
        yield kept
    yield settings.port
    if may_move:
        yield from local_server.ports_used_instead_of(settings.port)
        for _ in range(_FREE_PORT_TRIES):
            # Port 0 would give each address of a name such as localhost a port of its own.
            with suppress(OSError, UnicodeError):
                yield try_port(settings, 0)


def try_port(settings: Settings, port: int) -> int:
    """Takes the port and lets go of it, and returns its number."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with socket.create_server((settings.host, port), family=family) as listener:
        return int(listener.getsockname()[1])


def cannot_listen(settings: Settings, error: Exception) -> UserError:
    if getattr(error, "errno", None) != errno.EADDRINUSE:
        return UserError(f"cannot listen on {settings.host}:{settings.port} ({error}); check --host and --port")
    taken = f"port {settings.port} is already in use"
    if own := local_server.find(settings.port):
        origin = ", which an editor started" * own.by_editor
        return UserError(
            f"{taken} by your own copilot-server{origin}; see `copilot-server status`, `restart` and `stop`, "
            "or choose another port with --port"
        )
    holder = " (macOS gives it to AirPlay Receiver)" if sys.platform == "darwin" and settings.port == 5000 else ""
    return UserError(f"{taken}{holder}; choose another with --port; {local_server.USE_ANOTHER} to `setup`")


async def drop_if_unread(request: web.Request, _: web.StreamResponse) -> None:
    """Has the kernel end a connection whose peer has vanished or takes nothing, and so free the reply."""
    connection = request.transport and request.transport.get_extra_info("socket")
    if connection and hasattr(socket, "TCP_USER_TIMEOUT"):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MILLISECONDS)


def _allow_many_connections() -> None:
    """Raises the limit on open files.

    The usual one, 1,024 or 256 on macOS, is reached by one burst of abandoned requests.
    """
    if sys.platform == "win32":
        return
    import resource

    with suppress(OSError, ValueError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
        if soft != resource.RLIM_INFINITY and soft < most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
