"""Next edits: from the rules, which need no server, and else from the server's edit model if it has one."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from pygls.workspace import Workspace

from copilot_lsp.connection import Connection
from copilot_lsp.debounce import Debouncer
from copilot_lsp.documents import Document, open_document, open_documents
from copilot_lsp.edit_tracker import EditTracker, Step
from copilot_lsp.notices import Notices
from copilot_lsp.offers import Offer
from copilot_lsp.privacy import Policy
from copilot_server.analysis.next_edit import NextEdit
from copilot_server.analysis.retrieval.thread import IndexThread
from copilot_server.analysis.text import changed_span

T = TypeVar("T")

_MAX_WAITING_STEPS = 16  # each holds two whole texts
_PAUSE_SECONDS = 1  # after a key, until a name that may be unfinished is taken as it is


class NextEdits:
    """A key only leaves a note here. The history hears of it, on a thread of its own, once an edit is asked for."""

    def __init__(self, workspace: Workspace, connection: Connection, notices: Notices) -> None:
        self._workspace = workspace
        self._connection = connection
        self._notices = notices
        self._worker = IndexThread()
        self._policy = Policy()
        self._tracker = EditTracker(self._policy)
        self._latest = Debouncer[Offer | None]()
        self._steps: list[Step] = []
        self._typing_line: int | None = None  # where the line starts that the last step stayed in
        self._edited_at = 0.0
        self._offers: dict[str, Offer] = {}  # by URI, for as long as that document stays as it is

    @property
    def enabled(self) -> bool:
        return self._policy.options.enabled and self._policy.options.next_edit

    def configure(self, policy: Policy) -> None:
        if _scope(policy) != _scope(self._policy):
            self._policy, self._tracker = policy, EditTracker(policy)
            self._latest.drop()
            self._steps.clear()
            self._offers.clear()

    def edited(self, old_text: str, document: Document) -> None:
        if not self.enabled or old_text == document.text:
            return
        self._latest.drop()
        self._edited_at = time.monotonic()
        offer = self._offers.pop(document.uri, None)
        step = Step(old_text, document, is_accept=offer is not None and offer.outcome == document.text)
        line = None if step.is_accept else _only_changed_line(old_text, document.text)
        last = self._steps[-1] if self._steps else None
        if last and last.document.uri == document.uri and line is not None and line == self._typing_line:
            self._steps[-1] = replace(last, document=document)
        else:
            self._steps.append(step)
        self._typing_line = line
        if len(self._steps) >= _MAX_WAITING_STEPS:
            self._catch_up()

    def closed(self, document: Document) -> None:
        """Its unsaved text must not live on in the history."""
        self._latest.drop()
        self._offers.pop(document.uri, None)
        self._call(lambda tracker: tracker.forget(document))

    def dismiss(self, document: Document) -> None:
        if offer := self._offers.pop(document.uri, None):
            self._call(lambda tracker: tracker.dismiss(offer.document, offer.edit))

    async def stands(self, offer: Offer) -> bool:
        """Returns whether an offer is still its document's, and the policy still allows it."""
        document, opened = offer.document, open_documents(self._workspace)
        is_allowed = await self._call(lambda tracker: tracker.may_still_offer(document, opened))
        is_current = (
            self._offers.get(document.uri) is offer and open_document(self._workspace, document.uri) == document
        )
        return bool(is_allowed) and is_current

    async def find(self, document: Document, cursor: int, ask_model: bool = True) -> Offer | None:
        """None too if the document has changed meanwhile, or a newer call has taken this one's place."""
        if not self.enabled:
            return None
        offer = await self._latest.run(lambda: self._look_up(document, cursor, ask_model))
        if offer is None or open_document(self._workspace, document.uri) != document:
            return None
        self._offers[document.uri] = offer
        return offer

    async def _look_up(self, document: Document, cursor: int, ask_model: bool) -> Offer | None:
        opened = open_documents(self._workspace)
        edit = await self._call(lambda tracker: tracker.predict(document, cursor, opened))
        if edit is None and ask_model and self._connection.has_edit_model:
            edit = await self._ask_model(document, cursor, opened)
        if edit is None:
            self._offers.pop(document.uri, None)
            return None
        if edit.needs_pause:
            await asyncio.sleep(self._edited_at + _PAUSE_SECONDS - time.monotonic())
        return Offer(document, edit)

    async def _ask_model(self, document: Document, cursor: int, opened: list[Document]) -> NextEdit | None:
        history = await self._call(lambda tracker: tracker.history_to_send(document, opened))
        if not history:
            return None
        labels = {name: each for name, each in (("path", document.label), ("language", document.language)) if each}
        body = {"text": document.text, "cursor": cursor, "history": history, "rules": False, **labels}
        edits = [NextEdit(each.start, each.end, each.text) for each in await self._connection.edits(body)]
        return await self._call(lambda tracker: tracker.first_allowed(document, edits))

    def _call(self, job: Callable[[EditTracker], T]) -> asyncio.Future[T | None]:
        self._catch_up()
        return self._submit(job)

    def _catch_up(self) -> None:
        steps, self._steps = self._steps, []
        if steps:
            self._submit(lambda tracker: tracker.record(steps))

    def _submit(self, job: Callable[[EditTracker], T]) -> asyncio.Future[T | None]:
        """A job that fails gives None. The log gets only the error's type, since its text may quote the user's code."""
        tracker, loop = self._tracker, asyncio.get_running_loop()

        def guarded() -> T | None:
            try:
                return job(tracker)
            except Exception as error:
                loop.call_soon_threadsafe(self._notices.log, f"no next edit here ({type(error).__name__})")
                return None

        return asyncio.wrap_future(self._worker.call(guarded))


def _scope(policy: Policy) -> object:
    return policy.scope, policy.options.next_edit, policy.options.project_context


def _only_changed_line(old: str, new: str) -> int | None:
    """Where it starts. None if the change spans lines."""
    start, old_end, new_end = changed_span(old, new)
    return None if "\n" in old[start:old_end] or "\n" in new[start:new_end] else new.rfind("\n", 0, start)
