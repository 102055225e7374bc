"""The snippets that go with each request. A change costs the server a whole prompt, so they change seldom."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from copilot_lsp.client import Answer
from copilot_lsp.cursor import Cursor
from copilot_lsp.documents import EditorDocument
from copilot_lsp.members import Ask, Members
from copilot_lsp.notices import Notices
from copilot_lsp.privacy import Policy
from copilot_lsp.projects import Projects
from copilot_server.analysis.retrieval.gather import RetrievedSnippets

_JUMP_LINES = 10  # further away than this, other passages are like the code at the cursor
_MAX_WAIT_SECONDS = 0.03  # at a new place only, where the model takes many times as long
_MAX_CHECK_SECONDS = 0.05
_UNKNOWN_NAME = "a name that its module or class lacks"
_PAUSE_SECONDS = 0.5
_MIN_SECONDS_BETWEEN_CHANGES = 10
_MAX_SENT_FILES = 24


@dataclass
class _Held:
    """One document's context."""

    context: RetrievedSnippets = field(default_factory=RetrievedSnippets)
    row: int | None = None  # where it was last found good
    outdated: bool = False  # another file was edited since
    provisional: bool = True  # from an unfinished index
    sent: dict[str, None] = field(default_factory=dict)  # other files that the server's prompts may hold, oldest first
    changed_at: float = float("-inf")  # at a pause


class Snippets:
    def __init__(self, notices: Notices, ask: Ask | None) -> None:
        self._notices = notices
        self.projects = Projects(notices)
        self._members = Members(self.projects, ask)
        self._policy = Policy()
        self._held: dict[Path, _Held] = {}
        self._review: asyncio.TimerHandle | None = None

    def configure(self, policy: Policy, documents: Iterable[EditorDocument]) -> None:
        before, self._policy = self._policy, policy
        if (before.scope, before.options.project_context) != (policy.scope, policy.options.project_context):
            self._held.clear()
            self._cancel_review()
            self.projects.reset(policy)
            for document in documents:
                self.opened(document)

    def indexing_paused(self) -> AbstractContextManager[None]:
        return self.projects.paused()

    def opened(self, document: EditorDocument) -> None:
        if self._applies_to(document) and document.is_file:
            self.projects.open(document)

    def edited(self, document: EditorDocument) -> None:
        if self._applies_to(document) and document.is_file:
            self.projects.change(document)
            for path, held in self._held.items():
                held.outdated |= path != document.path

    def closed(self, document: EditorDocument) -> None:
        """Drops a document's snippets, since its unsaved text must not live on in another's context."""
        if self._applies_to(document) and document.is_file:
            self.projects.close(document)
        self._held.pop(document.path, None)
        for path, held in self._held.items():
            if any(snippet.path == document.in_project[1] for snippet in held.context.snippets):
                self._held[path] = _Held(sent=held.sent)
        self._cancel_review()

    async def files(self, document: EditorDocument, cursor: Cursor) -> list[dict[str, str]]:
        """Returns the snippets at hand. While the user types, better ones are looked for only at the next pause."""
        if not self._applies_to(document):
            return []
        held, row = self._held.setdefault(document.path, _Held()), cursor.row
        self._cancel_review()
        completed = held.provisional and self.projects.first_scan(document).done()
        if held.row is None or abs(row - held.row) > _JUMP_LINES or held.outdated or completed:
            await asyncio.wait([self._renew(document, cursor, held, at_pause=False)], timeout=_MAX_WAIT_SECONDS)
        else:
            self._review = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._renew, document, cursor, held)
        paths = dict.fromkeys(snippet.path for snippet in held.context.snippets if snippet.path != document.label)
        earlier = [path for path in held.sent if path not in paths]
        held.sent = dict.fromkeys(earlier[-_MAX_SENT_FILES:]) | paths
        return [{"path": snippet.path, "text": snippet.text} for snippet in held.context.snippets]

    async def members(self, document: EditorDocument, cursor: Cursor, may_ask: bool) -> tuple[str, ...]:
        """Returns the library members that are likeliest after the cursor's dot, or none if the index is slow."""
        try:
            return await self._members.at(document, cursor, may_ask) if self._applies_to(document) else ()
        except TimeoutError:
            return ()
        except Exception as error:
            self._notices.log(f"no members here ({type(error).__name__})")
            return ()

    def sent_with(self, document: EditorDocument) -> set[str]:
        """Returns the paths of the other files that went with this document's requests lately."""
        held = self._held.get(document.path)
        return set(held.sent) if held else set()

    def start_again(self, document: EditorDocument) -> None:
        """Drops the document's snippets, since one of their files is no longer allowed."""
        self._held.pop(document.path, None)

    async def known_part(self, document: EditorDocument, cursor: Cursor, answer: Answer) -> Answer:
        """Returns the answer cut before any name that its module or class lacks, or whole if the index is slow."""
        if not (answer.choices and self._applies_to(document)):
            return answer
        look_up = self.projects.valid_lengths(document, cursor, answer.choices)
        try:
            lengths = await asyncio.wait_for(look_up, _MAX_CHECK_SECONDS)
        except TimeoutError:
            return answer
        except Exception as error:
            self._notices.log(f"names were not checked ({type(error).__name__})")
            return answer
        cut = [
            each if length == len(each.text) else replace(each, text=each.text[:length], has_rest=False)
            for each, length in zip(answer.choices, lengths, strict=True)
        ]
        reasons = answer.reasons if cut[0] == answer.choices[0] else (*answer.reasons, _UNKNOWN_NAME)
        return Answer([each for each in cut if each.text], reasons, answer.untrimmed)

    def _renew(
        self, document: EditorDocument, cursor: Cursor, held: _Held, at_pause: bool = True
    ) -> asyncio.Future[tuple[RetrievedSnippets, bool]]:
        row, provisional = cursor.row, not self.projects.first_scan(document).done()
        is_far = held.row is None or abs(row - held.row) > _JUMP_LINES
        must_change = is_far or held.outdated or (held.provisional and not provisional)
        if not at_pause:
            held.row, held.outdated, held.provisional = row, False, provisional

        def settle(look_up: asyncio.Future[tuple[RetrievedSnippets, bool]]) -> None:
            if look_up.cancelled():
                return
            if error := look_up.exception():
                self._notices.log(f"no context here ({type(error).__name__})")  # its text may quote the user's code
                held.context = RetrievedSnippets()
                return
            (found, still_allowed), now = look_up.result(), time.monotonic()
            may_change = not at_pause or now - held.changed_at > _MIN_SECONDS_BETWEEN_CHANGES
            if (must_change and not at_pause) or not still_allowed or (may_change and not held.context.covers(found)):
                held.context = found
                held.changed_at = now if at_pause else held.changed_at

        look_up = self.projects.look_up(document, cursor, held.context)
        look_up.add_done_callback(settle)
        return look_up

    def _applies_to(self, document: EditorDocument) -> bool:
        options = self._policy.options
        return (
            options.enabled
            and options.project_context
            and options.allows(document.language)
            and (document.is_file or document.is_cell)
        )

    def _cancel_review(self) -> None:
        if self._review:
            self._review.cancel()
