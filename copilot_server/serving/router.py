"""Gives each served request its model and its turn in the queue, and counts it."""

import os
import time
from dataclasses import replace

from copilot_server.errors import UserError
from copilot_server.progress import Progress
from copilot_server.request import CompletionRequest, OnText, Suggestion
from copilot_server.serving.admission import Admission
from copilot_server.serving.keys import OWNERS
from copilot_server.serving.metrics import AcceptTracker, Metrics
from copilot_server.serving.model_host import ModelHost
from copilot_server.settings import Settings, from_home

# These describe the model that the server was started with, and would be wrong for another.
_OF_ONE_MODEL = ("backend", "family", "order", "draft_model", "remote_model")


def for_model(settings: Settings, model: str, **given: object) -> Settings:
    return settings.model_copy(update={"model": model, **dict.fromkeys(_OF_ONE_MODEL), **given})


class ModelRouter:
    def __init__(self, settings: Settings, progress: Progress) -> None:
        self.metrics = metrics = Metrics()
        self.default = ModelHost(settings, progress, metrics.tokens)
        self.listed = {
            label: ModelHost(_for_listed(settings, name), progress, metrics.tokens, asleep=True)
            for label, name in _labelled(settings).items()
        }
        self.admission = Admission(settings.max_queue, metrics.shed)
        self.acceptance = AcceptTracker(metrics.shown.inc, metrics.accepted.inc)
        self._shared = settings.is_shared
        metrics.running.set_function(lambda: self.running)
        metrics.waiting.set_function(lambda: self.waiting)
        metrics.loaded.set_function(lambda: sum(host.status == "ready" for host in self.hosts))

    @property
    def hosts(self) -> list[ModelHost]:
        return [self.default, *self.listed.values()]

    @property
    def waiting(self) -> int:
        return self.admission.waiting + sum(host.waiting for host in self.hosts)

    @property
    def running(self) -> int:
        return max(0, self.admission.running + self.admission.waiting - self.waiting)

    def pick(self, name: object) -> ModelHost:
        """Clients send names that mean nothing here, so any that is not listed is the default model."""
        if not isinstance(name, str) or name == self.default.name:
            return self.default
        matches = (host for key, host in self.listed.items() if name in (key, host.name, host.settings.model))
        host = next(matches, self.default)
        return self.default if host.settings.model == self.default.settings.model else host

    async def complete(self, host: ModelHost, request: CompletionRequest, on_text: OnText | None) -> Suggestion:
        arrived = time.perf_counter()
        async with self.admission.turn(request) as wanted:
            if not wanted or (request.document == "closed" and host.status != "ready"):  # that wakes no model
                return Suggestion.empty("cancelled")
            async with host.using() as service:
                waited = 1000 * (time.perf_counter() - arrived)
                suggestion = await service.complete(request, on_text)
        usage = replace(suggestion.usage, queue_ms=suggestion.usage.queue_ms + waited)
        self.metrics.completion(usage)
        if not suggestion.cancelled:
            self.acceptance.answered(request, suggestion.edits[0].text)
        # In a cache that users share, the count would let one of them guess another's prompt token by token.
        if (self._shared or request.user not in OWNERS) and not service.card.backend.isolates:
            usage = replace(usage, cached_tokens=0, skipped_tokens=0)
        return replace(suggestion, usage=usage)


def _for_listed(settings: Settings, name: str) -> Settings:
    """Returns a listed model's settings, which do not load the edit model again."""
    return settings if name == settings.model else for_model(settings, name, edit_model=None, edit_layout=None)


def _labelled(settings: Settings) -> dict[str, str]:
    """Returns the listed models by what clients call them: as configured, but a path only by its last part."""
    if settings.models and settings.remote:
        raise UserError("--models cannot be used with --remote, whose replicas serve one model")
    labelled: dict[str, str] = {}
    for name in settings.models:
        path = from_home(name)
        if not os.path.exists(path) and (path.is_absolute() or name.startswith(".")):  # noqa: PTH110
            raise UserError(f"--models: {name} does not exist")
        label = path.absolute().name if os.path.exists(path) else name  # noqa: PTH110
        if labelled.setdefault(label, name) != name:
            raise UserError(f"--models: {labelled[label]} and {name} would both be called {label}; rename one")
    return labelled
