"""Next edits for editors that cannot ask for them: a hint among the diagnostics, with quick fixes."""

from collections.abc import Callable

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_lsp.documents import EditorDocument, open_document, open_documents
from copilot_lsp.next_edits import NextEdits, Wish
from copilot_lsp.notices import NAME
from copilot_lsp.offers import Offer
from copilot_lsp.prefetch import DelayedTask
from copilot_lsp.protocol import DISMISS_COMMAND, wants_hints
from copilot_server.analysis.text import changed_span

_PAUSE_SECONDS = 0.3
_MAX_OTHER_DOCUMENTS = 8


class Hints:
    """The one hint that an editor shows. Any change takes it away, and the pause that follows may bring the next."""

    def __init__(self, server: LanguageServer, edits: NextEdits, shown: Callable[[Offer], types.Command]) -> None:
        self._server = server
        self._edits = edits
        self._shown = shown
        self._enabled = wants_hints(server.client_capabilities)
        self._pause = DelayedTask()
        self._hint: tuple[Offer, types.Command] | None = None

    def edited(self, old_text: str, document: EditorDocument) -> None:
        if self._enabled and old_text != document.text:
            self.clear()
            self._pause.schedule(_PAUSE_SECONDS, lambda: self._look_around(old_text, document))

    def opened(self, document: EditorDocument) -> None:
        if self._enabled and not self._hint:
            self._pause.schedule(_PAUSE_SECONDS, lambda: self._look_in([document]))

    def closed(self, document: EditorDocument) -> None:
        if self._hint and self._hint[0].document.uri == document.uri:
            self.clear()

    def stop(self) -> None:
        """Ends hints for good, since the editor has shown that it asks by itself."""
        self._enabled = False
        self.clear()

    def clear(self) -> None:
        self._pause.cancel()
        if self._hint:
            self._publish(self._hint[0].document, [])
            self._hint = None

    async def actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        document, kind = open_document(self._server.workspace, params.text_document.uri), types.CodeActionKind.QuickFix
        if not (self._hint and document and self._hint[0].document == document):
            return []
        offer, accepted = shown = self._hint
        if not await self._edits.stands(offer):
            if self._hint is shown:
                self.clear()
            return []
        hint = _diagnostic(offer)
        is_here = params.range.start.line <= hint.range.end.line and hint.range.start.line <= params.range.end.line
        if not is_here or (params.context.only and kind not in params.context.only):
            return []
        apply = types.CodeAction(hint.message, kind, [hint], is_preferred=True, command=accepted)
        apply.edit = self._workspace_edit(document, offer.whole_lines())
        dismiss = types.Command(title="Dismiss", command=DISMISS_COMMAND, arguments=[document.uri])
        actions = [apply, types.CodeAction("Dismiss this next edit", kind, [hint], command=dismiss)]
        if offer.edit.is_certain and len((whole := await self._edits.all_certain(document) or offer).parts) > 1:
            edit = self._workspace_edit(document, whole.whole_lines())
            actions.append(types.CodeAction(f"Apply all {len(whole.parts)} certain next edits", kind, edit=edit))
        return actions

    async def _look_around(self, old_text: str, document: EditorDocument) -> None:
        """Shows an offer here, or else in another open file, since these editors do not say which is in view."""
        if offer := await self._edits.find(document, Wish(changed_span(old_text, document.text)[2])):
            self._show(offer)
        else:
            others = [each for each in reversed(open_documents(self._server.workspace)) if each.uri != document.uri]
            await self._look_in(others[:_MAX_OTHER_DOCUMENTS])

    async def _look_in(self, documents: list[EditorDocument]) -> None:
        for document in documents:
            if offer := await self._edits.find(document, Wish(0, model=False)):
                self._show(offer)
                return

    def _show(self, offer: Offer) -> None:
        self._hint = offer, self._shown(offer)
        self._publish(offer.document, [_diagnostic(offer)])

    def _publish(self, document: EditorDocument, hints: list[types.Diagnostic]) -> None:
        """Sends hints with their version, so that an editor drops late ones. Taking them away holds for any version."""
        version = document.version if hints else None
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(document.uri, hints, version))

    def _workspace_edit(self, document: EditorDocument, edit: types.TextEdit) -> types.WorkspaceEdit:
        """Returns the edit with a version if the editor can check one, so that it refuses a stale edit."""
        workspace = self._server.client_capabilities.workspace
        if workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes:
            name = types.OptionalVersionedTextDocumentIdentifier(document.uri, document.version)
            return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(name, [edit])])
        return types.WorkspaceEdit(changes={document.uri: [edit]})


def _diagnostic(offer: Offer) -> types.Diagnostic:
    return types.Diagnostic(offer.place, f"Next edit: {offer.summary}", types.DiagnosticSeverity.Hint, source=NAME)
