"""Finds the files, other than .gitignore, that bear on what git ignores. It errs on the side of too many."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from copilot_server.analysis.files.patterns import IgnoreFile

_SYSTEM_CONFIGS = ("/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig")
_NAMED_FILE = re.compile(r'(?:^|\])\s*(excludesfile|path)\s*=\s*((?:"[^"]*"|[^"#;])+)', re.IGNORECASE)
_MAX_CONFIGS = 64  # they may include each other


@dataclass(frozen=True)
class GitSettings:
    """The files that git's answers rest on. While they and the .gitignore files stay equal, those answers stand."""

    configs: tuple[IgnoreFile, ...]
    global_excludes: tuple[IgnoreFile, ...]  # each that a config names, and the default one; git takes only one
    local_excludes: IgnoreFile | None  # info/exclude
    index: str

    @classmethod
    def read(cls, top: str) -> Self:
        """Returns the settings that hold in the folder `top`, which need not be a repository."""
        own = _pointed_to(top + ".git", top, "gitdir:") or top + ".git"
        common = _pointed_to(own + "/commondir", own) or own  # the main work tree's
        home = os.environ.get("HOME") or str(Path.home())
        user = (os.environ.get("XDG_CONFIG_HOME") or home + "/.config") + "/git"
        waiting = [*_SYSTEM_CONFIGS, user + "/config", home + "/.gitconfig", common + "/config"]
        waiting += [own + "/config.worktree", *filter(None, map(os.getenv, ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")))]
        configs: list[IgnoreFile] = []
        excludes = [user + "/ignore"]
        while waiting and len(configs) < _MAX_CONFIGS:
            if config := IgnoreFile.at(waiting.pop()):
                configs.append(config)
                included, named = _files_named_in(config, top)
                waiting += included
                excludes += named
        found = tuple(filter(None, map(IgnoreFile.at, dict.fromkeys(excludes))))
        return cls(tuple(configs), found, IgnoreFile.at(common + "/info/exclude"), own + "/index")


def _pointed_to(path: str, folder: str, lead: str = "") -> str | None:
    """Returns the folder that a file names, as the .git of a submodule or a linked work tree does."""
    file = IgnoreFile.at(path) if os.path.isfile(path) else None  # noqa: PTH113  several times faster
    return str(Path(folder, os.fsdecode(file.data).removeprefix(lead).strip())) if file else None


@lru_cache(maxsize=256)
def _files_named_in(config: IgnoreFile, top: str) -> tuple[list[str], list[str]]:
    """Returns the configs that one includes, on any condition, and the ignore files that it names."""
    included, excludes = [], []
    for setting in filter(None, map(_NAMED_FILE.search, config.lines)):
        name = os.path.expanduser(setting[2].strip().replace('"', "").replace("\\\\", "\\"))  # noqa: PTH111
        if setting[1].lower() != "path":
            excludes.append(str(Path(top, name)))
        elif os.path.isfile(file := Path(config.path).parent / name) or not os.path.lexists(file):  # noqa: PTH113
            included.append(str(file))
    return included, [name for name in excludes if name != str(Path(top))]
