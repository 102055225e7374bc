"""This module keeps an index in step with a folder and an editor's buffers. One thread may use it at a time."""

import heapq
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.files.installed import LIBRARY_LABEL
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.roots import is_too_wide
from copilot_server.analysis.files.source import MAX_FILE_BYTES, is_handwritten
from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.analysis.languages.table import family_of, row_for
from copilot_server.analysis.retrieval.commit_message import commit_context
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.gather import RetrievedSnippets, gather
from copilot_server.analysis.retrieval.index import Index
from copilot_server.analysis.retrieval.libraries import Libraries
from copilot_server.analysis.retrieval.likely_members import listing, log_odds, shortlist, uses_of
from copilot_server.analysis.retrieval.modules import Modules
from copilot_server.analysis.retrieval.passages import EditedFile
from copilot_server.analysis.retrieval.thread import IndexThread
from copilot_server.analysis.retrieval.unknown_names import valid_length
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.text import terms
from copilot_server.request import Snippet
from copilot_server.textfile import plain_lines

MAX_FILES = 10_000
MAX_TEXT_BYTES = 100_000_000
_RECENT_FILES, _RECENT_NS = 3, 3600 * 10**9
_CHECKOUT_FILES, _CHECKOUT_NS = 12, 10**9  # no person writes this many files in this time
_SIMILAR_CHUNKS, _EDITED_FILES = 10, 8


class Told(NamedTuple):
    """Holds what a language server says of the receiver before the cursor's dot."""

    members: Sequence[str]
    definition: tuple[Path, int] | None  # of its type or module: a file and a row


