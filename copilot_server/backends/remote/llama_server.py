"""llama-server's own /completion route.

Follows `server-context.cpp`, `server-schema.cpp` and `server-task.cpp` in its `tools/server/`.
"""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Hashable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

from copilot_server.backends.remote.client import ReplicaClient, ReplicaError, parsing_reply
from copilot_server.backends.remote.server_api import (
    Capacity,
    RemoteRequest,
    ReplicaChunk,
    SampledToken,
    Scores,
    ServerApi,
    best,
    scored,
)
from copilot_server.request import REPETITION_WINDOW

_CANDIDATES, _MAX_CANDIDATES = 64, 2048
_UNPRINTABLE = 500  # the status when the output is not UTF-8, as when it starts in the middle of a character
_BIAS = 100  # beyond any gap between logits, yet small enough to leave them their precision
_RELEASE_SECONDS = 2.0  # while it has nothing to send, the server looks for a dropped connection once a second
_POLL_SECONDS = 0.005
# The last reply would otherwise repeat the prompt and every setting.
_FIELDS = ["stop", "tokens_predicted", "timings", "completion_probabilities"]


class _Dropped(NamedTuple):
    editor: Hashable | None
    seed: int  # the one thing in /slots by which a request can be recognised
    until: float


class LlamaServer(ServerApi):
    title = "llama-server"
    salts = False
    on_gpu = False
    cache_block = 1
    free_concurrency = 1
    max_scored_tokens = 4096

    def __init__(self, client: ReplicaClient, card: dict[str, Any], base: dict[str, Any]) -> None:
        """Wraps a llama-server. Every request names the model, which a router needs and a single server ignores."""
        super().__init__(client, card, base)
        self._query = f"?model={quote(self.model, safe='')}"
        self._leaves_drafts_unscored = False
        self._dropped: list[_Dropped] = []

    @property
    def weights(self) -> object:
        return self._meta.get("n_params")

    @property
    def identity(self) -> object:
        return super().identity, self._meta

    @property
    def _meta(self) -> Any:
        """Returns the model's metadata, but none of a router's, which comes and goes as it loads and unloads."""
        return {} if "status" in self.card else self.card.get("meta") or {}

    async def capacity(self) -> Capacity:
        props = await self.client.json(f"/props{self._query}")
        context = int(props["default_generation_settings"]["n_ctx"])
        return Capacity(context, int(props["total_slots"]), (str(props.get("model_path", "")),))

    async def spell(self, tokens: Sequence[int]) -> str:
        return str((await self.client.json("/detokenize", {"model": self.model, "tokens": tokens}))["content"])

    async def stream(self, ask: RemoteRequest) -> AsyncGenerator[ReplicaChunk]:
        sampling = ask.sampling
        options = {
            "stream": True,
            # The first token is never a draft, and asking for each is cheaper than cancelling and asking again.
            "n_predict": 1 if self._leaves_drafts_unscored else ask.length,
            "return_progress": True,
            "n_probs": max(1, sampling.logprobs or 0),
            "logit_bias": [[token, False] for token in ask.banned],
            "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],
            "temperature": sampling.temperature,
            "top_k": min(sampling.top_k, 2**31 - 1),
            "top_p": sampling.top_p,
            "min_p": sampling.min_p,
            "repeat_last_n": REPETITION_WINDOW,
            "repeat_penalty": sampling.repetition_penalty,
            "frequency_penalty": sampling.frequency_penalty,
            "presence_penalty": sampling.presence_penalty,
        }
        try:
            async with self._slot(ask) as body, aclosing(self.client.events("/completion", body | options)) as events:
                seen = 0
                async for event in events:
                    chunk = _chunk(event, seen, sampling.logprobs)
                    self._leaves_drafts_unscored |= any(t.id is not None and t.logprob is None for t in chunk.tokens)
                    yield chunk
                    seen += len(chunk.tokens)
        except ReplicaError as fault:
            if fault.status != _UNPRINTABLE:
                raise
            yield ReplicaChunk([SampledToken(None)])  # if the cause is another, asking for this token will fail too

    async def likeliest(self, ask: RemoteRequest, count: int = _CANDIDATES) -> Scores:
        # Probabilities only come with a token that is whole text, so one is forced.
        reply = await self._one_token(ask, n_probs=count, logit_bias=[["a", 10 * _BIAS]])
        with parsing_reply():
            top = reply["completion_probabilities"][0]["top_logprobs"]
            return Scores(dict(scored(entry["id"], entry["logprob"]) for entry in top), _cached(reply))

    async def among(self, ask: RemoteRequest, tokens: Sequence[int]) -> Scores:
        scores = await self._biased(ask, tokens) or await self.likeliest(ask, _MAX_CANDIDATES)
        found = {token: scores.logprobs[token] for token in scores.logprobs.keys() & set(tokens)}
        return Scores(found or {tokens[0]: 0.0}, scores.cached)

    async def _biased(self, ask: RemoteRequest, tokens: Sequence[int]) -> Scores | None:
        """Returns these tokens' scores, or None if it drew part of a character.

        An equal bias leaves only them, in their own proportions.
        """
        biases = [[token, _BIAS] for token in tokens]
        try:
            reply = await self._one_token(ask, n_probs=_CANDIDATES, logit_bias=biases, post_sampling_probs=True)
        except ReplicaError as fault:
            if fault.status != _UNPRINTABLE:
                raise
            return None
        with parsing_reply():
            if not (listed := reply.get("completion_probabilities")):
                return None
            possible = (entry for entry in listed[0]["top_probs"] if entry["prob"])
            return Scores(dict(scored(entry["id"], math.log(entry["prob"])) for entry in possible), _cached(reply))

    async def _one_token(self, ask: RemoteRequest, **options: object) -> Any:
        plain = {"samplers": ["top_k"], "top_k": _CANDIDATES}
        async with self._slot(ask) as body:
            return await self.client.json("/completion", body | plain | options)

    @asynccontextmanager
    async def _slot(self, ask: RemoteRequest) -> AsyncIterator[dict[str, object]]:
        """Holds a slot around a request, and gives the request's common fields."""
        await self._await_release(ask.editor)
        try:
            yield {
                "model": self.model,
                "prompt": list(ask.prompt),
                "n_predict": ask.length,
                "seed": ask.seed,
                "cache_prompt": not ask.skip_cache,
                "response_fields": _FIELDS,
            }
        except BaseException:
            self._dropped.append(_Dropped(ask.editor, ask.seed, time.monotonic() + _RELEASE_SECONDS))
            raise

    async def _await_release(self, editor: Hashable | None) -> None:
        """Waits for the slot that a cancelled request holds a moment longer.

        The editor's next would otherwise get a cold one.
        """
        while True:
            self._dropped = [dropped for dropped in self._dropped if dropped.until > time.monotonic()]
            awaited = {dropped for dropped in self._dropped if dropped.editor == editor}
            if not awaited:
                return
            running = await self._running_seeds()
            self._dropped = [dropped for dropped in self._dropped if dropped not in awaited or dropped.seed in running]
            if any(dropped.seed in running for dropped in awaited):
                await asyncio.sleep(_POLL_SECONDS)

    async def _running_seeds(self) -> set[int]:
        try:
            slots = await self.client.json(f"/slots{self._query}")
        except ReplicaError as fault:
            if fault.status is None:
                raise
            return set()  # started with --no-slots
        with parsing_reply():
            return {slot.get("params", {}).get("seed") for slot in slots if slot["is_processing"]}


