"""Finds the folder at which a file's project begins."""

import os
import tempfile
from pathlib import Path

_REPOSITORY_MARKS = (".git", ".hg", ".jj")
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml", "pom.xml", "build.gradle")


def find_root(file: Path) -> Path:
    """Returns the repository that holds a file, else the nearest package, else its folder."""
    folders = [folder for folder in file.parents if not is_too_wide(folder)]
    for marks in (_REPOSITORY_MARKS, _PROJECT_MARKS):
        for folder in folders:
            if _has(folder, marks):
                return folder
    return file.parent


def project_root(file: Path, workspace: Path | None) -> Path:
    """Returns the editor's workspace folder, unless that only stands above projects, as ~ or ~/code does."""
    if workspace is None or is_too_wide(workspace):
        return find_root(file)
    outermost_first = (folder for folder in reversed(file.parents) if not is_too_wide(folder))
    repository = next((folder for folder in outermost_first if _has(folder, _REPOSITORY_MARKS)), workspace)
    return repository if repository.is_relative_to(workspace) else workspace


def is_root(folder: Path) -> bool:
    """Returns whether a repository or a package begins here."""
    return not is_too_wide(folder) and _has(folder, _REPOSITORY_MARKS + _PROJECT_MARKS)


def is_too_wide(folder: Path) -> bool:
    """Returns whether it is a home, temporary or root folder, which is no project even if an editor started there."""
    return Path.home().is_relative_to(folder) or folder in (folder.parent, Path(tempfile.gettempdir()))


def _has(folder: Path, marks: tuple[str, ...]) -> bool:
    return any(os.path.lexists(folder / mark) for mark in marks)
