"""A notebook's cells as one script, so that a cell is completed with the others in view."""

from collections.abc import Iterable

from pygls.workspace import Workspace

from copilot_lsp.cursor import PREFIX_CHARACTERS, SUFFIX_CHARACTERS, Cursor
from copilot_lsp.documents import EditorDocument, open_document, open_documents
from copilot_server.analysis.files.secrets import holds_private_key


def among_cells(workspace: Workspace, document: EditorDocument, cursor: Cursor) -> Cursor:
    """Returns a cell's cursor with the code of the other cells around it, and any other cursor as it is."""
    cells = [cell for cell in _cells(workspace, document) if cell.language == document.language]
    here = next((number for number, cell in enumerate(cells) if cell.uri == document.uri), None)
    if here is None:
        return cursor
    gap = "\r\n\r\n" if "\r\n" in document.text else "\n\n"
    above = reversed(_nearest(reversed(cells[:here]), PREFIX_CHARACTERS, gap))
    below = _nearest(cells[here + 1 :], SUFFIX_CHARACTERS, gap)
    return Cursor(gap.join([*above, cursor.prefix]), gap.join([cursor.suffix, *below]))


def _cells(workspace: Workspace, document: EditorDocument) -> list[EditorDocument]:
    if notebook := workspace.get_notebook_document(cell_uri=document.uri):
        return list(filter(None, (open_document(workspace, cell.document) for cell in notebook.cells)))
    if document.is_cell:  # sent as plain documents, which an editor opens from the top down
        return [each for each in open_documents(workspace) if each.is_cell and each.path == document.path]
    return []


def _nearest(cells: Iterable[EditorDocument], room: int, gap: str) -> list[str]:
    texts = []
    for cell in cells:
        if room > 0 and cell.text.strip() and not holds_private_key(cell.text):
            texts.append(gap[: len(gap) // 2].join(cell.text.replace("\r\n", "\n").rstrip().split("\n")))
            room -= len(cell.text)
    return texts
