"""A project as the next-edit rules may see it from one document: unsaved buffers first, then the index and the disk."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from copilot_lsp.documents import EditorDocument
from copilot_lsp.privacy import Policy
from copilot_server.analysis import next_edit
from copilot_server.analysis.files.source import MAX_FILE_BYTES
from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.analysis.languages.table import language_of
from copilot_server.analysis.retrieval.project import is_data
from copilot_server.analysis.symbols.sources import Listing, Sources


class SupersededError(Exception):
    """Means that nobody waits for this prediction any more."""


class _Listings(Listing):
    """Joins several listings. It hands out copies, each made in one step, since the index's thread may change them."""

    def __init__(self, *parts: Listing) -> None:
        self._parts = parts

    def called(self, name: str) -> Collection[str]:
        return set[str]().union(*(part.called(name) for part in self._parts))

    def entries(self, folder: str) -> Collection[str]:
        return set[str]().union(*(part.entries(folder) for part in self._parts))


class ProjectView:
    """One job's view of a project. It asks the policy afresh, since an ignore file may have been written lately."""

    def __init__(
        self,
        policy: Policy,
        document: EditorDocument,
        opened: Sequence[EditorDocument] = (),
        index: Sources | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self.policy, self.document, self.root = policy, document, document.in_project[0]
        buffers = (each for each in (*opened, document) if each.version is not None)
        self.opened = {name_of(each): each for each in buffers if each.in_project[0] == self.root}
        self._index = index or Sources(Listing())
        self._is_wanted = is_wanted
        self._read: dict[str, next_edit.Document | None] = {}

    @cached_property
    def own(self) -> next_edit.Document | None:
        """Returns the document as the rules read it, unless it is refused."""
        return as_read(self.document) if admits(self.policy, self.document) else None

    @cached_property
    def sources(self) -> Sources:
        unindexed = [name for name, each in self.opened.items() if each.is_file and name not in self._index.listing]
        listing = _Listings(self._index.listing, Listing(filter(self.read, unindexed)))
        root = self.root if self.root.is_absolute() else None
        return replace(self._index, listing=listing, read=self.read, mentioning=self._mentioning, root=root)

    @property
    def drawn_on(self) -> frozenset[str]:
        """Returns the files whose text has been given out."""
        return frozenset(name for name, document in self._read.items() if document)

    def read(self, name: str) -> next_edit.Document | None:
        """Returns a file whose text may be offered in the others. It raises once a key has made the job useless."""
        if not self._is_wanted():
            raise SupersededError
        if name not in self._read:
            self._read[name] = self._buffer(self.opened[name]) if name in self.opened else self.saved(name)
        return self._read[name]

    def document_of(self, read: next_edit.Document) -> EditorDocument:
        """Returns a file that was read, in the editor's terms. One that is not open has no version."""
        path = self.root / read.path
        closed = replace(self.document, uri=path.as_uri(), text=read.text, language="", path=path, version=None)
        return self.opened.get(read.path, closed)

    @cached_property
    def _files(self) -> ProjectFiles:
        return ProjectFiles(self.root, self.policy.files)

    def _buffer(self, other: EditorDocument) -> next_edit.Document | None:
        is_own = other.uri == self.document.uri
        if not (self.own if is_own else admits(self.policy, other)):
            return None
        if is_own:  # what may serve the others may also serve itself
            return self.own if not other.is_file or self._files.shares(name_of(other)) else None
        return as_read(other) if self.policy.may_serve(other, self.document) else None

    def saved(self, name: str) -> next_edit.Document | None:
        """Returns a source file as it is on disk, if it may be used."""
        language = language_of(None, name) or ""
        is_on = language == self._own_language or self.policy.options.allows(language)
        if not (self.root.is_absolute() and is_on and not is_data(name) and self._files.admits(name)):
            return None
        text = self._files.read(name, keeps_line_ends=True)
        return next_edit.Document(name, text) if text else None

    @cached_property
    def _own_language(self) -> str | None:
        return language_of(self.document.language or None, self.document.path.name)

    def _mentioning(self, word: str) -> Iterable[str]:
        buffers = [name for name, each in self.opened.items() if each.is_file and word in each.text]
        return [
            *filter(self.read, buffers),
            *(name for name in self._index.mentioning(word) if name not in self.opened),
        ]


def admits(policy: Policy, document: EditorDocument) -> bool:
    return len(document.text) <= MAX_FILE_BYTES and not policy.refusal(document)


def name_of(document: EditorDocument) -> str:
    """Returns the path in the project. A notebook's cells, and the old versions of a file, get names of their own."""
    path = document.in_project[1]
    folder, name = posixpath.split(path)
    return path if document.is_file else posixpath.join(folder, f"{quote(document.uri, safe='')}.{name}")


def as_read(document: EditorDocument) -> next_edit.Document:
    return next_edit.Document(name_of(document), document.text, document.language or None)
