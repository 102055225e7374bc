"""The provider that has a model rewrite the lines at the cursor, with the old text as its draft."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from copilot_server.analysis.files.screening import holds_secret
from copilot_server.backends.base import Job
from copilot_server.completion.edit_model import prompt as prompts
from copilot_server.completion.edit_model.layouts import MARKER, EditLayout
from copilot_server.completion.edit_model.ready_prompt import parts_of, paths_in, unchanged_answer
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.edit_model.rewrite import WindowRewrite
from copilot_server.completion.edit_model.window import Window
from copilot_server.completion.sessions import Sessions
from copilot_server.engine.engine import Engine
from copilot_server.engine.generation import Enough, Generation, Output
from copilot_server.errors import RequestError
from copilot_server.prompt.families import Sentinel
from copilot_server.request import CompletionRequest, Edit, Finish, OnText, Sampling, Suggestion, Usage
from copilot_server.vocabulary import Vocabulary

_GROWTH_TOKENS = 256  # by which a rewrite may be longer than the old text

_reader = ThreadPoolExecutor(2, "edit prompt")  # few, so that a list of long prompts leaves the loop its turn


class EditProvider:
    def __init__(
        self, layout: EditLayout | None, vocabulary: Vocabulary, engine: Engine, end_tokens: frozenset[int], budget: int
    ) -> None:
        """Makes the provider.

        Without a `layout`, it only passes on clients' own prompts. `budget` is the tokens for one of ours.
        """
        self._layout = layout
        self._vocabulary = vocabulary
        self._engine = engine
        self._budget = budget
        self._room = min(engine.info.context_size, engine.info.cache_size)
        self._sessions = Sessions()  # its own, since an editor asks for a completion and an edit at once
        # These are part of an answer even where they are control tokens. Any other control token ends it.
        written = (each for each in vocabulary.ids if each.startswith("<|") and each != "<|file_sep|>")
        self._markers = {vocabulary.ids[each]: each.encode() for each in written if MARKER.fullmatch(each)}
        ends = vocabulary.control | {token for token in end_tokens if token < len(vocabulary.pieces)}
        self._end_tokens = ends.difference(self._markers)

    async def propose(self, request: EditRequest, on_text: OnText | None = None) -> Suggestion:
        self._sessions.supersede(request)
        return await (self._pass_on(request, on_text) if request.raw else self._predict(request))

    async def _predict(self, request: EditRequest) -> Suggestion:
        """Returns the model's edit. The caller has screened all of the request for secrets."""
        layout = self._layout
        window = layout and Window.around(request, layout.rows)
        if not (layout and window) or MARKER.search("".join(window.lines)):  # its rewrite could not be read
            return Suggestion.empty("stop", "the model cannot rewrite these lines")
        old_text = self._encoded(layout.opening + "".join(window.lines))
        budget = min(self._budget, self._room - len(old_text) - _GROWTH_TOKENS)
        tokens = prompts.build(layout, request, window, self._vocabulary, budget)
        if len(tokens) + len(old_text) >= self._room:
            return Suggestion.empty("stop", "these lines do not fit the context")
        rewrite = WindowRewrite(layout, request, window)

        def enough(output: Output) -> Finish | None:
            return "stop" if "\n" in output.tokens[-1].text and rewrite.is_enough(output.text) else None

        wanted = replace(request, sampling=Sampling(max_tokens=len(old_text) + _GROWTH_TOKENS), stop=rewrite.stop)
        written = await self._generate(wanted, tokens, old_text, enough=enough)
        return written if written.cancelled else replace(written, edits=(rewrite.edit(written.edits[0]),))

    async def _pass_on(self, request: EditRequest, on_text: OnText | None) -> Suggestion:
        superseded = asyncio.Event()
        with self._sessions.holding(request, superseded.set):
            tokens = await asyncio.wrap_future(_reader.submit(self._read, request))  # it is never cut, so may be long
        if superseded.is_set():
            return Suggestion.empty("cancelled")
        if tokens:
            return await self._generate(request, *tokens, on_text)
        # To such a client, an empty answer can mean that the lines are to be deleted.
        unchanged = unchanged_answer(request.prefix) or ""
        cut = min((at for stop in request.stop if (at := unchanged.find(stop)) >= 0), default=None)
        return Suggestion((Edit(0, unchanged[:cut], "stop", reasons=("this file holds secrets",)),))

    def _read(self, request: EditRequest) -> tuple[list[int], list[int]] | None:
        """Returns the tokens of a client's prompt and of its old text, or None if it holds secrets."""
        prompt = request.prefix
        named = (CompletionRequest("", path=path) for path in paths_in(prompt))
        if holds_secret(replace(request, prefix=MARKER.sub("", prompt))) or any(map(holds_secret, named)):
            return None
        tokens = prompts.encode(parts_of(prompt), self._vocabulary)
        if len(tokens) + max(1, request.sampling.min_tokens) > self._room:
            raise RequestError("prompt", f"does not fit a context of {self._room} tokens; raise --context-size")
        return tokens, self._encoded(unchanged_answer(prompt) or "")

    async def _generate(
        self,
        request: EditRequest,
        prompt: Sequence[int],
        old_text: Sequence[int],
        on_text: OnText | None = None,
        enough: Enough | None = None,
    ) -> Suggestion:
        sampling = request.sampling
        if sampling.n > 1:
            raise RequestError("n", "should be 1 for a next-edit prompt")
        limit = min(sampling.max_tokens, self._room - len(prompt))
        job = Job(
            prompt,
            replace(sampling, max_tokens=limit),
            self._end_tokens,
            owner=request.user,
            editor=request.editor,
            background=request.prefetch,
            old_text=old_text,
            usage=Usage(len(prompt), prompt_text=self._vocabulary.spell(prompt) if request.explain else None),
        )
        output = Output(0, self._piece, limit=limit, stop=request.stop)
        generation = Generation(job, [output], live=bool(on_text), enough=enough)
        self._engine.submit(generation)
        try:
            with self._sessions.holding(request, partial(self._engine.cancel, generation)):
                (written,) = await generation.result(on_text)
        finally:
            self._engine.cancel(generation)
        edit = Edit(0, "", "cancelled") if written.finish == "cancelled" else Edit(**vars(written))
        return Suggestion((edit,), generation.job.usage)

    def _encoded(self, answer: str) -> list[int]:
        """Returns an answer's tokens as the model would write them.

        They are only ever guesses, and never part of a prompt.
        """
        parts = (Sentinel(part) if index % 2 else part for index, part in enumerate(MARKER.split(answer)))
        return prompts.encode(parts, self._vocabulary)

    def _piece(self, token: int) -> bytes:
        return self._markers.get(token) or self._vocabulary.piece(token)
