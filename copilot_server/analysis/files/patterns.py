"""Reads ignore files, and matches their patterns. What cannot be read ignores more, never less."""

import errno
import os
import re
import stat
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from copilot_server.analysis.files.source import is_in_another_code_page
from copilot_server.textfile import decode, plain_lines

Warn = Callable[[str], object]  # tells the user; it may be called from any thread, and again with the same text

DISK_IGNORES_CASE = sys.platform in ("win32", "darwin")
_MAX_BYTES, _MAX_WILDCARDS = 2**22, 4
# An ignore file names no encoding, so a pattern holds in each that a system's own editor may have saved it in.
_CODE_PAGES = (
    *(f"cp{number}" for number in (437, 850, 866, 874, 932, 949, 950, *range(1250, 1259))),
    *("shift_jis", "euc_jp", "gb18030", "koi8_r", "iso8859_2", "iso8859_5", "iso8859_15", "mac_roman"),
)
_WINDOWS_SEPARATOR = re.compile(r"\\(?=[\w.]|$)")


@dataclass(frozen=True)
class IgnoreFile:
    """An ignore file, or one of git's settings files, as it was at one moment."""

    path: str
    data: bytes = b""
    fault: str | None = None  # why it cannot be read
    is_link: bool = False

    @classmethod
    def at(cls, path: str) -> "IgnoreFile | None":
        """Returns None if there is none. This runs on every key, and a file's time is too coarse to go by."""
        try:
            status = os.lstat(path)
        except ValueError:
            return None
        except OSError as error:
            is_absent = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL)
            return None if is_absent else _intern(path, b"", error.strerror, False)
        is_link = stat.S_ISLNK(status.st_mode)
        try:
            status = Path(path).stat() if is_link else status
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                return None  # such as /dev/null, or a pipe, which holds nothing and may never end
            if status.st_size > _MAX_BYTES:
                return _intern(path, b"", "it is too large", is_link)
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123  several times faster
                return _intern(path, file.read(), None, is_link)
        except OSError as error:
            return _intern(path, b"", error.strerror, is_link)

    @cached_property
    def lines(self) -> list[str]:
        return plain_lines(decode(self.data)).split("\n")

    @cached_property
    def unreadable(self) -> str | None:
        """Returns why nothing can be said of what it ignores, if that is so."""
        return self.fault or ("it is not text" if any("\0" in line for line in self.lines) else None)

    @cached_property
    def git_misreads(self) -> bool:
        """Returns whether git, which takes the bytes as they are, would miss a pattern that was meant."""
        as_bytes = self.data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
        return bool(self.unreadable) or _patterns_in(as_bytes) != _patterns_in(self.lines)

    @cached_property
    def in_other_code_pages(self) -> list[str]:
        """Returns its lines, each followed by its other readings.

        A `!` line has none, since it would let files back in.
        """
        if b"\0" in self.data:  # UTF-16, to which `echo >>` may have added lines that are not
            appended = (raw.lstrip(b"\0") for raw in self.data.splitlines() if b"\0" not in raw.lstrip(b"\0"))
            plain = (raw.decode() for raw in appended if raw.isascii() and not raw.startswith(b"!"))
            return [*self.lines, *filter(is_pattern, plain)]
        lines: list[str] = []
        for line, raw in zip(self.lines, re.split(rb"\r\n|\r|\n", self.data), strict=True):
            others = () if raw.isascii() or line.startswith(("!", "#")) else _CODE_PAGES
            readings = (raw.decode(name, "replace") for name in others)
            lines += dict.fromkeys([line, *filter(is_pattern, readings)])
        return lines


_intern = lru_cache(maxsize=1024)(IgnoreFile)  # so that what is worked out from a file is kept while it stays the same


def _patterns_in(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if line.strip() and not line.startswith("#")]


def is_pattern(line: str) -> bool:
    """Returns whether the line can be matched as it is meant. A comment or a blank line can."""
    if not _patterns_in([line]):
        return True
    try:
        return "[:" not in line and all(each.include is not None for each in GitIgnoreSpec.from_lines([line]).patterns)
    except (ValueError, re.error):
        return False


