"""The one policy for files. It reads the disk for every answer, so a change holds from the next."""

import os
import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from copilot_server.analysis.files.own_files import OwnFiles
from copilot_server.analysis.files.patterns import IgnoreFile, Patterns, Spec, Warn, folders_above, own_spec
from copilot_server.analysis.files.roots import is_root
from copilot_server.analysis.files.secrets import holds_private_key, is_secret
from copilot_server.errors import UserError

IGNORE_FILE = ".copilotignore"
HOLDS_SECRETS = "this file holds secrets"
_DRIVE = re.compile(r"^(!?)([A-Za-z]:[/\\].*)")


class FilePolicy:
    """The rule for which files are never sent. Of the others, `walk.ProjectFiles` says which may serve another file.

    A pattern of `ignore` holds against every root that contains a file: workspace `folders`, repositories and
    packages. Outside the workspace there is no telling what the user takes for the root, so every folder above counts.
    """

    def __init__(
        self,
        ignore: Iterable[str] = (),
        folders: Iterable[Path] = (),
        warn: Warn = lambda text: None,
        own_files: OwnFiles | None = None,
    ) -> None:
        self.warn: Warn = cache(warn)  # each thing is said once
        self.own_files = own_files or OwnFiles()
        self._folders = tuple(folders)
        lines = list(map(with_full_path, ignore))
        self._in_project = Spec(lines)
        # "/x" may mean the project's x or the disk's. Reading it both ways errs on the private side.
        self._on_disk = Spec(line for line in lines if line.startswith(("/", "!/")))

    def refusal(self, path: Path, root: Path | None = None, text: str = "") -> str | None:
        """Returns why a file must never be sent, if it must not. A link is judged by its target too."""
        reason = self.refusal_among({path, _target(path)}, root)
        return reason or (HOLDS_SECRETS if holds_private_key(text) else None)

    def refusal_among(self, paths: set[Path], root: Path | None) -> str | None:
        """Returns why one of these paths must never be sent. It follows no link, and reads each folder's rules once."""
        if reason := self.refusal_by_name(paths, root):
            return reason
        patterns_for = cache(self.patterns_above)
        for name in (each.as_posix() for each in paths if each.is_absolute()):
            if patterns_for(name[: name.rfind("/") + 1] + IGNORE_FILE).cover(name):
                return f"a {IGNORE_FILE} names this file"
        return None

    def require(self, path: Path, text: str = "") -> None:
        """Raises UserError if a file that the user gave to a command must never be sent."""
        for name in {Path(os.path.normpath(path.absolute())), _target(path.absolute())}:
            if reason := self.refusal(name):
                why = "is a secret file" if reason == HOLDS_SECRETS else f"is named in a {IGNORE_FILE}"
                raise UserError(f"{path} {why}, so it is never shown to the model")
        if holds_private_key(text):
            raise UserError(f"{path} holds a private key, which is never shown to the model")

    def refusal_by_name(self, paths: set[Path], root: Path | None) -> str | None:
        """Returns the part of `refusal` that needs no ignore file, for the names of one file."""
        if any(map(is_secret, paths)) or self.own_files.among(path.as_posix() for path in paths):
            return HOLDS_SECRETS
        if self._in_project and any(self._option_names(path, root) for path in paths):
            return "the ignore option names this file"
        return None

    def patterns_above(self, path: str) -> Patterns:
        """Returns the patterns of every .copilotignore in the folders that hold a path."""
        patterns = Patterns()
        for folder in folders_above(path):
            patterns = self.patterns_in(folder, patterns)
        return patterns

    def patterns_in(self, folder: str, outer: Patterns) -> Patterns:
        """Returns the patterns that hold in a folder, given those that hold in the one above."""
        if not (file := IgnoreFile.at(folder + IGNORE_FILE)):
            return outer
        spec, warnings = own_spec(file)
        for warning in warnings:
            self.warn(warning)
        return outer.plus(folder, spec)

    @cached_property
    def _roots(self) -> set[Path]:
        return {*self._folders, *map(_target, self._folders)}

    def _option_names(self, path: Path, root: Path | None) -> bool:
        if self._on_disk.verdict(path.as_posix()):
            return True
        roots = self._roots | ({root, _target(root)} if root else set())
        is_outside = self._roots.isdisjoint(path.parents)
        named_from = (each for each in path.parents if self._in_project.verdict(path.relative_to(each).as_posix()))
        return any(is_outside or folder in roots or is_root(folder) for folder in named_from)


def with_full_path(pattern: str) -> str:
    """Returns a pattern of the `ignore` option with `~` or a Windows drive spelt as paths are here."""
    pattern = Path.home().as_posix() + pattern[1:] if pattern.startswith("~/") else pattern
    return _DRIVE.sub(lambda line: f"{line[1]}/{PureWindowsPath(line[2]).as_posix()}", pattern)


def _target(path: Path) -> Path:
    # Unlike Path.resolve, this does not raise at a loop of links.
    return Path(os.path.realpath(path)) if path.is_absolute() else path
