"""llama.cpp's routes: `/completion`, and `/infill` as llama.vim and llama.vscode call it."""

from abc import abstractmethod
from typing import Annotated, Any

from aiohttp import web
from pydantic import AliasChoices, Field

from copilot_server.api.errors import Failure
from copilot_server.api.fields import LlamaFields, one_of, parse_completion, with_mode
from copilot_server.api.fim_parser import unwrap
from copilot_server.api.openapi import SSE, documented
from copilot_server.api.parsing import Body, Text
from copilot_server.api.replies import PendingCall, Reply, answer, read_call
from copilot_server.api.wire import event, request_id
from copilot_server.request import MAX_CHOICES, Chunk, CompletionRequest, Snippet, Suggestion, Usage

routes = web.RouteTableDef()

_PLUGIN_LINES = 256  # both plug-ins send this many lines above the cursor, unless the file has fewer
_MAX_FIELD_CHARS = 100  # longer than any name in a reply


class ServerFields(LlamaFields):
    n: int = Field(1, ge=1, le=MAX_CHOICES, validation_alias=AliasChoices("n_cmpl", "n"))
    t_max_predict_ms: float = 0
    response_fields: list[str] = Field([], max_length=64)
    stream: bool = False

    @abstractmethod
    def translate(self) -> CompletionRequest: ...

    @classmethod
    def call(cls, request: web.Request, fields: dict[str, Any]) -> PendingCall:
        body = parse_completion(cls, fields, logprobs=False)
        return PendingCall(
            _LlamaReply(request, fields.get("model"), body.response_fields), [body.translate()], body.stream
        )

    def time_limit(self) -> float | None:
        return self.t_max_predict_ms / 1000 if self.t_max_predict_ms > 0 else None


class PromptBody(ServerFields):
    prompt: Annotated[Text | list[int], one_of("a string or a list of token ids")]

    def translate(self) -> CompletionRequest:
        text, ids = (self.prompt, None) if isinstance(self.prompt, str) else ("", tuple(self.prompt))
        sampling, limit = self.sampling(), self.time_limit()
        request = CompletionRequest(text, token_ids=ids, sampling=sampling, stop=self.stops(), time_limit=limit)
        return with_mode(unwrap(request))


@routes.post("/completion")
@documented("Complete a prompt or a FIM template", PromptBody, stream=SSE)
async def completion(request: web.Request) -> web.StreamResponse:
    return await answer(await read_call(request, PromptBody.call))


class _LlamaReply(Reply):
    def __init__(self, request: web.Request, model: object, wanted: list[str]) -> None:
        super().__init__(request, model)
        self._wanted = [name[:_MAX_FIELD_CHARS] for name in wanted]

    def whole(self, suggestion: Suggestion) -> object:
        results = [self._body(edit, suggestion.usage) for edit in suggestion.edits]
        return results if len(results) > 1 else results[0]

    def part(self, chunk: Chunk) -> bytes:
        return event({"index": chunk.index, "content": chunk.text, "stop": bool(chunk.finish)})

    def last(self, chunk: Chunk, usage: Usage) -> bytes:
        return event(self._body(chunk, usage))

    def failure(self, failure: Failure) -> bytes:
        return event({"error": {"code": failure.status, "message": failure.message, "type": "server_error"}})

    def _body(self, chunk: Chunk, usage: Usage) -> dict[str, object]:
        card = self.host.card
        settings = {"n_ctx": card.backend.context_size if card else 0}
        about = {"id": request_id(self.request), "model": self.host.name, "generation_settings": settings}
        return _select({**about, **_result(chunk, usage)}, self._wanted)


def _result(chunk: Chunk, usage: Usage) -> dict[str, object]:
    return {
        "index": chunk.index,
        "content": chunk.text,
        "stop": True,
        "stop_type": "limit" if chunk.finish == "length" else "eos",
        "truncated": False,
        "tokens_evaluated": usage.prompt_tokens,
        "tokens_predicted": usage.completion_tokens,
        "tokens_cached": usage.cached_tokens,
        "timings": {
            "cache_n": usage.cached_tokens,
            **_speed("prompt", usage.computed_tokens, usage.prefill_ms),
            **_speed("predicted", usage.completion_tokens, usage.decode_ms),
            "draft_n": usage.drafted_tokens,
            "draft_n_accepted": usage.accepted_tokens,
        },
    }


def _speed(stage: str, tokens: int, milliseconds: float) -> dict[str, float]:
    return {
        f"{stage}_n": tokens,
        f"{stage}_ms": round(milliseconds, 2),
        f"{stage}_per_token_ms": round(milliseconds / tokens, 2) if tokens else 0.0,
        f"{stage}_per_second": round(1000 * tokens / milliseconds, 2) if milliseconds else 0.0,
    }


def _select(result: dict[str, object], wanted: list[str]) -> dict[str, object]:
    """Returns only the `wanted` fields, if any are named. A nested one comes back flat, as "timings/prompt_n"."""
    if not wanted:
        return result
    nested = ((name, inner) for name, inner in result.items() if isinstance(inner, dict))
    flat = result | {f"{name}/{key}": value for name, inner in nested for key, value in inner.items()}
    return {name: flat[name] for name in wanted if name in flat}


class ExtraChunk(Body):
    filename: Text = ""
    text: Text


class InfillBody(ServerFields):
    input_prefix: Text
    input_suffix: Text
    prompt: Text = ""
    input_extra: list[ExtraChunk] = Field([], max_length=256)

    def translate(self) -> CompletionRequest:
        sampling = self.sampling()
        warm_up = sampling.max_tokens == 0
        request = CompletionRequest(
            prefix=self.input_prefix + self.prompt,
            suffix=self.input_suffix,
            snippets=tuple(Snippet(chunk.filename, chunk.text) for chunk in reversed(self.input_extra)),  # newest last
            sampling=sampling,
            stop=self.stops(),
            time_limit=self.time_limit(),
            sliding=self.input_prefix.count("\n") == _PLUGIN_LINES,
        )
        return with_mode(request, prefetch=warm_up, trim=not warm_up)


@routes.post("/infill")
@documented("Fill in the middle", InfillBody, stream=SSE)
async def infill(request: web.Request) -> web.StreamResponse:
    return await answer(await read_call(request, InfillBody.call))
