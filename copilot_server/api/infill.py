"""`POST /infill`, as llama.vim and llama.vscode speak it."""

from dataclasses import replace

from aiohttp import web
from pydantic import AliasChoices, Field

from copilot_server.api.fields import SamplingFields, refuse_unsupported
from copilot_server.api.state import STATE
from copilot_server.api.wire import EVENT_STREAM, Body, Text, event, json_reply, parse, read_json, request_id
from copilot_server.request import MAX_CHOICES, Choice, CompletionRequest, Snippet, Usage

routes = web.RouteTableDef()

_PLUGIN_LINES = 256  # both plug-ins send this many lines above the cursor, unless the file has fewer


class Chunk(Body):
    filename: Text = ""
    text: Text


class InfillBody(SamplingFields):
    input_prefix: Text
    input_suffix: Text
    prompt: Text = ""
    input_extra: list[Chunk] = Field([], max_length=256)
    n_predict: int = Field(-1, ge=-1)
    n: int = Field(1, ge=1, le=MAX_CHOICES, validation_alias=AliasChoices("n_cmpl", "n"))
    t_max_predict_ms: float = 0
    response_fields: list[str] = Field([], max_length=64)
    stream: bool = False

    def translate(self) -> CompletionRequest:
        sampling = self.sampling()
        if self.n_predict >= 0:
            sampling = replace(sampling, max_tokens=max(self.n_predict, self.min_tokens))
        warm_up = sampling.max_tokens == 0
        return CompletionRequest(
            prefix=self.input_prefix + self.prompt,
            suffix=self.input_suffix,
            snippets=tuple(Snippet(chunk.filename, chunk.text) for chunk in reversed(self.input_extra)),  # newest last
            sampling=sampling,
            stop=self.stops(),
            prefetch=warm_up,
            trim=not warm_up,
            time_limit=self.t_max_predict_ms / 1000 if self.t_max_predict_ms > 0 else None,
            sliding=self.input_prefix.count("\n") == _PLUGIN_LINES,
        )


@routes.post("/infill")
async def infill(request: web.Request) -> web.StreamResponse:
    fields = await read_json(request)
    body = parse(InfillBody, fields)
    refuse_unsupported(fields)
    with request.app[STATE].serving(request) as service:
        suggestion = await service.completer.complete(body.translate())
    about = {
        "id": request_id(request),
        "model": service.model.name,
        "generation_settings": {"n_ctx": service.engine.info.context_size},
    }
    results = [
        _select(about | _result(choice, suggestion.usage), body.response_fields) for choice in suggestion.choices
    ]
    if body.stream:
        return web.Response(body=b"".join(map(event, results)), headers=EVENT_STREAM)
    return json_reply(results if len(results) > 1 else results[0])


def _result(choice: Choice, usage: Usage) -> dict[str, object]:
    return {
        "index": choice.index,
        "content": choice.text,
        "stop": True,
        "stop_type": "limit" if choice.finish == "length" else "eos",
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
    """Only the `wanted` fields, if any are named. A nested one comes back flat, as "timings/prompt_n"."""
    if not wanted:
        return result
    nested = ((name, inner) for name, inner in result.items() if isinstance(inner, dict))
    flat = result | {f"{name}/{key}": value for name, inner in nested for key, value in inner.items()}
    return {name: flat[name] for name in wanted if name in flat}
