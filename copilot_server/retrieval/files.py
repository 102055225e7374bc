"""The files of a project that a model may see: written by hand, and named in no ignore file."""

import os
import re
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from pathspec import GitIgnoreSpec

from copilot_server.languages.table import UNKNOWN, row_for
from copilot_server.secret_files import IgnoreRules, holds_private_key
from copilot_server.textfile import decode

IGNORE_FILE = ".copilotignore"
MAX_FILE_BYTES = 500_000
_MAX_WILDCARDS, _MAX_FOLDER_DEPTH = 4, 100
_MINIFIED_LINE_CHARS = 200  # characters in an average line
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "vendor", "third_party", "__pycache__")
_GENERATED_NAME = re.compile(r"[.-]lock\.\w+$|\.(min|pb|g|generated|designer)\.\w+$|_pb2(_grpc)?\.pyi?$", re.IGNORECASE)
_GENERATED_NOTICE = re.compile(
    r"^[^\w\n].*(@generated|\bdo not edit\b|\bauto(matically)?[- ]?generated\b|\b(code|file( is| was)?) generated\b)",
    re.IGNORECASE | re.MULTILINE,
)
_UNSPELLABLE = re.compile("[\\x00-\\x1f\\ud800-\\udfff]")  # in a name: a line break, or bytes that are not UTF-8
_REPOSITORY_MARKS = (".git", ".hg", ".jj")
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml", "pom.xml", "build.gradle")


@dataclass(frozen=True)
class Patterns:
    """Those of several files, each with the folder that they are relative to, outermost first."""

    files: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    @classmethod
    def above(cls, path: str, name: str, top: str = "") -> Self:
        """From the files of this name in the folders that hold `path`, beginning at `top`."""
        patterns = cls()
        for folder in folders_above(path):
            patterns = patterns.plus(folder, folder + name) if folder.startswith(top) else patterns
        return patterns

    def plus(self, folder: str, file: str) -> Self:
        if not os.path.isfile(file):  # noqa: PTH113  several times faster, and this runs for every look-up
            return self
        try:
            return type(self)((*self.files, (folder, _compiled(Path(file).read_bytes()))))
        except OSError:
            return self

    def name(self, path: str) -> bool:
        """Whether the last pattern that matches this very path ignores it."""
        inside = ((spec, path.removeprefix(base)) for base, spec in reversed(self.files) if path.startswith(base))
        verdicts = (spec.check_file(relative).include for spec, relative in inside if relative)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def cover(self, path: str) -> bool:
        """As in git, nothing comes back out of an ignored folder."""
        return bool(self.files) and any(map(self.name, (path, *folders_above(path))))


def folders_above(path: str) -> Iterator[str]:
    """Outermost first."""
    return (path[: slash.end()] for slash in re.finditer("/(?=.)", path))


@lru_cache(maxsize=256)
def _compiled(data: bytes) -> GitIgnoreSpec:
    lines = []
    for line in map(_simplified, str(decode(data)).splitlines()):
        with suppress(ValueError, re.error):  # git too passes over a malformed pattern
            GitIgnoreSpec.from_lines([line])
            lines.append(line)
    return GitIgnoreSpec.from_lines(lines)


def _simplified(pattern: str) -> str:
    """Each wildcard multiplies the time of a match. One with too many gives way to one that ignores no less."""

    def fewer(text: str, wildcard: str) -> str:
        pieces = text.split(wildcard)
        return wildcard.join(pieces[:-1][:_MAX_WILDCARDS] + pieces[-1:])

    simple = "/".join(fewer(name, "*") for name in fewer(pattern, "**/").split("/"))
    return "" if simple != pattern and pattern.startswith("!") else simple


def find_root(file: Path) -> Path:
    """The repository that holds a file, else the nearest package, else its folder."""
    folders = [folder for folder in file.parents if not is_too_wide(folder)]
    for marks in (_REPOSITORY_MARKS, _PROJECT_MARKS):
        for folder in folders:
            if any(os.path.lexists(folder / mark) for mark in marks):
                return folder
    return file.parent


def is_root(folder: Path) -> bool:
    """Whether a repository or a package begins here."""
    marks = _REPOSITORY_MARKS + _PROJECT_MARKS
    return not is_too_wide(folder) and any(os.path.lexists(folder / mark) for mark in marks)


def is_too_wide(folder: Path) -> bool:
    """A home, temporary or root folder is no project, even if an editor was started there."""
    return Path.home().is_relative_to(folder) or folder in (folder.parent, Path(tempfile.gettempdir()))


def is_code(name: str) -> bool:
    language = row_for(None, name)
    return language is not UNKNOWN and not language.prose and not _GENERATED_NAME.search(name)


