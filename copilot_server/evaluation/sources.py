"""Reads the files that holes are cut in. One that the user names is refused with the reason; a folder's are skipped."""

import os
from pathlib import Path

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.source import decode_source, is_handwritten
from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.errors import UserError
from copilot_server.textfile import read_bytes

_MAX_FILE_BYTES = 1_000_000


def read_source(path: Path, policy: FilePolicy) -> str:
    """Returns a file's text. Raises UserError for one that cannot or must not be evaluated."""
    policy.require(path)
    if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises where access is denied
        raise UserError(f"{path} is not a file or a folder")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise UserError(f"{path} is over {_MAX_FILE_BYTES // 10**6} MB; choose a smaller file")
    text = decode_source(read_bytes(path), path)
    if "\0" in text:
        raise UserError(f"{path} is not a text file")
    policy.require(path, text)
    return text


def read_if_handwritten(path: Path, policy: FilePolicy) -> str | None:
    try:
        text = read_source(path, policy)
    except UserError:
        return None
    return text if is_handwritten(text) else None


def find_sources(folder: Path, policy: FilePolicy) -> list[Path]:
    """Returns the files in a known language that are not ignored, relative to `folder`. Links are not followed."""
    return sorted(Path(path) for path, _ in ProjectFiles(folder, policy).walk())
