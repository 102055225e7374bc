"""The library members that are likeliest after the cursor's dot. The editor's language server helps to find them."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from copilot_lsp.cursor import Cursor
from copilot_lsp.documents import EditorDocument, path_of
from copilot_lsp.projects import Projects
from copilot_lsp.protocol import MembersResult
from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.retrieval.project import Told

Ask = Callable[[dict[str, object]], asyncio.Future[Any]]

_ACCESS = re.compile(r"((?<![\w.])[^\W\d][\w.]*|\S*[)\]][\w.]*)(\.|::)(\w*)\Z")
_MAX_ACCESS_CHARS = 120
_WAIT_SECONDS = 0.03  # for the index, and for a language server's first answer about a receiver
_MAX_RECEIVERS, _MAX_NAMES = 64, 5000


@dataclass
class _Receiver:
    place: int = -1  # of the dot that was last asked about
    version: int | None = None  # of the document then
    told: Told | None = None  # serves at the next such dot, until its own answer comes


class Members:
    def __init__(self, projects: Projects, ask: Ask | None) -> None:
        """Starts with nothing known. `ask` puts a question to the editor's language servers, if it passes them on."""
        self._projects, self._ask = projects, ask
        self._receivers: Callable[[str, str], _Receiver] = lru_cache(_MAX_RECEIVERS)(lambda uri, chain: _Receiver())

    async def at(self, document: EditorDocument, cursor: Cursor, may_ask: bool) -> tuple[str, ...]:
        """Returns the members to name, or none if they are not known in time. `may_ask` says the cursor is real."""
        access = _ACCESS.search(cursor.prefix[-_MAX_ACCESS_CHARS:])
        if not access or access[1] in SELF:
            return ()
        receiver = self._receivers(document.uri, access[1])
        names = await self._look_up(document, cursor, receiver.told)
        after_dot = len(cursor.prefix) - len(access[3])
        # A dot that is typed again asks again, since a language server knows little while it starts.
        is_new_dot = receiver.place != after_dot or (not access[3] and receiver.version != document.version)
        if (names is None or receiver.told) and may_ask and self._ask and is_new_dot:
            receiver.place, receiver.version, is_new = after_dot, document.version, receiver.told is None
            at, before = (
                Cursor(cursor.prefix[:end], "").position(document.encoding)
                for end in (after_dot, after_dot - len(access[2]) - 1)
            )
            reply = self._ask({"textDocument": {"uri": document.uri}, "position": at, "receiver": before})
            reply.add_done_callback(lambda _: setattr(receiver, "told", _told(reply)))
            if is_new and (await asyncio.wait([reply], timeout=_WAIT_SECONDS))[0] and receiver.told:
                names = await self._look_up(document, cursor, receiver.told)
        return names or ()

    async def _look_up(self, document: EditorDocument, cursor: Cursor, told: Told | None) -> tuple[str, ...] | None:
        return await asyncio.wait_for(self._projects.members(document, cursor, told), _WAIT_SECONDS)


def _told(reply: asyncio.Future[Any]) -> Told | None:
    answer: MembersResult | None = None if reply.cancelled() or reply.exception() else reply.result()
    if not answer:
        return None
    place = answer.definition
    is_file = place and place.uri.startswith("file:")
    return Told(answer.names[:_MAX_NAMES], (path_of(place.uri), place.range.start.line) if place and is_file else None)
