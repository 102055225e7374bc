"""The routes that GitHub Copilot's clients call."""

from aiohttp import web
from pydantic import Field

from copilot_server.api.bodies import read_json
from copilot_server.api.copilot_text import rebuild_suffix, split_context, split_header
from copilot_server.api.fields import SamplingFields, parse_completion
from copilot_server.api.replies import Reply
from copilot_server.api.visit import Visit
from copilot_server.api.wire import Body, Text, json_reply
from copilot_server.request import CompletionRequest

routes = web.RouteTableDef()


class Extra(Body):
    language: Text | None = None
    next_indent: int = Field(default=0, ge=0)
    context: list[Text] | None = None


class CopilotBody(SamplingFields):
    prompt: Text
    suffix: Text = ""
    stream: bool = True
    nwo: Text | None = None
    trim: bool = True
    extra: Extra = Extra()

    def translate(self, session: str | None, prefetch: bool) -> CompletionRequest:
        if self.extra.context is None:
            path, snippets, prefix = split_header(self.prompt)
        else:
            (path, snippets), prefix = split_context(self.extra.context), self.prompt
        return CompletionRequest(
            prefix=prefix,
            suffix=rebuild_suffix(prefix, self.suffix, self.extra.next_indent),
            path=path,
            language=self.extra.language,
            repo=self.nwo,
            snippets=snippets,
            sampling=self.sampling(),
            stop=self.stops(),
            session=session,
            prefetch=prefetch,
            explicit=self.n > 1,  # the client asks for several choices only on a key press
            trim=self.trim,
            overwrites_closers=True,
        )


@routes.post("/v1/engines/{engine:.+}/completions")
async def completions(request: web.Request) -> web.StreamResponse:
    fields = await read_json(request)
    body = parse_completion(CopilotBody, fields)
    prefetch = request.headers.get("X-Copilot-Speculative", "").lower() == "true"
    wanted = body.translate(request.headers.get("VScode-SessionId") or None, prefetch)
    visit = Visit(request, fields.get("model") or request.match_info["engine"])
    # The client draws nothing before the end, and would show the part sent before a request was superseded.
    suggestion = await visit.complete(wanted)
    reply = Reply(visit, body.logprobs is not None)
    return (
        reply.whole_stream(suggestion) if body.stream else json_reply(reply.body(suggestion.choices, suggestion.usage))
    )


@routes.get("/models")
async def models(_: web.Request) -> web.Response:
    """The client asks here for next-edit models, of which there are none."""
    return json_reply({"models": []})


@routes.get("/_ping")
async def ping(_: web.Request) -> web.Response:
    return json_reply({"status": "ok"})
