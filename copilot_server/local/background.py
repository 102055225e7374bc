"""Starts a server that outlives the editor or the command that asked for it."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from copilot_server.errors import UserError
from copilot_server.local import local_server, state_folder
from copilot_server.local.local_server import Starter
from copilot_server.settings import APP_NAME

BIND_SECONDS = 60
# On Windows, no console window and no Ctrl+C of the editor's. With DETACHED_PROCESS, a virtual environment's
# python.exe would open a console for the interpreter that it starts.
if sys.platform == "win32":
    _WINDOWS_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _WINDOWS_FLAGS = 0


def log_folder() -> Path:
    return platformdirs.user_log_path(APP_NAME, appauthor=False)


def log_file(port: int) -> Path:
    """Raises UserError if a server would have nowhere to write. Whoever starts one holds the .lock beside it."""
    local_server.records_folder()
    return state_folder.writable(log_folder()) / f"server-{port}.log"


def spawn(starter: Starter, log: Path, variables: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
    """Starts a server in the background.

    It serves other projects too, so it leaves this folder, unless `variables` may name files in it.
    """
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "copilot_server", "serve", f"--by-{starter}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=None if variables else Path.home() if Path.home().is_dir() else log.parent,
            env={**os.environ, **(variables or {})},
            start_new_session=True,
            creationflags=_WINDOWS_FLAGS,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie when it exits
    return process


def check_starting(process: subprocess.Popen[bytes], log: Path, is_overdue: bool) -> None:
    """Raises UserError if a server that has yet to open its port never will."""
    if process.returncode is not None:
        raise failure(log)
    if is_overdue:
        process.kill()
        raise UserError(f"the server did not open its port; see {log}")


def failure(log: Path | None) -> UserError:
    """Returns why the server that wrote this log has just ended."""
    if log is None:
        return UserError("the server ended while starting; its own output says why")
    return UserError(local_server.last_error(log) or f"the server ended while starting; see {log}")
