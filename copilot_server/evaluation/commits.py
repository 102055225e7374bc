"""A git repository's commits, as the source files that each one modified."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import islice
from pathlib import Path

from copilot_server.analysis.document import Document
from copilot_server.analysis.files.git import GitError, run_git
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.source import MAX_FILE_BYTES, decode_source, is_code, is_handwritten
from copilot_server.analysis.retrieval.project import MAX_FILES, is_data
from copilot_server.analysis.symbols.sources import Listing, Sources
from copilot_server.errors import UserError

_REGULAR_FILE = "100"  # how its mode starts, unlike a link's or a submodule's


@dataclass(frozen=True)
class ModifiedFile:
    path: str
    old: str
    new: str


class CommitReader:
    """A repository, read with git's plumbing commands, which run no hook, filter or diff program.

    It needs no work tree.
    """

    def __init__(self, folder: Path, policy: FilePolicy | None = None) -> None:
        """Opens the repository. A folder inside one stands for the changes under it."""
        if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises where access is denied
            raise UserError(f"{folder} is not a folder; commits are read from a git repository")
        self._folder = folder
        self.policy = policy or FilePolicy()
        self.root = (folder / os.fsdecode(self._git("rev-parse", "--show-cdup")).strip()).resolve()
        self._is_allowed = cache(lambda path: not self.policy.refusal(self.root / path))
        self._blobs: dict[tuple[str, str], Document] = {}  # of the latest project, by path and id

    def latest(self, count: int) -> list[str]:
        """Returns the latest commits that are no merges, newest first."""
        arguments = "--no-merges", f"--max-count={count}", "--ignore-missing", "HEAD", "--", "."
        commits = self._git("rev-list", *arguments).decode().split()
        if not commits:
            raise UserError(f"{self._folder} has no commits")
        return commits

    def modified(self, commit: str) -> Iterator[ModifiedFile]:
        """Yields the source files that a commit modifies, without those that are secret, ignored or generated."""
        for path, mode, old_id, new_id in self._differences(commit, "M"):
            if mode.startswith(_REGULAR_FILE) and is_code(Path(path).name) and self._is_allowed(path):
                old, new = self._texts([old_id, new_id])
                if old and new:
                    yield ModifiedFile(path, old, new)

    def project_before(self, commit: str) -> Sources:
        """Returns the parent's files and those that the commit adds, since a module is written before it is used."""
        return sources_of(self.files_before(commit, with_added=True))

    def files_before(self, commit: str, with_added: bool = False) -> dict[str, Document]:
        """Returns the parent's source files by path, without those that are secret or ignored."""
        listing = os.fsdecode(self._git("ls-tree", "-r", "-z", "--full-name", f"{commit}^", "--", "."))
        rows = [
            (path, *header.split()) for header, _, path in (row.partition("\t") for row in listing.split("\0")[:-1])
        ]
        files = (
            (path, blob)
            for path, mode, _, blob in (*rows, *(self._differences(commit, "A") if with_added else ()))
            if mode.startswith(_REGULAR_FILE) and (is_code(Path(path).name) or path.endswith("go.mod"))
        )
        wanted = list(islice(files, MAX_FILES))
        missing = [each for each in wanted if each not in self._blobs]
        for (path, blob), text in zip(missing, self._texts([blob for _, blob in missing]), strict=True):
            self._blobs[path, blob] = Document(path, text or "")
        self._blobs = {each: self._blobs[each] for each in wanted}
        return {each.path: each for each in self._blobs.values() if self._is_allowed(each.path)}

    def _differences(self, commit: str, status: str) -> Iterator[tuple[str, str, str, str]]:
        """Yields the path, mode, old id and new id of each file that has this status in the commit."""
        listing = self._git("diff-tree", "-r", "-z", "--no-commit-id", f"--diff-filter={status}", commit, "--", ".")
        fields = os.fsdecode(listing).split("\0")
        for header, path in zip(fields[:-1:2], fields[1::2], strict=True):
            _, mode, old_id, new_id, _ = header.split()
            yield path, mode, old_id, new_id

    def _texts(self, ids: list[str]) -> list[str | None]:
        blobs = BytesIO(self._git("cat-file", "--batch", given="".join(f"{each}\n" for each in ids).encode()))
        return [_next_text(blobs) for _ in ids]

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return run_git(self._folder, *arguments, given=given)
        except GitError as error:
            raise UserError(f"git cannot read {self._folder}: {error}") from None


def sources_of(documents: dict[str, Document]) -> Sources:
    code = [each for each in documents.values() if not is_data(each.path)]
    return Sources(Listing(documents), documents.get, lambda word: [each.path for each in code if word in each.text])


def _next_text(blobs: BytesIO) -> str | None:
    size = blobs.readline().split()[-1]
    if not size.isdigit():  # "missing", as in a partial clone
        return None
    data = blobs.read(int(size) + 1)[:-1]
    with suppress(UserError):
        if len(data) <= MAX_FILE_BYTES and b"\0" not in data and is_handwritten(text := decode_source(data, "a file")):
            return text
    return None
