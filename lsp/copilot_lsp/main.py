"""The `copilot-lsp` command."""

import argparse
import logging
import os
import sys

from copilot_lsp.address import Address
from copilot_server import __version__
from copilot_server.errors import UserError
from copilot_server.importing import lasting_imports

KEY_VARIABLE = "COPILOT_SERVER_API_KEY"


def main() -> None:
    # argparse, because importing typer would delay the answer to `initialize`.
    parser = argparse.ArgumentParser(
        prog="copilot-lsp",
        description="Code suggestions for any editor with a language client: LSP on standard input and output.",
        epilog=f"A server's key is read from {KEY_VARIABLE}, or from a URL that ends in /k/KEY.",
    )
    parser.add_argument("--server", metavar="URL", help="use this copilot-server instead of the local one")
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # some clients always pass it
    parser.add_argument("--version", action="version", version=__version__)
    url = parser.parse_args().server
    try:
        remote = None if url is None else Address.parse(url, os.environ.get(KEY_VARIABLE))
    except UserError as error:
        sys.exit(f"error: {error}")

    with lasting_imports():
        from copilot_lsp.server import create_server
        from copilot_lsp.stdio import serve

    # pygls quotes whole messages, and so the user's code, when it logs a fault.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    sys.setswitchinterval(0.001)  # so that a thread at work on a next edit or an index does not hold up a key
    serve(create_server(remote))
