"""`copilot-server serve`."""

import asyncio
import logging
import os
import threading
from dataclasses import replace
from typing import Annotated

import typer

from copilot_server.cli.handover import Handover, file_stamp, load_on_trial
from copilot_server.cli.logs import start_logging
from copilot_server.cli.options import with_flags
from copilot_server.config import SettingSources
from copilot_server.errors import UserError, log_fault
from copilot_server.importing import lasting_imports
from copilot_server.local.local_server import IDLE_EXIT_SECONDS, Starter

log = logging.getLogger(__name__)

# With a line for each request, the log would record when each key was pressed.
_DEFAULTS: dict[str, dict[str, object]] = {
    "editor": {"idle_exit": IDLE_EXIT_SECONDS, "log": "off"},
    "start": {"log": "off"},
}


@with_flags("model", "port", "host", "api_key", "threads", "confidence", hide_rest=False)
def serve(
    sources: SettingSources,
    by_editor: Annotated[bool, typer.Option("--by-editor", hidden=True)] = False,
    by_start: Annotated[bool, typer.Option("--by-start", hidden=True)] = False,
) -> None:
    """Serve completions over HTTP."""
    with lasting_imports():
        from copilot_server.cli.server import run
        from copilot_server.serving.model_host import LOADER_THREAD

    starter: Starter = "editor" if by_editor else "start" if by_start else "serve"
    sources = replace(sources, defaults=_DEFAULTS.get(starter, {}))
    if handover := Handover.received():
        sources = replace(sources, table=handover.table)
    else:
        stamp, sources = file_stamp(sources.file), sources.snapshot()
        handover = Handover(table=sources.table or {}, stamp=stamp)
    settings = sources.load()
    if handover.is_trial:
        load_on_trial(settings)
    start_logging(settings)
    try:
        again = asyncio.run(run(settings, sources, starter, handover))
    except Exception as error:
        if again := handover.back(error):
            log.error("going back to the previous settings: %s", again.failure)
        elif settings.log != "json":
            raise
        else:
            log.error("%s", error) if isinstance(error, UserError) else log_fault(log, "the server failed", error)
            raise typer.Exit(1) from None
    finally:
        logging.shutdown()  # so that an error is the last line
    if again:
        again.start()
    if any(thread.name == LOADER_THREAD for thread in threading.enumerate()):
        os._exit(0)  # Metal aborts a usual exit while a model is loading
