"""Which documents may be read and sent. The answer depends on the disk, so the event loop asks through a thread."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from copilot_lsp.documents import Document
from copilot_lsp.options import Options
from copilot_server.retrieval.files import IGNORE_FILE, ProjectFiles, is_private, is_root
from copilot_server.secret_files import IgnoreRules, holds_private_key

_MAX_DISK_SECONDS = 10
_SECRETS = IgnoreRules()


class WorkspaceRules(IgnoreRules):
    """A pattern holds against every root that contains a file: workspace folders, repositories and packages.

    Outside the workspace there is no telling what the user takes for the root, so every folder above counts.
    """

    def __init__(self, patterns: Iterable[str], folders: Iterable[Path]) -> None:
        super().__init__(patterns)
        self._folders = tuple(folders)

    def excludes(self, path: Path, root: Path | None = None) -> bool:
        if super().excludes(path, root):
            return True
        return bool(self._in_project.patterns) and any(map(self._is_named, {path, _resolved(path)}))

    @cached_property
    def _roots(self) -> set[Path]:
        return {*self._folders, *map(_resolved, self._folders)}

    def _is_named(self, path: Path) -> bool:
        is_outside = self._roots.isdisjoint(path.parents)
        named_from = (folder for folder in path.parents if self._in_project.match_file(path.relative_to(folder)))
        return any(is_outside or folder in self._roots or is_root(folder) for folder in named_from)


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_absolute() else path


@dataclass(frozen=True)
class Policy:
    options: Options = field(default_factory=Options)
    folders: tuple[Path, ...] = ()

    @cached_property
    def rules(self) -> WorkspaceRules:
        return WorkspaceRules(self.options.ignore, self.folders)

    @property
    def scope(self) -> object:
        """All that decides which files are allowed. What was learnt under another scope must be forgotten."""
        options = self.options
        return options.enabled, options.languages, options.ignore, self.folders if options.ignore else ()

    def refusal(self, document: Document) -> str | None:
        """Why the document must not be sent, if it must not. This reads the disk."""
        if not self.options.enabled:
            return "suggestions are off"
        if not self.options.allows(document.language):
            return f"the languages option leaves out {document.language or 'files with no language'}"
        if self.rules.excludes(document.path, document.root or document.in_project[0]):
            is_secret = _SECRETS.excludes(document.path)
            return "this file holds secrets" if is_secret else "the ignore option names this file"
        if is_private(document.path):
            return f"a {IGNORE_FILE} names this file"
        if document.language == "dotenv" or holds_private_key(document.text):
            return "this file holds secrets"
        return None

    def is_project_source(self, document: Document) -> bool:
        """Whether it may be sent unasked. One that git ignores, or a link out of the project, may not."""
        root, path = document.in_project
        return document.is_file and not self.refusal(document) and ProjectFiles(root, self.rules).admits(path)

    async def check(self, document: Document, asked: bool = True) -> str | None:
        """Like `refusal`, for the event loop."""

        def verdict() -> str | None:
            if asked:
                return self.refusal(document)
            return None if self.is_project_source(document) else "it is not one of the project's source files"

        try:
            async with asyncio.timeout(_MAX_DISK_SECONDS):
                return await asyncio.to_thread(verdict)
        except TimeoutError:
            return "the disk does not say whether this file is ignored"
