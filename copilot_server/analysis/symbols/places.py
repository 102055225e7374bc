"""Turns a module as one file writes it into a place that is the same for all files, and back.

A place in the project starts with a slash and has no ending. Any other module is its own place.
"""

import posixpath
import re
from collections.abc import Sequence

from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.resolve import resolve
from copilot_server.analysis.symbols.sources import Sources, folders_above
from copilot_server.analysis.symbols.standard import is_standard

_ENDING = re.compile(r"(?:\.d)?\.(?:[cm]?[jt]sx?|pyi?|rs)$")
_ENTRIES = {"python": ("__init__",), "javascript": ("index",), "rust": ("mod", "lib", "main")}
_ALIAS = re.compile(r"(?:@|[~#$]\w*|src)/")


def place_of_file(path: str) -> str:
    folder, name = posixpath.split(stem := _ENDING.sub("", path))
    return "/" + (folder if name in _ENTRIES.get(family_of(path), ()) else stem)


def place_of(sources: Sources, module: str, importer: str) -> str:
    family, (top, _, rest) = family_of(importer), module.partition("/")
    if module.startswith("."):
        path = posixpath.normpath(posixpath.join("/", posixpath.dirname(importer), module))
        return _ENDING.sub("", path).removesuffix("/index") or "/" if family == "javascript" else path
    if family == "python" and not is_standard(family, module):
        roots = (posixpath.join(folder, inner) for folder in folders_above(importer) for inner in ("", "src"))
        roots = (root for root in roots if not _is_package(sources, root))
        holder = next((root for root in roots if _holds(sources, root, top, ".py")), None)
        return module if holder is None else posixpath.join("/", holder, module)
    if family == "rust":
        own = place_of_file(importer)
        if top == "crate":
            return posixpath.normpath(f"{_crate(sources, importer)}/./{rest}".replace("//", "/"))
        if top in ("self", "super") or (not is_standard(family, module) and _holds(sources, own[1:], top, ".rs")):
            steps = ({"self": ".", "super": ".."}.get(step, step) for step in module.split("/"))
            return posixpath.normpath(posixpath.join(own, *steps))
    return module.removeprefix("node:")


def spelled(sources: Sources, place: str, importer: str, models: Sequence[Import]) -> str | None:
    """Returns the module that reaches a place in the project, in the manner of `models`. None if none can."""
    spell = {"python": _python, "javascript": _script, "rust": _rust}[family_of(importer)]
    return spell(sources, place, importer, [each.module for each in models])


def _python(sources: Sources, place: str, importer: str, models: list[str]) -> str | None:
    steps, own = place[1:].split("/"), importer.split("/")[:-1]
    tops = [module.partition("/")[0] for module in models]
    packages = [depth for depth in range(len(steps)) if _is_package(sources, "/".join(steps[: depth + 1]))]
    shared = len(posixpath.commonprefix([steps, own]))
    named = (depth for depth, step in enumerate(steps) if step in tops and not is_standard("python", step))
    root = next(named, packages[0] if packages else min(shared, len(steps) - 1))
    root += steps[root] == "src" and not packages and "src" not in tops and root + 1 < len(steps)
    if tops.count(".") > tops.count(steps[root]) and (shared > root or not packages):
        return "./" + "../" * (len(own) - shared) + "/".join(steps[shared:])
    return "/".join(steps[root:]) if all(map(str.isidentifier, steps[root:])) else None


def _script(sources: Sources, place: str, importer: str, models: list[str]) -> str:
    relative = [module for module in models if module.startswith(".") and not re.search(r"\.(?:s?css|json)$", module)]
    for module in () if relative else filter(_ALIAS.match, models):
        alias, _, rest = module.partition("/")
        for target in map(place_of_file, resolve(sources, module, importer).paths[:1]):
            if target.endswith(f"/{rest}") and place.startswith(root := target.removesuffix(rest)):
                return f"{alias}/{place.removeprefix(root)}"
    folder, name = posixpath.split(place[1:])
    files = [each for each in sources.entries(folder, name) if _ENDING.sub("", each) == name != each]
    if not files and not (files := sources.entries(place[1:], "index")):  # such as a style sheet
        relative = []
    path = posixpath.relpath(place, posixpath.join("/", posixpath.dirname(importer)))
    if ending := next((found[0] for module in relative if (found := _ENDING.search(module))), ""):
        own = posixpath.splitext(files[0])[1]
        path += "/index" * (_ENDING.sub("", files[0]) != name) + (own if "t" in ending else _compiled(own))
    return path if path.partition("/")[0] in (".", "..") else f"./{path}"


def _compiled(ending: str) -> str:
    return {".ts": ".js", ".tsx": ".js", ".mts": ".mjs", ".cts": ".cjs"}.get(ending, ending)


def _rust(sources: Sources, place: str, importer: str, models: list[str]) -> str | None:
    crate, own = _crate(sources, importer).rstrip("/"), place_of_file(importer).rstrip("/")
    tops = {module.partition("/")[0] for module in models}
    bases = [("self", own), ("super", posixpath.dirname(own).rstrip("/"))]
    for word, base in (*(each for each in bases if each[0] in tops and "crate" not in tops), ("crate", crate)):
        if f"{place}/".startswith(f"{base}/"):
            return (word + place.removeprefix(base)).rstrip("/")
    return None


def _crate(sources: Sources, path: str) -> str:
    folders = folders_above(path)
    roots = (each for each in folders if any(sources.has(posixpath.join(each, n)) for n in ("lib.rs", "main.rs")))
    return "/" + next(roots, next((each for each in folders if posixpath.basename(each) == "src"), folders[0]))


def _is_package(sources: Sources, folder: str) -> bool:
    return bool(folder) and sources.has(posixpath.join(folder, "__init__.py"))


def _holds(sources: Sources, folder: str, name: str, ending: str) -> bool:
    entries = sources.listing.entries(folder.rstrip("/"))
    return name in entries or name + ending in entries
