"""`copilot-server serve`."""

import asyncio
import logging

from copilot_server.cli.options import with_settings
from copilot_server.settings import Settings


@with_settings
def serve(settings: Settings) -> None:
    """Serve completions over HTTP."""
    from copilot_server.cli.serving import run

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(run(settings))
