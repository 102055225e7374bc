"""Says what git ignores: by asking it, and from the patterns themselves wherever it cannot be asked or misreads."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from copilot_server.analysis.files.git import GitError, Repository, is_repository
from copilot_server.analysis.files.git_settings import GitSettings
from copilot_server.analysis.files.patterns import (
    DISK_IGNORES_CASE,
    IgnoreFile,
    Patterns,
    Warn,
    folders_above,
    git_spec,
)

_GITIGNORE = ".gitignore"
_repository = lru_cache(maxsize=64)(Repository)


@dataclass(frozen=True, eq=False)
class GitRules:
    """The rules of git in one folder, as they are now. Paths are absolute, and a folder's ends in a slash."""

    top: str
    repository: Repository | None
    settings: GitSettings
    files: tuple[IgnoreFile, ...] = ()  # each .gitignore from the top down

    @classmethod
    def at_root(cls, root: str, warn: Warn) -> "GitRules":
        """Returns the rules at a project's root.

        A repository that ignores the root does not count, since the user chose to work there.
        """
        folders = [*folders_above(root), root]
        top = next(filter(is_repository, reversed(folders)), None)
        top = top or next((folder for folder in reversed(folders) if os.path.lexists(folder + ".git")), root)
        rules = cls._starting(top)
        for folder in folders[folders.index(top) + 1 :]:
            outer, rules = rules, rules.entering(folder)
            if folder == root and not outer.unreadable and ignored_by_git({root: outer}, warn):
                return cls._starting(root)
        return rules

    def entering(self, folder: str) -> "GitRules":
        return self._starting(folder) if is_repository(folder) else self._with_file_in(folder)

    @classmethod
    def _starting(cls, top: str) -> "GitRules":
        return cls(top, _repository(top) if is_repository(top) else None, GitSettings.read(top))._with_file_in(top)

    def _with_file_in(self, folder: str) -> "GitRules":
        file = IgnoreFile.at(folder + _GITIGNORE)
        return replace(self, files=(*self.files, file)) if file else self

    @cached_property
    def _all_files(self) -> list[IgnoreFile]:
        return list(filter(None, (*self.settings.global_excludes, self.settings.local_excludes, *self.files)))

    @cached_property
    def unreadable(self) -> list[IgnoreFile]:
        return [file for file in (*self.settings.configs, *self._all_files) if file.unreadable]

    @cached_property
    def git_misreads(self) -> bool:
        return any(file.git_misreads for file in self._all_files) or any(file.is_link for file in self.files)

    @cached_property
    def _readings(self) -> list[Patterns]:
        """Returns the patterns for each global file that git might take, and each value that core.ignoreCase might
        have.
        """
        specs = [(file.path.removesuffix(_GITIGNORE), file) for file in self.files]
        may_fold = DISK_IGNORES_CASE or any(b"ignorecase" in file.data.lower() for file in self.settings.configs)
        readings = []
        for general in self.settings.global_excludes or [None]:
            below = [(self.top, file) for file in (general, self.settings.local_excludes) if file]
            for fold in {False, may_fold}:
                readings.append(Patterns(tuple((base, git_spec(file, fold)) for base, file in below + specs)))
        return readings

    def covers(self, path: str) -> bool:
        return any(patterns.cover(path) for patterns in self._readings)


def ignored_by_git(paths: Mapping[str, GitRules], warn: Warn) -> set[str]:
    """Returns the paths that are ignored. Each comes with the rules of its folder. A repository is asked once."""
    ignored: set[str] = set()
    questions: dict[Repository, dict[str, GitRules]] = defaultdict(dict)
    for path, rules in paths.items():
        for file in rules.unreadable:
            warn(f"{file.unreadable}: cannot read {file.path}, so every file that it might name counts as git-ignored")
        if rules.unreadable or ((rules.git_misreads or not rules.repository) and rules.covers(path)):
            ignored.add(path)
        elif rules.repository:
            questions[rules.repository][path] = rules
    for repository, asked in questions.items():
        try:
            settings = next(iter(asked.values())).settings
            ignored |= repository.ignored({path: rules.files for path, rules in asked.items()}, settings)
        except GitError as error:
            warn(f"{error}; in {repository.top}, all that any of git's ignore files names counts as git-ignored")
            ignored |= {path for path, rules in asked.items() if rules.covers(path)}
    return ignored
