"""Tells the server which suggestions were shown and which were accepted. No text goes with that."""

import uuid
from collections.abc import Callable, Sequence

from lsprotocol import types

from copilot_lsp.protocol import ACCEPTED
from copilot_server.analysis.text import changed_span
from copilot_server.request import NEXT_EDIT_ID

_MAX_OPEN = 4  # an editor may ask for the next suggestion before it says that it took the last


class Counts:
    def __init__(self, report: Callable[[str, str], None]) -> None:
        """Starts counting. `report` gets an event's type and the suggestion's id."""
        self._report = report
        self._open: dict[str, tuple[str, Sequence[str]]] = {}  # by id: the URI, and the texts that accepting leads to

    def shown(self, uri: str, outcomes: Sequence[str], is_next_edit: bool = False) -> types.Command:
        """Returns the command for the editor to run on accepting. A suggestion that is typed along stays the same."""
        known = (name for name, (at, texts) in self._open.items() if at == uri and outcomes[0] in texts)
        if (name := next(known, None)) is None:
            name = NEXT_EDIT_ID * is_next_edit + uuid.uuid4().hex
            self._report("view", name)
        self._open[name] = uri, outcomes
        if len(self._open) > _MAX_OPEN:
            del self._open[next(iter(self._open))]
        return types.Command(title="Accepted", command=ACCEPTED, arguments=[name])

    def accepted(self, name: str) -> None:
        if self._open.pop(name, None):
            self._report("select", name)

    def changed(self, uri: str, old: str, new: str) -> None:
        """Counts a change of more than a key's worth as an accept, since some editors never run the command."""
        for name, (at, outcomes) in list(self._open.items()):
            if at == uri and new in outcomes:
                start, old_end, new_end = changed_span(old, new)
                if max(old_end, new_end) - start > 1:
                    self.accepted(name)
