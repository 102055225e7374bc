"""`copilot-server status`, `stop` and `restart`: the user's own server on this machine."""

import time
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import typer

from copilot_server import __version__
from copilot_server.cli.options import with_flags
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from copilot_server.local.client import Endpoint, NoAnswerError
from copilot_server.local.local_server import ANSWER_SECONDS, USE_ANOTHER, LocalServer
from copilot_server.progress import Progress
from copilot_server.serving.keys import OWNERS
from copilot_server.settings import APP_NAME, Settings

Row = tuple[str, str]

_HOW_TO_START = "an editor starts one when it needs it, and so does `copilot-server start`"
_POLL_SECONDS = 0.1
_MAX_EDITORS = 10
_MAX_ROW_CHARS = 500


@with_flags("port")
def status(sources: SettingSources) -> None:
    """Show your running server and its editors. The exit status is 1 if there is none."""
    show(report(sources))
    raise typer.Exit(0 if own_servers(sources) else 1)


@with_flags("port")
def stop(
    sources: SettingSources, every: Annotated[bool, typer.Option("--all", help="Stop all of yours.")] = False
) -> None:
    """Stop your server, however it was started."""
    servers = local_server.running() if every else _one_of(sources)
    for server in servers:
        server.stop()
        again = " An editor that is still open starts it again when you type or open a file." * server.by_editor
        typer.echo(f"Stopped the server at {server.url}.{again}")
    if not servers:
        typer.echo("No server of yours is running.")


@with_flags("port")
def restart(sources: SettingSources) -> None:
    """Start your server again, with the same flags.

    It reads the settings file anew, and goes on as it was if the settings cannot work.
    """
    from copilot_server.cli.console import TerminalProgress

    if not (servers := _one_of(sources)):
        raise UserError(f"no server of yours is running; {_HOW_TO_START}")
    if sources.flags.keys() - {"port"}:
        raise UserError(f"a restart keeps the server's own flags; put new settings in {servers[0].settings_file}")
    with TerminalProgress() as progress:
        progress.update("Checking the settings and restarting")
        server = servers[0].restart()
        if not (loaded := wait_until_loaded(server, progress)):
            raise server.failure()
    if loaded.restart_failure:
        raise local_server.not_restarted(loaded.restart_failure)
    show(describe(loaded))


def wait_until_loaded(server: LocalServer, progress: Progress) -> LocalServer | None:
    """Returns its record by then, or None if the server ends instead."""
    while latest := server.latest():
        health = latest.report("/health")
        if health.get("status") == "loading":
            progress.update(health["stage"], health["progress"])
        elif health and health.get("status") != "draining":
            return latest
        time.sleep(_POLL_SECONDS)
    return None


def show(rows: Iterable[Row]) -> None:
    """Prints the rows without control characters, since an editor's name is whatever a client sent."""
    for label, text in rows:
        typer.echo(f"{label:<18}{''.join(filter(str.isprintable, text))[:_MAX_ROW_CHARS]}".rstrip())


def own_servers(sources: SettingSources) -> list[LocalServer]:
    """Returns all the user's servers, unless this command was told which.

    Broken settings must not keep a server from being stopped.
    """
    servers = local_server.running()
    if (port := sources.named_port()) is not None:
        return [each for each in servers if port in (each.port, each.wanted_port)]
    if sources.config:
        return [each for each in servers if each.reads(sources.file)]
    return servers


def report(sources: SettingSources) -> Iterator[Row]:
    servers = own_servers(sources)
    for server in servers:
        yield from [("", "")] * (server is not servers[0])
        yield from describe(server)
    if not servers:
        yield from _other(sources.load())
        yield "settings", str(sources.file) + " (not written yet)" * (not sources.file.exists())


def _one_of(sources: SettingSources) -> list[LocalServer]:
    """Returns the user's server, or of several the one that editors use.

    With none, it is an error if another's server holds the port.
    """
    servers = own_servers(sources)
    if len(servers) == 1:
        return servers
    if not servers:
        settings = sources.load()
        if _health_at(settings).get("service") == APP_NAME:
            raise UserError(f"the server at {settings.url()} is left alone, since {_why_not_own()}")
        return []
    if (chosen := local_server.for_editors(sources)) not in servers:
        raise UserError(f"you have servers on ports {', '.join(str(each.port) for each in servers)}; pass --port")
    return [each for each in servers if each == chosen]


