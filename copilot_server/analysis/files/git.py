"""Asks git what it ignores, and keeps the answers while nothing that they rest on has changed."""

import os
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from copilot_server.analysis.files.git_settings import GitSettings

_SECONDS, _RETRY_SECONDS = 3, 60
_MAX_ANSWERS = 200_000
# A repository's own config may name programs for git to run: a file monitor, hooks, or a way to fetch.
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


class GitError(Exception):
    """The error raised when git is missing, refuses or does not answer."""


def run_git(
    folder: str | Path, *arguments: str, given: bytes = b"", seconds: float | None = None, index: Path | None = None
) -> bytes:
    """Returns git's output. An editor that git started has variables that would point it at another repository."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "_CONFIG_" in name}
    kept |= {"GIT_INDEX_FILE": str(index)} if index else {}
    command = ["git", "-C", str(folder), *_NO_PROGRAMS, *arguments]
    try:
        result = subprocess.run(command, input=given, capture_output=True, env=kept | _ENVIRONMENT, timeout=seconds)
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitError("git does not answer") from None
    found_nothing = arguments[0] == "check-ignore" and result.returncode == 1
    if result.returncode and not found_nothing:
        reason = result.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
        raise GitError(reason or f"git ended with status {result.returncode}")
    return result.stdout


def is_repository(folder: str) -> bool:
    """Returns whether a work tree begins here. This runs on every key, and `os.access` is the quickest look."""
    return os.access(folder + ".git", os.F_OK) and (
        os.access(folder + ".git/objects", os.F_OK) or Path(folder, ".git").is_file()
    )


@dataclass
class _Index:
    """The tracked files, as one string, since there may be a million."""

    stamp: object
    names: bytes
    answers: dict[str, bool] = field(default_factory=dict)

    def holds(self, name: str) -> bool:
        """Returns whether a file is tracked, or anything in a folder."""
        if name not in self.answers:
            start = b"\0" + os.fsencode(name.removesuffix("/"))
            self.answers[name] = start + b"\0" in self.names or start + b"/" in self.names
        return self.answers[name]


class Repository:
    """A work tree. Paths are absolute, and a folder's ends in a slash. Any thread may ask."""

    def __init__(self, top: str) -> None:
        self.top = top
        self._lock = threading.Lock()
        self._settings: GitSettings | None = None
        self._answers: dict[str, tuple[object, bool]] = {}  # by path: what it was asked under, and the answer
        self._index: _Index | None = None
        self._failure: tuple[float, str] | None = None

    def ignored(self, paths: Mapping[str, object], settings: GitSettings) -> set[str]:
        """Returns those that git ignores. Each comes with the .gitignore files above it. Raises GitError."""
        with self._lock:
            if settings != self._settings or len(self._answers) > _MAX_ANSWERS:
                self._settings, self._answers, self._failure = settings, {}, None
            if self._failure and time.monotonic() < self._failure[0]:
                raise GitError(self._failure[1])
            try:
                self._ask({path: files for path, files in paths.items() if not self._knows(path, files)})
                matched = {path for path in paths if self._answers[path][1]}
                return matched and self._untracked(matched, settings.index)
            except GitError as error:
                self._failure = time.monotonic() + _RETRY_SECONDS, str(error)
                raise

    def _knows(self, path: str, files: object) -> bool:
        return path in self._answers and self._answers[path][0] == files

    def _ask(self, paths: Mapping[str, object]) -> None:
        """Asks git about the paths.

        It leaves out the index, with which git would compare each with every tracked file.
        """
        if not paths:
            return
        names = {path: os.fsencode("./" + path.removeprefix(self.top).removesuffix("/")) for path in paths}
        given = b"".join(name + b"\0" for name in names.values())
        said = run_git(self.top, "check-ignore", "--no-index", "--stdin", "-z", given=given, seconds=_SECONDS)
        matched = set(said.split(b"\0"))
        self._answers |= {path: (files, names[path] in matched) for path, files in paths.items()}

    def _untracked(self, paths: set[str], index: str) -> set[str]:
        """Returns the paths without those that were added by force."""
        stamp: object = None
        with suppress(OSError):
            status = Path(index).stat()
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if not self._index or stamp != self._index.stamp:
            self._index = _Index(stamp, b"\0" + run_git(self.top, "ls-files", "-z", seconds=_SECONDS))
        return {path for path in paths if not self._index.holds(path.removeprefix(self.top))}
