"""`copilot-server start`."""

import time

import typer

from copilot_server.cli.options import with_flags
from copilot_server.cli.status import describe, show, wait_until_loaded
from copilot_server.config import CONFIG_VARIABLE, ENV_PREFIX, SettingSources
from copilot_server.errors import UserError
from copilot_server.local import background, local_server
from copilot_server.local.local_server import LocalServer

_POLL_SECONDS = 0.05


@with_flags("model", "port", "threads")
def start(sources: SettingSources) -> None:
    """Start your server in the background.

    This waits until the model has loaded. The server runs until `stop`.
    """
    from filelock import FileLock

    from copilot_server.cli.console import TerminalProgress

    log = background.log_file(sources.load().port)
    try:
        with FileLock(log.with_suffix(".lock")):
            if server := local_server.for_editors(sources):
                _leave_running(server, sources)
            else:
                process = background.spawn("start", log, _as_variables(sources))
                deadline = time.monotonic() + background.BIND_SECONDS
                while not (server := local_server.for_editors(sources)):
                    background.check_starting(process, log, time.monotonic() > deadline)
                    time.sleep(_POLL_SECONDS)
    except OSError as error:
        raise UserError(f"cannot start the server: {error}") from None
    with TerminalProgress() as progress:
        if not (loaded := wait_until_loaded(server, progress)):
            raise background.failure(server.log)
    show(describe(loaded))


def _leave_running(server: LocalServer, sources: SettingSources) -> None:
    if sources.flags.keys() - {"port"} or (sources.config and not server.reads(sources.file)):
        raise UserError(f"your server already runs at {server.url}; `copilot-server stop` it first, or pass --port")
    leaves = " An editor started it, so it exits when idle; `stop` and `start` it to keep it." * server.by_editor
    typer.echo(f"Your server is already running.{leaves}")


def _as_variables(sources: SettingSources) -> dict[str, str]:
    """Returns what this command was given. As flags, keys would show to other users for as long as the server runs."""
    variables = {ENV_PREFIX + name.upper(): str(value) for name, (value, _) in sources.given().items()}
    return variables | (
        {CONFIG_VARIABLE: str(sources.file.absolute())} if sources.file.exists() and sources.config else {}
    )
