"""This module gathers what a commit's message needs: the recent subjects, and the changes that are being committed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from copilot_server.analysis.files.git import GitError, run_git
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.analysis.files.source import MAX_FILE_BYTES
from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.analysis.languages.table import UNKNOWN, row_for
from copilot_server.analysis.retrieval.gather import RetrievedSnippets
from copilot_server.request import Snippet

_SECONDS = 2
_SUBJECTS, _LISTED_FILES, _SHOWN_FILES, _DIFF_LINES, _LINE_CHARS = 6, 8, 4, 14, 100
_MAX_JUDGED_FILES = 200
# These keep git from running programs that the repository names, and from showing an ignored file as another's past.
_DIFF = ("--literal-pathspecs", "diff", "--cached", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")
_LOG = ("log", "--no-merges", "--no-show-signature", "--reverse", "--format=%s")
_PULL_REQUEST = re.compile(r"(?m) \([#!]\d+\)$")  # a forge adds it, and a model would make one up
_VERBS = {"A": "new file", "D": "deleted"}


def commit_context(message: Path, label: str, policy: FilePolicy | None) -> RetrievedSnippets:
    """Returns the snippets for a message in a git folder, which is called `label`. They are none if git fails."""
    found: list[tuple[Snippet, str]] = []
    with suppress(GitError, OSError):
        root = _work_tree(message.parent)
        with suppress(GitError):  # before the first commit
            subjects = run_git(root, *_LOG, f"-{_SUBJECTS}", seconds=_SECONDS).decode(errors="replace")
            found.append((Snippet(label, _clipped(_PULL_REQUEST.sub("", subjects))), "recent subjects"))
        found += _changes(ProjectFiles(root, policy), message.parent, label)
    return RetrievedSnippets(tuple(each for each, _ in found), tuple(reason for _, reason in found))


def _work_tree(git_folder: Path) -> Path:
    if (link := git_folder / "gitdir").is_file():  # of a linked work tree
        return (git_folder / os.fsdecode(link.read_bytes().strip())).parent
    if git_folder.name == ".git":
        return git_folder.parent
    return Path(os.fsdecode(run_git(git_folder, "rev-parse", "--show-toplevel", seconds=_SECONDS).rstrip(b"\n")))


def _changes(files: ProjectFiles, git_folder: Path, label: str) -> Iterator[tuple[Snippet, str]]:
    """Yields the list of the changed files that are not ignored, and the start of the diffs of the first few."""
    # For `commit PATH` and `commit -a`, git has staged the changes in one of these.
    index = next(iter([*git_folder.glob("next-index-*.lock"), *git_folder.glob("index.lock")]), None)

    def diff(*arguments: str) -> bytes:
        return run_git(files.root, *_DIFF, "--submodule=short", *arguments, seconds=_SECONDS, index=index)

    listed = [os.fsdecode(each) for each in diff("--name-status", "-z").split(b"\0")[: 2 * _MAX_JUDGED_FILES]]
    changed = [(status, path) for status, path in zip(listed[::2], listed[1::2], strict=False) if files.shares(path)]
    if names := [f"{_VERBS.get(status, 'modified')}: {path}\n" for status, path in changed[:_LISTED_FILES]]:
        yield Snippet(label, "".join(names)), "staged files"
    shown = (path for _, path in changed if (row := row_for(None, path)) is not UNKNOWN and not row.config)
    for path, _ in zip(filter(files.read, shown), range(_SHOWN_FILES), strict=False):
        text, whole = (diff(f"--unified={lines}", "--", path).decode(errors="replace") for lines in (0, MAX_FILE_BYTES))
        if not holds_private_key(whole) and (start := text.find("\n@@")) >= 0:
            yield Snippet(path, _clipped(text[start:])), "staged changes"


def _clipped(text: str) -> str:
    lines = [line[:_LINE_CHARS].rstrip() for line in text.split("\n", 4 * _DIFF_LINES)[:-1] if line[1:].strip()]
    return "".join(f"{line}\n" for line in lines[:_DIFF_LINES])
