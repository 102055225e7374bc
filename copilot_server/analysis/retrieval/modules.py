"""What an import is certain to mean. The index's own guess is good enough to rank by, but not to reject by."""

import os
import posixpath
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from copilot_server.analysis.retrieval.index import Index, family_of
from copilot_server.analysis.symbols.members import Members, Names, members_in

_MAX_SEARCHED_CHUNKS = 300
_MAX_PACKAGE_FILES = 60
_SCRIPT_ENDING = re.compile(r"\.[cm]?[jt]sx?$")
_GO_MODULE = re.compile(r'^module[ \t]+"?([^\s"]+)', re.MULTILINE)


class Scope(NamedTuple):
    """A module or a class."""

    names: Names | None  # None if it may have any
    inner: Callable[[str], "Scope | None"]
    class_name: str | None = None


class Modules:
    def __init__(self, index: Index, root: Path, read: Callable[[str], str | None]) -> None:
        """`read` gives None for a file that is not indexed."""
        self._index, self._root, self._read = index, root, read

    def find(self, module: str, importer: str) -> Scope | None:
        """`module` is as in `Import`."""
        find = {"python": self._python, "javascript": self._script, "go": self._go}[family_of(importer)]
        return find(module, importer)

    def may_have(self, name: str, pattern: str, but: str) -> bool:
        """Whether any file but one may match this pattern, in which `name` occurs."""
        if len(name) < 3 or "$" in name or self._index.popularity(name, but) > _MAX_SEARCHED_CHUNKS:
            return True
        found = self._index.mentioning(name).items()
        return any(re.search(pattern, each.chunk(n)) for each, numbers in found if each.path != but for n in numbers)

    def _python(self, module: str, importer: str) -> Scope | None:
        if module.startswith("."):
            return self._python_at(_beside(importer, module), importer)
        top = module.partition("/")[0]
        if top in sys.stdlib_module_names:
            return None
        folders = [parent.as_posix() for parent in Path(importer).parents]
        roots = [each for each in (*folders, *(f"{folder}/src" for folder in folders)) if not self._is_package(each)]
        holders = [root for root in roots if self._entries(root, top)]
        return self._python_at(posixpath.normpath(f"{holders[0]}/{module}"), importer) if len(holders) == 1 else None

    def _python_at(self, stem: str, importer: str) -> Scope | None:
        is_package = self._is_package(stem)
        file = posixpath.normpath(f"{stem}/__init__.py") if is_package else f"{stem}.py"
        if len(self._entries(*posixpath.split(file.removesuffix(".py")))) != 1:  # beside a stub or a compiled module
            return None
        own = self._members(file, importer)
        if not is_package or own.module is None:
            return _scope(own)
        files = self._entries(stem) + [path.removeprefix(f"{stem}/") for path in self._index.sources_in(stem)]
        plain, names = _scope(own), own.module

        def inner(name: str) -> Scope | None:
            return plain.inner(name) if name in names else self._python_at(_beside(file, name), importer)

        return Scope(names.union(name.partition(".")[0] for name in files), inner)

    def _script(self, module: str, importer: str) -> Scope | None:
        if not module.startswith("."):  # build settings decide what it means
            return None
        folder, name = posixpath.split(_SCRIPT_ENDING.sub("", _beside(importer, module)))
        files = self._entries(folder, name)
        if files == [name] and not self._entries(posixpath.join(folder, name), "package"):
            folder, name = posixpath.join(folder, name), "index"
            files = self._entries(folder, name)
        files = [each for each in files if not re.search(r"\.(?:test|spec|stories)\.|\.(?:s?css|md)$", each)]
        is_certain = len(files) == 1 and _SCRIPT_ENDING.sub("", files[0]) == name != files[0]
        return _scope(self._members(posixpath.join(folder, files[0]), importer)) if is_certain else None

    def _go(self, module: str, importer: str) -> Scope | None:
        top = next((each for each in Path(importer).parents if (self._root / each / "go.mod").is_file()), None)
        try:
            name = _GO_MODULE.search((self._root / top / "go.mod").read_text(errors="replace")) if top else None
        except OSError:
            return None
        if not (top and name and f"{module}/".startswith(f"{name[1]}/")):
            return None
        folder = posixpath.normpath(f"{top.as_posix()}/{module.removeprefix(name[1])}")
        paths = {posixpath.normpath(f"{folder}/{each}") for each in self._entries(folder)}
        paths = {path for path in paths.union(self._index.sources_in(folder)) if path.endswith(".go")}
        paths = {path for path in paths if importer.endswith("_test.go") or not path.endswith("_test.go")}
        paths -= {importer}
        if not 0 < len(paths) <= _MAX_PACKAGE_FILES:
            return None
        names = [self._members(path, importer).module for path in paths]
        return None if None in names else _scope(Members(frozenset().union(*filter(None, names))))

    def _members(self, path: str, importer: str) -> Members:
        text = self._read(path) if path != importer else None
        return members_in(text, path) if text else Members()

    def _is_package(self, folder: str) -> bool:
        return os.path.lexists(self._root / folder / "__init__.py")

    def _entries(self, folder: str, stem: str = "") -> list[str]:
        """On disk, where there are also files that are not indexed. Those called `stem`, with any ending."""
        try:
            names = [] if folder.startswith("..") else os.listdir(self._root / folder)  # noqa: PTH208  quicker
        except (OSError, ValueError):
            return []
        return [name for name in names if not stem or name == stem or name.startswith(f"{stem}.")]


def _scope(members: Members) -> Scope:
    def inner(name: str) -> Scope | None:
        return Scope(members.classes[name], lambda _: None, name) if name in members.classes else None

    return Scope(members.module, inner)


def _beside(file: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), relative))
