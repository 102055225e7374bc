"""Takes every request, from any route, to its suggestion."""

from collections.abc import Sequence
from typing import Protocol

from copilot_server.analysis.files.screening import holds_secret, screened
from copilot_server.completion.cache import SuggestionCache
from copilot_server.completion.prefetch import Prefetcher
from copilot_server.completion.ranking import filter_and_rank
from copilot_server.completion.sessions import Sessions
from copilot_server.request import CompletionRequest, OnText, Suggestion


class Provider(Protocol):
    """Proposes edits. `serving/loader.py` lists the providers of a pipeline."""

    async def propose(self, request: CompletionRequest, on_text: OnText | None) -> Suggestion:
        """Returns scored edits, in any order. Only the model's own provider has any for a raw request.

        Slow work runs inside `Sessions.holding`, so that a newer request can end it.
        """


class Pipeline:
    """Screens a request, then answers it from the cache or the providers. It runs on the event loop."""

    def __init__(
        self, providers: Sequence[Provider], sessions: Sessions, cache: SuggestionCache, prefetcher: Prefetcher
    ) -> None:
        self._providers = providers
        self._sessions = sessions
        self._cache = cache
        self._prefetcher = prefetcher

    async def complete(self, request: CompletionRequest, on_text: OnText | None = None) -> Suggestion:
        self._sessions.supersede(request)
        self._prefetcher.give_way_to(request)
        if request.document == "closed":
            self._cache.forget(request)
        if request.prefetch and not (request.rest or self._prefetcher.enabled):
            return Suggestion.empty("cancelled")
        if holds_secret(request):
            return Suggestion.empty("stop", "this file holds secrets")
        request = screened(request)
        if request.document:
            await self._prefetcher.follow(request)
            return Suggestion.empty("stop")
        suggestion = self._cache.recall(request)
        if not suggestion:
            stream = on_text if request.raw or len(self._providers) == 1 else None  # else ranking comes first
            proposals = [await provider.propose(request, stream) for provider in self._providers]
            suggestion = filter_and_rank(request, proposals)
            self._cache.remember(request, suggestion)
        self._prefetcher.schedule(request, suggestion)
        return suggestion
