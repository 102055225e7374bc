"""The entry point: what must be set up before anything heavy is imported."""

import io
import os
import signal
import sys

from copilot_server.importing import lasting_imports

_SHOW_CURSOR = b"\x1b[?25h\n"


def main() -> None:
    signal.signal(signal.SIGINT, leave_now)
    # numpy's idle BLAS threads spin on the cores that the model needs, and nothing here multiplies matrices with it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Windows gives a pipe or a file its old code page, which lacks most characters of a path or a suggestion.
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.startswith("cp"):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    with lasting_imports():
        from copilot_server.cli.app import run

    run()


def leave_now(number: int, _: object) -> None:
    """Exits at once. A KeyboardInterrupt can land in an import or in a callback from C, which prints it and carries on.

    Nothing needs tidying: downloads and conversions get their final names only once they are whole.
    """
    if sys.stderr.isatty():
        os.write(sys.stderr.fileno(), _SHOW_CURSOR)  # a progress bar hides it
    os._exit(128 + number)
