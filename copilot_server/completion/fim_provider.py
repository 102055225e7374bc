"""Has the model fill in the middle: it builds the prompt, generates and trims."""

from dataclasses import replace
from functools import partial

from copilot_server.backends.base import Job
from copilot_server.completion.confidence import ALTERNATIVES
from copilot_server.completion.cut_blocks import CutBlocks
from copilot_server.completion.sessions import Sessions
from copilot_server.completion.trimming import Trimmer
from copilot_server.engine.engine import Engine
from copilot_server.engine.generation import Generation, Output
from copilot_server.errors import RequestError
from copilot_server.prompt.builder import Prompt, PromptBuilder
from copilot_server.prompt.members import copies_of_members
from copilot_server.request import Chunk, CompletionRequest, Edit, OnText, Sampling, Suggestion, Usage
from copilot_server.settings import Settings


class FimProvider:
    """Proposes the model's own completions."""

    def __init__(
        self, prompts: PromptBuilder, engine: Engine, sessions: Sessions, end_tokens: frozenset[int], settings: Settings
    ) -> None:
        self.prompts = prompts
        self.backend = engine.info
        self._engine = engine
        self._sessions = sessions
        self._settings = settings
        self._cut_blocks = CutBlocks()
        self._vocabulary = vocabulary = prompts.layout.vocabulary
        # No control token is text, so any of them ends a suggestion: EOS, a sentinel, a file separator.
        self._end_tokens = vocabulary.control | {token for token in end_tokens if token < len(vocabulary.pieces)}
        self._line_ends = frozenset(token for token, piece in enumerate(vocabulary.pieces) if b"\n" in piece)

    async def propose(self, request: CompletionRequest, on_text: OnText | None = None) -> Suggestion:
        if request.raw or not request.explicit:
            return await self._generate(request, on_text)
        first, wanted = await self._generate(request), request.sampling
        if any(edit.text for edit in first.edits) or first.edits[0].finish != "stop":
            return first
        # The user asked, and the likeliest text leaves nothing to show: sample others.
        least = min(4, wanted.max_tokens)
        varied = replace(wanted, n=3, min_tokens=least, temperature=1.0, top_p=0.95, seed=wanted.seed or 0)
        second = await self._generate(request, sampling=varied)
        return Suggestion(second.edits, first.usage.followed_by(second.usage))

    def for_model(self, request: CompletionRequest) -> CompletionRequest:
        """Returns the request as the model is to see it."""
        trimmer = self._trimmer(request)
        return trimmer.for_model() if trimmer else request

    async def prefill(self, request: CompletionRequest, prompt: Prompt) -> bool:
        """Brings a prompt into the KV cache, in the background. Returns False if it had to make room for other work."""
        job = Job(
            prompt.tokens,
            Sampling(max_tokens=0),
            self._end_tokens,
            owner=request.user,
            editor=request.editor,
            background=True,
            lasting=request.document is not None,
            checkpoints=prompt.checkpoints,
        )
        (output,) = await self._run(Generation(job, [Output(0, self._vocabulary.piece, limit=0)], live=False))
        return output.finish != "cancelled"

    async def _generate(
        self, request: CompletionRequest, on_text: OnText | None = None, sampling: Sampling | None = None
    ) -> Suggestion:
        trimmer = self._trimmer(request)
        if trimmer and trimmer.hole.extent == "nothing":
            return Suggestion.empty("stop", "nothing is missing here")
        if trimmer and on_text:  # several trimmed choices are ranked, so they come whole
            on_text = trimmer.by_lines(on_text) if request.sampling.n == 1 else None
        prompt = self.prompts.build(trimmer.for_model() if trimmer else request)
        generation = self._generation(request, sampling or request.sampling, prompt, trimmer, live=bool(on_text))
        with self._sessions.holding(request, partial(self._engine.cancel, generation)):
            outputs = await self._run(generation, on_text)
        if any(output.finish == "cancelled" for output in outputs):
            edits = [Edit(output.index, "", "cancelled") for output in (outputs if on_text else outputs[:1])]
        else:
            edits = [trimmer.fit(output) if trimmer else Edit(**vars(output)) for output in outputs]
            for edit in edits if trimmer else ():
                self._cut_blocks.note(request, edit)
        return Suggestion(tuple(edits), generation.job.usage)

    async def _run(self, generation: Generation, on_text: OnText | None = None) -> list[Chunk]:
        self._engine.submit(generation)
        try:
            return await generation.result(on_text)
        finally:
            if not generation.done:
                self._engine.cancel(generation)

    def _trimmer(self, request: CompletionRequest) -> Trimmer | None:
        if request.raw:
            return None
        if request.time_limit is None and not request.explicit:
            request = replace(request, time_limit=self._settings.deadline or None)
        sentinels = self.prompts.layout.family.sentinels
        return Trimmer(request, sentinels, self._settings.confidence, self._cut_blocks.accepted_in(request))

    def _generation(
        self, request: CompletionRequest, wanted: Sampling, prompt: Prompt, trimmer: Trimmer | None, live: bool
    ) -> Generation:
        """Returns a job for the prompt, cut to the room that the backend has."""
        one_line = trimmer is not None and trimmer.hole.extent == "line"
        length = len(prompt.tokens)
        healing = prompt.healing if wanted.max_tokens else None
        retyping = healing.max_tokens if healing else 0
        room = min(self.backend.context_size - length, (self.backend.cache_size - length) // wanted.n) - retyping
        if room < 1:
            raise RequestError("n", f"{wanted.n} choices do not fit the cache; raise --cache-size")
        if room < wanted.min_tokens:
            raise RequestError("min_tokens", f"the context has room for only {room} tokens after this prompt")
        limit = min(wanted.max_tokens, room)
        least = wanted.min_tokens + retyping if wanted.min_tokens else 0
        logprobs = ALTERNATIVES if trimmer and trimmer.level else wanted.logprobs
        job = Job(
            prompt.tokens,
            replace(wanted, max_tokens=limit + retyping, min_tokens=least, logprobs=logprobs),
            self._end_tokens,
            constraint=healing,
            owner=request.user,
            editor=request.editor if request.from_editor else None,
            background=request.prefetch,
            likely_last=self._line_ends if one_line or "\n" in request.stop else frozenset(),
            checkpoints=prompt.checkpoints,
            usage=Usage(
                length,
                prompt_limit=self.prompts.limit_of(prompt),
                prompt_text=self._vocabulary.spell(prompt.tokens) if request.explain else None,
                healed_text=healing.typed.decode(errors="ignore") if healing and request.explain else "",
            ),
        )
        healed = len(healing.typed) if healing else 0
        piece, stop = self._vocabulary.piece, (*request.stop, *copies_of_members(request))
        outputs = [Output(index, piece, limit=limit, stop=stop, healed=healed) for index in range(wanted.n)]
        return Generation(job, outputs, live=live, enough=trimmer.enough if trimmer else None)
