"""This module holds what a caller knows of a project's files: their paths, their texts and its build files."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from copilot_server.analysis.document import Document


def without_ending(path: str) -> str:
    return posixpath.splitext(path)[0].removesuffix(".d")


class Listing:
    """Holds a set of paths with slashes, searchable by name and by folder. The top folder is called ""."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._called: dict[str, set[str]] = defaultdict(set)
        self._entries: dict[str, Counter[str]] = defaultdict(Counter)  # each with the number of files at or under it
        for path in paths:
            self.add(path)

    def __contains__(self, path: str) -> bool:
        return path in self.called(_names(path)[0])

    def add(self, path: str) -> None:
        if path not in self:
            for name in _names(path):
                self._called[name].add(path)
            for folder, name in _steps(path):
                self._entries[folder][name] += 1

    def discard(self, path: str) -> None:
        if path in self:
            for name in _names(path):
                self._called[name].discard(path)
            for folder, name in _steps(path):
                self._entries[folder][name] -= 1
                if not self._entries[folder][name]:
                    del self._entries[folder][name]

    def called(self, name: str) -> Collection[str]:
        """Returns the files that have this name before their ending, or that lie directly in a folder of this name."""
        return self._called.get(name, ())

    def entries(self, folder: str) -> Collection[str]:
        """Returns the names of the files and folders that lie directly in a folder."""
        return self._entries.get(folder, ())


@dataclass(frozen=True)
class Sources:
    """Gives a view of a project. Whoever makes it has applied the ignore policy to its listing and its texts."""

    listing: Listing
    read: Callable[[str], Document | None] = lambda path: None  # an editor's text comes before the disk's
    mentioning: Callable[[str], Iterable[str]] = lambda word: ()  # the paths of the files that may have this word
    root: Path | None = None  # with it, the disk tells of files that are not listed, and of build files

    @classmethod
    def of(cls, documents: Iterable[Document] = (), root: Path | None = None) -> Self:
        """Returns the view that holds just these documents."""
        known = {document.path: document for document in documents}
        return cls(Listing(known), known.get, lambda word: [p for p, each in known.items() if word in each.text], root)

    def entries(self, folder: str, stem: str = "") -> list[str]:
        """Returns the names in a folder, listed or on disk. A `stem` keeps only that name, with any ending."""
        names = set(self.listing.entries(folder))
        if self.root and not folder.startswith(".."):
            with suppress(OSError, ValueError):
                names.update(os.listdir(self.root / folder))  # noqa: PTH208  quicker
        return sorted(name for name in names if not stem or name == stem or name.startswith(f"{stem}."))

    def has(self, path: str) -> bool:
        return path in self.listing or bool(self.root and os.path.lexists(self.root / path))

    def build_file(self, path: str) -> str | None:
        """Returns the text of a file such as go.mod. It says where modules lie, and is never quoted."""
        if document := self.read(path):
            return document.text
        if self.root and (self.root / path).is_file():
            with suppress(OSError):
                return (self.root / path).read_text("utf-8-sig", "replace")
        return None


def folders_above(path: str) -> list[str]:
    """Returns the folders that hold a path, the nearest first."""
    return [folder for folder, _ in _steps(path)]


def _steps(path: str) -> Iterator[tuple[str, str]]:
    folder, name = posixpath.split(path)
    while name:
        yield folder, name
        folder, name = posixpath.split(folder)


def _names(path: str) -> list[str]:
    return without_ending(path).split("/")[:-3:-1]
