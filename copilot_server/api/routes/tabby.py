"""What Tabby's editor plug-ins call. Their completions share a path with OpenAI's, and have `segments`."""

from typing import Any

from aiohttp import web
from pydantic import Field

from copilot_server.api.auth import CALLER
from copilot_server.api.fields import Label, refuse
from copilot_server.api.openapi import documented
from copilot_server.api.parsing import Body, Text, parse, read_json
from copilot_server.api.replies import PendingCall, TextCompletionReply
from copilot_server.api.state import STATE
from copilot_server.api.wire import json_reply
from copilot_server.errors import UnavailableError
from copilot_server.request import NEXT_EDIT_ID, CompletionRequest, Sampling, Snippet, Suggestion

routes = web.RouteTableDef()

# From this release of Tabby on, the plug-ins ask for the server's settings.
_SPEAKS_VERSION = "v0.9.0"


class Excerpt(Body):
    filepath: Label = ""
    body: Text
    score: float = 0


class Segments(Body):
    prefix: Text
    suffix: Text = ""
    filepath: Label | None = None
    git_url: Label = ""
    declarations: list[Excerpt] = Field([], max_length=256)
    relevant_snippets_from_changed_files: list[Excerpt] = Field([], max_length=256)
    relevant_snippets_from_recently_opened_files: list[Excerpt] = Field([], max_length=256)

    def snippets(self) -> tuple[Snippet, ...]:
        """Returns the client's excerpts, best first.

        The two kinds of score are not on one scale, so each list is ranked alone.
        """
        scored = (self.relevant_snippets_from_changed_files, self.relevant_snippets_from_recently_opened_files)
        ranked = [excerpt for group in scored for excerpt in sorted(group, key=lambda each: -each.score)]
        return tuple(Snippet(excerpt.filepath, excerpt.body) for excerpt in self.declarations + ranked)


class SegmentsBody(Body):
    segments: Segments
    language: Label | None = None
    temperature: float = Field(0, ge=0, le=100)
    seed: int | None = None

    def translate(self) -> CompletionRequest:
        segments = self.segments
        return CompletionRequest(
            prefix=segments.prefix,
            suffix=segments.suffix,
            path=segments.filepath,
            language=self.language,
            repo=segments.git_url.rstrip("/").rpartition("/")[2].removesuffix(".git") or None,
            snippets=segments.snippets(),
            sampling=Sampling(temperature=self.temperature, seed=self.seed),
        )


class EventBody(Body):
    type: Label
    completion_id: Label
    session: Label | None = None


class _TabbyReply(TextCompletionReply):
    def whole(self, suggestion: Suggestion) -> dict[str, Any]:
        return super().whole(suggestion) | {"mode": "standard"}


def call(request: web.Request, fields: dict[str, Any]) -> PendingCall:
    body = parse(SegmentsBody, fields)
    refuse(fields, {"mode": "standard"})
    if isinstance(debug := fields.get("debug_options"), dict):
        refuse(debug, {"raw_prompt": ""})
    return PendingCall(_TabbyReply(request, None), [body.translate()])


@routes.get("/v1/health")
@documented("Report readiness to Tabby's plug-ins")
async def health(request: web.Request) -> web.Response:
    state = request.app[STATE]
    if outage := state.router.default.outage:
        raise UnavailableError(outage)
    card = state.card()
    device = "cuda" if card.backend.on_gpu else "cpu"  # the plug-ins choose their advice on slowness by it
    return json_reply({"model": card.model.name, "device": device, "version": {"git_describe": _SPEAKS_VERSION}})


@routes.get("/v1beta/server_setting")
@documented("Turn off the telemetry of Tabby's plug-ins")
async def settings(_: web.Request) -> web.Response:
    return json_reply({"disable_client_side_telemetry": True})


@routes.post("/v1/events")
@documented("Count an accepted suggestion", EventBody)
async def events(request: web.Request) -> web.Response:
    body, user = parse(EventBody, await read_json(request)), request[CALLER].user
    acceptance = request.app[STATE].router.acceptance
    if body.completion_id.startswith(NEXT_EDIT_ID):
        if counter := request.app[STATE].router.metrics.next_edits.get(body.type):
            counter.inc()
    elif body.session and body.type in ("view", "select"):
        acceptance.told((user, body.session), accepted=body.type == "select")
    elif body.type == "select":
        acceptance.reported((user, None))
    return json_reply({})
