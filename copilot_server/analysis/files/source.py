"""Reads source files, and tells those that a person wrote from the rest."""

import re
import tokenize
from contextlib import suppress
from io import BytesIO

from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.analysis.languages.table import UNKNOWN, row_for
from copilot_server.errors import UserError
from copilot_server.textfile import decode

MAX_FILE_BYTES = 500_000
_MINIFIED_LINE_CHARS = 200  # characters in an average line
_GENERATED_NAME = re.compile(r"[.-]lock\.\w+$|\.(min|pb|g|generated|designer)\.\w+$|_pb2(_grpc)?\.pyi?$", re.IGNORECASE)
_GENERATED_NOTICE = re.compile(
    r"^[^\w\n].*(@generated|\bdo not edit\b|\bauto(matically)?[- ]?generated\b|\b(code|file( is| was)?) generated\b)",
    re.IGNORECASE | re.MULTILINE,
)
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_IN_UTF_16 = re.compile(r"\0(?:[ -~]\0){4}")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_WESTERN_SIGNS = "\xa0“”‘’„«»…–—€£°§©®™·•¿¡±²³µºª×"
# Non-ASCII bytes in a row, or one that starts a Japanese letter and is rare in the West; and the letters beside them.
_RUN = re.compile(rb"([A-Za-z]?)([\x80-\xff]{2,}|[\x81-\x83\x88\x89\x8b\x8d\x8f\x90\x98\x9b\x9d])(?=([A-Za-z]?))")
_WESTERN_IN_A_WORD = re.compile(f"[{_WESTERN_SIGNS}]{{0,2}}[À-ÿŒœŠšŽž]{{0,3}}[{_WESTERN_SIGNS}]{{0,3}}")
_WESTERN_ALONE = re.compile(rf"[{_WESTERN_SIGNS}]{{0,3}}[àÀéÉèÈ]?[{_WESTERN_SIGNS}]{{0,3}}|(.)\1++")


def decode_source(data: bytes, name: object) -> str:
    """Returns a source's text. Raises UserError, with `name` in it, if the letters would come out wrong."""
    text = decode(data)
    if _IN_UTF_16.search(text):  # it starts with no Latin letter, so `decode` took it for UTF-8
        raise UserError(f"{name} is in UTF-16 with no byte order mark, so it cannot be read; save it as UTF-8")
    with suppress(UnicodeDecodeError):
        return decode(data, "strict")
    with suppress(SyntaxError, UnicodeError, LookupError):
        return data.decode(tokenize.detect_encoding(BytesIO(data).readline)[0])  # by a `# coding:` line
    if is_in_another_code_page(data):
        raise UserError(f"{name} is not in UTF-8, UTF-16 or Windows-1252, so it cannot be read; save it as UTF-8")
    return text


def is_in_another_code_page(data: bytes) -> bool:
    """Returns whether it is mostly not UTF-8, and has a word that no Western language spells so in Windows-1252."""
    text = data.decode("utf-8", "surrogateescape")
    utf_8_letters = sum(len(run) for run in _NON_ASCII.findall(text) if not _STRAY_BYTE.search(run))
    if b"\0" in data or len(_STRAY_BYTE.findall(text)) <= max(1, utf_8_letters):
        return False
    return not all(
        (_WESTERN_IN_A_WORD if before or after else _WESTERN_ALONE).fullmatch(run.decode("cp1252", "replace"))
        for before, run, after in _RUN.findall(data)
        if _STRAY_BYTE.search(run.decode("utf-8", "surrogateescape"))
    )


def is_code(name: str) -> bool:
    language = row_for(None, name)
    return language is not UNKNOWN and not language.prose and not _GENERATED_NAME.search(name)


def is_handwritten(text: str) -> bool:
    """Returns False for text that is generated, minified, binary or huge, or that holds a private key."""
    if len(text) > min(MAX_FILE_BYTES, _MINIFIED_LINE_CHARS * (text.count("\n") + 1)) or "\0" in text:
        return False
    return not (_GENERATED_NOTICE.search(text[:1000]) or holds_private_key(text))
