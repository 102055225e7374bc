"""This is the one place where an import is resolved to files.

Each language's own rule gives a certain answer. Where it gives none, the paths that end alike give a guess, which is
good enough to rank snippets by, but not to rename or to reject by.
"""

import posixpath
import re
import sys
from collections import defaultdict
from typing import NamedTuple

from copilot_server.analysis.languages.table import family_of, row_for
from copilot_server.analysis.symbols.build_files import crate_folder, script_places
from copilot_server.analysis.symbols.sources import Sources, folders_above, without_ending

_ENTRIES = ("__init__", "index", "mod", "lib")
_PYTHON_ENDINGS = (".py", ".pyi", ".pyx", ".pyc", ".so", ".pyd")
_SCRIPT_ENDING = re.compile(r"\.[cm]?[jt]sx?$")
_NO_SCRIPT_MODULE = re.compile(r"\.(?:test|spec|stories)\.|\.(?:s?css|md)$")
_GO_MODULE = re.compile(r'^module[ \t]+"?([^\s"]+)', re.MULTILINE)
_CRATE_ROOTS = ("lib.rs", "main.rs")
_RUST_STARTS = ("crate", "self", "super", "std", "core", "alloc")


class Resolution(NamedTuple):
    """Lists the files that an import means: a module's own file, or all of a package that is a folder."""

    paths: tuple[str, ...]
    is_certain: bool


def resolve(sources: Sources, module: str, importer: str) -> Resolution:
    """Returns what `module`, written as in `Import`, means in the file `importer`."""
    rule = _RULES.get(family_of(importer), _by_path)
    certain = rule(sources, module, importer)
    return Resolution(tuple(certain or _guess(sources, module, importer)), bool(certain))


def is_entry(path: str) -> bool:
    """Returns whether this file stands for its folder."""
    return posixpath.basename(without_ending(path)) in _ENTRIES


def _python(sources: Sources, module: str, importer: str) -> list[str]:
    def is_package(folder: str) -> bool:
        return any(sources.has(_joined(folder, entry)) for entry in ("__init__.py", "__init__.pyi"))

    def modules(folder: str, name: str) -> list[str]:
        return [each for each in sources.entries(folder, name) if each == name or each.endswith(_PYTHON_ENDINGS)]

    if module.startswith("."):
        stem = _beside(importer, module)
    else:
        top, folders = module.partition("/")[0], folders_above(importer)
        roots = dict.fromkeys((*folders, *(_joined(folder, "src") for folder in folders)))
        holders = [root for root in roots if not is_package(root) and modules(root, top)]
        if len(holders) != 1 or top in sys.stdlib_module_names:
            return []
        stem = _joined(holders[0], module)
    folder, name = (stem, "__init__") if is_package(stem) else posixpath.split(stem)
    if sources.root and sources.root.name == "site-packages":  # a library's stub says the most
        found = [each for each in (f"{name}.pyi", f"{name}.py") if each in modules(folder, name)]
        return [_joined(folder, each) for each in found[:1]]
    is_alone = modules(folder, name) == [f"{name}.py"]  # with no stub or compiled module beside it
    return [_joined(folder, f"{name}.py")] if is_alone else []


def _script(sources: Sources, module: str, importer: str) -> list[str]:
    places = [_beside(importer, module)] if module.startswith(".") else script_places(sources, module, importer)
    return next(filter(None, (_script_at(sources, _joined("", place)) for place in places)), [])


def _script_at(sources: Sources, place: str) -> list[str]:
    folder, name = posixpath.split(_SCRIPT_ENDING.sub("", place))
    files = sources.entries(folder, name)
    if not name or (files == [name] and not sources.entries(_joined(folder, name), "package")):
        folder, name = _joined(folder, name), "index"
        files = sources.entries(folder, name)
    files = [each for each in files if not _NO_SCRIPT_MODULE.search(each)]
    if f"{name}.d.ts" in files and "node_modules" in (sources.root.parts if sources.root else ()):  # a library's types
        return [_joined(folder, f"{name}.d.ts")]
    return (
        [_joined(folder, files[0])] if len(files) == 1 and _SCRIPT_ENDING.sub("", files[0]) == name != files[0] else []
    )


