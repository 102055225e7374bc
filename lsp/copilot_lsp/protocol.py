"""The messages that are not in the specification, and the places where pygls needs correcting."""

from collections.abc import Generator
from typing import Any, Literal

import attrs
from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol, default_converter, lsp_method
from pygls.protocol.json_rpc import RPCMessage, RPCRequest

INLINE_EDIT = "textDocument/copilotInlineEdit"
CURSOR = "$/copilot-server/cursor"
REST = "$/copilot-server/rest"
DISMISS = "$/copilot-server/dismiss"
ERRORS = "$/copilot-server/errors"
REFERENCES = "$/copilot-server/references"
MEMBERS = "$/copilot-server/members"
QUICK_FIXES = "$/copilot-server/quickFixes"
ACCEPTED = "copilot-server.accepted"
DISMISS_COMMAND = "copilot-server.dismiss"  # the same, for a quick fix to run

# After null or an error, Neovim leaves the old suggestion on screen, and copilot-lsp.nvim raises an error of its own.
_NOTHING: dict[str, object] = {
    types.TEXT_DOCUMENT_INLINE_COMPLETION: types.InlineCompletionList([]),
    types.TEXT_DOCUMENT_COMPLETION: types.CompletionList(is_incomplete=False, items=[]),
    INLINE_EDIT: {"edits": []},
    REST: [],
}


Encoding = Literal["utf-8", "utf-16", "utf-32"]  # in whose units another language server counts columns


@attrs.define
class InlineEditContext:
    trigger_kind: int = types.InlineCompletionTriggerKind.Automatic
    all_certain: bool = False


@attrs.define
class InlineEditParams:
    text_document: types.OptionalVersionedTextDocumentIdentifier
    position: types.Position
    context: InlineEditContext | None = None


@attrs.define
class ReportedError:
    range: types.Range
    message: str


@attrs.define
class ErrorsParams:
    uri: str
    errors: list[ReportedError]
    encoding: Encoding = "utf-16"


@attrs.define
class ReferencesResult:
    locations: list[types.Location]
    encoding: Encoding = "utf-16"


@attrs.define
class MembersResult:
    names: list[str]
    definition: types.Location | None = None


@attrs.define
class QuickFix:
    title: str
    edits: list[types.TextEdit]


@attrs.define
class QuickFixes:
    fixes: list[QuickFix]
    encoding: Encoding = "utf-16"


@attrs.define
class DismissParams:
    text_document: types.TextDocumentIdentifier


def _message(**fields: object) -> type:
    typed = {name: attrs.field(type=kind) for name, kind in {"jsonrpc": str, **fields}.items()}  # type: ignore[call-overload]
    return attrs.make_class("Message", typed)


_OWN_MESSAGES = {
    INLINE_EDIT: _message(id=int | str, method=str, params=InlineEditParams),
    REST: _message(id=int | str, method=str, params=types.TextDocumentPositionParams),
    CURSOR: _message(method=str, params=types.TextDocumentPositionParams),
    DISMISS: _message(method=str, params=DismissParams),
    ERRORS: _message(method=str, params=ErrorsParams),
}
_OWN_RESULTS = {
    REFERENCES: _message(id=int | str, result=ReferencesResult | None),
    MEMBERS: _message(id=int | str, result=MembersResult | None),
    QUICK_FIXES: _message(id=int | str, result=QuickFixes | None),
}


class Protocol(LanguageServerProtocol):
    """Answers every request. pygls is silent about one that it cannot parse, or that comes after `shutdown`."""

    def get_message_type(self, method: str) -> type[Any] | None:  # type: ignore[override]
        return _OWN_MESSAGES.get(method) or super().get_message_type(method)

    def get_result_type(self, method: str) -> type[Any] | None:  # type: ignore[override]
        return _OWN_RESULTS.get(method) or super().get_result_type(method)

    def structure_message(self, data: dict[str, Any]) -> Any:
        if "jsonrpc" in data and data.get("method") == types.INITIALIZE:
            _mend_capabilities(data)
        try:
            return super().structure_message(data)
        except JsonRpcException:
            if "id" in data and isinstance(method := data.get("method"), str):
                error = None if method in _NOTHING else JsonRpcInvalidParams().to_response_error()
                self._send_response(data["id"], _NOTHING.get(method), error)
            raise

    def handle_message(self, message: RPCMessage) -> None:
        if self._shutdown and isinstance(message, RPCRequest):
            self._send_response(message.id, error=JsonRpcInvalidRequest().to_response_error())
        else:
            super().handle_message(message)

    @lsp_method(types.SHUTDOWN)
    def lsp_shutdown(self, *args: object) -> Generator[Any, Any, None]:
        """Cancels the open requests first. pygls does so while it goes through them, which fails for a command."""
        for name, future in list(self._request_futures.items()):
            if name != self.msg_id:
                future.cancel()
        yield from super().lsp_shutdown(*args)


def declares(client: types.ClientCapabilities, experimental: str) -> bool:
    return isinstance(client.experimental, dict) and bool(client.experimental.get(experimental))


def wants_menu(client: types.ClientCapabilities) -> bool:
    """Returns whether suggestions go in the menu. A client with ghost text would show each twice."""
    return client.text_document is None or client.text_document.inline_completion is None


def wants_hints(client: types.ClientCapabilities) -> bool:
    """Returns whether next edits go out as diagnostics, since the client does not say that it asks for them."""
    if declares(client, "copilotInlineEdit"):
        return False
    return wants_menu(client) or bool(client.text_document and client.text_document.code_action)


def converter() -> Converter:
    made: Converter = default_converter()  # type: ignore[no-untyped-call]
    # vscode-languageclient 9 sends 0 for "invoked".
    kind = types.InlineCompletionTriggerKind
    made.register_structure_hook(kind, lambda value, _: kind(value or kind.Invoked))
    return made


def _mend_capabilities(initialize: dict[str, Any]) -> None:
    """Takes a capability that is named at all as declared. Lisp and Lua write an empty table as null or a list."""
    match initialize:
        case {"params": {"capabilities": {"textDocument": {"inlineCompletion": None | [] | True} as abilities}}}:
            abilities["inlineCompletion"] = {}
        case {"params": {"capabilities": {"textDocument": {"inlineCompletion": False} as abilities}}}:
            del abilities["inlineCompletion"]
