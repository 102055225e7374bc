"""The files of a project whose text may serve its other files: as snippets, recent edits or offers."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from copilot_server.analysis.files.gitignore import GitRules, ignored_by_git
from copilot_server.analysis.files.installed import LIBRARY_LABEL
from copilot_server.analysis.files.patterns import Patterns, folders_above
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.source import MAX_FILE_BYTES, decode_source, is_code, is_handwritten
from copilot_server.errors import UserError
from copilot_server.textfile import plain_lines

_MAX_FOLDER_DEPTH = 100
_BATCH_ENTRIES = 2000  # git is asked about this many at once
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "vendor", "third_party", "__pycache__")
_UNSPELLABLE = re.compile("[\\x00-\\x1f\\ud800-\\udfff]")  # in a name: a line break, or bytes that are not UTF-8


class _View(NamedTuple):
    """The rules that hold in one folder. Apart, so that a `!` in git's cannot undo the project's own."""

    git: GitRules
    own: Patterns


_Views = dict[str, _View | None]  # by folder, for one look at the disk; None for a folder that is left out


class ProjectFiles:
    """A project on disk. Paths are relative to its root, with forward slashes. No link is followed."""

    def __init__(self, root: Path, policy: FilePolicy | None = None) -> None:
        self.root = Path(os.path.realpath(root))
        self._base = self.root.as_posix().rstrip("/") + "/"
        self._policy = policy or FilePolicy()
        self._has_met_unreadable = False

    def walk(self, near: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Yields each source file that is not ignored, those in the folders closest to the file `near` first."""
        views: _Views = {}
        chain = [*reversed(list(folders_above(near))), ""]
        for top in filter(_is_own_folder, chain):
            waiting = deque([top])
            while waiting:
                entries: dict[str, os.DirEntry[str]] = {}
                while waiting and len(entries) < _BATCH_ENTRIES:
                    folder = waiting.popleft()
                    entries |= self._entries(folder) if self._view(folder, views) else {}
                ignored = self._ignored(entries, views)
                waiting += [path for path in entries if path.endswith("/") and not (path in ignored or path in chain)]
                for path, entry in entries.items():
                    with suppress(OSError):
                        if path not in ignored and entry.is_file(follow_symlinks=False):
                            yield path, entry.stat(follow_symlinks=False)

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        """Returns those that the ignore files, or the product's settings, now keep out."""
        paths = set(paths)
        libraries = {path for path in paths if path.startswith(LIBRARY_LABEL)}  # that git ignores them does not count
        refused = {p for p in libraries if self._policy.refusal(self.root / p.removeprefix(LIBRARY_LABEL), self.root)}
        paths -= libraries
        own = self._policy.own_files.among(self._base + path for path in paths)
        return refused | self._ignored(paths, {}) | {path.removeprefix(self._base) for path in own}

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def shares(self, path: str) -> bool:
        """Returns whether text from this file may be offered in the project's others. It need not exist yet."""
        return self._may_open(self.root / path) and not self._ignored([path], {})

    def admits(self, path: str) -> bool:
        """Returns whether `walk` would find a file here and `read` would open it. It need not exist yet."""
        folder, _, name = path.rpartition("/")
        return is_code(name) and _is_own_folder(folder) and self.shares(path)

    def read(self, path: str, keeps_line_ends: bool = False) -> str | None:
        """Returns the text of a file that `walk` found, by default with LF; None if it must not or cannot be used."""
        file = self.root / path
        try:
            if not (self._may_open(file) and file.is_file()) or file.stat().st_size > MAX_FILE_BYTES:
                return None
            text = decode_source(file.read_bytes(), path)
        except OSError:
            return None
        except UserError as error:
            if not self._has_met_unreadable:  # a project that has one may have thousands
                self._has_met_unreadable = True
                self._policy.warn(f"{error}. Such files give no context")
            return None
        plain = plain_lines(text)
        return (text if keeps_line_ends else plain) if is_handwritten(plain) else None

    def _may_open(self, file: Path) -> bool:
        if _UNSPELLABLE.search(file.as_posix().removeprefix(self._base)):
            return False
        is_plain = os.path.realpath(file) == str(file) and file.is_relative_to(self.root)
        return is_plain and not self._policy.refusal_by_name({file}, self.root)

    def _entries(self, folder: str) -> dict[str, os.DirEntry[str]]:
        """Returns a folder's sources and its own folders, whose paths end in a slash."""
        found: dict[str, os.DirEntry[str]] = {}
        with suppress(OSError):
            for entry in sorted(os.scandir(self._base + folder), key=lambda entry: entry.name):
                if not entry.is_dir(follow_symlinks=False):
                    found |= {folder + entry.name: entry} if is_code(entry.name) else {}
                elif _is_own_folder(entry.name):
                    found[f"{folder}{entry.name}/"] = entry
        return found

    def _ignored(self, paths: Iterable[str], views: _Views) -> set[str]:
        found = {path: self._view(_folder_of(path), views) for path in paths}
        allowed = {path: view for path, view in found.items() if view and not view.own.cover(self._base + path)}
        by_git = ignored_by_git({self._base + path: view.git for path, view in allowed.items()}, self._policy.warn)
        return {path for path in found if path not in allowed or self._base + path in by_git}

    def _view(self, folder: str, views: _Views) -> _View | None:
        if folder.count("/") > _MAX_FOLDER_DEPTH:
            return None
        if folder not in views:
            views[folder] = self._inner_view(folder, views) if folder else self._root_view()
        return views[folder]

    def _root_view(self) -> _View:
        own = self._policy.patterns_in(self._base, self._policy.patterns_above(self._base))
        return _View(GitRules.at_root(self._base, self._policy.warn), own)

    def _inner_view(self, folder: str, views: _Views) -> _View | None:
        whole, outer = self._base + folder, self._view(_folder_of(folder), views)
        if not outer or os.path.islink(whole[:-1]):  # noqa: PTH114  several times faster
            return None
        git = outer.git.entering(whole)
        is_another_repository = git.top != outer.git.top
        if is_another_repository and ignored_by_git({whole: outer.git}, self._policy.warn):
            return None
        return _View(git, self._policy.patterns_in(whole, outer.own))


def _folder_of(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def _is_own_folder(path: str) -> bool:
    """Returns whether no part of the path is hidden or holds other people's code."""
    return not any(name.startswith(".") or name in _FOREIGN_FOLDERS for name in path.split("/"))