class Project:
    def __init__(
        self,
        root: Path | ProjectFiles,
        policy: FilePolicy | None = None,
        max_files: int = MAX_FILES,
        reader: IndexThread | None = None,
    ) -> None:
        """Starts with an empty index. With a `reader`, that thread reads libraries, and no look-up waits for one."""
        self.folder = ProjectFiles(root, policy) if isinstance(root, Path) else root
        self._policy = policy = policy or FilePolicy()
        self._libraries = Libraries(self.folder.root, policy, reader)
        self.index = Index()
        self.notice: str | None = None  # says so if files were left out
        self._max_files = max_files
        self._is_scanned = False
        self._started_ns = time.time_ns()
        self._stamps: dict[str, tuple[int, int, int]] = {}  # of the files as they were read from disk
        self._buffers: dict[str, str] = {}
        self._unindexed: set[str] = set()  # buffers that changed since the index saw them
        self._opened: dict[str, str] = {}  # each buffer's first text
        self._edited: dict[str, EditedFile | None] = {}  # the latest last; None until it is needed

    def scan(self, near: str = "", takes: Callable[[str, int], bool] | None = None) -> Iterator[None]:
        """Reads what is new or changed, a file at each step, starting beside the file `near`.

        `takes` may turn down a file, given its path and size.
        """
        seen: set[str] = set()
        size = 0
        for path, status in () if is_too_wide(self.folder.root) else self.folder.walk(near):
            if status.st_size > MAX_FILE_BYTES or is_data(path):
                continue
            if takes and not takes(path, status.st_size):
                self.notice = "large project: only the nearest files, and those that this one names, give context"
                continue
            if len(seen) == self._max_files or (size := size + status.st_size) > MAX_TEXT_BYTES:
                self.notice = f"large project: only the nearest {len(seen):,} files give context"
                break
            seen.add(path)
            stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size
            if self._stamps.get(path) != stamp and path not in self._buffers:
                self._stamps[path] = stamp
                self._put(path, self.folder.read(path))
            yield
        for path in self._stamps.keys() - seen - self._buffers.keys():
            del self._stamps[path]
            self.index.remove(path)
        self._is_scanned = True
        for copy in self.index.compacted():
            self.index = copy or self.index
            yield

    def load(self, near: str = "", takes: Callable[[str, int], bool] | None = None) -> None:
        deque(self.scan(near, takes), maxlen=0)

    def write(self, path: str, text: str) -> None:
        """Takes an editor's text, which counts in place of the file's until `close`."""
        text, old = plain_lines(text), self._buffers.get(path)
        if not is_handwritten(text):
            text = ""
        self._opened.setdefault(path, text)
        if old is not None and old != text:
            self._edited.pop(path, None)
            self._edited[path] = None
        self._buffers[path] = text
        self._unindexed.add(path)

    def close(self, path: str) -> None:
        """Forgets a buffer, and its unsaved text with it."""
        if self._buffers.pop(path, None) is not None:
            del self._opened[path]
            self._edited.pop(path, None)
            self._unindexed.discard(path)
            self._stamps[path] = (0, 0, 0)
            self._put(path, self.folder.read(path) if self._is_indexed_from_disk(path) else None)

    def context(self, path: str, prefix: str, suffix: str) -> RetrievedSnippets:
        """Returns the snippets for a cursor. Those for a commit's message come from git, and not from the index."""
        if row_for(None, path).name == "gitcommit":
            return commit_context(self.folder.root / path, path, self._policy)
        self._index_buffers(but=path)
        place = Query.at(path, prefix, suffix)
        saved = self._newest(path, any_age=place.importing is not None)  # at an import even a guess is of use
        latest = list(self._edited)[::-1][:_EDITED_FILES]
        recent = dict.fromkeys([*latest, *saved])
        while True:
            edited = [self._edited_file(each) for each in latest if each == path or each in self.index.sources]
            context = gather(self.index, place, edited, list(self._buffers), recent)
            barred = self.barred({snippet.path for snippet in context.snippets} - {path})
            if not barred:
                return self._with_library(context, place)
            for each in barred:
                self.index.remove(each)
                self._stamps.pop(each, None)
            self._unindexed |= barred & self._buffers.keys()

    def members(self, path: str, prefix: str, suffix: str, told: Told | None = None) -> tuple[str, ...] | None:
        """Returns the few members that are likeliest after a library's dot, or None if the receiver is unknown.

        A language server also reads ignored files, so its names count only if the library or allowed code has them.
        """
        place = Query.at(path, prefix, suffix)
        if place.receiver is None:
            return ()
        used = self._libraries.receiver(place, Sources(self.index.listing))
        if not used and told and told.definition:
            file = Path(os.path.realpath(told.definition[0]))
            if file.is_relative_to(self.folder.root) and self.folder.admits(
                file.relative_to(self.folder.root).as_posix()
            ):
                return ()  # the project's own, for which there are snippets
            used = self._libraries.defined_at(*told.definition)
        if not (used or told):
            return None
        similar = self._similar(place)
        written = [use[1] for text in (place.text, *similar) for use in uses_of(place, text) if use[1] != place.typed]
        names = list(used.offer.signatures) if used else []
        if told and told.members:
            allowed = {*names, *written}
            names = [name for name in told.members if name in allowed]
        elif used and not used.offer.header:  # a module may make names in ways that cannot be read
            names += written
        return shortlist(log_odds(place, names, similar), place.typed)

    def valid_length(self, path: str, prefix: str, suffix: str, text: str) -> int:
        """Returns how much of a suggestion comes before a name that its module or class is known to lack."""
        if not self._is_scanned or self.notice:
            return len(text)
        self._index_buffers(but=path)
        return valid_length(Modules(self.index, self.sources()), path, prefix, suffix, text)

    def sources(self) -> Sources:
        """Returns the indexed files, for analysis to read."""

        def mentioning(word: str) -> list[str]:
            return [source.path for source in self.index.mentioning(word)]

        return Sources(self.index.listing, self._current, mentioning, self.folder.root)

    def barred(self, paths: set[str]) -> set[str]:
        """Returns the paths that were ignored or removed since they were indexed."""
        own = {path for path in paths - self._buffers.keys() if not path.startswith(LIBRARY_LABEL)}
        gone = {path for path in own if not self.folder.has(path)}
        return gone | self.folder.ignored_among(paths)

    def _with_library(self, context: RetrievedSnippets, place: Query) -> RetrievedSnippets:
        own = Sources(self.index.listing)
        self._libraries.read_ahead(place, own)
        if used := self._libraries.receiver(place, own):
            text = listing(used.offer, log_odds(place, used.offer.signatures, ()), place.typed)
            return context.led_by(Snippet(self._libraries.label(used), text), "an installed library's members")
        callee = self._libraries.callee(place, own)
        return context.led_by(callee, "called at the cursor, from an installed library") if callee else context

    def _similar(self, place: Query) -> list[str]:
        """Returns the allowed code of other files that is like the cursor's last lines, and uses its receiver."""
        words = terms("\n".join(place.above[-3:]).removesuffix(place.typed))
        hits = self.index.similar(words, _SIMILAR_CHUNKS, place.path)
        found = [(source.path, text) for _, source, text in hits if uses_of(place, text)]
        barred = self.barred({path for path, _ in found})
        return [text for path, text in found if path not in barred and family_of(path) == family_of(place.path)]

    def _index_buffers(self, but: str) -> None:
        """Indexes the changed buffers. One that is ignored goes on waiting, since it counts once it no longer is."""
        others = self._unindexed - {but}
        ignored = self.folder.ignored_among(others) if others else others
        for other in others:
            self._put(other, self._buffers[other] if other not in ignored and self.folder.admits(other) else None)
        self._unindexed &= {but, *ignored}

    def _current(self, path: str) -> Document | None:
        """Returns an indexed file's text as it is now, which may be newer than the last scan."""
        if path not in self.index.sources:
            return None
        text = self._buffers[path] if path in self._buffers else self.folder.read(path)
        return Document(path, text) if text else None

    def _newest(self, but: str, any_age: bool) -> list[str]:
        """Returns the files that were written lately, unless together with many others, as by a checkout."""
        newest = heapq.nlargest(_CHECKOUT_FILES, ((stamp[0], path) for path, stamp in self._stamps.items()))
        checkout = newest[-1][0] + _CHECKOUT_NS if newest else 0
        since = min(self._started_ns, max(checkout, self._started_ns - _RECENT_NS))
        return [path for written, path in newest if path != but and (any_age or written > since)][:_RECENT_FILES]

    def _is_indexed_from_disk(self, path: str) -> bool:
        return not is_data(path) and self.folder.admits(path)

    def _edited_file(self, path: str) -> EditedFile:
        file = self._edited[path] = self._edited[path] or EditedFile(path, self._opened[path], self._buffers[path])
        return file

    def _put(self, path: str, text: str | None) -> None:
        if text:
            self.index.put(path, text)
        else:
            self.index.remove(path)


def is_data(path: str) -> bool:
    """Returns whether a file holds settings or data. These often hold passwords, so they count only while open."""
    return row_for(None, path).config