def _go(sources: Sources, module: str, importer: str) -> list[str]:
    top, name = _go_module(sources, module, importer)
    if not (name and f"{module}/".startswith(f"{name}/")):
        return []
    folder = _joined(top, "." + module.removeprefix(name))
    paths = [_joined(folder, each) for each in sources.entries(folder) if each.endswith(".go")]
    sees_tests = importer.endswith("_test.go")
    return [path for path in paths if path != importer and (sees_tests or not path.endswith("_test.go"))]


def _go_module(sources: Sources, imported: str, importer: str) -> tuple[str, str]:
    """Returns the folder and the name of a file's module. With no go.mod, the name ends in the project folder's."""
    for top in folders_above(importer):
        if (text := sources.build_file(_joined(top, "go.mod"))) is not None:
            return top, name[1] if (name := _GO_MODULE.search(text)) else ""
    own = sources.root and re.match(rf"[\w-]+\.[\w.-]+/[\w.-]+/{re.escape(sources.root.name)}(?=/|$)", imported)
    return "", own[0] if own else ""


def _rust(sources: Sources, module: str, importer: str) -> list[str]:
    folders = folders_above(importer)
    roots = (each for each in folders if any(sources.has(_joined(each, root)) for root in _CRATE_ROOTS))
    crate = next(roots, next((each for each in folders if posixpath.basename(each) == "src"), None))
    place = folders[0] if posixpath.basename(importer) in ("mod.rs", *_CRATE_ROOTS) else without_ending(importer)
    steps = module.split("/")
    if steps[0] not in _RUST_STARTS and (folder := crate_folder(sources, steps[0], importer)) is not None:
        crate, steps[0] = _joined(folder, "src"), "crate"
        if len(steps) == 1:
            return [path for path in [_joined(crate, "lib.rs")] if sources.has(path)]
    for step in steps:
        if step == "crate" and crate is None:
            return []
        place = crate or "" if step == "crate" else _joined(place, {"self": ".", "super": ".."}.get(step, step))
    files = [_joined(place, root) for root in _CRATE_ROOTS] if place == crate else [f"{place}.rs", f"{place}/mod.rs"]
    found = [path for path in files if sources.has(path)]
    return found if len(found) == 1 else []


def _by_path(sources: Sources, module: str, importer: str) -> list[str]:
    """Returns the files at the module's path under a folder above the importer, or at the only path that ends so."""
    wanted, groups = _places(sources, module, importer)
    above = [wanted] if module.startswith(".") else [_joined(folder, wanted) for folder in folders_above(importer)]
    places = [place for place in above if place in groups][:1]
    if not places and "/" in wanted and not module.startswith("."):
        places = [place for place in groups if place.endswith(f"/{wanted}")]
    return sorted(groups[places[0]]) if len(places) == 1 else []


def _guess(sources: Sources, module: str, importer: str) -> list[str]:
    """Returns the files at the longest match of the path's end, and of several such matches the nearest."""
    if family_of(importer) == "rust":
        module = re.sub(r"^crate\b/?", "", re.sub(r"^(?:self|super)\b", ".", module))
    wanted, groups = _places(sources, module, importer)

    def fit(place: str) -> tuple[int, int, int, str]:
        steps = place.split("/")
        same_end = len(posixpath.commonprefix([steps[::-1], wanted.split("/")[::-1]]))
        return same_end, len(posixpath.commonprefix([steps, importer.split("/")[:-1]])), -len(steps), place

    best = wanted if module.startswith(".") or wanted in groups else max(groups, key=fit, default="")
    return sorted(groups.get(best, ()), key=lambda path: (not is_entry(path), path))


def _places(sources: Sources, module: str, importer: str) -> tuple[str, dict[str, list[str]]]:
    """Returns the module as a path with no ending, and the files at each place that has its last step as its name."""
    family = family_of(importer)
    wanted = _beside(importer, module) if module.startswith(".") else module
    wanted = without_ending(wanted) if family_of(wanted) == family else wanted
    name, by_file = posixpath.basename(wanted), row_for(family).imports.package != "folder"
    groups: dict[str, list[str]] = defaultdict(list)
    for path in sources.listing.called(name):
        if family_of(path) == family and path != importer:
            stem = without_ending(path)
            groups[stem if by_file and posixpath.basename(stem) == name else posixpath.dirname(path)].append(path)
    return wanted, groups


def _beside(file: str, relative: str) -> str:
    return _joined(posixpath.dirname(file), relative)


def _joined(folder: str, relative: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, relative))
    return "" if path == "." else path


_RULES = {"python": _python, "javascript": _script, "go": _go, "rust": _rust}
