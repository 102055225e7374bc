"""Ends an editor's older requests when a newer one arrives, since editors seldom do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from copilot_server.request import CompletionRequest, SessionKey


@dataclass(eq=False)
class _Open:
    editor: SessionKey
    prefetch: bool
    path: str | None
    cancel: Callable[[], object]


class Sessions:
    """Holds the work that is under way for each editor."""

    def __init__(self) -> None:
        self._open: list[_Open] = []

    def supersede(self, request: CompletionRequest) -> None:
        """Ends the work that `request` makes stale. A prefetch never ends a request that someone is waiting for."""
        for older in self._open:
            if request.document == "closed" and older.path != request.path:
                continue
            if older.editor == request.editor and (older.prefetch or not request.prefetch):
                older.cancel()

    @contextmanager
    def holding(self, request: CompletionRequest, cancel: Callable[[], object]) -> Iterator[None]:
        """Registers the work inside the `with` block, so that a newer request can end it through `cancel`."""
        if request.session is None:
            yield
            return
        entry = _Open(request.editor, request.prefetch, request.path, cancel)
        self._open.append(entry)
        try:
            yield
        finally:
            self._open.remove(entry)