def is_handwritten(text: str) -> bool:
    """False too for text that is binary, huge or holds a private key."""
    if len(text) > min(MAX_FILE_BYTES, _MINIFIED_LINE_CHARS * (text.count("\n") + 1)) or "\0" in text:
        return False
    return not (_GENERATED_NOTICE.search(text[:1000]) or holds_private_key(text))


def is_private(file: Path) -> bool:
    """Whether an ignore file in any folder above it names the file or its target. Such a file is never sent."""
    paths = {file.as_posix(), Path(os.path.realpath(file)).as_posix()} if file.is_absolute() else set()
    return any(Patterns.above(path, IGNORE_FILE).cover(path) for path in paths)


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _View(NamedTuple):
    """The patterns that hold in one folder. Apart, so that a `!` in git's cannot undo the project's own."""

    git: Patterns
    own: Patterns

    def ignores(self, path: str) -> bool:
        return self.git.name(path) or self.own.name(path)

    def entering(self, folder: str) -> "_View":
        return _View(self.git.plus(folder, folder + ".gitignore"), self.own.plus(folder, folder + IGNORE_FILE))


class ProjectFiles:
    """A project on disk. Paths are relative to its root, with forward slashes. No link is followed."""

    def __init__(self, root: Path, rules: IgnoreRules | None = None) -> None:
        self.root = Path(os.path.realpath(root))
        self._base = self.root.as_posix().rstrip("/") + "/"
        self._rules = rules or IgnoreRules()

    def walk(self, near: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Every source file that is not ignored, those in the folders closest to the file `near` first."""
        views: dict[str, _View | None] = {}
        chain = [*reversed(list(folders_above(near))), ""]
        for top in chain:
            waiting = deque([top])
            while waiting:
                folder = waiting.popleft()
                view = self._view(folder, views)
                for entry in _entries(self._base + folder) if view else ():
                    path = folder + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        waiting += [path + "/"] if path + "/" not in chain else []
                    elif view and is_code(entry.name) and not view.ignores(self._base + path):
                        with suppress(OSError):
                            if entry.is_file(follow_symlinks=False):
                                yield path, entry.stat(follow_symlinks=False)

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        """By the ignore files as they are now."""
        views: dict[str, _View | None] = {}
        found = ((path, self._view(path[: path.rfind("/") + 1], views)) for path in paths)
        return {path for path, view in found if not view or view.ignores(self._base + path)}

    def admits(self, path: str) -> bool:
        """Whether `walk` would find a file here and `read` would open it. The file need not exist yet."""
        return is_code(path.rpartition("/")[2]) and self._may_open(self.root / path) and not self.ignored_among([path])

    def read(self, path: str) -> str | None:
        """The text of a file that `walk` found, with LF line ends; None if it must not or cannot be used."""
        file = self.root / path
        try:
            if not (self._may_open(file) and file.is_file()) or file.stat().st_size > MAX_FILE_BYTES:
                return None
            text = plain_lines(str(decode(file.read_bytes())))
        except OSError:
            return None
        return text if is_handwritten(text) else None

    def _may_open(self, file: Path) -> bool:
        is_plain = os.path.realpath(file) == str(file) and file.is_relative_to(self.root)
        is_spellable = not _UNSPELLABLE.search(file.as_posix().removeprefix(self._base))
        return is_plain and is_spellable and not self._rules.excludes(file, self.root)

    def _view(self, folder: str, views: dict[str, _View | None]) -> _View | None:
        """None for a folder that is left out."""
        if folder.count("/") > _MAX_FOLDER_DEPTH:
            return None
        if folder not in views:
            parent, _, name = folder.removesuffix("/").rpartition("/")
            whole = self._base + folder
            outer = self._view(parent and parent + "/", views) if folder else self._view_from_above()
            is_foreign = name.startswith(".") or name in _FOREIGN_FOLDERS
            is_link = bool(folder) and Path(whole).is_symlink()
            left_out = not outer or is_foreign or is_link or outer.ignores(whole)
            views[folder] = outer.entering(whole) if outer and not left_out else None
        return views[folder]

    def _view_from_above(self) -> _View | None:
        """What the repository ignores does not count if that includes the root itself, which the user chose."""
        base = self._base
        top = next((each for each in reversed([*folders_above(base), base]) if os.path.lexists(each + ".git")), base)
        user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
        general = Patterns().plus(top, str(user)).plus(top, top + ".git/info/exclude")
        git, own = (
            Patterns(general.files + Patterns.above(base, ".gitignore", top).files),
            Patterns.above(base, IGNORE_FILE),
        )
        return None if own.cover(base) else _View(Patterns() if git.cover(base) else git, own)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []
