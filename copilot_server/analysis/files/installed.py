"""This module finds where a project's libraries are installed. It reads build files, and runs nothing."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

LIBRARY_LABEL = "(installed)/"  # starts the path of a snippet from a library
_LOCAL_SOURCE = r"(?:file|link|portal|workspace|git\+file):|\.{1,2}/|~?/"  # in a package.json


class Installed(NamedTuple):
    """This is a folder of library code, and how a file in it would import the module that was asked for."""

    folder: Path
    importer: str
    module: str


def installed(family: str, module: str, folders: list[Path]) -> Installed | None:
    """Returns where a module is installed, for a file in these folders of a project, the nearest first."""
    if (finder := _FINDERS.get(family)) and re.fullmatch(r"@?\w[\w.-]*(?:/\w[\w.-]*)*", module):
        with suppress(OSError, ValueError, RecursionError):
            active = [Path(each) for each in [os.environ.get("VIRTUAL_ENV")] if each and family == "python"]
            places = chain(*(finder(folder, module) for folder in folders), _in_environments(active, module))
            return next((found for found in places if found.folder.is_dir()), None)
    return None


def installed_as(family: str, file: Path, root: Path) -> Installed | None:
    """Returns the library that a file is a part of, with that file as the module. `root` is the project's."""
    path = file.as_posix()
    with suppress(OSError, ValueError):
        if family == "python" and (found := re.fullmatch(r"(.*/site-packages)/(.*?)(?:/__init__)?\.pyi?", path)):
            is_library = _is_downloaded(Path(found[1]), found[2].partition("/")[0])
            return Installed(Path(found[1]), "_.py", found[2]) if is_library else None
        if family == "javascript" and (found := re.fullmatch(r"(.*/node_modules/((?:@[^/]+/)?[^/]+))/(.*)", path)):
            package = Path(found[1])
            manifest = _text(package / "package.json")
            is_library = bool(manifest) and not _is_checkout(package, manifest, root, found[2])
            return Installed(package, "_.ts", _script_module(found[3])) if is_library else None
        if family == "go" and (found := re.fullmatch(r"(.*/pkg/mod/(.*)@v[^/]+)(.*)/[^/]+", path)):
            name = re.sub("!(.)", lambda letter: letter[1].upper(), found[2])
            return Installed(Path(found[1]), "_.go", name + found[3])
        if family == "rust" and (
            found := re.fullmatch(r"(.*/registry/src/[^/]+/[^/]+)/src(.*?)(?:/mod|/lib)?\.rs", path)
        ):
            return Installed(Path(found[1]), "src/_.rs", f"crate{found[2]}")
    return None


def _python(folder: Path, module: str) -> Iterator[Installed]:
    return _in_environments([folder / name for name in (".venv", "venv", "env")], module)


def _in_environments(environments: list[Path], module: str) -> Iterator[Installed]:
    top = module.partition("/")[0]
    for environment in (each for each in environments if (each / "pyvenv.cfg").is_file()):
        for packages in (*environment.glob("lib/python*/site-packages"), environment / "Lib/site-packages"):
            if ((packages / top).is_dir() or (packages / f"{top}.py").is_file()) and _is_downloaded(packages, top):
                yield Installed(packages, "_.py", module)


def _is_downloaded(packages: Path, top: str) -> bool:
    """Returns whether an installer put a module here, and took no part of it from a folder on this machine."""
    listed = re.compile(rf"\n{re.escape(top)}(?:/|\.py,)")
    # Those from a folder come first, and then the one of the same name, so that few records are read.
    is_local = {each: '"file:' in _text(each / "direct_url.json") for each in packages.glob("*.dist-info")}
    in_turn = sorted(is_local, key=lambda each: (not is_local[each], top.lower() not in each.name.lower()))
    return next((not is_local[each] for each in in_turn if listed.search("\n" + _text(each / "RECORD"))), False)


def _script(folder: Path, module: str) -> Iterator[Installed]:
    steps = module.split("/")
    size = 1 + module.startswith("@")
    name, rest = "/".join(steps[:size]), "/".join(steps[size:])
    for package in (folder / "node_modules/@types" / name, folder / "node_modules" / name):
        if (text := _text(package / "package.json")) and not _is_checkout(package, text, folder, name):
            settings = json.loads(text)
            declared = isinstance(settings, dict) and (settings.get("types") or settings.get("typings"))
            exported = re.search(r'"types":\s*"([^"*]+)"', text)
            entry = rest or str(declared or (exported[1] if exported else "index"))
            yield Installed(package, "_.ts", _script_module(entry))


def _script_module(path: str) -> str:
    return "./" + re.sub(r"\.d\.[cm]?ts$", "", path)


def _is_checkout(package: Path, manifest: str, folder: Path, name: str) -> bool:
    """Returns whether a package is a link to somebody's own code, or a copy of it. pnpm links each to its store."""
    place = package.resolve()
    is_stored = "node_modules" in place.parts[-3:] and not any(re.search(r"(?:^|@)file\+", s) for s in place.parts)
    is_local = re.search(rf'"{re.escape(name)}"\s*:\s*"(?:{_LOCAL_SOURCE})', _text(folder / "package.json"))
    return bool(not is_stored or is_local or re.search(r'"private"\s*:\s*true', manifest))


def _go(folder: Path, module: str) -> Iterator[Installed]:
    path = os.environ.get("GOPATH", "").partition(os.pathsep)[0] or Path.home() / "go"
    cache = Path(os.environ.get("GOMODCACHE") or Path(path, "pkg/mod"))
    required = re.findall(r"(?m)^(?:require )?\s*(\S+) (v[\w.+-]+)", _text(folder / "go.mod"))
    for name, version in sorted(required, reverse=True):
        if f"{module}/".startswith(f"{name}/"):
            escaped = re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", f"{name}@{version}")
            yield Installed(cache / escaped, "_.go", module)


def _rust(folder: Path, module: str) -> Iterator[Installed]:
    crate, _, rest = module.partition("/")
    registries = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "registry/src")
    locked = rf'name = "({re.escape(crate).replace("_", "[_-]")})"\s+version = "([\w.+-]+)"'
    for name, version in reversed(re.findall(locked, _text(folder / "Cargo.lock"))):
        for found in registries.glob(f"*/{name}-{version}"):
            yield Installed(found, "src/_.rs", f"crate/{rest}".rstrip("/"))


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


_FINDERS = {"python": _python, "javascript": _script, "go": _go, "rust": _rust}
