"""This module reads where build files say that modules lie: TypeScript's `paths` and `baseUrl`, and Cargo's crates."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from copilot_server.analysis.symbols.sources import Sources, folders_above

_SCRIPT_SETTINGS = ("tsconfig.json", "tsconfig.app.json", "jsconfig.json")
_NO_JSON = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//.*|/\*(?s:.*?)(?:\*/|\Z)|,(?=(?:\s|//.*|/\*.*?\*/)*+[}\]])')
_MAX_EXTENDED = 5


def script_places(sources: Sources, module: str, importer: str) -> Iterator[str]:
    """Yields the paths, with or without an ending, that the nearest settings give to a module that is not relative."""
    nearest = ([posixpath.join(folder, name) for name in _SCRIPT_SETTINGS] for folder in folders_above(importer))
    for path in next((paths for paths in nearest if any(map(sources.has, paths))), ()):
        options = _compiler_options(sources, path, _MAX_EXTENDED)
        (base_folder, base), (folder, paths) = options.get("baseUrl", ("", None)), options.get("paths", ("", None))
        folder = posixpath.join(base_folder, base) if isinstance(base, str) else folder
        for pattern in sorted(_table(paths), key=lambda each: -len(each.partition("*")[0])):
            found = re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)", 1) + "()", module)
            if found and isinstance(paths[pattern], list):
                yield from (posixpath.join(folder, str(each).replace("*", found[1])) for each in paths[pattern])
                break
        if isinstance(base, str):
            yield posixpath.join(folder, module)


def _compiler_options(sources: Sources, path: str, depth: int) -> dict[str, tuple[str, Any]]:
    """Returns each option with the folder of the file that sets it."""
    settings, folder = _read(sources.build_file(path) or "", is_toml=False), posixpath.dirname(path)
    extended, options = settings.get("extends"), dict[str, tuple[str, Any]]()
    for each in (extended if isinstance(extended, list) else [extended])[:_MAX_EXTENDED] if depth else ():
        other = posixpath.normpath(posixpath.join(folder, f"{str(each).removesuffix('.json')}.json"))
        if str(each).startswith(".") and not other.startswith(".."):
            options |= _compiler_options(sources, other, depth - 1)
    return options | {name: (folder, value) for name, value in _table(settings, "compilerOptions").items()}


def crate_folder(sources: Sources, name: str, importer: str) -> str | None:
    """Returns the folder of the project's crate that a file knows by this name: its own, or a dependency by path."""
    is_listed = False
    for folder in folders_above(importer):
        manifest = _read(sources.build_file(posixpath.join(folder, "Cargo.toml")) or "", is_toml=True)
        if _library_name(manifest) == name and not _is_in_library(folder, importer):
            return folder
        listed = _table(manifest, "dependencies") | _table(manifest, "dev-dependencies")
        is_listed |= name in (key.replace("-", "_") for key in listed)
        for key, value in (*listed.items(), *_table(manifest, "workspace", "dependencies").items()):
            if is_listed and key.replace("-", "_") == name and "path" in _table(value):
                return posixpath.join(folder, str(value["path"]))
    return None


def library_of(sources: Sources, path: str) -> str | None:
    """Returns the name by which other crates know the library that a file is a part of."""
    for folder in folders_above(path):
        if manifest := sources.build_file(posixpath.join(folder, "Cargo.toml")):
            return _library_name(_read(manifest, is_toml=True)) if _is_in_library(folder, path) else None
    return None


def _is_in_library(package: str, path: str) -> bool:
    return path.startswith(posixpath.join(package, "src/")) and not re.search(r"/main\.rs|/bin/", path)


def _library_name(manifest: dict[str, Any]) -> str:
    return str(_table(manifest, "lib").get("name") or _table(manifest, "package").get("name")).replace("-", "_")


@lru_cache(maxsize=64)
def _read(text: str, is_toml: bool) -> dict[str, Any]:
    """Returns a file's settings, or none if it is malformed. JSON may have comments and final commas."""
    try:
        return _table(tomllib.loads(text) if is_toml else json.loads(_NO_JSON.sub(r"\1", text)))
    except (ValueError, RecursionError):
        return {}


def _table(value: Any, *keys: str) -> dict[str, Any]:
    """Returns the table under these keys, or an empty one if something else is there."""
    table = value if isinstance(value, dict) else {}
    return _table(table.get(keys[0]), *keys[1:]) if keys else table
