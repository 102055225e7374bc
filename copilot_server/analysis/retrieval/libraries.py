"""This module finds what the code at a cursor uses of an installed library, and keeps what it has read."""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.files.installed import LIBRARY_LABEL, Installed, installed, installed_as
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.library_outline import Offer, offer_of
from copilot_server.analysis.retrieval.receiver import receiver_at
from copilot_server.analysis.retrieval.thread import IndexThread
from copilot_server.analysis.symbols.modules import resolve
from copilot_server.analysis.symbols.outline import definitions_in
from copilot_server.analysis.symbols.sources import Listing, Sources, folders_above
from copilot_server.analysis.text import IDENTIFIER
from copilot_server.request import Snippet

_MAX_READS, _MAX_READ_AHEAD = 256, 8
_MAX_FILE_BYTES = 2_000_000  # generated stubs are large
_KEPT_SECONDS = 300  # a library that is installed or upgraded is seen after so long
_CALLED = r"(?<![\w.:])(?:\w+(?:\.|::))*{}\("


class Used(NamedTuple):
    """Holds what a library offers, with the library's folder."""

    offer: Offer
    folder: Path
    paths: set[Path]  # of its files, in each way that the ignore policy may name them


class _Read:
    """Holds one result. The one before it serves until it is there."""

    def __init__(self) -> None:
        self.began = float("-inf")
        self.result: Future[Used | None] | None = None
        self.before: Used | None = None


class Libraries:
    """Reads a project's installed libraries. A file of theirs is read only when the code near the cursor uses it.

    With a `reader`, that thread reads them, and a look-up gets only what it has read so far.
    """

    def __init__(self, root: Path, policy: FilePolicy, reader: IndexThread | None = None) -> None:
        self._root, self._policy, self._reader = root, policy, reader
        self._reads: Callable[..., _Read] = lru_cache(_MAX_READS)(lambda *key: _Read())

    def receiver(self, place: Query, own: Sources) -> Used | None:
        """Returns what stands before the dot, if it is a module, class or value of a library and not of `own`."""
        found = self._meant(place, own, place.chain, place.before.rfind(place.chain))
        return self._allowed(next((each for each in found if each.offer.signatures), None))

    def defined_at(self, file: Path, row: int) -> Used | None:
        """Returns the library's module, class or function that a language server has located."""
        return self._allowed(self._kept(partial(self._read_at, file, row), file, row))

    def callee(self, place: Query, own: Sources) -> Snippet | None:
        """Returns the signature of the library's function or class whose arguments are being written."""
        name, near = place.callee(), max(0, len(place.before) - 1000)
        if not (name and (calls := list(re.compile(_CALLED.format(name)).finditer(place.before, near)))):
            return None
        meant = self._meant(place, own, calls[-1][0].removesuffix("("), calls[-1].start())
        found = self._allowed(next((each for each in meant if each.offer.call), None))
        return Snippet(self.label(found, -1), found.offer.call + "\n") if found else None

    def read_ahead(self, place: Query, own: Sources) -> None:
        """Has the reader start on the imported modules that the cursor's next dot is likeliest to follow."""
        bound = (b.name for each in place.imports for b in each.bindings if b.member in (None, "*", "default"))
        for name in sorted(bound, key=lambda name: -place.closeness.get(name, 0))[:_MAX_READ_AHEAD]:
            if self._reader:
                next(self._imported(place, own, name), None)

    def label(self, used: Used, file: int = 0) -> str:
        return LIBRARY_LABEL + self._name(used.folder, used.offer.files[file])

    def _meant(self, place: Query, own: Sources, chain: str, start: int) -> Iterator[Used]:
        """Yields what the dotted name at an offset may mean. It starts with an import or a variable of a known type."""
        first, *steps = IDENTIFIER.findall(chain) or [""]
        if first in SELF and steps:
            first = f"{first}.{steps.pop(0)}"
        if any(b.name == first for each in place.imports for b in each.bindings):
            yield from self._imported(place, own, ".".join([first, *steps]))
        elif first and first not in SELF and place.imports:
            said = receiver_at(place.path, place.before[:start], first)
            if said and (made := said.type_name.partition("(")[0]):
                yield from self._imported(place, own, ".".join([made, *steps]), is_value=True)

    def _allowed(self, used: Used | None) -> Used | None:
        return used if used and not self._policy.refusal_among(used.paths, self._root) else None

    def _imported(self, place: Query, own: Sources, written: str, is_value: bool = False) -> Iterator[Used]:
        """Yields what a dotted name means by each import of its first word. `is_value` says that it made a value."""
        first, *steps = IDENTIFIER.findall(written) or [""]
        for bound in (b for each in place.imports for b in each.bindings if b.name == first):
            module = first if bound.module.startswith(f"{first}/") and not bound.member else bound.module
            if module.startswith(".") or resolve(own, module, place.path).is_certain:
                return
            may_be_module = bound.member == "default" and (steps or not is_value)  # as in `import React from "react"`
            for member in (bound.member, None) if may_be_module else (bound.member,):
                names = tuple(filter(None, (member, *steps)))
                key = family_of(place.path), tuple(folders_above(place.path)), module, names
                if used := self._kept(partial(self._read_import, *key), *key):
                    yield used

    def _kept(self, read: Callable[[], Used | None], *key: object) -> Used | None:
        kept = self._reads(*key)
        if monotonic() - kept.began > _KEPT_SECONDS:
            kept.began = monotonic()
            if self._reader:
                kept.result = self._reader.call(read)
            else:
                kept.before = read()
        if kept.result and kept.result.done():
            result, kept.result = kept.result, None
            kept.before = result.result()
        return kept.before

    def _read_import(self, family: str, folders: tuple[str, ...], module: str, names: tuple[str, ...]) -> Used | None:
        library = installed(family, module, [self._root / folder for folder in folders])
        return library and self._read(library, names)

    def _read_at(self, file: Path, row: int) -> Used | None:
        library = installed_as(family_of(file.name), file, self._root)
        if not (library and (document := self._sources(library).read(file.relative_to(library.folder).as_posix()))):
            return None
        defined = [each for each in definitions_in(document.text, document.path) if each.row == row][:1]
        return self._read(library, tuple(name for each in defined for name in (each.owner, each.name) if name))

    def _read(self, library: Installed, names: tuple[str, ...]) -> Used | None:
        offer = offer_of(library, self._sources(library), names)
        if not (offer and offer.files):
            return None
        return Used(offer, library.folder, {each for file in offer.files for each in self._paths(library.folder, file)})

    def _name(self, folder: Path, path: str) -> str:
        """Returns a library file's path in the project. A library from elsewhere counts as lying at its top."""
        return (
            (folder / path).relative_to(self._root if folder.is_relative_to(self._root) else folder.parent).as_posix()
        )

    def _paths(self, folder: Path, path: str) -> set[Path]:
        files = {folder / path, self._root / self._name(folder, path)}
        return files | {Path(os.path.realpath(file)) for file in files}

    def _sources(self, library: Installed) -> Sources:
        folder = library.folder

        @cache
        def read(path: str) -> Document | None:
            file = folder / path
            with suppress(OSError):
                is_plain = file.resolve().is_relative_to(folder.resolve()) and file.is_file()
                is_small = is_plain and file.stat().st_size <= _MAX_FILE_BYTES
                if is_small and not self._policy.refusal_among(self._paths(folder, path), self._root):
                    text = file.read_text("utf-8-sig", "replace")
                    return None if holds_private_key(text) else Document(path, text)
            return None

        return Sources(Listing(), read, root=Path(os.path.realpath(folder)))
