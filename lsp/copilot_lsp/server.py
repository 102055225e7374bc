"""The LSP methods and commands."""

import sys
import traceback
from collections.abc import Awaitable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import unquote

from cattrs import BaseValidationError
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcMethodNotFound
from pygls.lsp.server import LanguageServer
from pygls.protocol import lsp_method

from copilot_lsp.address import Address
from copilot_lsp.cursor import with_change
from copilot_lsp.notices import Status
from copilot_lsp.protocol import (
    ACCEPTED,
    CURSOR,
    DISMISS,
    DISMISS_COMMAND,
    ERRORS,
    INLINE_EDIT,
    REST,
    DismissParams,
    ErrorsParams,
    InlineEditParams,
    Protocol,
    converter,
    wants_hints,
    wants_menu,
)
from copilot_server import __version__
from copilot_server.importing import lasting_imports

if TYPE_CHECKING:
    from copilot_lsp.adapter import Adapter

T = TypeVar("T")

# A menu opens by itself only inside a word; these are the other places where a suggestion is likely.
_TRIGGER_CHARACTERS = [" ", ".", "(", "["]
_ALL_NOTEBOOKS = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook(notebook="*")])


class _DocumentSync(Protocol):
    """The handlers that keep documents in step. pygls's own are generators, and it leaks a future for each call."""

    @lsp_method(types.TEXT_DOCUMENT_DID_OPEN)
    def lsp_text_document__did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        self.workspace.put_text_document(params.text_document)
        self._adapter().opened(params.text_document.uri)

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        self._change(params.text_document, params.content_changes)

    @lsp_method(types.TEXT_DOCUMENT_DID_CLOSE)
    def lsp_text_document__did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        self._adapter().closing(params.text_document.uri)
        self.workspace.remove_text_document(params.text_document.uri)

    @lsp_method(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def lsp_notebook_document__did_open(self, params: types.DidOpenNotebookDocumentParams) -> None:
        self.workspace.put_notebook_document(params)
        for cell in params.cell_text_documents:
            self._adapter().opened(cell.uri)

    @lsp_method(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def lsp_notebook_document__did_change(self, params: types.DidChangeNotebookDocumentParams) -> None:
        cells = params.change.cells or types.NotebookDocumentCellChanges()
        texts, cells.text_content = cells.text_content, None
        for closed in (cells.structure and cells.structure.did_close) or ():
            self._adapter().closing(closed.uri)
        self.workspace.update_notebook_document(params)
        for opened in (cells.structure and cells.structure.did_open) or ():
            self._adapter().opened(opened.uri)
        for text in texts or ():
            self._change(text.document, text.changes)

    @lsp_method(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def lsp_notebook_document__did_close(self, params: types.DidCloseNotebookDocumentParams) -> None:
        for cell in params.cell_text_documents:
            self._adapter().closing(cell.uri)
        self.workspace.remove_notebook_document(params)

    def _change(
        self, name: types.VersionedTextDocumentIdentifier, changes: Sequence[types.TextDocumentContentChangeEvent]
    ) -> None:
        """Applies changes. Cells change by ranges in any case, and pygls miscounts lines below a form feed."""
        encoding = self.workspace.position_encoding or "utf-16"
        with self._adapter().editing(name.uri):
            for change in changes:
                text = change.text
                if isinstance(change, types.TextDocumentContentChangePartial):
                    text = with_change(self.workspace.text_documents[unquote(name.uri)].source, change, encoding)
                self.workspace.update_text_document(name, types.TextDocumentContentChangeWholeDocument(text))

    def _adapter(self) -> "Adapter":
        return cast("Server", self._server).adapter


class Server(LanguageServer):
    initialize_params: types.InitializeParams

    def __init__(self, remote: Address | None) -> None:
        sync = types.TextDocumentSyncKind.Full
        super().__init__(
            "copilot-lsp", __version__, sync, _ALL_NOTEBOOKS, protocol_cls=_DocumentSync, converter_factory=converter
        )
        self._remote = remote

    @cached_property
    def adapter(self) -> "Adapter":
        """Returns the adapter, made on first use so that `initialize` does not wait for aiohttp and pydantic to
        load.
        """
        with lasting_imports():
            from copilot_lsp.adapter import Adapter

        return Adapter(self, self._remote, self.initialize_params)

    def report_server_error(self, error: Exception, source: object) -> None:
        """Writes a fault to the editor's log, without the exception's text, which may quote the user's code."""
        if not isinstance(error, JsonRpcMethodNotFound | JsonRpcInvalidParams):
            cause = sys.exception() or error  # pygls passes a wrapper that has no traceback
            places = "".join(traceback.format_tb(cause.__traceback__))
            print(f"copilot-lsp: {type(cause).__name__}\n{places}", file=sys.stderr, flush=True)

    async def or_nothing(self, items: Awaitable[list[T]]) -> list[T]:
        """Returns the items, or an empty list after a fault of the adapter's own, which goes to the log."""
        try:
            return await items
        except Exception as error:
            self.report_server_error(error, None)
            return []


def create_server(remote: Address | None) -> Server:
    server = Server(remote)
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.INITIALIZED)(_initialized)
    server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)(_did_change_configuration)
    server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)(_did_change_folders)
    # Without an options object, pygls does not advertise the method.
    server.feature(types.TEXT_DOCUMENT_INLINE_COMPLETION, types.InlineCompletionOptions())(_inline_completion)
    server.feature(REST)(_rest)
    server.feature(INLINE_EDIT)(_inline_edit)
    server.feature(DISMISS)(_dismiss)
    server.feature(ERRORS)(_errors)
    server.feature(CURSOR)(_cursor_rests)
    server.command("copilot-server.toggle")(_toggle)
    server.command("copilot-server.status")(_status)
    server.command("copilot-server.restart")(_restart)
    server.command("copilot-server.explain")(_explain)
    server.command(DISMISS_COMMAND)(_dismiss_in)
    server.command("copilot-server.recall")(_recall)
    server.command(ACCEPTED)(_accepted)
    return server


