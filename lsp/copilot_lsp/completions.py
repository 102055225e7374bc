"""The completion requests that go to the server: those that the editor asked for, and those sent ahead of it."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pygls.workspace import Workspace

from copilot_lsp.choices import Choice
from copilot_lsp.client import Answer
from copilot_lsp.connection import Connection
from copilot_lsp.cursor import PREFIX_CHARACTERS, Cursor
from copilot_lsp.debounce import Debouncer
from copilot_lsp.documents import EditorDocument, open_documents
from copilot_lsp.members import Ask
from copilot_lsp.notebooks import among_cells
from copilot_lsp.notices import Notices
from copilot_lsp.prefetch import AFTER_EDIT_SECONDS, AFTER_OPEN_SECONDS, AFTER_TYPING_SECONDS, DelayedTask, cursor_after
from copilot_lsp.privacy import Policy
from copilot_lsp.snippets import Snippets

_OTHER_CHOICES = {"n": 3, "temperature": 0.8}
_NOTHING = Cursor("", "")


class Completions:
    """Asks the server for suggestions.

    No text leaves here without the policy's consent, which is asked afresh for each request.
    """

    def __init__(self, workspace: Workspace, connection: Connection, notices: Notices, ask: Ask | None = None) -> None:
        self._workspace = workspace
        self._connection = connection
        self._policy = Policy()
        self._latest = Debouncer[Answer]()
        self._resting = Debouncer[Answer]()
        self._explaining = Debouncer[Answer]()
        self._snippets = Snippets(notices, ask)
        self.projects = self._snippets.projects
        self._warming = DelayedTask()
        self._file_pass = DelayedTask()
        self._unread: tuple[EditorDocument, Cursor] | None = (
            None  # the file that the server has yet to compute, as it was
        )
        self._announced: dict[Path, EditorDocument] = {}  # of the open documents, those that the server has seen
        self._sessions: dict[Path, str] = {}  # by project, since the server keeps a session's prompts by a file's label
        self._last_cursor: Cursor | None = None
        self._last_line: tuple[Path, int] | None = None

    def configure(self, policy: Policy) -> None:
        self._policy = policy
        with_snippets = [each for each in self._announced.values() if self._snippets.sent_with(each)]
        self._snippets.configure(policy, open_documents(self._workspace))
        for document in with_snippets:
            if not self._snippets.sent_with(document):
                self._connection.tell_later(self._withdrawal(document))
        # Each may be about to send what is no longer allowed.
        self._warming.cancel()
        self._file_pass.cancel()
        self._latest.drop()
        self._resting.drop()
        self._explaining.drop()

    async def ask(
        self, document: EditorDocument, cursor: Cursor, *, explicit: bool, can_replace: bool, others: bool = False
    ) -> list[Choice]:
        """Returns the choices, best first, or nothing as soon as a newer request takes this one's place."""
        self._warming.cancel()
        self._resting.drop()
        fields = {"explicit": explicit, "replace": can_replace or None, **(_OTHER_CHOICES if others else {})}
        answer = await self._latest.run(lambda: self._send(document, cursor, fields))
        return answer.choices if answer else []

    async def ask_rest(self, document: EditorDocument, cursor: Cursor) -> list[Choice]:
        """Returns the unsure rest of the line, at the cursor that accepting its sure start will leave."""
        self._warming.cancel()  # which would end this request
        answer = await self._resting.run(lambda: self._send(document, cursor, {"rest": True}))
        return answer.choices if answer else []

    async def explain(self, document: EditorDocument, cursor: Cursor) -> Answer | None:
        """Returns what typing gets here, and why.

        The request has no session, so a key which follows does not end it.
        """
        fields = {"explain": True, "session": None}
        return await self._explaining.run(lambda: self._send(document, cursor, fields))

    def session_of(self, document: EditorDocument) -> str:
        """Returns the document's session. A new one begins once something that was sent is no longer allowed."""
        root = document.in_project[0]
        if root not in self._sessions:
            self._sessions[root] = uuid.uuid4().hex
        return self._sessions[root]

    def opened(self, document: EditorDocument) -> None:
        self._snippets.opened(document)
        if document.is_file:
            self._unread = document, Cursor("", document.text)
            self._file_pass.schedule(AFTER_OPEN_SECONDS, self._send_file)

    def cursor_rests(self, document: EditorDocument, cursor: Cursor) -> None:
        if not self._move_to(document, cursor):
            return  # the server is already at work on this line
        if document.path in self._announced:
            self._warming.schedule(0, lambda: self._send_cursor(document, cursor))
        else:
            self._unread = document, cursor
            self._file_pass.schedule(0, self._send_file)

    def edited(self, old_text: str, document: EditorDocument) -> None:
        self._snippets.edited(document)
        self._warming.schedule(AFTER_EDIT_SECONDS, lambda: self._warm_edit(old_text, document))

    def closed(self, document: EditorDocument) -> None:
        self._warming.cancel()
        self._snippets.closed(document)
        if self._unread and self._unread[0].path == document.path:
            self._unread = None
            self._file_pass.cancel()
        if document.path in self._announced:
            del self._announced[document.path]
            self._connection.tell_later(self._news(document, _NOTHING, "closed"))

    def _move_to(self, document: EditorDocument, cursor: Cursor) -> bool:
        """Notes the cursor, and returns whether its line is a new one.

        The first place in a file is where its pass begins.
        """
        if self._unread and self._unread[0].path == document.path and not self._unread[1].prefix:
            self._unread = document, cursor
        last, self._last_line = self._last_line, (document.path, cursor.row)
        return last != self._last_line

    async def _send_file(self) -> None:
        """Has the server compute a file. After an interruption the same text goes again, and it carries on."""
        await self._connection.settle()
        if (unread := self._unread) and not (await self._policy.check(unread[0], asked=False)).refusal:
            await self._connection.complete(self._news(*unread, "opened"))
        self._unread = None

    async def _send_cursor(self, document: EditorDocument, cursor: Cursor) -> None:
        if not (await self._policy.check(document, asked=False)).refusal:
            with self._file_pass_paused():
                await self._connection.tell(self._news(document, cursor, "cursor"))

    async def _warm_edit(self, old_text: str, document: EditorDocument) -> None:
        """Sends the request that the editor is about to make, so that the server answers that from memory."""
        if cursor := cursor_after(old_text, document.text, self._last_cursor):
            await self._send(document, cursor, {"prefetch": True})

    async def _send(self, document: EditorDocument, cursor: Cursor, fields: Mapping[str, object]) -> Answer:
        options, asked = self._policy.options, not fields.get("prefetch")
        with self._file_pass_paused(), self._snippets.indexing_paused():
            checked = self._snippets.sent_with(document)
            verdict = await self._policy.check(document, asked, checked)
            if verdict.refusal:
                if asked and document.path in self._announced:
                    del self._announced[document.path]
                    self._connection.tell_later(self._withdrawal(document))
                return Answer(reasons=(verdict.refusal,))
            if not fields.get("rest"):
                self._last_cursor = cursor
            self._move_to(document, cursor)
            cursor = among_cells(self._workspace, document, cursor)
            is_real = len(cursor.prefix) + len(cursor.suffix) == len(document.text)
            members = await self._snippets.members(document, cursor, may_ask=asked and is_real)
            files = await self._snippets.files(document, cursor)
            if not verdict.barred and (unchecked := self._snippets.sent_with(document) - checked):
                verdict = await self._policy.check(document, asked, unchecked)
            if verdict.refusal:
                return Answer(reasons=(verdict.refusal,))
            if verdict.barred:
                self._snippets.start_again(document)
                await self._connection.tell(self._withdrawal(document))
                files = await self._snippets.files(document, cursor)
            self._connection.session = self.session_of(document)  # for the events and next edits that follow
            more = {
                "files": files or None,
                "members": members or None,
                "confidence": options.confidence,
                "max_tokens": options.max_tokens,
                "temperature": 0,
                "replace": options.replace_closers or None,
            }
            answer = await self._connection.complete(self._body(document, cursor.nearby(), more | dict(fields)))
            return await self._snippets.known_part(document, cursor, answer) if asked else answer

    def _withdrawal(self, document: EditorDocument) -> dict[str, object]:
        """Returns the news that has the server forget its answers here, and leaves the prompts that it holds behind."""
        news = self._news(document, _NOTHING, "closed")
        self._sessions.pop(document.in_project[0], None)
        return news

    @contextmanager
    def _file_pass_paused(self) -> Iterator[None]:
        self._file_pass.cancel()
        try:
            yield
        finally:
            if self._unread:
                self._file_pass.schedule(AFTER_TYPING_SECONDS, self._send_file)

    def _news(self, document: EditorDocument, cursor: Cursor, event: str) -> dict[str, object]:
        text = cursor.nearby(below=PREFIX_CHARACTERS if event == "opened" else 0)
        return self._body(document, text, {"document": event})

    def _body(self, document: EditorDocument, text: tuple[str, str], fields: Mapping[str, object]) -> dict[str, object]:
        if fields.get("document") != "closed":
            self._announced[document.path] = replace(document, text="")
        labels = {"path": document.label or None, "language": document.language or None}
        body = {"prompt": text[0], "suffix": text[1], "session": self.session_of(document), **labels, **fields}
        return {name: each for name, each in body.items() if each is not None}
