"""Moves an outgrown anchor while the engine is idle. Typing stays on the old one until the new one is computed."""

import asyncio
from contextlib import suppress

from copilot_server.completion.jobs import Jobs
from copilot_server.engine.engine import Engine
from copilot_server.errors import UnavailableError
from copilot_server.prompt.anchor import Anchor
from copilot_server.prompt.builder import PromptBuilder
from copilot_server.request import CompletionRequest

_MOST_AT_ONCE = 4


class Reanchoring:
    def __init__(self, prompts: PromptBuilder, jobs: Jobs, engine: Engine) -> None:
        self._prompts = prompts
        self._jobs = jobs
        self._engine = engine
        self._moves: dict[str | None, asyncio.Task[None]] = {}

    def begin(self, request: CompletionRequest) -> None:
        if request.session in self._moves or len(self._moves) >= _MOST_AT_ONCE:
            return
        move = self._moves[request.session] = asyncio.create_task(self._move(request))
        move.add_done_callback(lambda _: self._moves.pop(request.session))

    async def _move(self, request: CompletionRequest) -> None:
        anchor, _ = self._prompts.place(request)
        with suppress(UnavailableError):  # the next request reports it
            if not anchor.frame.tokens or await self._computed(anchor):
                self._prompts.adopt(anchor)

    async def _computed(self, anchor: Anchor) -> bool:
        generation = self._jobs.prefill(anchor.frame.tokens)
        self._engine.submit(generation)
        return [part.finish async for part in generation.parts()] != ["cancelled"]
