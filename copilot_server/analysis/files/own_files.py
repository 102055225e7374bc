"""Finds the product's own settings and keys files, whatever the user has named them."""

import os
import re
import threading
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import psutil

from copilot_server.analysis.files.patterns import IgnoreFile
from copilot_server.config import ENV_PREFIX, SettingSources, flag
from copilot_server.local import local_server
from copilot_server.settings import from_home

_SETTINGS = ("keys_file", "tls_key")
_LINE = re.compile(rf"""\s*["']?(?:{"|".join(_SETTINGS).replace("_", "[_-]")})["']?\s*=(.*)""")


class OwnFiles:
    """The settings and keys files of this process and of the user's running servers. None is ever forgotten."""

    def __init__(self, sources: SettingSources | None = None) -> None:
        self._lock = threading.Lock()
        self._records: set[tuple[Path, int]] = set()
        self._settings_files: set[str] = set()
        self._endings: set[str] = set()
        self._sources = sources or SettingSources({})

    def among(self, paths: Iterable[str]) -> set[str]:
        """Returns the absolute paths that are such files, by the settings as they are now."""
        with self._lock:
            if not self._settings_files:  # not before now, since it reads the disk
                self._add_settings_file(self._sources.file)
                self._add_from(os.environ, [f"{flag(name)}={value}" for name, value in self._sources.flags.items()])
            self._follow_servers()
            for file in filter(None, map(IgnoreFile.at, self._settings_files)):
                self._endings |= _named_in(file)
            endings = tuple(self._endings)
        return {path for path in paths if path.endswith(endings)}

    def _follow_servers(self) -> None:
        with suppress(OSError):  # a record has just gone, and the next look is right
            files = [file for folder in local_server.record_folders() for file in folder.glob("*.json")]
            if (records := {(file, file.stat().st_mtime_ns) for file in files}) != self._records:
                self._records = records
                self._endings.update(file.as_posix() for file in files)
                for server in local_server.running():
                    self._add_settings_file(server.settings_file)
                    with suppress(psutil.Error):
                        self._add_from(psutil.Process(server.pid).environ(), server.command)

    def _add_settings_file(self, file: Path) -> None:
        self._settings_files.add(str(file.absolute()))
        self._endings.update(_endings_of(str(file.absolute())))

    def _add_from(self, environment: Mapping[str, str], command: list[str]) -> None:
        words = [word for argument in command for word in argument.split("=", 1)]
        names = [value for word, value in pairwise(words) if word in map(flag, _SETTINGS)]
        names += filter(None, (environment.get(ENV_PREFIX + setting.upper()) for setting in _SETTINGS))
        self._endings.update(ending for name in names for ending in _endings_of(name))


@lru_cache(maxsize=16)
def _named_in(file: IgnoreFile) -> set[str]:
    """Returns the keys files that a settings file names.

    It reads line by line, so that a slip elsewhere does not expose them.
    """
    endings: set[str] = set()
    for line in filter(None, map(_LINE.match, file.lines)):
        with suppress(ValueError):
            endings.update(_endings_of(str(tomllib.loads("name =" + line[1])["name"])))
    return endings


def _endings_of(name: str) -> Iterator[str]:
    """Yields the path endings that a name can mean.

    A relative name counts in every folder, since a server may be started in any.
    """
    path = Path(os.path.normpath(from_home(name)))
    if path.is_absolute():
        yield from (path.as_posix(), Path(os.path.realpath(path)).as_posix())
    elif parts := [part for part in path.parts if part != ".."]:
        yield "/" + "/".join(parts)
