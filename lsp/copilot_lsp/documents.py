"""The editor's open documents."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit, urlunsplit

from lsprotocol.types import Position
from pygls.uris import to_fs_path
from pygls.workspace import Workspace

from copilot_lsp.cursor import Cursor
from copilot_server.analysis.files.roots import project_root
from copilot_server.analysis.files.screening import without_commit_diff
from copilot_server.analysis.languages.table import row_for

_CELL_SCHEME = "vscode-notebook-cell:"


@dataclass(frozen=True)
class EditorDocument:
    """A document of the editor's, as it was at one moment."""

    uri: str
    text: str
    language: str
    path: Path
    root: Path | None  # the innermost workspace folder that holds it
    encoding: str  # in whose units the editor counts columns
    version: int | None = field(compare=False)
    is_cell: bool = False  # of a notebook, whose path it has

    @property
    def is_file(self) -> bool:
        """Returns whether it is neither a new buffer, a notebook cell, nor an old version shown for comparison."""
        return self.uri.startswith("file:") and not self.is_cell

    @property
    def label(self) -> str:
        """Returns the path as the server sees it, which says nothing of the folders above the project."""
        return self.path.relative_to(self.root).as_posix() if self.root else self.path.name

    @property
    def in_project(self) -> tuple[Path, str]:
        """Returns the root of its project, and the path from there."""
        root = _root_of(self.path, self.root)
        path = self.path.relative_to(root).as_posix()
        if self.is_cell:  # the index tells a language by the extension
            path += next((name for name in row_for(self.language).files.split() if name.startswith(".")), "")
        return root, path

    def cursor_at(self, position: Position) -> Cursor:
        return Cursor.at(self.text, position, self.encoding)


_root_of = lru_cache(maxsize=256)(project_root)


def open_document(workspace: Workspace, uri: str) -> EditorDocument | None:
    """Returns a document if the editor has opened it. `Workspace.get_text_document` would read it from disk."""
    item = workspace.text_documents.get(unquote(uri))
    if item is None:
        return None
    notebook = workspace.get_notebook_document(cell_uri=uri)
    is_cell = notebook is not None or uri.startswith(_CELL_SCHEME)
    path, root = _locate((notebook or item).uri, folders_of(workspace))
    encoding = workspace.position_encoding or "utf-16"
    text = without_commit_diff(item.source, item.language_id, path.name)
    return EditorDocument(item.uri, text, item.language_id or "", path, root, encoding, item.version, is_cell)


def named_document(workspace: Workspace, uri: str) -> EditorDocument:
    """Returns the open document, or else one with no text and no version."""
    path, root = _locate(uri, folders_of(workspace))
    return open_document(workspace, uri) or EditorDocument(uri, "", "", path, root, "utf-16", None)


def open_documents(workspace: Workspace) -> list[EditorDocument]:
    """Returns the editor's documents, in the order in which they were opened."""
    return list(filter(None, (open_document(workspace, item.uri) for item in workspace.text_documents.values())))


def folders_of(workspace: Workspace) -> tuple[Path, ...]:
    uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri]
    return tuple(map(path_of, filter(None, uris)))


@lru_cache(maxsize=256)
def _locate(uri: str, folders: tuple[Path, ...]) -> tuple[Path, Path | None]:
    path = path_of(uri)
    roots = [root for root in folders if root in path.parents]
    return path, max(roots, key=lambda root: len(root.parts), default=None)


@lru_cache(maxsize=1024)
def path_of(uri: str) -> Path:
    """Returns a URI's path. Notebook cells and remote files have other schemes, but their names count all the same."""
    parts = urlsplit(uri)
    if not parts.path.startswith("/"):
        return Path(unquote(parts.path))
    share = parts.netloc if parts.scheme == "file" and parts.netloc != "localhost" else ""
    return Path(to_fs_path(urlunsplit(("file", share, parts.path, "", ""))) or "")
