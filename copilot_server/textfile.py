"""Read a text file as an editor would."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from copilot_server.errors import UserError

# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# In the first two lines, as Python, Ruby, Emacs, Vim, XML, HTML and CSS spell it.
_DECLARATION = re.compile(rb"""(?:.*\n)??.*?(?:coding[:=]|charset[= ]) *["']?([\w-]{2,20})""")
_HEAD = 1000  # bytes that are looked at for a hint


class Decoded(NamedTuple):
    text: str
    guessed: bool = False  # nothing shows the encoding, so letters beyond ASCII may be wrong


def decode(data: bytes) -> str:
    """Line ends are kept."""
    return _decode(data).text


def read_text(path: Path) -> str:
    return read(path).text


def read(path: Path) -> Decoded:
    try:
        return _decode(path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _decode(data: bytes) -> Decoded:
    """By its byte-order mark, else as UTF-8, else as it declares, else as Windows-1252, which covers Latin-1."""
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if encoding := marked or _unmarked_utf16(data[:_HEAD]):
        return Decoded(data.decode(encoding, errors="replace"))
    with suppress(UnicodeDecodeError):
        return Decoded(data.decode())
    if declared := _as_declared(data):
        return Decoded(declared)
    # One pasted byte, or a cut in mid-character, must not garble the rest of a UTF-8 file.
    text = data.decode(errors="replace")
    broken = text.count("\ufffd")
    whole = len(text) - len(text.encode("ascii", errors="ignore")) - broken
    return Decoded(text if whole > broken else data.decode("cp1252", errors="replace"), guessed=True)


def _unmarked_utf16(head: bytes) -> str | None:
    """Code is mostly ASCII, so that most high bytes are zero and hardly any low ones."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) < max(2, len(head) // 4) or min(even, odd) > len(head) // 40:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _as_declared(data: bytes) -> str | None:
    if declaration := _DECLARATION.match(data, 0, _HEAD):
        name = declaration[1].decode()
        # The name may be unknown, or wrong for these bytes, or one of Python's codecs for escapes.
        with suppress(LookupError, UnicodeError):
            codec = codecs.lookup(name).name
            # As in browsers: files that say Latin-1 hold Windows' quotes and dashes.
            text = "" if "escape" in codec else data.decode("cp1252" if codec == "iso8859-1" else codec)
            return text if name in text else None
    return None
