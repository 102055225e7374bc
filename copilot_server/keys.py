"""Who may use the server: the shared key, the file of named keys, and the admin's key."""

import hashlib
import hmac
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from copilot_server.config import parse_toml
from copilot_server.errors import UserError
from copilot_server.settings import KEY_PATTERN, Settings
from copilot_server.textfile import read_text

log = logging.getLogger(__name__)

# No name in the file can start with @.
ADMIN, SHARED = "@admin", "@shared"
_LONGEST_NAME, _SHORTEST_KEY = 64, 8


class Keys:
    def __init__(self, settings: Settings) -> None:
        """Raises UserError if the file cannot be used."""
        self._file = settings.keys_file
        given = {ADMIN: settings.admin_key, SHARED: settings.api_key}
        self._given = {name: key for name, key in given.items() if key}
        self._text = read_text(self._file) if self._file else ""
        self._complaint = ""
        self._digests = self._read(self._text)

    def holder(self, key: str) -> str | None:
        """Digests have one length, and all are compared, so the time taken says nothing about any key."""
        offered = _digest(key)
        matches = [name for digest, name in self._digests.items() if hmac.compare_digest(offered, digest)]
        return matches[0] if matches else None

    def refresh(self) -> None:
        """Follow the file. While it is unreadable or half written, the keys stay as they were."""
        if not self._file:
            return
        try:
            text = read_text(self._file)
            if text != self._text:
                self._digests, self._text = self._read(text), text
                log.info("read the keys again: %d users", len(self._digests) - len(self._given))
            self._complaint = ""
        except UserError as error:
            if str(error) != self._complaint:
                log.error("the keys are unchanged: %s", error)
            self._complaint = str(error)

    def _read(self, text: str) -> dict[bytes, str]:
        digests: dict[bytes, str] = {}
        for name, key in (*self._given.items(), *(_named(self._file, text) if self._file else ())):
            if (other := digests.setdefault(_digest(key), name)) != name:
                raise UserError(f"{_spoken(other)} and {_spoken(name)} have the same key; each needs their own")
        return digests


def _named(file: Path, text: str) -> Iterator[tuple[str, str]]:
    """Errors count the entries instead of naming them: in a line written the wrong way round, the name is the key."""
    for number, (name, key) in enumerate(_flat(parse_toml(text, file)), 1):
        if not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME) or name.startswith("@"):
            raise UserError(f"{file}: name number {number} should have 1 to {_LONGEST_NAME} characters, and no @ first")
        if not (isinstance(key, str) and len(key) >= _SHORTEST_KEY and re.fullmatch(KEY_PATTERN, key)):
            raise UserError(
                f"{file}: key number {number} should be {_SHORTEST_KEY} or more letters, digits and ._~+=- in quotes, "
                'as in ann = "KEY"'
            )
        yield name, key


def _flat(table: Mapping[str, object], lead: str = "") -> Iterator[tuple[str, object]]:
    """To TOML, a name with a dot and no quotes is a table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{lead}{name}.")
        else:
            yield lead + name, value


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


def _spoken(name: str) -> str:
    return {ADMIN: "--admin-key", SHARED: "--api-key"}.get(name, name)
