"""The files of a project that someone wrote by hand and that a model may see."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from copilot_server.context.ignore import IgnoreRules, holds_private_key
from copilot_server.syntax.languages import UNKNOWN, row_for
from copilot_server.textfile import decode

IGNORE_FILE = ".copilotignore"
MOST_BYTES = 500_000

_MINIFIED_FROM = 200  # characters in an average line
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "vendor", "third_party", "__pycache__")
_GENERATED_NAME = re.compile(r"[.-]lock\.\w+$|\.(min|pb|g|generated|designer)\.\w+$|_pb2(_grpc)?\.pyi?$", re.IGNORECASE)
_GENERATED_NOTICE = re.compile(
    r"^[^\w\n]+.*(@generated|\bdo not edit\b|\bauto(matically)?[- ]?generated\b|\b(code|file( is| was)?) generated\b)",
    re.IGNORECASE | re.MULTILINE,
)
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml", "pom.xml", "build.gradle")

# Patterns, each with the folder that they are relative to, outermost first.
_Patterns = tuple[tuple[str, GitIgnoreSpec], ...]


def find_root(file: Path) -> Path:
    """The repository that holds a file, else the nearest package, else its folder."""
    folders = [folder for folder in file.parents if not is_too_wide(folder)]
    for marks in ((".git", ".hg", ".jj"), _PROJECT_MARKS):
        for folder in folders:
            if any(os.path.lexists(folder / mark) for mark in marks):
                return folder
    return file.parent


def is_too_wide(folder: Path) -> bool:
    """A home folder or a whole disk is no project, even if an editor was started there."""
    return Path.home().is_relative_to(folder) or folder == folder.parent


def is_code(name: str) -> bool:
    language = row_for(None, name)
    return language is not UNKNOWN and not language.prose and not _GENERATED_NAME.search(name)


def is_handwritten(text: str) -> bool:
    """False too for text that is binary, huge or holds a private key."""
    if len(text) > min(MOST_BYTES, _MINIFIED_FROM * (text.count("\n") + 1)) or "\0" in text:
        return False
    return not (_GENERATED_NOTICE.search(text[:1000]) or holds_private_key(text))


def is_private(file: Path) -> bool:
    """Whether an ignore file in any folder above it names the file or its target. Such a file is never sent."""
    return any(_matches(path, _patterns(path.parents, IGNORE_FILE)) for path in {file, Path(os.path.realpath(file))})


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Folder:
    """A project on disk. Paths are relative to its root, with forward slashes. No link is followed."""

    def __init__(self, root: Path, rules: IgnoreRules | None = None) -> None:
        self.root = Path(os.path.realpath(root))
        self._rules = rules or IgnoreRules()

    def walk(self, near: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Every source file that is not ignored, those in the folders closest to `near` first."""
        start = self.root / near
        chain = [start, *start.parents][: len(Path(near).parts) + 1]
        seen: set[Path] = set()
        for top in filter(self._may_enter, chain):
            waiting = deque([(top, self._git_patterns(top), _patterns([top, *top.parents], IGNORE_FILE))])
            seen.add(top)
            while waiting:
                folder, git, own = waiting.popleft()
                for entry in _entries(folder):
                    is_folder = entry.is_dir(follow_symlinks=False)
                    wanted = _is_ours(entry.name) if is_folder else is_code(entry.name)
                    path = folder / entry.name
                    if not wanted or _ignored(path, git, is_folder) or _ignored(path, own, is_folder):
                        continue
                    if is_folder and path not in seen:
                        inner = git + _patterns([path], ".gitignore"), own + _patterns([path], IGNORE_FILE)
                        waiting.append((path, *inner))
                    elif entry.is_file(follow_symlinks=False):
                        with suppress(OSError):
                            yield path.relative_to(self.root).as_posix(), entry.stat(follow_symlinks=False)

    def admits(self, path: str) -> bool:
        """Whether `walk` would find a file here and `read` would open it. The file need not exist yet."""
        file = self.root / path
        if not (is_code(file.name) and self._may_enter(file.parent) and self._may_open(file)):
            return False
        return not (_ignored(file, self._git_patterns(file.parent), False) or is_private(file))

    def read(self, path: str) -> str | None:
        """The text of a file that `walk` found, with LF line ends; None if it must not or cannot be used."""
        file = self.root / path
        if not self._may_open(file):
            return None
        text = _read(file)
        return text if text and is_handwritten(text) else None

    def _may_open(self, file: Path) -> bool:
        return os.path.realpath(file) == str(file) and not self._rules.excludes(file, self.root)

    def _may_enter(self, folder: Path) -> bool:
        if folder == self.root:
            return not _matches(folder, _patterns(folder.parents, IGNORE_FILE), True)
        if self.root not in folder.parents or not _is_ours(folder.name) or folder.is_symlink():
            return False
        patterns = self._git_patterns(folder.parent), _patterns(folder.parents, IGNORE_FILE)
        return self._may_enter(folder.parent) and not any(_ignored(folder, each, True) for each in patterns)

    def _git_patterns(self, folder: Path) -> _Patterns:
        """A repository's patterns above the root do not count if they ignore the root itself, which the user chose."""
        chain = [self.root, *self.root.parents]
        top = next((index for index, above in enumerate(chain) if os.path.lexists(above / ".git")), 0)
        user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
        outer = _patterns([chain[top]], str(user)) + _patterns([chain[top]], ".git/info/exclude")
        outer += _patterns(chain[1 : top + 1], ".gitignore")
        inner = _patterns((each for each in (folder, *folder.parents) if each.is_relative_to(self.root)), ".gitignore")
        return inner if _matches(self.root, outer, True) else outer + inner


def _is_ours(folder_name: str) -> bool:
    return not folder_name.startswith(".") and folder_name not in _FOREIGN_FOLDERS


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _read(file: Path) -> str | None:
    try:
        if not file.is_file() or file.stat().st_size > MOST_BYTES:  # opening a pipe would wait for ever
            return None
        return plain_lines(decode(file.read_bytes()))
    except (OSError, ValueError):
        return None


def _patterns(folders: Iterable[Path], name: str) -> _Patterns:
    """From the file of this name in each folder; the folders come innermost first."""
    texts = [(folder.as_posix().rstrip("/") + "/", _read(folder / name)) for folder in folders]
    return tuple((base, _compiled(text)) for base, text in reversed(texts) if text)


@lru_cache(maxsize=256)
def _compiled(text: str) -> GitIgnoreSpec:
    lines = []
    for line in text.split("\n"):
        with suppress(ValueError, re.error):  # git too passes over a malformed pattern
            GitIgnoreSpec.from_lines([line])
            lines.append(line)
    return GitIgnoreSpec.from_lines(lines)


def _ignored(path: Path, patterns: _Patterns, is_folder: bool) -> bool:
    name = path.as_posix() + "/" * is_folder
    inside = ((spec, name[len(base) :]) for base, spec in reversed(patterns) if name.startswith(base) and name != base)
    verdicts = (spec.check_file(relative).include for spec, relative in inside)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _matches(path: Path, patterns: _Patterns, is_folder: bool = False) -> bool:
    """As in git, nothing comes back out of an ignored folder."""
    if not patterns:
        return False
    return _ignored(path, patterns, is_folder) or any(_ignored(folder, patterns, True) for folder in path.parents)
