"""`copilot-server serve`."""

import asyncio
import logging
import os
import subprocess
import sys
from dataclasses import replace
from typing import Annotated, NoReturn

import typer

from copilot_server.cli.logs import start_logging
from copilot_server.cli.options import with_flags
from copilot_server.config import Sources
from copilot_server.errors import UserError, log_fault
from copilot_server.local_server import IDLE_EXIT_SECONDS

log = logging.getLogger(__name__)

# With a line for each request, the log would record when each key was pressed.
_FOR_AN_EDITOR = {"idle_exit": IDLE_EXIT_SECONDS, "log": "off"}


@with_flags("model", "port", "host", "api_key", "threads", "confidence", hide_rest=False)
def serve(sources: Sources, by_editor: Annotated[bool, typer.Option("--by-editor", hidden=True)] = False) -> None:
    """Serve completions over HTTP."""
    from copilot_server.cli.server import run

    sources = replace(sources, defaults=_FOR_AN_EDITOR) if by_editor else sources
    settings = sources.load()
    start_logging(settings)
    try:
        again = asyncio.run(run(settings, sources, by_editor))
    except Exception as error:
        if settings.log != "json":
            raise
        log.error("%s", error) if isinstance(error, UserError) else log_fault(log, "the server failed", error)
        raise typer.Exit(1) from None
    finally:
        logging.shutdown()  # so that an error is the last line
    if again:
        _start_again()


def _start_again() -> NoReturn:
    """As the same process, so that its terminal, log and supervisor stay, and an upgrade takes effect."""
    if sys.platform == "win32":  # there exec starts another process, and does not quote its arguments
        sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]]))
    os.execv(sys.executable, sys.orig_argv)
