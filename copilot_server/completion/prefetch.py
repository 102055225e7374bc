"""Computes an opened file's text, a better anchor, and the answers to the likeliest keys, while nobody waits."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import dataclass, replace

from copilot_server.completion.cache import SuggestionCache
from copilot_server.completion.fim_provider import FimProvider
from copilot_server.completion.ranking import filter_and_rank
from copilot_server.completion.sessions import Sessions
from copilot_server.errors import RequestError, UnavailableError, log_fault
from copilot_server.machine import hardware
from copilot_server.prompt.builder import Prompt
from copilot_server.request import CompletionRequest, Mode, Sampling, SessionKey, Suggestion
from copilot_server.settings import Settings
from copilot_server.textfile import plain_lines

log = logging.getLogger(__name__)

_GRACE_SECONDS = 0.015  # a client that is catching up sends its next request sooner
_MAX_EDITORS = 16
_GUESSED_KEYSTROKES = 3
_MIN_GUESS_CHANCE = 0.15  # a less likely key is not worth the CPU time
_MAX_GUESS_TOKENS = 24
_MAX_STEPS = 4  # by which a window grows in one pause
_PAUSE_SHARE, _BATTERY_SHARE = 1 / 3, 1 / 4  # of the idle budget


@dataclass
class _Pause:
    task: asyncio.Task[None] | None = None
    path: str | None = None
    successor: Prompt | None = None  # outlives the task, so that each pause adds to the same prompt


class Prefetcher:
    """Runs at most one task for each editor, as background jobs, which give way to all other requests."""

    def __init__(self, provider: FimProvider, sessions: Sessions, cache: SuggestionCache, settings: Settings) -> None:
        self.enabled = settings.prefetch
        self._budget = settings.idle_budget
        self._provider = provider
        self._prompts = provider.prompts
        self._sessions = sessions
        self._cache = cache
        self._editors: dict[SessionKey, _Pause] = {}  # least recently heard first

    def give_way_to(self, request: CompletionRequest) -> None:
        """Ends the editor's task if it has typed, moved its cursor, or closed the task's file."""
        pause = self._editors.get(request.editor)
        closes = request.document == "closed" and pause and pause.path == request.path
        if pause and pause.task and (closes or request.document == "cursor" or not request.prefetch):
            pause.task.cancel()

    def schedule(self, request: CompletionRequest, suggestion: Suggestion) -> None:
        """Starts the work for the pause after a keystroke's answer."""
        if not self.enabled or request.prefetch or request.raw or suggestion.cancelled:
            return
        if not suggestion.usage.prompt_tokens:  # the model was not asked, and would not be for the next one
            return
        self.give_way_to(request)
        pause = self._editors[request.editor] = self._editors.pop(request.editor, _Pause())
        pause.task, pause.path = asyncio.create_task(self._work(pause, request, suggestion.edits[0].text)), request.path
        if len(self._editors) > _MAX_EDITORS and (oldest := self._editors.pop(next(iter(self._editors))).task):
            oldest.cancel()

    async def follow(self, request: CompletionRequest) -> None:
        """Acts on news of a document. Unlike a pause's work, this ends with the request."""
        if request.document == "closed":
            self._prompts.forget(request)
            return
        request = replace(request, prefix=plain_lines(request.prefix), suffix=plain_lines(request.suffix or ""))
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds(1 if request.document == "opened" else _PAUSE_SHARE)) as limit:
                with self._sessions.holding(request, lambda: None if limit.expired() else limit.reschedule(0)):
                    for prompt in self._prompts.for_document(request):
                        if not await self._provider.prefill(request, prompt):
                            break

    def _seconds(self, share: float) -> float:
        return self._budget * share * (_BATTERY_SHARE if hardware.on_battery() else 1)

    async def _work(self, pause: _Pause, request: CompletionRequest, shown: str) -> None:
        await asyncio.sleep(_GRACE_SECONDS)
        ahead = replace(request, mode=Mode.PREFETCH, explain=False)
        try:
            async with asyncio.timeout(self._seconds(_PAUSE_SHARE)):
                for_model = self._provider.for_model(ahead)
                await self._move_anchor(pause, for_model)
                if self._provider.backend.keeps_logits and not (request.sampling.temperature or hardware.on_battery()):
                    short = replace(request.sampling, max_tokens=min(request.sampling.max_tokens, _MAX_GUESS_TOKENS))
                    await self._look_ahead(replace(ahead, sampling=short), await self._likely_keys(for_model), shown)
        except (RequestError, UnavailableError, TimeoutError):
            pass  # a real request would report it
        except Exception as error:  # asyncio would log its message, which may quote the user's code
            log_fault(log, "working ahead failed", error)

    async def _move_anchor(self, pause: _Pause, request: CompletionRequest) -> None:
        """Computes a better prompt. Typing stays on the old anchor until all of it is ready."""
        for _ in range(_MAX_STEPS):
            if not (present := self._prompts.build(request)).needs_reanchor:
                return
            prompt = pause.successor = self._prompts.successor(request, present, pause.successor)
            if not await self._provider.prefill(request, prompt):
                return
            self._prompts.adopt(prompt)
            self._cache.forget(request)  # the model now sees more
            pause.successor = None

    async def _complete(self, request: CompletionRequest) -> Suggestion:
        return filter_and_rank(request, [await self._provider.propose(request)])

    async def _likely_keys(self, request: CompletionRequest) -> list[str]:
        first_token = Sampling(max_tokens=1, logprobs=2 * _GUESSED_KEYSTROKES)
        (edit,) = (
            await self._complete(replace(request, mode=Mode.PREFETCH | Mode.RAW, sampling=first_token, stop=()))
        ).edits
        least = math.log(_MIN_GUESS_CHANCE)
        likely = (text[:1] for token in edit.tokens for text, logprob in token.alternatives if logprob > least)
        return [key for key in dict.fromkeys(likely) if key and key.isprintable()]

    async def _look_ahead(self, request: CompletionRequest, keys: list[str], shown: str) -> None:
        """Computes the likely next answers and drops them: the backend's caches serve the request that follows."""
        accepted = request.prefix + shown
        if shown:
            await self._complete(replace(request, prefix=accepted))
        for key in [key for key in keys if key != shown[:1]][:_GUESSED_KEYSTROKES]:
            await self._complete(replace(request, prefix=request.prefix + key))
        if shown and (request.suffix or "\n").startswith(("\n", "\r\n")):
            await self._complete(replace(request, prefix=accepted + "\n"))
