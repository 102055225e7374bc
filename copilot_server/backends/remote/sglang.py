"""SGLang's own /generate route.

Follows `entrypoints/http_server.py`, `managers/tokenizer_manager.py` and `layers/sampler.py` in its `srt/`.
"""

import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from copilot_server.backends.remote.client import ReplicaError, parsing_reply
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
_CANDIDATES = 64
_MARGIN = 6  # a server that does not state its limit refuses a prompt that comes nearer to the end of its context
_BAN = -1e4


class Sglang(ServerApi):
    title = "SGLang"
    salts = True
    on_gpu = True
    cache_block = 128
    free_concurrency = 8
    max_scored_tokens = 1024
    health_seconds = 20  # for any output, of which there is none during a long prompt
    _loaded: object = None

    @property
    def weights(self) -> object:
        """Returns what tells two models apart, since a base model's card has only its served name."""
        return self.card.get("root"), self._loaded

    async def check_health(self) -> None:
        info = await self.client.json("/model_info")
        self._loaded = info.get("model_path"), info.get("weight_version")
        await super().check_health()

    async def capacity(self) -> Capacity:
        """Returns the server's limits. A small KV cache and speculation both take from the context."""
        source, limit = (await self.client.json("/model_info")).get("tokenizer_path"), None
        try:
            limit = (await self.client.json("/server_info")).get("max_req_input_len")
        except ReplicaError as fault:
            if fault.status != 404:
                raise
        return Capacity(int(limit or self.base["max_model_len"] - _MARGIN), _SLOTS, (str(source or ""),))

    async def spell(self, tokens: Sequence[int]) -> str:
        body = {"model": self.model, "tokens": tokens, "skip_special_tokens": False}
        return str((await self.client.json("/detokenize", body))["text"])

    async def stream(self, ask: RemoteRequest) -> AsyncGenerator[ReplicaChunk]:
        sampling, name = ask.sampling, uuid.uuid4().hex
        body = self._body(
            ask,
            stop_token_ids=ask.stops,
            logit_bias=dict.fromkeys(map(str, ask.banned), _BAN) or None,
            temperature=sampling.temperature,
            top_k=min(sampling.top_k, 2**30) or -1,
            top_p=sampling.top_p or 1e-6,
            min_p=sampling.min_p,
            repetition_penalty=min(sampling.repetition_penalty, 2.0),
            frequency_penalty=sampling.frequency_penalty,
            presence_penalty=sampling.presence_penalty,
        ) | {"rid": name, "stream": True, "top_logprobs_num": sampling.logprobs or 0}
        seen, last = 0, False
        try:
            async with aclosing(self.client.events("/generate", body)) as events:
                async for event in events:
                    chunk = _chunk(event, seen, sampling.logprobs)
                    seen, last = seen + len(chunk.tokens), chunk.last
                    yield chunk
        finally:
            if not last:  # it can take the server two seconds to act on a dropped connection
                self.client.tell("/abort_request", {"rid": name})

    async def likeliest(self, ask: RemoteRequest) -> Scores:
        return await self._one_token(ask, {"top_logprobs_num": _CANDIDATES}, "output_top_logprobs")

    async def among(self, ask: RemoteRequest, tokens: Sequence[int]) -> Scores:
        return await self._one_token(ask, {"token_ids_logprob": tokens}, "output_token_ids_logprobs")

    async def _one_token(self, ask: RemoteRequest, options: dict[str, object], field: str) -> Scores:
        reply = await self.client.json("/generate", self._body(ask, temperature=0) | options)
        with parsing_reply():
            meta = _meta(reply)
            return Scores(dict(map(_pair, meta[field][0])), int(meta["cached_tokens"]))

    def _body(self, ask: RemoteRequest, **sampling: object) -> dict[str, object]:
        return {
            "input_ids": list(ask.prompt),
            "sampling_params": {"max_new_tokens": ask.length, "sampling_seed": ask.seed, **sampling},
            "return_logprob": True,
            "lora_path": None if self.card is self.base else self.model,  # an adapter's name, despite its own
            "cache_salt": ask.salt,
            "extra_key": ask.salt,  # also part of the cache's key, should a release not know `cache_salt`
        }


@parsing_reply()
def _chunk(event: Any, seen: int, alternatives: int | None) -> ReplicaChunk:
    meta = _meta(event)
    return ReplicaChunk(_drawn(meta, seen, alternatives), int(meta["cached_tokens"]), last=bool(meta["finish_reason"]))


def _meta(reply: Any) -> Any:
    meta = reply["meta_info"]
    if (finish := meta["finish_reason"]) and finish["type"] == "abort":
        raise ReplicaError.of_status(finish.get("status_code"))
    return meta


def _drawn(meta: Any, seen: int, alternatives: int | None) -> list[SampledToken]:
    """Events repeat all earlier tokens, unless the server has --incremental-streaming-output."""
    chosen = meta["output_token_logprobs"]
    total = meta.get("output_token_logprobs_length", meta["completion_tokens"])
    new = range(seen, total) if len(chosen) >= total else range(len(chosen))
    return [
        SampledToken(
            *_pair(chosen[at]), best(map(_pair, meta["output_top_logprobs"][at] if alternatives else ()), alternatives)
        )
        for at in new
    ]


def _pair(entry: Any) -> tuple[int, float]:
    logprob, token, _ = entry
    return scored(token, logprob)
