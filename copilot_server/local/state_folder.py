"""The user's own folders for records, locks and logs, and a spare one for when those are full or read-only."""

import os
import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from copilot_server.errors import UserError
from copilot_server.settings import APP_NAME

_ROOM_BYTES = 16_384  # for a record and the start of a log


def usual() -> Path:
    return platformdirs.user_state_path(APP_NAME, appauthor=False)


def writable(folder: Path) -> Path:
    """Returns this folder, or else the spare one. Raises UserError, with the cause, if neither takes a file."""
    try:
        return _with_room(folder)
    except OSError as error:
        cause = error.strerror
    with suppress(OSError):
        spare = _spare()
        spare.parent.mkdir(mode=0o700, exist_ok=True)
        spare.mkdir(mode=0o700, exist_ok=True)
        if _is_private(spare):
            return _with_room(spare)
    raise UserError(f"{cause}: cannot write in {folder}")


def readable(folder: Path) -> list[Path]:
    """Returns the folders that `writable` may have chosen."""
    with suppress(OSError):
        if _is_private(spare := _spare()):
            return [folder, spare]
    return [folder]


def replace_file(file: Path, text: str) -> None:
    """Writes a file that nobody sees half written. It keeps its permissions, and a new one is only its user's."""
    descriptor, name = tempfile.mkstemp(dir=file.parent)
    try:
        with os.fdopen(descriptor, "wb") as draft:
            draft.write(text.encode(errors="surrogateescape"))
        with suppress(FileNotFoundError):
            shutil.copymode(file, name)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)


def _with_room(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(_ROOM_BYTES))
    return folder


def _spare() -> Path:
    return _runtime_folder(os.getenv("XDG_RUNTIME_DIR"))


@cache  # the look-up checks many folders, and is made for each key and each indexed file
def _runtime_folder(variable: str | None) -> Path:
    with warnings.catch_warnings(action="ignore"):  # about a missing XDG_RUNTIME_DIR
        return platformdirs.user_runtime_path(APP_NAME, appauthor=False)


def _is_private(folder: Path) -> bool:
    """Returns whether nobody else can plant a record there. It may lie in /tmp, where anybody can make it first."""
    if sys.platform == "win32":  # there it is in the user's profile
        return True
    statuses = folder.lstat(), folder.parent.lstat()
    return all(status.st_uid == os.getuid() and not status.st_mode & 0o022 for status in statuses)
