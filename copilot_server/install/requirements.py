"""Reads the project's own requirements, which a checkout has even before anything is installed."""

import tomllib
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def declared(extra: str | None = None) -> list[str]:
    in_wheel = _HERE / "pyproject.toml"
    file = in_wheel if in_wheel.exists() else _HERE.parents[1] / "pyproject.toml"
    project = tomllib.loads(file.read_text("utf-8"))["project"]
    return list(project["optional-dependencies"][extra] if extra else project["dependencies"])
