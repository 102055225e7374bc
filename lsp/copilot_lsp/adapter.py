"""Turns an editor's requests into the items that answer them."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_lsp.address import Address
from copilot_lsp.choices import Choice
from copilot_lsp.completions import Completions
from copilot_lsp.connection import Connection
from copilot_lsp.counts import Counts
from copilot_lsp.cursor import Cursor
from copilot_lsp.documents import EditorDocument, folders_of, open_document
from copilot_lsp.explain import describe
from copilot_lsp.hints import Hints
from copilot_lsp.items import inline_item, menu_item, text_edits
from copilot_lsp.next_edits import NextEdits, Wish
from copilot_lsp.notices import Notices, Status
from copilot_lsp.offers import Offer
from copilot_lsp.options import Options, mentions_options
from copilot_lsp.privacy import Policy
from copilot_lsp.protocol import MEMBERS, InlineEditContext, InlineEditParams, declares
from copilot_server.analysis.files.own_files import OwnFiles


class Adapter:
    def __init__(self, server: LanguageServer, remote: Address | None, given: types.InitializeParams) -> None:
        self._workspace = server.workspace
        self._notices = Notices(server)
        self._connection = Connection(remote, self._notices, given.client_info)
        ask = partial(server.protocol.send_request_async, MEMBERS) if declares(given.capabilities, "members") else None
        self._completions = Completions(self._workspace, self._connection, self._notices, ask)
        self.counts = Counts(self._connection.report)
        self.edits = NextEdits(server, self._connection, self._completions.projects, self._notices)
        self.hints = Hints(server, self.edits, self._offer_shown)
        self._has_details = declares(given.capabilities, "editDetails")
        self._crosses_files = declares(given.capabilities, "editsInOtherDocuments")
        self._is_neovim = given.client_info is not None and given.client_info.name == "Neovim"
        self._offered: tuple[Cursor, Sequence[Choice]] = (Cursor("", ""), ())
        self._offered_in: tuple[str, str] | None = None  # a URI and its session
        self._rest: tuple[Cursor, Sequence[Choice]] = (Cursor("", ""), ())  # at the cursor after the sure start
        self._own_files = OwnFiles()
        warn = partial(self._notices.say, kind=types.MessageType.Warning)
        self._warn_once = partial(asyncio.get_running_loop().call_soon_threadsafe, cache(warn))
        self._last_place: types.TextDocumentPositionParams | None = None
        self._options = Options()
        self._apply(given.initialization_options)
        if self._options.enabled:
            self._connection.connect()

    async def inline(self, params: types.InlineCompletionParams) -> list[types.InlineCompletionItem]:
        if (document := self._asked_about(params.text_document, params.position)) is None:
            return []
        cursor, can_replace = document.cursor_at(params.position), self._options.replace_closers
        followed = _followed(params, document, cursor)
        if followed:
            cursor = Cursor(document.cursor_at(followed.range.start).prefix + followed.text, cursor.suffix)
            can_replace = False
        explicit = params.context.trigger_kind == types.InlineCompletionTriggerKind.Invoked
        # Asking by key while a suggestion shows means "give me another".
        then, offered = self._offered if explicit else (cursor, ())
        kept = _left_of(offered, then, cursor, can_replace)
        start, rest = self._rest if self._is_offered_in(document) and not explicit else (cursor, ())
        found: list[Choice] = []
        if not (rest and start == cursor):
            found = await self._completions.ask(
                document, cursor, explicit=explicit, can_replace=can_replace, others=bool(kept)
            )
        if not self._is_offered_in(document):
            kept, self._rest = [], (cursor, ())
        elif not found:  # the rest stays while the user types along it, unless the model gets sure of something
            found = _left_of(rest, start, cursor, can_replace)
        line = Cursor("", cursor.line_after)  # two choices can differ only there
        choices = list({choice.applied_at(line): choice for choice in _fitting([*kept, *found], cursor)}.values())
        # Neovim would show a late one in the wrong place; a new request follows anyway.
        if not choices or self._open(document.uri) != document:
            return []
        self._offered, self._offered_in = (cursor, choices), self._place_of(document)
        edits = text_edits(choices, cursor, document.encoding)
        if followed:
            edits = [types.TextEdit(followed.range, followed.text + choice.text) for choice in choices]
        command = self._shown(document, cursor, choices)
        return [inline_item(edit, command) for edit in edits]

    async def rest(self, params: types.TextDocumentPositionParams) -> list[types.TextEdit]:
        """Returns the unsure rest of the line whose sure start shows, as at most one edit from the end of its range."""
        document, (then, offered) = self._open(params.text_document.uri), self._offered
        if not (document and self._options.unsure_rest and self._is_offered_in(document)):
            return []
        cursor = document.cursor_at(params.position)
        shown = _left_of(offered, then, cursor, self._options.replace_closers)
        if len(shown) != 1 or not shown[0].has_rest:
            return []
        start = shown[0].cursor_after(cursor)
        if start != self._rest[0] or not self._rest[1]:
            found = _fitting(await self._completions.ask_rest(document, start), start)[:1]
            if self._open(document.uri) != document or not self._is_offered_in(document):
                return []
            self._rest = start, found
        replaced = Cursor(cursor.prefix + cursor.suffix[: shown[0].replaces], start.suffix)
        return text_edits(self._rest[1], replaced, document.encoding)

    async def menu(self, params: types.CompletionParams) -> list[types.CompletionItem]:
        if (document := self._asked_about(params.text_document, params.position)) is None:
            return []
        cursor = document.cursor_at(params.position)
        # Menus report typing as "invoked" too, but typing never opens one on a blank line.
        invoked = params.context is None or params.context.trigger_kind == types.CompletionTriggerKind.Invoked
        explicit = invoked and not cursor.line_before.strip()
        found = await self._completions.ask(
            document, cursor, explicit=explicit, can_replace=self._options.replace_closers
        )
        # Helix accepts an item by first undoing what was typed since it asked, so the item must put that back.
        now = self._open(document.uri)
        choices = [choice for choice in _fitting(found, cursor) if now and choice.is_typed_along_in(cursor, now.text)]
        if not choices:
            return []
        command, edits = self._shown(document, cursor, choices), text_edits(choices, cursor, document.encoding)
        return [menu_item(edit, command, cursor, document.language) for edit in edits]

    async def inline_edits(self, params: InlineEditParams) -> list[dict[str, object]]:
        """Returns at most one edit, since some clients apply all and others only the first."""
        self.hints.stop()
        uri, version = params.text_document.uri, params.text_document.version
        if (document := self._open(uri)) is None or version not in (None, document.version):
            return []
        context = params.context or InlineEditContext()
        wish = Wish(
            len(document.cursor_at(params.position).prefix),
            holes=self._has_details,
            details=self._has_details,
            other_documents=self._crosses_files,
            is_invoked=context.trigger_kind == types.InlineCompletionTriggerKind.Invoked,
            all_certain=context.all_certain,
        )
        if (offer := await self.edits.find(document, wish)) is None:
            return []
        # Neovim's buffers hold no CR, so its plug-ins would draw one as a part of the change.
        edit, line_end = offer.whole_lines(), "\n" if self._is_neovim else "\r\n"
        name = {"uri": offer.document.uri, "version": offer.document.version}
        item = {"text": edit.new_text.replace("\r\n", line_end), "range": edit.range, "textDocument": name}
        command = {} if offer.is_visit else {"command": self._offer_shown(offer)}
        return [item | command | (offer.details(line_end) if self._has_details else {})]

    async def recall(self, uri: str) -> bool:
        """Takes back the latest dismissal, and returns whether there was one."""
        if (document := self._open(uri)) is None or not await self.edits.recall(document):
            return False
        self.hints.opened(document)
        return True

    def dismiss(self, uri: str) -> None:
        if document := self._open(uri):
            self.edits.dismiss(document)
            self.hints.clear()

    def opened(self, uri: str) -> None:
        if document := self._open(uri):
            self._completions.opened(document)
            self.hints.opened(document)

    def cursor_rests(self, uri: str, position: types.Position) -> None:
        if document := self._open(uri):
            self._completions.cursor_rests(document, document.cursor_at(position))

    @contextmanager
    def editing(self, uri: str) -> Iterator[None]:
        """Surrounds a change to a document. Whether that is allowed is judged later, off the keystroke's path."""
        before = self._open(uri)
        yield
        if before and (after := self._open(uri)):
            self.counts.changed(after.uri, before.text, after.text)
            for listener in (self._completions, self.edits, self.hints):
                listener.edited(before.text, after)

    def closing(self, uri: str) -> None:
        if document := self._open(uri):
            for listener in (self._completions, self.edits, self.hints):
                listener.closed(document)

    def configure(self, settings: object) -> None:
        if mentions_options(settings):
            was_enabled = self._options.enabled
            self._apply(settings)
            if self._options.enabled and not was_enabled:
                self._connection.connect()

    def apply_policy(self) -> None:
        """Makes the policy anew, after a change to the options or to the workspace's folders."""
        policy = Policy(self._options, folders_of(self._workspace), self._warn_once, self._own_files)
        self._offered = self._rest = Cursor("", ""), ()
        self._completions.configure(policy)
        self.edits.configure(policy)
        self.hints.clear()

    def toggle(self) -> Status:
        self.configure({"enabled": not self._options.enabled})
        self._notices.say(f"suggestions are {'on' if self._options.enabled else 'off'}")
        return self._notices.status

    async def show_status(self) -> Status:
        if self._options.enabled:
            await self._connection.refresh(timeout=1)
        self._notices.say(self._notices.status["detail"])
        return self._notices.status

    async def restart(self) -> Status:
        if await self._connection.restart():
            self._notices.say(self._notices.status["detail"])
        return self._notices.status

    async def explain(self, place: types.TextDocumentPositionParams | None) -> dict[str, str]:
        """Returns why something or nothing shows. With no place, it is about the last request, and is also said."""
        at = place or self._last_place
        if at is None:
            message = "the editor has not asked for a suggestion yet"
        elif (document := self._open(at.text_document.uri)) is None:
            message = "the editor has not opened this file with copilot-lsp"
        elif not (message := self.edits.explanation(document)):
            answer = await self._completions.explain(document, document.cursor_at(at.position))
            message = describe(answer) if answer else self._notices.status["detail"]
            message = ". ".join(filter(None, (message, await self.edits.silence(document))))
        if place is None:
            self._notices.say(message)
        return {"message": message}

    def _apply(self, given: object) -> None:
        self._options, problems = self._options.updated(given)
        self.apply_policy()
        self._notices.switched(self._options.enabled)
        if problems:
            self._notices.say("; ".join(problems), types.MessageType.Warning)

    def _open(self, uri: str) -> EditorDocument | None:
        return open_document(self._workspace, uri)

    def _asked_about(self, name: types.TextDocumentIdentifier, position: types.Position) -> EditorDocument | None:
        self._last_place = types.TextDocumentPositionParams(name, position)
        return self._open(name.uri)

    def _place_of(self, document: EditorDocument) -> tuple[str, str]:
        return document.uri, self._completions.session_of(document)

    def _is_offered_in(self, document: EditorDocument) -> bool:
        return self._place_of(document) == self._offered_in

    def _shown(self, document: EditorDocument, cursor: Cursor, choices: Sequence[Choice]) -> types.Command:
        return self.counts.shown(document.uri, [choice.applied_at(cursor) for choice in choices])

    def _offer_shown(self, offer: Offer) -> types.Command:
        return self.counts.shown(offer.document.uri, [offer.outcome], is_next_edit=True)


def _followed(
    params: types.InlineCompletionParams, document: EditorDocument, cursor: Cursor
) -> types.SelectedCompletionInfo | None:
    """Returns the entry selected in VS Code's menu, since it then shows only ghost text that continues that."""
    selected = params.context.selected_completion_info
    if selected is None or selected.range.end != params.position:
        return None
    typed = cursor.prefix[len(document.cursor_at(selected.range.start).prefix) :]
    return selected if selected.text.startswith(typed) else None


def _left_of(choices: Sequence[Choice], then: Cursor, now: Cursor, can_replace: bool) -> list[Choice]:
    return list(filter(None, (choice.rest(then, now, can_replace) for choice in choices)))


def _fitting(choices: Sequence[Choice], cursor: Cursor) -> list[Choice]:
    """Returns the choices that change something and end on the cursor's line, whatever the server says."""
    after = cursor.line_after
    return [choice for choice in choices if choice.replaces <= len(after) and choice.text != after[: choice.replaces]]