@parsing_reply()
def _chunk(event: Any, seen: int, alternatives: int | None) -> ReplicaChunk:
    if progress := event.get("prompt_progress"):  # its count of predicted tokens is left over from another request
        return ReplicaChunk(cached=int(progress["cache"]), prefilled=int(progress["processed"]))
    tokens = [] if event["stop"] else _drawn(event, alternatives)
    if event["tokens_predicted"] > seen + len(tokens):  # one that ends inside a character is counted, but never sent
        tokens = [SampledToken(None, fragment=True)]
    return ReplicaChunk(tokens, _cached(event), last=bool(event["stop"]))


def _drawn(event: Any, alternatives: int | None) -> list[SampledToken]:
    listed = event.get("completion_probabilities")
    # Some builds give a drafted token no probability, or call it certain and list no rivals.
    if not (listed and all(entry["top_logprobs"] for entry in listed)):
        return [SampledToken(scored(token, 0)[0]) for token in event["tokens"]]
    return [
        SampledToken(
            *scored(entry["id"], entry["logprob"]),
            best((scored(other["id"], other["logprob"]) for other in entry["top_logprobs"]), alternatives),
        )
        for entry in listed
    ]


def _cached(reply: Any) -> int | None:
    return int(reply["timings"]["cache_n"]) if "timings" in reply else None