def widened(line: str) -> str:
    """Returns a pattern as it is, and for a malformed one a pattern for all that starts as it does."""
    if is_pattern(line):
        return line
    return "" if line.startswith("!") else re.split(r"[\[\\]", line)[0] + "*"


class Spec:
    """A list of patterns in .gitignore's syntax, for paths with forward slashes. Malformed ones are left out."""

    def __init__(self, lines: Iterable[str], fold_case: bool = DISK_IGNORES_CASE) -> None:
        self._fold_case = fold_case
        usable = filter(is_pattern, (_simplified(self._plain(line)) for line in _patterns_in(lines)))
        self._spec = GitIgnoreSpec.from_lines(usable)

    def __bool__(self) -> bool:
        return bool(self._spec.patterns)

    def verdict(self, path: str) -> bool | None:
        """Returns whether the last pattern that matches ignores the path; None if none matches."""
        return self._spec.check_file(self._plain(path)).include

    def _plain(self, text: str) -> str:
        return unicodedata.normalize("NFC", text.lower() if self._fold_case else text)


def _simplified(pattern: str) -> str:
    """Returns a pattern with few wildcards that ignores no less, since each one multiplies the time of a match."""

    def fewer(text: str, wildcard: str) -> str:
        pieces = text.split(wildcard)
        return wildcard.join(pieces[:-1][:_MAX_WILDCARDS] + pieces[-1:])

    simple = "/".join(fewer(name, "*") for name in fewer(pattern, "**/").split("/"))
    return "" if simple != pattern and pattern.startswith("!") else simple


@lru_cache(maxsize=256)
def own_spec(file: IgnoreFile) -> tuple[Spec, tuple[str, ...]]:
    """Returns the patterns of a .copilotignore, and what the user should be told about it."""
    if file.unreadable:
        return Spec(["*"]), (f"{file.unreadable}: cannot read {file.path}, so no file in its folder is sent",)
    lines: list[str] = []
    for line in file.in_other_code_pages:
        with_slashes = line if line.startswith("!") else _WINDOWS_SEPARATOR.sub("/", line)
        lines += dict.fromkeys([widened(line), with_slashes])
    if is_in_another_code_page(file.data):
        return Spec(lines), (f"{file.path} is not UTF-8, so its patterns hold in every likely encoding",)
    warnings = [
        f"line {number} of {file.path} is no valid pattern, "
        + (f"so it is read as {widened(line)}" if widened(line) else "so it lets no file back in")
        for number, line in enumerate(file.lines, 1)
        if not is_pattern(line)
    ]
    return Spec(lines), tuple(warnings[:1])


@lru_cache(maxsize=256)
def git_spec(file: IgnoreFile, fold_case: bool) -> Spec:
    """Returns the patterns of one of git's files. Git passes over a malformed one, but knows `[[:digit:]]`."""
    if file.unreadable:
        return Spec(["*"])
    return Spec((widened(line) if "[:" in line else line for line in file.in_other_code_pages), fold_case)


@dataclass(frozen=True)
class Patterns:
    """The patterns of several files, each with the folder that they are relative to, outermost first.

    Paths are absolute, and a folder's ends in a slash.
    """

    specs: tuple[tuple[str, Spec], ...] = ()
    _covered: dict[str, bool] = field(default_factory=dict, compare=False)  # folders that were asked about

    def plus(self, folder: str, spec: Spec) -> Self:
        return type(self)((*self.specs, (folder, spec)))

    def cover(self, path: str) -> bool:
        """Returns whether the path is ignored. As in git, nothing comes back out of an ignored folder."""
        return bool(self.specs) and (any(map(self._covers_folder, folders_above(path))) or self._name(path))

    def _covers_folder(self, folder: str) -> bool:
        if folder not in self._covered:
            self._covered[folder] = self._name(folder)
        return self._covered[folder]

    def _name(self, path: str) -> bool:
        inside = ((spec, path.removeprefix(base)) for base, spec in reversed(self.specs) if path.startswith(base))
        verdicts = (spec.verdict(relative) for spec, relative in inside if relative)
        return next((verdict for verdict in verdicts if verdict is not None), False)


def folders_above(path: str) -> Iterator[str]:
    """Yields the folders that hold a path, outermost first."""
    return (path[: slash.end()] for slash in re.finditer("/(?=.)", path))
