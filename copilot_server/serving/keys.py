"""Who may use the server: the shared key, the file of named keys, and the admin's key."""

import hashlib
import hmac
import logging
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

from copilot_server.config import parse_toml
from copilot_server.errors import UserError
from copilot_server.settings import KEY_PATTERN, Settings
from copilot_server.textfile import read_text

log = logging.getLogger(__name__)

# No name in the file can start with @.
ADMIN, SHARED, OWNER = "@admin", "@shared", "@owner"
LOCAL = "@local"  # the owner's account, when it calls with no key or the shared one
OWNERS = (OWNER, LOCAL)
_FLAGS = {ADMIN: "--admin-key", SHARED: "--api-key"}
_MAX_NAME_CHARS, _MIN_KEY_CHARS = 64, 8


class Keys:
    def __init__(self, settings: Settings) -> None:
        """Raises UserError if the file cannot be used."""
        self.own = secrets.token_urlsafe(32)  # for the editors and commands of the user who runs the server
        self._file = settings.keys_file
        given = {ADMIN: settings.admin_key, SHARED: settings.api_key}
        self._given = {name: key for name, key in given.items() if key}
        self._text = read_text(self._file) if self._file else ""
        self._is_pipe = self._file is not None and not self._file.is_file()  # it can be read only once
        self._seen, self._complaint = self._text, ""
        self._digests = self._read(self._text)
        if self._file and len(self._digests) == len(self._given):
            log.warning("%s holds no key yet", self._file)

    def holder(self, key: str) -> str | None:
        """Digests have one length, and all are compared, so the time taken says nothing about any key."""
        offered, digests = _digest(key), [(_digest(self.own), OWNER), *self._digests.items()]
        matches = [name for digest, name in digests if hmac.compare_digest(offered, digest)]
        return matches[0] if matches else None

    def refresh(self) -> None:
        """Follows the file. A text counts once it has been seen twice, since it may be half written."""
        if not self._file or self._is_pipe:
            return
        try:
            before, text = self._seen, read_text(self._file)
            self._seen = text
            if before == text != self._text:
                self._digests, self._text = self._read(text), text
                log.info("read the keys again: %d users", len(self._digests) - len(self._given))
            self._complaint = ""
        except UserError as error:
            if str(error) != self._complaint:
                log.error("the keys are unchanged: %s", error)
            self._complaint = str(error)

    def _read(self, text: str) -> dict[bytes, str]:
        digests: dict[bytes, str] = {}
        places: dict[str, str] = {}
        entries = [(_FLAGS[name], name, key) for name, key in self._given.items()]
        for place, name, key in (*entries, *(_named(self._file, text) if self._file else ())):
            if places.setdefault(key, place) != place:
                raise UserError(f"{places[key]} and {place} are the same; each user needs a key of their own")
            digests[_digest(key)] = name
        return digests


def _named(file: Path, text: str) -> Iterator[tuple[str, str, str]]:
    """Errors count the entries instead of naming them: in a line written the wrong way round, the name is the key."""
    for number, (name, key) in enumerate(_flat(parse_toml(text, file)), 1):
        if not (name.isprintable() and 0 < len(name) <= _MAX_NAME_CHARS) or name.startswith("@"):
            raise UserError(
                f"{file}: name number {number} should have 1 to {_MAX_NAME_CHARS} characters, and no @ first"
            )
        if not (isinstance(key, str) and len(key) >= _MIN_KEY_CHARS and re.fullmatch(KEY_PATTERN, key)):
            raise UserError(
                f"{file}: key number {number} should be {_MIN_KEY_CHARS} or more letters, digits and ._~+=- in quotes, "
                'as in ann = "KEY"'
            )
        yield f"key number {number} in {file}", name, key


def _flat(table: Mapping[str, object], lead: str = "") -> Iterator[tuple[str, object]]:
    """Yields the names and keys of a table. To TOML, a name with a dot and no quotes is a table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{lead}{name}.")
        else:
            yield lead + name, value


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
