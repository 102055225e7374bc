"""`copilot-server complete`."""

import asyncio
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from copilot_server.cli.options import with_settings
from copilot_server.errors import UserError
from copilot_server.request import CompletionRequest
from copilot_server.settings import Settings
from copilot_server.textfile import read_text


@with_settings
def complete(
    place: Annotated[str, typer.Argument(metavar="FILE:LINE:COL", help="Lines and columns count from 1.")],
    settings: Settings,
) -> None:
    """Print the suggestion for a place in a file."""
    from copilot_server.cli.console import TerminalProgress
    from copilot_server.service import load_service

    request = request_at(place)
    with TerminalProgress() as progress:
        service = load_service(settings, progress)
    with closing(service):
        text = asyncio.run(service.completer.complete(request)).choices[0].text
    if text:
        sys.stdout.buffer.write(text.encode() + b"\n")
    else:
        print("no suggestion here", file=sys.stderr)


def request_at(place: str) -> CompletionRequest:
    parts = re.fullmatch(r"(.+):([0-9]{1,9}):([0-9]{1,9})", place)
    if not parts:
        raise UserError(f"{place!r} is not FILE:LINE:COL, such as app.py:12:5")
    path, line, column = Path(parts[1]), int(parts[2]), int(parts[3])
    text = read_text(path)
    pieces = re.split(r"(\r\n|\r|\n)", text)
    lines = pieces[::2]
    if not 1 <= line <= len(lines):
        raise UserError(f"{path} has lines 1 to {len(lines)}, not {line}")
    if not 1 <= column <= len(lines[line - 1]) + 1:
        raise UserError(f"line {line} of {path} has columns 1 to {len(lines[line - 1]) + 1}, not {column}")
    offset = sum(map(len, pieces[: 2 * (line - 1)])) + column - 1
    label = path.name if path.is_absolute() else path.as_posix()
    return CompletionRequest(text[:offset], text[offset:], path=label, explicit=True)