def _initialize(server: Server, params: types.InitializeParams) -> None:
    server.initialize_params = params
    if wants_hints(params.capabilities):
        kinds = types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix])
        server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(_code_action)
    if wants_menu(params.capabilities):
        options = types.CompletionOptions(trigger_characters=_TRIGGER_CHARACTERS)
        server.feature(types.TEXT_DOCUMENT_COMPLETION, options)(_completion)


def _initialized(server: Server, params: types.InitializedParams) -> None:
    _ = server.adapter  # starts loading the model before the first key


def _did_change_configuration(server: Server, params: types.DidChangeConfigurationParams) -> None:
    server.adapter.configure(params.settings)


def _did_change_folders(server: Server, params: types.DidChangeWorkspaceFoldersParams) -> None:
    server.adapter.apply_policy()


def _cursor_rests(server: Server, params: types.TextDocumentPositionParams) -> None:
    server.adapter.cursor_rests(params.text_document.uri, params.position)


async def _inline_completion(server: Server, params: types.InlineCompletionParams) -> types.InlineCompletionList:
    return types.InlineCompletionList(await server.or_nothing(server.adapter.inline(params)))


async def _rest(server: Server, params: types.TextDocumentPositionParams) -> list[types.TextEdit]:
    return await server.or_nothing(server.adapter.rest(params))


async def _completion(server: Server, params: types.CompletionParams) -> types.CompletionList:
    # Complete, so that the menu keeps the item while the user types along it.
    return types.CompletionList(is_incomplete=False, items=await server.or_nothing(server.adapter.menu(params)))


async def _inline_edit(server: Server, params: InlineEditParams) -> dict[str, object]:
    return {"edits": await server.or_nothing(server.adapter.inline_edits(params))}


async def _code_action(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    return await server.adapter.hints.actions(params)


def _dismiss(server: Server, params: DismissParams) -> None:
    server.adapter.dismiss(params.text_document.uri)


def _dismiss_in(server: Server, *uris: object) -> None:
    for uri in uris:
        server.adapter.dismiss(str(uri))


async def _recall(server: Server, *uris: object) -> bool:
    return any([await server.adapter.recall(str(uri)) for uri in uris])


def _errors(server: Server, params: ErrorsParams) -> None:
    server.adapter.edits.report(params)


def _toggle(server: Server, *_: object) -> Status:
    return server.adapter.toggle()


async def _status(server: Server, *_: object) -> Status:
    return await server.adapter.show_status()


async def _restart(server: Server, *_: object) -> Status:
    return await server.adapter.restart()


async def _explain(server: Server, *arguments: Any) -> dict[str, str]:
    try:
        place = (
            server.protocol.fm.converter.structure(arguments[0], types.TextDocumentPositionParams)
            if arguments
            else None
        )
    except BaseValidationError:
        raise JsonRpcInvalidParams("copilot-server.explain takes {textDocument, position}") from None
    return await server.adapter.explain(place)


def _accepted(server: Server, *names: object) -> None:
    for name in names:
        server.adapter.counts.accepted(str(name))
