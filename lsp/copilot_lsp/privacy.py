"""The policy for files, applied to an editor's documents. It reads the disk, so the event loop asks by a thread."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from copilot_lsp.documents import EditorDocument
from copilot_lsp.options import Options
from copilot_server.analysis.files.own_files import OwnFiles
from copilot_server.analysis.files.patterns import Warn
from copilot_server.analysis.files.policy import HOLDS_SECRETS, FilePolicy
from copilot_server.analysis.files.secrets import SECRET_LANGUAGES
from copilot_server.analysis.files.walk import ProjectFiles

_MAX_DISK_SECONDS = 10


@dataclass(frozen=True)
class Verdict:
    refusal: str | None = None  # why the document must not be sent
    barred: Collection[str] = ()  # of the project's other files that were asked about, those that must not


@dataclass(frozen=True)
class Policy:
    options: Options = field(default_factory=Options)
    folders: tuple[Path, ...] = ()
    warn: Warn = lambda text: None
    own_files: OwnFiles = field(default_factory=OwnFiles)

    @cached_property
    def files(self) -> FilePolicy:
        return FilePolicy(self.options.ignore, self.folders, self.warn, self.own_files)

    @property
    def scope(self) -> object:
        """Returns all that decides which files are allowed. What was learnt under another scope must be forgotten."""
        options = self.options
        return options.enabled, options.languages, options.ignore, self.folders

    def refusal(self, document: EditorDocument) -> str | None:
        """Returns why the document must not be sent, if it must not."""
        if not self.options.enabled:
            return "suggestions are off"
        if not self.options.allows(document.language):
            return f"the languages option leaves out {document.language or 'files with no language'}"
        if document.language.lower() in SECRET_LANGUAGES:
            return HOLDS_SECRETS
        return self.files.refusal(document.path, document.root or document.in_project[0], document.text)

    def is_project_source(self, document: EditorDocument) -> bool:
        """Returns whether it may be sent unasked. One that git ignores, or a link out of the project, may not."""
        root, path = document.in_project
        return document.is_file and not self.refusal(document) and ProjectFiles(root, self.files).admits(path)

    def may_serve(self, source: EditorDocument, target: EditorDocument) -> bool:
        """Returns whether the text of one allowed document may be offered in another."""
        if source.uri == target.uri or (source.is_cell and target.is_cell and source.path == target.path):
            return True
        root = source.in_project[0]
        if not (source.is_file or source.is_cell) or root != target.in_project[0]:
            return False
        return ProjectFiles(root, self.files).shares(source.path.relative_to(root).as_posix())

    async def check(self, document: EditorDocument, asked: bool = True, others: Collection[str] = ()) -> Verdict:
        """Judges a document, and the paths of other files of its project that would go with it."""

        def verdict() -> Verdict:
            if asked and (refusal := self.refusal(document)):
                return Verdict(refusal)
            if not (asked or self.is_project_source(document)):
                return Verdict("it is not one of the project's source files")
            return Verdict(None, others and ProjectFiles(document.in_project[0], self.files).ignored_among(others))

        try:
            async with asyncio.timeout(_MAX_DISK_SECONDS):
                return await asyncio.to_thread(verdict)
        except TimeoutError:
            return Verdict("the disk does not say whether this file is ignored")
