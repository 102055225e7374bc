"""OpenAI's text completions, plus optional fields for what an editor knows. DeepSeek's FIM route is the same."""

from dataclasses import replace
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field

from copilot_server.api.fields import Label, SamplingFields, one_of, parse_completion, with_mode
from copilot_server.api.fim_parser import unwrap
from copilot_server.api.openapi import SSE, documented
from copilot_server.api.parsing import Body, Text
from copilot_server.api.replies import PendingCall, TextCompletionReply, answer, read_call
from copilot_server.api.routes import tabby
from copilot_server.api.state import STATE, AppState
from copilot_server.api.wire import json_reply
from copilot_server.completion.trimming import as_rest
from copilot_server.errors import RequestError
from copilot_server.request import CompletionRequest, DocumentEvent, Snippet, Suggestion
from copilot_server.settings import APP_NAME

routes = web.RouteTableDef()

_MAX_PROMPTS = 64

Member = Annotated[str, Field(pattern=r"^[\w$]+$", max_length=200)]
TokenIds = Annotated[list[int], Field(min_length=1)]
Prompts = Annotated[
    Text | TokenIds | Annotated[list[Text | TokenIds], Field(min_length=1, max_length=_MAX_PROMPTS)],
    one_of(f"a string, a list of token ids, or a list of 1 to {_MAX_PROMPTS} of those"),
]


class File(Body):
    path: Label = ""
    text: Text


class StreamOptions(Body):
    include_usage: bool = False


class CompletionBody(SamplingFields):
    prompt: Prompts
    suffix: Text | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    path: Label | None = None
    language: Label | None = None
    repo: Label | None = None
    files: list[File] = Field([], max_length=256)
    members: list[Member] = Field([], max_length=16)
    session: Label | None = None
    explicit: bool = False
    prefetch: bool = False
    rest: bool = False
    document: DocumentEvent | None = None
    confidence: float | None = Field(None, ge=0, le=1)
    trim: bool = True
    replace: bool = False
    explain: bool = False

    def translate(self) -> list[CompletionRequest]:
        """Returns one request for each prompt."""
        single = isinstance(self.prompt, str) or isinstance(self.prompt[0], int)
        prompts: list[Any] = [self.prompt] if single else list(self.prompt)
        shared = CompletionRequest(
            prefix="",
            suffix=self.suffix,
            path=self.path,
            language=self.language,
            repo=self.repo,
            snippets=tuple(Snippet(file.path, file.text) for file in self.files),
            members=tuple(self.members),
            sampling=self.sampling(),
            stop=self.stops(),
            session=(self.session or None) if len(prompts) == 1 else None,  # or each would end the one before
            document=self.document,
            confidence=self.confidence,
            can_replace=self.replace and not self.stream,
            explain=self.explain and not self.stream,
        )
        prefetch = self.prefetch or self.document is not None
        requests = (self._with_prompt(shared, prompt) for prompt in prompts)
        wanted = (with_mode(each, explicit=self.explicit, prefetch=prefetch, trim=self.trim) for each in requests)
        return [as_rest(each) if self.rest and not (each.raw or each.document) else each for each in wanted]

    def _with_prompt(self, request: CompletionRequest, prompt: str | list[int]) -> CompletionRequest:
        if isinstance(prompt, str):
            return unwrap(replace(request, prefix=prompt))
        if self.suffix or self.files:
            raise RequestError("suffix" if self.suffix else "files", "cannot be added to a prompt of token ids")
        return replace(request, token_ids=tuple(prompt))


class CompletionReply(TextCompletionReply):
    """A completion's reply, with our own fields for a caller that asked for them."""

    def __init__(self, request: web.Request, model: object, body: CompletionBody) -> None:
        super().__init__(request, model, body.logprobs is not None, body.stream_options.include_usage)
        self._replace, self._explain = body.replace, body.explain  # not the body, which may be large

    def whole(self, suggestion: Suggestion) -> dict[str, Any]:
        reply = super().whole(suggestion)
        for choice, edit in zip(reply["choices"], suggestion.edits, strict=True):
            if self._replace:
                choice["replaces"] = edit.end
            if edit.has_rest:
                choice["has_rest"] = True
            if self._explain:
                choice |= {"untrimmed": edit.untrimmed or "", "reasons": edit.reasons}
        usage = suggestion.usage
        return reply | (
            {"prompt": usage.prompt_text or "", "prompt_limit": usage.prompt_limit} if self._explain else {}
        )


@routes.post("/v1/completions")
@routes.post("/beta/completions")
@documented("Complete prompts or Tabby's segments", CompletionBody, tabby.SegmentsBody, stream=SSE)
async def completions(request: web.Request) -> web.StreamResponse:
    return await answer(await read_call(request, _call))


def _call(request: web.Request, fields: dict[str, Any]) -> PendingCall:
    if fields.get("segments") is not None and fields.get("prompt") is None:
        return tabby.call(request, fields)
    body = parse_completion(CompletionBody, fields)
    reply = CompletionReply(request, fields.get("model"), body)
    wanted, room = body.translate(), request.app[STATE].settings.max_queue
    if len(wanted) > room:
        raise RequestError("prompt", f"has more prompts than the server's queue holds, which is {room}")
    return PendingCall(reply, wanted, body.stream)


@routes.get("/v1/models")
@documented("List the models")
async def models(request: web.Request) -> web.Response:
    state = request.app[STATE]
    return json_reply({"object": "list", "data": [_model(state, name) for name in state.model_names()]})


@routes.get("/v1/models/{name:.+}")
@documented("Describe a model; a name that is not listed means the default one")
async def model(request: web.Request) -> web.Response:
    state, name = request.app[STATE], request.match_info["name"]
    names = state.model_names()
    return json_reply(_model(state, name if name in names else names[0]))


def _model(state: AppState, name: str) -> dict[str, object]:
    return {"id": name, "object": "model", "created": int(state.started), "owned_by": APP_NAME}