def _why_not_own() -> str:
    try:
        local_server.records_folder()
    except UserError as error:
        return f"it may be yours, but could leave no record ({error})"
    return "it is another user's, or in a container"


def describe(server: LocalServer) -> Iterator[Row]:
    health = server.report("/health")
    yield "server", f"{_state(health)} at {server.url}" if health else f"not answering at {server.url}"
    if server.detour:
        yield "port", server.detour
    yield from _model(health)
    if process := server.process:
        starter = "an editor" if server.by_editor else f"`{server.starter}`"
        since = f"started by {starter} {_span(time.time() - server.started)}"
        yield "process", f"{server.pid}, {since} ago, using {process.memory_info().rss / 2**20:,.0f} MiB"
    yield "settings", str(server.settings_file) + " (not written yet)" * (not server.settings_file.exists())
    yield "log", str(server.log or "the standard error of that process")
    if health:
        yield from _use(server.report("/admin/status"))
    if health.get("version", __version__) != __version__:
        yield "warning", f"it runs version {health['version']}; `copilot-server restart` starts the installed one"


def _other(settings: Settings) -> Iterator[Row]:
    """Yields what anybody may know of the port in the settings."""
    health = _health_at(settings)
    if not (health or local_server.is_taken(settings)):
        yield "server", f"none answers at {settings.url()}; {_HOW_TO_START}"
        return
    is_a_server = health.get("service") == APP_NAME
    if is_a_server:
        yield "server", f"{_state(health)} at {settings.url()}, but {_why_not_own()}"
    else:
        yield "server", f"something else answers at {settings.url()}"
    yield "port", f"{settings.port} is taken, so an editor starts your server on a free one; {USE_ANOTHER}"
    if not is_a_server:
        return
    yield from _model(health)
    if (seconds := health.get("seconds_since_request")) is not None:
        yield "editors", f"{health.get('editor') or 'a client'}, {_span(seconds)} ago"


def _state(health: dict[str, Any]) -> str:
    return "ready" if health.get("status") == "ok" else f"not ready ({health.get('stage') or health.get('status')})"


def _model(health: dict[str, Any]) -> Iterator[Row]:
    if health.keys() >= {"model", "loaded", "backend", "device", "warnings"}:
        yield "model", health["model"] + ", unloaded until the next request" * (not health["loaded"])
        yield "edits from", "rules" + (f" and {health['edit_model']}" if health.get("edit_model") else "")
        yield "backend", f"{health['backend']} on {health['device']}"
        yield from (("warning", warning) for warning in health["warnings"])


def _use(figures: dict[str, Any]) -> Iterator[Row]:
    if "editors" not in figures:  # it is shutting down
        return
    editors, counts = [each for each in figures["editors"] if each["editor"]], figures["suggestions"]
    for each in editors[:_MAX_EDITORS]:
        name = each["editor"] + ("" if each["user"] in OWNERS else f" ({each['user']})")
        yield "editors" * (each is editors[0]), f"{name}, {_span(each['seconds_since_request'])} ago"
    if len(editors) > _MAX_EDITORS:
        yield "", f"and {len(editors) - _MAX_EDITORS} more"
    if not editors:
        yield "editors", "no editor has called yet; `copilot-server setup EDITOR --install` connects one"
    yield "suggestions", f"{counts['shown']} shown, {counts['accepted']} accepted"
    if counts := figures.get("next_edits"):
        yield "next edits", f"{counts['shown']} shown, {counts['accepted']} accepted"


def _health_at(settings: Settings) -> dict[str, Any]:
    """Returns what is said at the port in the settings. Anybody may be listening there, so no key is sent."""
    try:
        return Endpoint(settings.url(), certificate=settings.tls_cert).call("/health", timeout=ANSWER_SECONDS)[1]
    except NoAnswerError:
        return {}


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
