"""What the handlers share: the model router, and who has been asking."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from aiohttp import web

from copilot_server.errors import UnavailableError
from copilot_server.serving.router import ModelRouter
from copilot_server.serving.service import ModelCard
from copilot_server.settings import Settings

_MAX_CLIENTS = 256


@dataclass(frozen=True)
class LastRequest:
    user: str
    editor: str | None
    at: float = field(default_factory=time.monotonic)


@dataclass
class AppState:
    settings: Settings
    router: ModelRouter
    last: LastRequest | None = None  # the latest completion
    clients: dict[tuple[str, str | None], LastRequest] = field(default_factory=dict)  # the same, by user and editor
    in_flight: int = 0  # requests of any kind
    draining: bool = False
    started: float = field(default_factory=time.time)
    restart: Callable[[], Awaitable[None]] | None = None  # given by whoever runs the process
    settings_warning: str | None = None  # why the settings file is not in effect

    def heard_from(self, user: str, editor: str | None) -> None:
        self.clients.pop((user, editor), None)
        self.clients[user, editor] = self.last = LastRequest(user, editor)
        if len(self.clients) > _MAX_CLIENTS:
            del self.clients[next(iter(self.clients))]

    def card(self) -> ModelCard:
        """Returns the default model's card. That neither loads the model nor counts as use of it."""
        card = self.router.default.card
        if not card:
            raise UnavailableError(self.router.default.outage)
        return card

    def model_names(self) -> list[str]:
        return list(dict.fromkeys([self.card().model.name, *self.router.listed]))


STATE = web.AppKey("state", AppState)
