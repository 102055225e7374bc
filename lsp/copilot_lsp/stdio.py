"""Runs a pygls server on standard input and output.

pygls's own loop goes to a worker thread and back for every header line, which costs about a millisecond a key.
"""

import asyncio
import contextlib
import os
import sys
import threading
from typing import BinaryIO

from pygls.io_ import StdoutWriter, run_async
from pygls.lsp.server import LanguageServer


class _Input(asyncio.StreamReader):
    async def readline(self) -> bytes:
        await asyncio.sleep(0)  # a request must see its document before a waiting edit is applied to it
        return await super().readline()


class _Output(StdoutWriter):
    def close(self) -> None:
        """Does nothing, since requests that `shutdown` cancelled may reply after `exit`."""


def serve(server: LanguageServer) -> None:
    """Answers messages until the editor says `exit` or hangs up."""
    server.protocol.set_writer(_Output(_reserve_stdout()))
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
        asyncio.run(_handle_messages(server))


def _reserve_stdout() -> BinaryIO:
    """Returns the real stdout, for the protocol. Whatever else is printed goes to stderr."""
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


async def _handle_messages(server: LanguageServer) -> None:
    reader = _Input()
    # A thread, because an event loop cannot watch every kind of standard input.
    threading.Thread(target=_feed, args=(reader, asyncio.get_running_loop()), daemon=True).start()
    with contextlib.suppress(asyncio.IncompleteReadError):
        await run_async(threading.Event(), reader, server.protocol, error_handler=server.report_server_error)


def _feed(reader: _Input, loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has closed
        with contextlib.suppress(OSError):
            while data := os.read(sys.stdin.fileno(), 1 << 18):
                loop.call_soon_threadsafe(reader.feed_data, data)
        loop.call_soon_threadsafe(reader.feed_eof)
