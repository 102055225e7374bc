"""What a server passes to its next run, and the trial run that must succeed before it gives way."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import BaseModel, Field

from copilot_server.analysis.languages.trial import end_children
from copilot_server.errors import UserError
from copilot_server.settings import Settings

Stamp = tuple[int, int] | None

_VARIABLE = "_COPILOT_SERVER_HANDOVER"  # it may hold keys, which flags would show to other users
_TRIAL_SECONDS = 1800


def file_stamp(file: Path) -> Stamp:
    """Returns what changes when the file does."""
    try:
        return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None
    except OSError:
        return None


class Handover(BaseModel):
    """The next run may be of a later version: give new fields a default."""

    # The settings file as it was checked. The next run does not read it, since it may have changed again.
    table: dict[str, Any] = Field(repr=False)
    stamp: Stamp
    previous: dict[str, Any] | None = Field(default=None, repr=False)  # what to go back to, until `table` has worked
    failure: str | None = None  # why this run is one that went back
    pid: int | None = None
    ports: dict[int, int] = {}  # the port that was taken, by the one in the settings
    is_trial: bool = False

    @classmethod
    def received(cls) -> Self | None:
        text = os.environ.pop(_VARIABLE, None)
        return cls.model_validate_json(text) if text else None

    def port_for(self, settings: Settings) -> int | None:
        return self.ports.get(settings.port)

    def back(self, error: Exception) -> Self | None:
        """Returns the handover to the previous settings, if this run has failed before its own ever worked."""
        if self.previous is None:
            return None
        changes = {"table": self.previous, "previous": None, "failure": _cause(error), "pid": os.getpid()}
        return self.model_copy(update=changes)

    def start(self) -> NoReturn:
        """Runs the command again as the same process, so that its terminal, log and supervisor stay."""
        end_children()
        if sys.platform == "win32":  # there exec starts another process, and does not quote its arguments
            sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]], env=self._environment()))
        os.execve(sys.executable, sys.orig_argv, self._environment())

    async def try_out(self) -> None:
        """Loads the model in another process, where even a crash harms nobody. Raises UserError if that fails."""
        environment = self.model_copy(update={"is_trial": True})._environment()
        try:
            trial = await asyncio.create_subprocess_exec(
                *(sys.executable, *sys.orig_argv[1:]),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=environment,
            )
        except OSError as error:
            raise UserError(f"cannot start the server again: {error.strerror}") from None
        try:
            _, output = await asyncio.wait_for(trial.communicate(), _TRIAL_SECONDS)
        except TimeoutError:
            raise UserError(f"the model had not loaded after {_TRIAL_SECONDS // 60} minutes") from None
        finally:
            if trial.returncode is None:
                with suppress(ProcessLookupError):
                    trial.kill()
                await trial.wait()
        if trial.returncode:
            raise UserError(_why_ended(trial.returncode, output.decode(errors="replace")))

    def _environment(self) -> dict[str, str]:
        return {**os.environ, _VARIABLE: self.model_dump_json()}


def load_on_trial(settings: Settings) -> NoReturn:
    """Loads the model in the trial's own process, and exits with 0 once it has loaded."""
    from copilot_server.cli.console import TerminalProgress
    from copilot_server.serving.loader import plan_service, start_service

    with suppress(OSError):  # if memory runs out, Linux is to end this process and not the one that serves
        Path("/proc/self/oom_score_adj").write_text("1000")
    with TerminalProgress() as progress:
        start_service(plan_service(settings, progress), progress).close()
    sys.exit(0)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"loading failed with {type(error).__name__}"


def _why_ended(status: int, output: str) -> str:
    last_line = output.strip().rpartition("\n")[2]
    if last_line.startswith("error: "):
        return last_line.removeprefix("error: ")
    if status < 0:
        return f"loading the model crashed ({signal.strsignal(-status)}); it may need more memory than there is"
    return f"loading the model failed: {last_line or f'exit status {status}'}"
