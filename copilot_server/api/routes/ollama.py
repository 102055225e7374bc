"""Ollama's `/api/generate`, and the routes that its clients call to learn about the model."""

import hashlib
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from pydantic import Field

from copilot_server.api.errors import Failure
from copilot_server.api.fields import MAX_TOKENS, LlamaFields, refuse, refuse_unsupported, with_mode
from copilot_server.api.fim_parser import unwrap
from copilot_server.api.openapi import NDJSON, documented
from copilot_server.api.parsing import Body, Text, parse
from copilot_server.api.replies import PendingCall, Reply, answer, finish_reason, read_call
from copilot_server.api.state import STATE, AppState
from copilot_server.api.wire import dumps, json_reply
from copilot_server.request import Chunk, CompletionRequest, Suggestion, Usage
from copilot_server.serving.service import ModelCard

routes = web.RouteTableDef()

# Clients compare this with the Ollama release that brought a feature, so this server's own number would mislead.
_SPEAKS_VERSION = "0.6.4"
# Continue sends a suffix only if the template has a place for one.
_TEMPLATE = "{{ .Prompt }}{{ .Suffix }}"
_NDJSON_STREAM = {"Content-Type": NDJSON, "X-Accel-Buffering": "no"}
_UNSUPPORTED = {
    "system": "",
    "template": "",
    "context": [],
    "images": [],
    "format": "",
    "think": False,
    "logprobs": False,
}


class OllamaOptions(LlamaFields):
    n_predict: int = Field(-1, ge=-2, le=MAX_TOKENS, validation_alias="num_predict")


class GenerateBody(Body):
    prompt: Text = ""
    suffix: Text | None = None
    raw: bool = False
    stream: bool = True
    options: OllamaOptions = OllamaOptions.model_validate({})

    def translate(self) -> CompletionRequest:
        sampling = replace(self.options.sampling(), n=1, logprobs=None)
        suffix = self.suffix or None  # to Ollama, empty and absent are the same
        request = CompletionRequest(self.prompt, suffix, sampling=sampling, stop=self.options.stops())
        return with_mode(unwrap(request, otherwise=None if self.raw else ""))


class _OllamaReply(Reply):
    headers = _NDJSON_STREAM

    def whole(self, suggestion: Suggestion) -> object:
        return self._ending(suggestion.edits[0], suggestion.usage)

    def _ending(self, chunk: Chunk, usage: Usage) -> dict[str, object]:
        return _body(self, chunk.text, True) | {
            "done_reason": finish_reason(chunk),
            "total_duration": _nanoseconds(usage.queue_ms + usage.prefill_ms + usage.decode_ms),
            "load_duration": 0,
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_duration": _nanoseconds(usage.prefill_ms),
            "eval_count": usage.completion_tokens,
            "eval_duration": _nanoseconds(usage.decode_ms),
        }

    def part(self, chunk: Chunk) -> bytes:
        return _line(_body(self, chunk.text, False))

    def last(self, chunk: Chunk, usage: Usage) -> bytes:
        # Ollama's own last line has no text, so a client may stop at `done` without reading it.
        return (self.part(chunk) if chunk.text else b"") + _line(self._ending(replace(chunk, text=""), usage))

    def failure(self, failure: Failure) -> bytes:
        return _line({"error": failure.message})


@routes.post("/api/generate")
@documented("Fill in the middle, or complete a raw prompt", GenerateBody, stream=NDJSON)
async def generate(request: web.Request) -> web.StreamResponse:
    call = await read_call(request, _call)
    if call.wanted:
        return await answer(call)
    async with call.reply.host.using():
        loaded = _body(call.reply, "", True) | {"done_reason": "load"}
    return web.Response(body=_line(loaded), headers=_NDJSON_STREAM) if call.stream else json_reply(loaded)


def _call(request: web.Request, fields: dict[str, Any]) -> PendingCall:
    """Translates a request's fields. With no text, a client asks only for the model to be loaded."""
    body = parse(GenerateBody, fields)
    refuse(fields, _UNSUPPORTED)
    refuse_unsupported(fields.get("options") or {})
    wanted = [body.translate()] if body.prompt or body.suffix else []
    return PendingCall(_OllamaReply(request, fields.get("model")), wanted, body.stream)


@routes.post("/api/show")
@documented("Describe the loaded model")
async def show(request: web.Request) -> web.Response:
    # Also while the model loads: Continue asks once, at its start, and keeps what it learns.
    state = request.app[STATE]
    # No num_ctx in the parameters: Continue would reserve 4,096 of it for the answer and cut all code from the prompt.
    about: dict[str, object] = {"template": _TEMPLATE, "capabilities": ["completion", "insert"], "parameters": ""}
    if not (card := state.router.default.card):
        return json_reply(about | {"model_info": {}})
    architecture = card.model.architecture
    info = {"general.architecture": architecture, f"{architecture}.context_length": card.backend.context_size}
    return json_reply(about | _description(state, card) | {"model_info": info})


@routes.get("/api/tags")
@documented("List the models")
async def tags(request: web.Request) -> web.Response:
    state = request.app[STATE]
    return json_reply({"models": [_tag(state, name) for name in state.model_names()]})


@routes.get("/api/version")
@documented("Name the Ollama release whose format is spoken")
async def version(_: web.Request) -> web.Response:
    return json_reply({"version": _SPEAKS_VERSION})


def _tag(state: AppState, name: str) -> dict[str, object]:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()  # clients only use it as a key
    return {"name": name, "model": name, "digest": digest, "size": 0} | _description(
        state, state.router.pick(name).card
    )


def _description(state: AppState, card: ModelCard | None) -> dict[str, Any]:
    """Returns a model's entry in Ollama's list. A listed model has no card before its first use."""
    kind, family = (card.model.format, card.model.architecture) if card else ("", "")
    details = {"format": kind, "family": family, "families": [family]}
    return {
        "modified_at": _timestamp(state.started),
        "details": details | {"parameter_size": "", "quantization_level": ""},
    }


def _body(reply: Reply, text: str, done: bool) -> dict[str, object]:
    return {"model": reply.host.name, "created_at": _timestamp(time.time()), "response": text, "done": done}


def _line(value: object) -> bytes:
    """Returns a line of JSON. Continue loses a last line that has no line break."""
    return f"{dumps(value)}\n".encode()


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _nanoseconds(milliseconds: float) -> int:
    return round(milliseconds * 1e6)
