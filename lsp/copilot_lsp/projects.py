"""The indexes of an editor's projects, fed with its buffers. All the work is the worker thread's."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from copilot_lsp.choices import Choice
from copilot_lsp.cursor import Cursor
from copilot_lsp.documents import EditorDocument
from copilot_lsp.notices import Notices
from copilot_lsp.privacy import Policy
from copilot_server.analysis.retrieval.gather import RetrievedSnippets
from copilot_server.analysis.retrieval.index import IndexedFile
from copilot_server.analysis.retrieval.project import MAX_FILES, Project, Told
from copilot_server.analysis.retrieval.thread import IndexThread
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.text import terms
from copilot_server.postprocess import language_of
from copilot_server.request import Snippet

# Memory follows the number of files, so many small projects are kept as readily as a few large ones.
_MAX_PROJECTS, _MAX_FILES_IN_ALL = 256, 3 * MAX_FILES
# Between looks for changes on disk. They come only while the user is at work, so an idle editor costs nothing.
_RESCAN_SECONDS, _RESCAN_SECONDS_PER_FILE = 5, 0.01


@dataclass
class _Indexed:
    project: Project
    scan: Future[None]
    first_scan: asyncio.Future[None]
    scanned_at: float  # when the last one began
    started_at: float = field(default_factory=time.monotonic)
    # For words that are too short for the index: whether each file has them.
    having: Callable[[str], dict[IndexedFile, bool]] = field(default_factory=lambda: lru_cache(16)(lambda word: {}))


class Projects:
    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._worker = IndexThread()
        self._reader = IndexThread()  # of installed libraries
        self._policy = Policy()
        self._indexed: dict[Path, _Indexed] = {}  # least recently used first
        self._unsent: dict[
            Path, EditorDocument
        ] = {}  # only a look-up needs them, so a key costs no more than this note

    def reset(self, policy: Policy) -> None:
        """Forgets everything, since what may be read has changed."""
        self._policy = policy
        self._unsent.clear()
        for root in list(self._indexed):
            self._drop(root)

    def paused(self) -> AbstractContextManager[None]:
        return self._worker.paused()

    def open(self, document: EditorDocument) -> None:
        project, path, policy = self._find(document).project, document.in_project[1], self._policy
        # One that is refused may have been allowed until now.
        self._worker.call(
            lambda: project.close(path) if policy.refusal(document) else project.write(path, document.text)
        )

    def change(self, document: EditorDocument) -> None:
        self._unsent.pop(document.path, None)
        self._unsent[document.path] = document

    def close(self, document: EditorDocument) -> None:
        self._unsent.pop(document.path, None)
        root, path = document.in_project
        if indexed := self._indexed.get(root):
            self._worker.call(lambda: indexed.project.close(path))

    def first_scan(self, document: EditorDocument) -> asyncio.Future[None]:
        return self._find(document).first_scan

    async def is_scanned(self, document: EditorDocument, seconds: float, since_start: bool) -> bool:
        """Waits for the first scan, for so long from now or from its start. Returns whether it has ended."""
        indexed = self._find(document)
        left = seconds - since_start * (time.monotonic() - indexed.started_at)
        if left > 0 and not indexed.first_scan.done():
            await asyncio.wait([indexed.first_scan], timeout=left)
        return indexed.first_scan.done()

    def sources(self, document: EditorDocument) -> Sources:
        """Returns the listing and the search of a document's project as it was last scanned, for another thread."""
        indexed = self._fresh(document)

        def mentioning(word: str) -> list[str]:
            if term := max(terms(word), key=len, default=""):
                return self._worker.call(lambda: list(indexed.project.sources().mentioning(term))).result()
            known, has_word = (
                indexed.having(word),
                re.compile(rf"{re.escape(word)}(?<!\w{re.escape(word)})(?!\w)").search,
            )
            now = {each: known.get(each) for each in list(indexed.project.index.sources.values())}
            known.clear()
            known |= {each: bool(has_word(each.text())) if has is None else has for each, has in now.items()}
            return [each.path for each, has in known.items() if has]

        return Sources(indexed.project.index.listing, mentioning=cache(mentioning))

    def look_up(
        self, document: EditorDocument, cursor: Cursor, held: RetrievedSnippets
    ) -> asyncio.Future[tuple[RetrievedSnippets, bool]]:
        """Returns the context for a cursor, and whether all of `held` may still be sent."""
        while self._unsent:
            self.open(self._unsent.pop(next(iter(self._unsent))))
        indexed, path, options = self._fresh(document), document.in_project[1], self._policy.options

        def job() -> tuple[RetrievedSnippets, bool]:
            context = indexed.project.context(path, cursor.prefix, cursor.suffix)
            barred = indexed.project.barred({snippet.path for snippet in held.snippets} - {document.label})
            return _as_sent(context, path, document, options.allows), not barred

        return asyncio.wrap_future(self._worker.call(job))

    def members(
        self, document: EditorDocument, cursor: Cursor, told: Told | None
    ) -> asyncio.Future[tuple[str, ...] | None]:
        project, path = self._find(document).project, document.in_project[1]
        return asyncio.wrap_future(self._worker.call(lambda: project.members(path, cursor.prefix, cursor.suffix, told)))

    def valid_lengths(
        self, document: EditorDocument, cursor: Cursor, choices: Sequence[Choice]
    ) -> asyncio.Future[list[int]]:
        """Returns, for each choice, how much of it names only what exists."""
        for other in self._unsent.keys() - {document.path}:
            self.open(self._unsent.pop(other))
        project, path = self._find(document).project, document.in_project[1]

        def job() -> list[int]:
            return [project.valid_length(path, cursor.prefix, cursor.suffix[c.replaces :], c.text) for c in choices]

        return asyncio.wrap_future(self._worker.call(job))

    def _fresh(self, document: EditorDocument) -> _Indexed:
        """Returns a document's project, and has it scanned again if that is due."""
        indexed = self._find(document)
        interval = _RESCAN_SECONDS + _RESCAN_SECONDS_PER_FILE * len(indexed.project.index.sources)
        if indexed.scan.done() and time.monotonic() - indexed.scanned_at > interval:
            indexed.scan = self._worker.chore(indexed.project.scan(document.in_project[1]))
            indexed.scanned_at = time.monotonic()
        return indexed

    def _find(self, document: EditorDocument) -> _Indexed:
        root, path = document.in_project
        indexed = self._indexed.pop(root) if root in self._indexed else self._start(root, path)
        self._indexed[root] = indexed
        while len(self._indexed) > _MAX_PROJECTS or self._file_count() > _MAX_FILES_IN_ALL:
            self._drop(next(iter(self._indexed)))
        return indexed

    def _file_count(self) -> int:
        """Returns the number of indexed files, apart from those of the project in use, which is never dropped."""
        return sum(len(indexed.project.index.sources) for indexed in list(self._indexed.values())[:-1])

    def _start(self, root: Path, near: str) -> _Indexed:
        project = Project(root, self._policy.files, reader=self._reader)
        scan = self._worker.chore(project.scan(near))
        finished = asyncio.wrap_future(scan)
        finished.add_done_callback(lambda _: self._report(project, finished))
        return _Indexed(project, scan, finished, time.monotonic())

    def _drop(self, root: Path) -> None:
        self._indexed.pop(root).scan.cancel()

    def _report(self, project: Project, scan: asyncio.Future[None]) -> None:
        if scan.cancelled():
            return
        if error := scan.exception():
            self._notices.log(f"indexing stopped early ({type(error).__name__})")
        else:
            self._notices.log(f"indexed {len(project.index.sources)} files")
        if project.notice:
            self._notices.say(project.notice)


def _as_sent(
    context: RetrievedSnippets, path: str, document: EditorDocument, allows: Callable[[str], bool]
) -> RetrievedSnippets:
    """Returns the snippets with the document under its own label, and without languages that are switched off."""
    own = language_of(None, path)
    kept = [
        (Snippet(document.label, snippet.text) if snippet.path == path else snippet, reason)
        for snippet, reason in zip(context.snippets, context.reasons, strict=True)
        if (language := language_of(None, snippet.path)) == own or allows(language or "")
    ]
    return replace(context, snippets=tuple(each for each, _ in kept), reasons=tuple(reason for _, reason in kept))
