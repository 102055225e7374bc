"""Supersede, then prompt, engine and trimming. Every dialect comes through here."""

from collections.abc import AsyncGenerator
from functools import partial

from copilot_server.completion.jobs import Jobs
from copilot_server.completion.reanchor import Reanchoring
from copilot_server.completion.sessions import Sessions
from copilot_server.completion.trimming import Trimmer
from copilot_server.engine.engine import Engine
from copilot_server.prompt.builder import PromptBuilder
from copilot_server.request import Choice, CompletionRequest, Suggestion, Usage


class Completer:
    """Lives on the event loop."""

    def __init__(self, prompts: PromptBuilder, jobs: Jobs, engine: Engine, confidence: float) -> None:
        self._prompts = prompts
        self._jobs = jobs
        self._engine = engine
        self._confidence = confidence
        self._sessions = Sessions()
        self._reanchoring = Reanchoring(prompts, jobs, engine)

    async def complete(self, request: CompletionRequest) -> Suggestion:
        items = [item async for item in self.stream(request, live=False)]
        choices = sorted((item for item in items if isinstance(item, Choice)), key=lambda choice: choice.index)
        return Suggestion(tuple(choices), next(item for item in items if isinstance(item, Usage)))

    async def stream(self, request: CompletionRequest, live: bool = True) -> AsyncGenerator[Choice | Usage]:
        """The choices, in parts if `live` and the request allows it, and last the usage. Closing it cancels."""
        self._sessions.supersede(request)
        trimmer = None if request.raw else Trimmer(request, self._prompts.layout.family.sentinels, self._confidence)
        if trimmer and trimmer.hole.extent == "nothing":
            yield Choice(0, "", "stop", reasons=("nothing is missing here",))
            yield Usage()
            return
        live = live and (not trimmer or request.sampling.n == 1)  # trimmed choices are ranked, so they come whole
        for_model = trimmer.for_model() if trimmer else request
        prompt = self._prompts.build(for_model)
        one_line = trimmer is not None and trimmer.hole.extent == "line"
        enough = trimmer.enough if trimmer else None
        generation = self._jobs.generation(request, prompt, live=live, one_line=one_line, enough=enough)

        cancel = partial(self._engine.cancel, generation)
        self._engine.submit(generation)
        try:
            with self._sessions.holding(request, cancel):
                if live:
                    async for part in trimmer.lines(generation.parts()) if trimmer else generation.parts():
                        yield part
                else:
                    raws = [part async for part in generation.parts()]
                    if any(raw.finish == "cancelled" for raw in raws):
                        raws, trimmer = [Choice(0, "", "cancelled")], None
                    for choice in trimmer.ranked(raws) if trimmer else raws:
                        yield choice
        finally:
            if not generation.done:
                cancel()
        if prompt.outgrown and not request.prefetch:
            self._reanchoring.begin(for_model)
        yield generation.job.usage
