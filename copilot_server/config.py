"""Settings from flags, then the environment, then a TOML file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import platformdirs
from pydantic import ValidationError

from copilot_server.errors import UserError
from copilot_server.settings import APP_NAME, Settings, from_home
from copilot_server.textfile import read_text

ENV_PREFIX = "COPILOT_SERVER_"
CONFIG_VARIABLE = ENV_PREFIX + "CONFIG"
_RETIRED = {"kernels"}  # settings that no longer mean anything, and that a file or the environment may still hold
_CONTROL = re.compile(r"[\x00-\x1f]")

# A setting's value, and where it came from for an error to name.
Source = dict[str, tuple[object, str]]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class SettingSources:
    """Where a command's settings come from, so that a server can read them again."""

    flags: Mapping[str, object]
    config: Path | None = None
    defaults: Mapping[str, object] = field(default_factory=dict)  # in place of the settings' own
    table: dict[str, Any] | None = field(default=None, repr=False)  # what the file held, in place of what it holds

    @property
    def file(self) -> Path:
        """Returns the settings file's path. The default one need not exist."""
        return from_home(self.config or os.environ.get(CONFIG_VARIABLE) or _default_file())

    def given(self) -> Source:
        """Returns the settings that a flag or the environment gave to this very command."""
        return _from_environment() | {name: (value, flag(name)) for name, value in self.flags.items()}

    def named_port(self) -> int | None:
        """Returns the port that this command was given. The file's may have changed since a server read it."""
        port = self.given().get("port")
        return _checked({"port": port}).port if port else None

    def snapshot(self) -> Self:
        """Returns these sources with the file as it is now, whatever becomes of it."""
        return replace(self, table=_read(self.file))

    def load(self) -> Settings:
        defaults: Source = {name: (value, name) for name, value in self.defaults.items()}
        table = _read(self.file) if self.table is None else self.table
        return _checked(defaults | _from_file(table, self.file) | self.given())


def _checked(given: Source) -> Settings:
    try:
        return Settings.model_validate({name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        origin = given[str(problem["loc"][0])][1] if problem["loc"] else "settings"
        raise UserError(f"{origin}: {problem['msg']}") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Parses TOML with any line ends. An error names the line but never quotes it, since it may hold a key."""
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def _from_environment() -> Source:
    source: Source = {}
    for variable, value in os.environ.items():
        if not variable.startswith(ENV_PREFIX) or variable == CONFIG_VARIABLE or not value:
            continue
        name = variable.removeprefix(ENV_PREFIX).lower()
        if name.startswith(("service_", "port_")) or (name == "port" and value.startswith("tcp://")):
            continue  # Kubernetes sets these in every pod beside a service named copilot-server
        if name in _RETIRED:
            continue
        if name not in Settings.model_fields:
            raise UserError(f"{variable} is not a setting; did you mean {ENV_PREFIX}{_nearest(name).upper()}?")
        source[name] = value, variable
    return source


def _default_file() -> Path:
    return platformdirs.user_config_path(APP_NAME, appauthor=False) / "config.toml"


def _read(path: Path) -> dict[str, Any]:
    return {} if path == _default_file() and not path.exists() else parse_toml(read_text(path), path)


def _from_file(table: Mapping[str, Any], path: Path) -> Source:
    source: Source = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise UserError(f"{path}: settings go at the top of the file, not under [{key}]")
        if name in _RETIRED:
            continue
        if name not in Settings.model_fields:
            raise UserError(f"{path}: {key!r} is not a setting; did you mean {_nearest(name)!r}?")
        if name in source:
            raise UserError(f"{path}: {name} is set twice, once with - and once with _")
        if slip := _misleading(value, Settings.model_fields[name].annotation is bool):
            raise UserError(f"{key} in {path}: {slip}")
        source[name] = value, f"{key} in {path}"
    return source


def _misleading(value: object, is_switch: bool) -> str | None:
    """Returns what is wrong with a value that the settings would take for something other than was meant."""
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, bool) and not is_switch:
            return "should not be true or false"
        if isinstance(each, str) and _CONTROL.search(each):  # "C:\temp\new" has a tab and a line break
            return "has a tab, a line break or the like; put a path with backslashes in 'single quotes'"
    if isinstance(value, str) and not value.strip():  # as a path, it would be the current folder
        return "is empty; leave it out to get the default"
    return None


def _nearest(name: str) -> str:
    return difflib.get_close_matches(name.lower(), Settings.model_fields, n=1, cutoff=0)[0]
