"""A git repository that a test makes."""

import os
import subprocess
from pathlib import Path

_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder: Path, *arguments: object) -> None:
    command = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | _ALONE)


def commit(folder: Path, *versions: dict[str, str]) -> Path:
    """One commit for each set of files."""
    git(folder, "init")
    for files in versions:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        git(folder, "add", "--force", ".")
        git(folder, "commit", "--message", "Change")
    return folder
