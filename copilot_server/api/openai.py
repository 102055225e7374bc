"""`POST /v1/completions`: OpenAI's shape, plus optional fields for what an editor knows."""

from typing import Annotated

from aiohttp import web
from pydantic import Field

from copilot_server.api.fields import SamplingFields, refuse_unsupported
from copilot_server.api.replies import Reply
from copilot_server.api.state import STATE
from copilot_server.api.wire import Body, Text, json_reply, parse, read_json
from copilot_server.request import CompletionRequest, Snippet

routes = web.RouteTableDef()

Label = Annotated[Text, Field(max_length=4096)]


class File(Body):
    path: Label = ""
    text: Text


class CompletionBody(SamplingFields):
    prompt: Text
    suffix: Text | None = None
    stream: bool = False
    path: Label | None = None
    language: Label | None = None
    repo: Label | None = None
    files: list[File] = Field([], max_length=256)
    session: Label | None = None
    explicit: bool = False
    confidence: float | None = Field(None, ge=0, le=1)
    trim: bool = True

    def translate(self) -> CompletionRequest:
        return CompletionRequest(
            prefix=self.prompt,
            suffix=self.suffix,
            path=self.path,
            language=self.language,
            repo=self.repo,
            snippets=tuple(Snippet(file.path, file.text) for file in self.files),
            sampling=self.sampling(),
            stop=self.stops(),
            session=self.session or None,
            explicit=self.explicit,
            confidence=self.confidence,
            trim=self.trim,
        )


@routes.post("/v1/completions")
async def completions(request: web.Request) -> web.StreamResponse:
    fields = await read_json(request)
    body = parse(CompletionBody, fields)
    refuse_unsupported(fields)
    wanted = body.translate()
    with request.app[STATE].serving(request) as service:
        reply = Reply(request, service.model.name, body.logprobs is not None)
        if body.stream:
            return await reply.stream(service.completer.stream(wanted))
        suggestion = await service.completer.complete(wanted)
        return json_reply(reply.body(suggestion.choices, suggestion.usage))
