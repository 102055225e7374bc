"""Settings from flags, then the environment, then a TOML file."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from copilot_server.errors import UserError
from copilot_server.settings import APP_NAME, Settings, from_home
from copilot_server.textfile import read_text

ENV_PREFIX = "COPILOT_SERVER_"
_CONFIG_VARIABLE = ENV_PREFIX + "CONFIG"

# A setting's value, and where it came from for an error to name.
Source = dict[str, tuple[object, str]]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def load_settings(flags: Mapping[str, object], config: Path | None = None) -> Settings:
    given = _from_file(config) | _from_environment() | {name: (value, flag(name)) for name, value in flags.items()}
    try:
        return Settings.model_validate({name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"{given[str(problem['loc'][0])][1]}: {problem['msg']}") from None


def _from_environment() -> Source:
    source: Source = {}
    for variable, value in os.environ.items():
        if not variable.startswith(ENV_PREFIX) or variable == _CONFIG_VARIABLE or not value:
            continue
        name = variable.removeprefix(ENV_PREFIX).lower()
        if name.startswith(("service_", "port_")) or (name == "port" and value.startswith("tcp://")):
            continue  # Kubernetes sets these in every pod beside a service named copilot-server
        if name not in Settings.model_fields:
            raise UserError(f"{variable} is not a setting; did you mean {ENV_PREFIX}{_nearest(name).upper()}?")
        source[name] = value, variable
    return source


def _from_file(path: Path | None) -> Source:
    if not path and os.environ.get(_CONFIG_VARIABLE):
        path = Path(os.environ[_CONFIG_VARIABLE])
    if not path:
        path = platformdirs.user_config_path(APP_NAME, appauthor=False) / "config.toml"
        if not path.exists():
            return {}
    try:
        table = tomllib.loads(read_text(from_home(path)))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    source: Source = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if isinstance(value, dict):
            raise UserError(f"{path}: settings go at the top of the file, not under [{key}]")
        if name not in Settings.model_fields:
            raise UserError(f"{path}: {key!r} is not a setting; did you mean {_nearest(name)!r}?")
        if isinstance(value, bool) and Settings.model_fields[name].annotation is not bool:
            raise UserError(f"{key} in {path}: should not be true or false")
        source[name] = value, f"{key} in {path}"
    return source


def _nearest(name: str) -> str:
    return difflib.get_close_matches(name.lower(), Settings.model_fields, n=1, cutoff=0)[0]
