"""Next edits, from the first source that has one: the rules, a quick fix, another file, a new error, an edit model."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from pygls.lsp.server import LanguageServer

from copilot_lsp.client import ServerEdit
from copilot_lsp.connection import Connection
from copilot_lsp.debounce import Debouncer
from copilot_lsp.documents import EditorDocument, open_document
from copilot_lsp.edit_tracker import EditTracker, TrackedChange
from copilot_lsp.edit_worker import EditWorker
from copilot_lsp.language_servers import LanguageServers
from copilot_lsp.notices import Notices
from copilot_lsp.offers import Offer
from copilot_lsp.privacy import Policy
from copilot_lsp.project_view import as_read
from copilot_lsp.projects import Projects
from copilot_lsp.protocol import ErrorsParams
from copilot_server.analysis.next_edit import NextEdit

_PAUSE_SECONDS = 1  # after a key, until a name that may be unfinished is taken as it is
_LONG_FILE_CHARS, _LONG_FILE_SECONDS = 150_000, 0.3  # parsing one holds up a key, so it waits for a gap between keys
_SETTLE_SECONDS = 0.7  # after a change, until a language server has withdrawn the errors that it fixed
_FIRST_SCAN_SECONDS = 1  # from its start; most projects are indexed by then
_FILL_SECONDS = 0.4  # for the model to write a hole, after which the user is taken there, where ghost text helps
_LAST_RESORT_SECONDS = 8  # the same, for an editor that cannot show a hole
_SCAN_SECONDS = 3  # before saying that no other file needs a change


@dataclass(frozen=True)
class Wish:
    """What an editor asks for, and what it can take."""

    cursor: int
    model: bool = True
    holes: bool = True  # edits that leave a part to be written
    details: bool = False  # it draws offers itself, and can go to a place where nothing changes
    other_documents: bool = False
    is_invoked: bool = False  # by a key, so the user has stopped typing
    all_certain: bool = False


class _Known(NamedTuple):
    """What the rules had to go on when they ran."""

    is_indexed: bool
    answers: int  # from language servers


class NextEdits:
    """The offers of an editor's documents: at most one for each, for as long as it stays as it is."""

    def __init__(self, server: LanguageServer, connection: Connection, projects: Projects, notices: Notices) -> None:
        self._workspace = server.workspace
        self._connection = connection
        self._notices = notices
        self._worker = EditWorker(server.workspace, projects, notices)
        self._servers = LanguageServers(server, self._worker)
        self._policy = Policy()
        self._latest = Debouncer[Offer | None]()
        self._edited_at = float("-inf")
        self._offers: dict[str, Offer] = {}  # by the URI of the document for which each was asked
        self._has_dismissed = False  # since the latest change
        self._together: Offer | None = None  # the latest offer of several edits, or one that is partly applied
        self._taken: NextEdit | None = None  # if that was the latest change
        self._refusal = ""  # why the latest look-up found nothing, which the user has been told

    @property
    def enabled(self) -> bool:
        return self._policy.options.enabled and self._policy.options.next_edit

    def configure(self, policy: Policy) -> None:
        if _scope(policy) != _scope(self._policy):
            self._policy, self._taken = policy, None
            self._worker.reset(policy)
            self._latest.drop()
            self._offers.clear()

    def edited(self, old_text: str, document: EditorDocument) -> None:
        if not self.enabled or old_text == document.text:
            return
        self._latest.drop()
        offers = filter(None, (self._together, *self._offers.values()))
        taken = next(
            (each for each in offers if each.document.uri == document.uri and each.leads_to(document.text)), None
        )
        self._taken = taken.edit if taken else None
        self._together = taken if taken and taken.outcome != document.text else None
        self._offers.pop(document.uri, None)
        if self._taken and self._taken.unfinished and not self._together:
            self._notices.say(self._taken.unfinished)
        self._edited_at, self._has_dismissed = time.monotonic(), False
        self._worker.note(TrackedChange(old_text, document, is_accept=self._taken is not None))

    def closed(self, document: EditorDocument) -> None:
        self._latest.drop()
        self._offers.pop(document.uri, None)
        self._taken, self._together, self._has_dismissed = None, None, False
        self._worker.tell(document, lambda tracker, view: tracker.closed(view, document))

    def report(self, errors: ErrorsParams) -> None:
        if self.enabled:
            self._servers.report(errors)

    def dismiss(self, document: EditorDocument) -> None:
        if (offer := self._offers.pop(document.uri, None)) is None:
            return
        self._has_dismissed = True
        if offer.files or offer.is_visit:
            self._worker.tell(document, lambda tracker, _: tracker.session.dismiss_jump(offer.edit))
        else:
            self._worker.tell(document, lambda tracker, _: tracker.session.dismiss(as_read(offer.document), offer.edit))

    async def recall(self, document: EditorDocument) -> bool:
        """Takes back the latest dismissal in the document's project, and returns whether there was one."""
        self._has_dismissed = False
        return bool(await self._worker.tell(document, lambda tracker, _: tracker.session.recall()))

    def explanation(self, document: EditorDocument) -> str:
        """Returns why the document's offer is made, or nothing if it has none."""
        if (offer := self._offers.get(document.uri)) is None:
            return ""
        edit = offer.edit
        reason = "" if offer.is_visit else edit.why or f"It follows from your latest changes ({edit.kind or 'model'})."
        return " ".join(filter(None, [f"next edit: {offer.summary}.", reason, edit.unfinished]))

    async def silence(self, document: EditorDocument) -> str:
        """Returns why there is no offer, if there is more to say than that nothing calls for one."""
        if self._has_dismissed:
            return "A next edit was dismissed; recall brings it back."
        if self._refusal:
            return self._refusal
        for word, paths in (await self._worker.ask(document, EditTracker.leftovers) or {}).items():
            more = f" and {len(paths) - 1} more" * (len(paths) > 1)
            return f"`{word}` is left in {paths[0]}{more}, where it is not known to mean what you renamed."
        if self._taken:
            return self._taken.unfinished or "No next edit is left: no other place is known to need that change."
        return ""

    async def stands(self, offer: Offer) -> bool:
        """Returns whether an offer is still its document's, and the policy still allows it."""
        document = offer.document
        is_allowed = await self._worker.tell(document, lambda _, view: view.own and all(map(view.read, offer.drawn_on)))
        is_current = open_document(self._workspace, document.uri) == document
        return bool(is_allowed) and is_current and self._offers.get(document.uri) is offer

    async def find(self, document: EditorDocument, wish: Wish) -> Offer | None:
        """Returns the offer; None too if the document has changed meanwhile, or a newer call took this one's place."""
        if not self.enabled:
            return None
        offer = await self._latest.run(lambda: self._look_up(document, wish))
        if offer is None or open_document(self._workspace, document.uri) != document:
            return None
        self._offers[document.uri] = offer
        return offer

    async def all_certain(self, document: EditorDocument) -> Offer | None:
        """Returns the document's certain offers as one."""
        self._together = await self._worker.ask(document, EditTracker.predict_all)
        return self._together

    async def _look_up(self, document: EditorDocument, wish: Wish) -> Offer | None:
        if wish.is_invoked:
            self._worker.tell(document, lambda tracker, _: tracker.session.history.close())
        if wish.all_certain:
            return await self.all_certain(document)
        if len(document.text) > _LONG_FILE_CHARS and not (wish.is_invoked or self._taken):
            await self._rest(_LONG_FILE_SECONDS)
        was_indexed = await self._worker.is_indexed(document, _FIRST_SCAN_SECONDS, since_start=True)
        known = _Known(was_indexed, self._servers.answers)
        offer = await self._from_rules(document, wish)
        if offer is None and (changes := await self._worker.tell(document, lambda t, _: t.session.history.changes())):
            offer = await self._from_further(document, wish, known, changes[-1].is_typed_at(wish.cursor))
        if offer is None:
            self._offers.pop(document.uri, None)
            await self._tell_refusal(document)
        elif offer.edit.needs_pause:
            await self._rest(_PAUSE_SECONDS)
        return offer

    async def _tell_refusal(self, document: EditorDocument) -> None:
        """Says once why a change is not carried on, unless the user types on."""
        refusal = await self._worker.tell(document, lambda tracker, _: tracker.refusal) or ""
        if refusal and refusal != self._refusal:
            await self._rest(_PAUSE_SECONDS)
            self._notices.say(refusal)
        self._refusal = refusal

    async def _from_rules(self, document: EditorDocument, wish: Wish) -> Offer | None:
        def predict(takes_holes: bool) -> Awaitable[Offer | None]:
            return self._worker.ask(document, lambda t, view: t.predict(view, wish.cursor, takes_holes, wish.details))

        offer = await predict(True)
        if offer and offer.edit.hole is not None and wish.model:
            offer = await self._filled(offer, _FILL_SECONDS if wish.holes else _LAST_RESORT_SECONDS)
        return offer if wish.holes or not offer or offer.edit.hole is None else await predict(False)

    async def _filled(self, offer: Offer, seconds: float) -> Offer:
        """Returns the offer with its hole written, if the completion model is sure of it in time."""
        document, edit = offer.document, offer.edit
        if edit.needs_pause:
            await self._rest(_PAUSE_SECONDS)
        fill = {"start": edit.start, "end": edit.end, "text": edit.text, "hole": edit.hole}
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for written in await self._ask_server(document, edit.start, fill=fill):
                    return replace(offer, edit=replace(edit, text=written.text, hole=None, is_guess=True))
        return offer

    async def _from_further(self, document: EditorDocument, wish: Wish, known: _Known, is_typing: bool) -> Offer | None:
        """Tries the sources that cost more than the rules, of which only the model is asked between keys."""
        if is_typing and (offer := await self._from_model(document, wish)):
            return offer
        if is_typing and (wish.other_documents or self._servers.can_ask):
            await self._rest(_PAUSE_SECONDS)
        is_indexed = known.is_indexed or await self._worker.is_indexed(document, _SCAN_SECONDS * wish.other_documents)
        await self._servers.learn_references(document)
        now = _Known(is_indexed, self._servers.answers)
        if now != known and (offer := await self._from_rules(document, wish)):
            return offer
        fix, visit = await self._from_errors(document, wish) if self._servers.has_errors else (None, None)
        if fix:
            return fix
        if wish.other_documents and (offer := await self._worker.ask(document, EditTracker.elsewhere)):
            return replace(offer, is_exact=offer.is_exact and is_indexed)
        if visit:
            await self._rest(_SETTLE_SECONDS)
            return (await self._from_errors(document, wish))[1]
        if not is_typing and (offer := await self._from_model(document, wish)):
            return offer
        if self._servers.answers == now.answers and not wish.is_invoked:
            await self._servers.learn_late()
        return await self._look_up(document, wish) if self._servers.answers != now.answers else None

    async def _from_errors(self, document: EditorDocument, wish: Wish) -> tuple[Offer | None, Offer | None]:
        """Returns the fix for a new error in this document, and the next new error to visit."""
        found = await self._worker.ask(document, lambda tracker, view: tracker.errors(view, wish.cursor))
        here, visits = found or ([], [])
        fixes = await self._servers.quick_fixes(sorted(here, key=lambda each: abs(each.edit.start - wish.cursor)))
        fix = await self._worker.tell(document, lambda tracker, view: tracker.first_allowed(view, fixes))
        reachable = (each for each in visits if wish.other_documents or each.document.uri == document.uri)
        return fix, next(reachable, None) if wish.details else None

    async def _from_model(self, document: EditorDocument, wish: Wish) -> Offer | None:
        if not (wish.model and self._connection.has_edit_model):
            return None
        found = await self._ask_server(document, wish.cursor)
        edits = [NextEdit(each.start, each.end, each.text, is_guess=True) for each in found]
        return await self._worker.tell(document, lambda tracker, view: tracker.first_allowed(view, edits))

    async def _ask_server(self, document: EditorDocument, cursor: int, **fields: object) -> list[ServerEdit]:
        """Returns a model's edits. The rules have run here, so the server does not run them."""
        history = await self._worker.tell(document, EditTracker.history_to_send)
        if history is None or not (history or fields):
            return []
        labels = {name: each for name, each in (("path", document.label), ("language", document.language)) if each}
        body = {"text": document.text, "cursor": cursor, "history": history, "rules": False}
        return await self._connection.edits(body | labels | fields)

    async def _rest(self, seconds: float) -> None:
        """Waits until the latest change is so old. Another change ends the look-up."""
        await asyncio.sleep(self._edited_at + seconds - time.monotonic())


def _scope(policy: Policy) -> object:
    return policy.scope, policy.options.next_edit, policy.options.project_context
