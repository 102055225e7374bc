"""vLLM's /v1/completions, with its extensions for token ids.

Follows `entrypoints/openai/completion/`, `sampling_params.py` and `v1/worker/gpu/sample/` in its source.
"""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from copilot_server.backends.remote.client import ReplicaClient, ReplicaConfigError, ReplicaError, parsing_reply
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

_SLOTS = 64  # ours to choose: the server queues what it cannot batch
_MAX_HEALING_REQUESTS = 16  # for one healed token
# The server's limits.
_MAX_LOGPROBS, _MAX_STOP_TOKENS, _MAX_ALLOWED_TOKENS, _MAX_TEMPERATURE = 20, 128, 1024, 2.0


class Vllm(ServerApi):
    title = "vLLM"
    salts = True
    on_gpu = True
    cache_block = 128
    free_concurrency = 8
    max_scored_tokens = 128  # the limit of `logprob_token_ids` in 0.32; 0.35 takes 256

    def __init__(self, client: ReplicaClient, card: dict[str, Any], base: dict[str, Any]) -> None:
        super().__init__(client, card, base)
        self.cache_advice = "vLLM does not report cached tokens; start it with --enable-prompt-tokens-details"
        self._max_logprobs = _MAX_LOGPROBS
        self._scores_named_tokens = True

    async def capacity(self) -> Capacity:
        return Capacity(int(self.base["max_model_len"]), _SLOTS, (str(self.base.get("root") or ""),))

    async def find_limits(self, ask: RemoteRequest) -> None:
        await self._find_max_logprobs(ask)
        try:
            await self.among(ask, ask.prompt)
        except ReplicaError as fault:
            if fault.status != 500:
                raise
            self._scores_named_tokens = False  # as when 0.32 speculates

    async def _find_max_logprobs(self, ask: RemoteRequest) -> None:
        """Finds how many log-probabilities the server gives. A refused request costs it nothing."""
        for self._max_logprobs in range(_MAX_LOGPROBS, 0, -1):
            try:
                await self.likeliest(ask)
                return
            except ReplicaError as fault:
                if not fault.blames_request:
                    raise
        raise ReplicaConfigError("refuses to give log-probabilities (HTTP 400); check its --max-logprobs")

    async def spell(self, tokens: Sequence[int]) -> str:
        return str((await self.client.json("/detokenize", {"model": self.model, "tokens": tokens}))["prompt"])

    async def stream(self, ask: RemoteRequest) -> AsyncGenerator[ReplicaChunk]:
        sampling = ask.sampling
        # All are stated, or the model's generation_config.json would fill them in.
        body = self._body(ask) | {
            "stream": True,
            "stream_options": {"include_usage": True},
            "logprobs": min(sampling.logprobs or 0, self._max_logprobs),
            # These two ban tokens. `logit_bias` would too, but 0.32 refuses it when it speculates.
            "stop_token_ids": (ask.banned or ask.stops)[:_MAX_STOP_TOKENS],
            "min_tokens": ask.length if ask.banned else 0,
            "temperature": min(sampling.temperature, _MAX_TEMPERATURE),
            "top_k": sampling.top_k,
            "top_p": sampling.top_p or 1e-6,
            "min_p": sampling.min_p,
            "repetition_penalty": sampling.repetition_penalty,
            "frequency_penalty": sampling.frequency_penalty,
            "presence_penalty": sampling.presence_penalty,
        }
        try:
            async with aclosing(self.client.events("/v1/completions", body)) as events:
                async for event in events:
                    yield self._chunk(event, sampling.logprobs)
        except ReplicaError as fault:
            if not (fault.blames_request and sampling.min_p):
                raise
            yield ReplicaChunk([SampledToken(None)])  # it refuses min_p likewise, so the token is drawn on our side

    @parsing_reply()
    def _chunk(self, event: Any, alternatives: int | None) -> ReplicaChunk:
        if not event["choices"]:
            return ReplicaChunk(cached=self._cached(event), last=True)
        (choice,) = event["choices"]
        return ReplicaChunk(_drawn(choice["logprobs"], alternatives), last=bool(choice.get("finish_reason")))

    async def likeliest(self, ask: RemoteRequest) -> Scores:
        return await self._one_token(ask, logprobs=self._max_logprobs)

    async def among(self, ask: RemoteRequest, tokens: Sequence[int]) -> Scores:
        """Returns the scores of `tokens`.

        It uses `allowed_token_ids` only if need be: that scores just the winner, and those in the top of all tokens.
        """
        if not self._scores_named_tokens:
            allowed = tokens[:_MAX_ALLOWED_TOKENS]
            top = await self._one_token(ask, logprobs=self._max_logprobs, allowed_token_ids=allowed)
            return Scores({token: top.logprobs[token] for token in top.logprobs.keys() & set(tokens)}, top.cached)
        tokens = tokens[: self.max_scored_tokens * _MAX_HEALING_REQUESTS]
        groups = [
            tokens[start : start + self.max_scored_tokens] for start in range(0, len(tokens), self.max_scored_tokens)
        ]
        asked = [asyncio.ensure_future(self._one_token(ask, logprobs=1, logprob_token_ids=ids)) for ids in groups]
        try:
            parts = await asyncio.gather(*asked)
        finally:
            for request in asked:
                request.cancel()
        found = {token: logprob for part in parts for token, logprob in part.logprobs.items()}
        if not found.keys() >= set(tokens):
            raise ReplicaConfigError("is a vLLM too old to know logprob_token_ids; upgrade it")
        return Scores({token: found[token] for token in tokens}, parts[0].cached)

    async def _one_token(self, ask: RemoteRequest, **options: object) -> Scores:
        reply = await self.client.json("/v1/completions", self._body(ask) | {"temperature": 0} | options)
        with parsing_reply():
            return Scores(dict(_pairs(reply["choices"][0]["logprobs"]["top_logprobs"][0])), self._cached(reply))

    def _cached(self, reply: Any) -> int | None:
        count = (reply["usage"].get("prompt_tokens_details") or {}).get("cached_tokens")
        if count is None:
            return None
        self.cache_advice = None
        return int(count)

    def _body(self, ask: RemoteRequest) -> dict[str, object]:
        return {
            "model": self.model,
            "prompt": list(ask.prompt),
            "max_tokens": ask.length,
            "seed": ask.seed,
            "cache_salt": ask.salt,
            "return_tokens_as_token_ids": True,
        }


def _drawn(logprobs: Any, alternatives: int | None) -> list[SampledToken]:
    rows = zip(logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True)
    return [SampledToken(*scored(_id(token), logprob), best(_pairs(top), alternatives)) for token, logprob, top in rows]


def _pairs(top: dict[str, float]) -> list[tuple[int, float]]:
    return [scored(_id(token), logprob) for token, logprob in top.items()]


def _id(token: str) -> int:
    return int(token.split("token_id:")[1])
