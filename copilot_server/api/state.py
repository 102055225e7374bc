"""What the handlers share: the service once it has loaded, and who has been asking."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web

from copilot_server.errors import UnavailableError
from copilot_server.service import Service


@dataclass
class State:
    service: Service | None = None
    stage: str = "Starting"
    fraction: float | None = None
    last_request: float | None = None  # monotonic
    editor: str | None = None
    in_flight: int = 0
    started: float = field(default_factory=time.time)

    def ready(self) -> Service:
        """For questions about the model, which do not count as use of it."""
        if not self.service:
            raise UnavailableError(f"the model is not ready yet ({self.stage})")
        return self.service

    @contextmanager
    def serving(self, request: web.Request) -> Iterator[Service]:
        editor = request.headers.get("Editor-Version") or request.headers.get("User-Agent", "")
        self.editor = "".join(filter(str.isprintable, editor[:80])) or None
        self.in_flight += 1
        try:
            yield self.ready()
        finally:
            self.in_flight -= 1
            self.last_request = time.monotonic()


STATE = web.AppKey("state", State)
