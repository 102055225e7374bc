"""A git repository's commits, as the source files that each one modified."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from copilot_server.analysis.files.git import GitError, run_git
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.source import MAX_FILE_BYTES, decode_source, is_code, is_handwritten
from copilot_server.errors import UserError

_REGULAR_FILE = "100"  # how its mode starts, unlike a link's or a submodule's


@dataclass(frozen=True)
class ModifiedFile:
    path: str
    old: str
    new: str


class Repository:
    """Read with git's plumbing commands, which run no hook, filter or diff program. It needs no work tree."""

    def __init__(self, folder: Path, policy: FilePolicy | None = None) -> None:
        """A folder inside a repository stands for the changes under it."""
        if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises where access is denied
            raise UserError(f"{folder} is not a folder; --edits needs a git repository")
        self._folder = folder
        self._policy = policy or FilePolicy()
        self._root = (folder / os.fsdecode(self._git("rev-parse", "--show-cdup")).strip()).resolve()

    def latest(self, count: int) -> list[str]:
        """Newest first, without merges."""
        arguments = "--no-merges", f"--max-count={count}", "--ignore-missing", "HEAD", "--", "."
        commits = self._git("rev-list", *arguments).decode().split()
        if not commits:
            raise UserError(f"{self._folder} has no commits")
        return commits

    def modified(self, commit: str) -> Iterator[ModifiedFile]:
        """Without the files that it adds, moves or deletes, and those that are secret, ignored or generated."""
        listing = self._git("diff-tree", "-r", "-z", "--no-commit-id", "--diff-filter=M", commit, "--", ".")
        fields = os.fsdecode(listing).split("\0")
        for header, path in zip(fields[:-1:2], fields[1::2], strict=True):
            _, mode, old_id, new_id, _ = header.split()
            file = self._root / path
            if mode.startswith(_REGULAR_FILE) and is_code(file.name) and not self._policy.refusal(file):
                blobs = BytesIO(self._git("cat-file", "--batch", given=f"{old_id}\n{new_id}\n".encode()))
                if (old := _next_text(blobs)) and (new := _next_text(blobs)):
                    yield ModifiedFile(path, old, new)

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return run_git(self._folder, *arguments, given=given)
        except GitError as error:
            raise UserError(f"git cannot read {self._folder}: {error}") from None


def _next_text(blobs: BytesIO) -> str | None:
    size = blobs.readline().split()[-1]
    if not size.isdigit() or int(size) > MAX_FILE_BYTES:  # "missing", as in a partial clone
        return None
    data = blobs.read(int(size) + 1)[:-1]
    with suppress(UserError):
        if b"\0" not in data and is_handwritten(text := decode_source(data, "a file")):
            return text
    return None
