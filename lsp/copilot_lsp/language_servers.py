"""The editor's other language servers, reached through an editor that passes on their errors and our questions."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_lsp.documents import EditorDocument, named_document, open_document
from copilot_lsp.edit_tracker import Question
from copilot_lsp.edit_worker import EditWorker
from copilot_lsp.offers import Offer, position_at, together
from copilot_lsp.project_view import name_of
from copilot_lsp.protocol import QUICK_FIXES, REFERENCES, ErrorsParams, QuickFixes, ReferencesResult, declares
from copilot_lsp.reports import offsets_of
from copilot_server.analysis.next_edit import NextEdit
from copilot_server.analysis.next_edit.changes import apart

_WAIT_SECONDS, _LATE_SECONDS = 1, 10
_MAX_QUESTIONS = 3  # for one offer
_MAX_LOCATIONS = 2000


class LanguageServers:
    """A relay to those servers. It asks nothing of an editor that does not declare `languageServers`."""

    def __init__(self, server: LanguageServer, worker: EditWorker) -> None:
        self._server = server
        self._worker = worker
        self.can_ask = declares(server.client_capabilities, "languageServers")
        self.has_errors = False  # the editor has reported one
        self.answers = 0  # to questions for references, so far; whoever saw a lower count must look again
        self._learning: dict[tuple[str, ...], asyncio.Task[None]] = {}  # by the key of each question
        self._due = 0.0  # until then, offers wait for the latest questions

    def report(self, params: ErrorsParams) -> None:
        document = named_document(self._server.workspace, params.uri)
        errors = [(each.range, each.message) for each in params.errors]
        self.has_errors |= bool(errors)
        self._worker.tell(document, lambda tracker, view: tracker.take_errors(view, errors, params.encoding))

    async def learn_references(self, document: EditorDocument) -> None:
        """Asks for the uses of changed definitions, unless they are known, and waits a little for the answers."""
        if not self.can_ask:
            return
        questions = await self._worker.ask(document, lambda tracker, view: tracker.questions(view)) or []
        self._learning = {key: task for key, task in self._learning.items() if not task.done()}
        new = [each for each in questions if each.key not in self._learning][: _MAX_QUESTIONS - len(self._learning)]
        if new:
            self._learning |= {each.key: asyncio.create_task(self._learn(each)) for each in new}
            self._due = time.monotonic() + _WAIT_SECONDS
        await self._wait(self._due - time.monotonic(), asyncio.ALL_COMPLETED)

    async def learn_late(self) -> None:
        """Waits for one of the answers that were too slow."""
        await self._wait(_LATE_SECONDS, asyncio.FIRST_COMPLETED)

    async def quick_fixes(self, errors: Sequence[Offer]) -> list[NextEdit]:
        """Returns the fixes that a language server prefers for the first few errors."""
        asked = errors[:_MAX_QUESTIONS] if self.can_ask else []
        params = [{"textDocument": {"uri": each.document.uri}, "range": each.place} for each in asked]
        replies = [self._request(QUICK_FIXES, each) for each in params]
        if replies:
            await asyncio.wait(replies, timeout=_WAIT_SECONDS)
        answers = zip(asked, map(_result, replies), strict=True)
        return [fix for error, answer in answers if answer for fix in _fixes(error, answer)]

    async def _wait(self, seconds: float, until: str) -> None:
        if seconds > 0 and (pending := [task for task in self._learning.values() if not task.done()]):
            await asyncio.wait(pending, timeout=seconds, return_when=until)

    async def _learn(self, question: Question) -> None:
        asked = question.document
        place = {
            "textDocument": {"uri": asked.uri},
            "position": position_at(asked.text, question.offset, asked.encoding),
        }
        await asyncio.wait([reply := self._request(REFERENCES, place)])
        self.answers += 1
        answer: ReferencesResult = _result(reply) or ReferencesResult([])
        if open_document(self._server.workspace, asked.uri) != asked:
            return
        found: dict[str, list[tuple[types.Range, str]]] = defaultdict(list)
        for location in answer.locations[:_MAX_LOCATIONS]:
            user = named_document(self._server.workspace, location.uri)
            if user.in_project[0] == asked.in_project[0]:
                found[name_of(user)].append((location.range, ""))
        self._worker.tell(asked, lambda tracker, view: tracker.take_references(view, question, found, answer.encoding))

    def _request(self, method: str, params: object) -> asyncio.Future[Any]:
        """Returns a future for the reply. It is never cancelled, since pygls fails on a reply that nobody awaits."""
        reply: asyncio.Future[Any] = self._server.protocol.send_request_async(method, params)
        reply.add_done_callback(_result)
        return reply


def _result(reply: asyncio.Future[Any]) -> Any:
    return reply.result() if reply.done() and not reply.cancelled() and not reply.exception() else None


def _fixes(error: Offer, answer: QuickFixes) -> list[NextEdit]:
    """Returns each fix as one guess. One that lies away from its error, as an import does, keeps the cursor."""
    document, found = error.document, []
    for fix in answer.fixes:
        line_end = "\r\n" if "\r\n" in document.text else "\n"
        texts = (each.new_text.replace("\r\n", "\n").replace("\n", line_end) for each in fix.edits)
        spans = (offsets_of(document.text, each.range, answer.encoding) for each in fix.edits)
        edits = sorted((NextEdit(*span, text) for span, text in zip(spans, texts, strict=True)), key=lambda e: e.start)
        if edits and apart(edits) == edits:
            is_away = apart([*edits, error.edit])[-1] is error.edit
            whole = together(document, edits).edit
            why = f"Your language server suggests it: {fix.title}."
            found.append(replace(whole, rule=why, is_guess=True, kind="fix", why=why, keeps_cursor=is_away))
    return found
