"""Identifiers, and the words that they are made of."""

import re
from functools import lru_cache

IDENTIFIER = re.compile(r"[^\W\d]\w*")
_TERM = re.compile(r"[^\W\d]\w{2,63}")
_ASCII_TERM = re.compile(r"[A-Za-z_]\w{2,63}", re.ASCII)  # twice as fast
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def terms(text: str) -> set[str]:
    return set((_ASCII_TERM if text.isascii() else _TERM).findall(text))


@lru_cache(maxsize=8192)
def parts(name: str) -> frozenset[str]:
    """`parseHTTPHeaders` has parse, http and header."""
    return frozenset(part.lower().removesuffix("s") for part in _PART.findall(name) if len(part) > 1)
