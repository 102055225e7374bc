"""Ignore files in the manner of .gitignore. Paths here are absolute, with forward slashes; a folder's ends in one."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from copilot_server.textfile import decode


@dataclass(frozen=True)
class Patterns:
    """Those of several files, each with the folder that they are relative to, outermost first."""

    files: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    @classmethod
    def above(cls, path: str, name: str, top: str = "") -> Self:
        """From the files of this name in the folders that hold `path`, beginning at `top`."""
        patterns = cls()
        for folder in folders_above(path):
            patterns = patterns.plus(folder, folder + name) if folder.startswith(top) else patterns
        return patterns

    def plus(self, folder: str, file: str) -> Self:
        if not os.path.isfile(file):  # noqa: PTH113  several times faster, and this runs for every look-up
            return self
        try:
            return type(self)((*self.files, (folder, _compiled(Path(file).read_bytes()))))
        except OSError:
            return self

    def name(self, path: str) -> bool:
        """Whether the last pattern that matches this very path ignores it."""
        inside = ((spec, path.removeprefix(base)) for base, spec in reversed(self.files) if path.startswith(base))
        verdicts = (spec.check_file(relative).include for spec, relative in inside if relative)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def cover(self, path: str) -> bool:
        """As in git, nothing comes back out of an ignored folder."""
        return bool(self.files) and any(map(self.name, (path, *folders_above(path))))


def folders_above(path: str) -> Iterator[str]:
    """Outermost first."""
    return (path[: slash.end()] for slash in re.finditer("/(?=.)", path))


@lru_cache(maxsize=256)
def _compiled(data: bytes) -> GitIgnoreSpec:
    lines = []
    for line in decode(data).splitlines():
        with suppress(ValueError, re.error):  # git too passes over a malformed pattern
            GitIgnoreSpec.from_lines([line])
            lines.append(line)
    return GitIgnoreSpec.from_lines(lines)
