"""Reads text files in the encodings that editors save them in."""

import codecs
import json
from pathlib import Path

from copilot_server.errors import UserError


def decode(data: bytes, errors: str = "as_windows_1252") -> str:
    """Returns the text of UTF-8, UTF-16 or UTF-32, with its line ends as they are. A stray byte is Windows-1252."""
    return data.decode(json.detect_encoding(data), errors)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text  # a far quicker search


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as_windows_1252", _as_windows_1252)
