"""`POST /v1/fim/completions`: Mistral's FIM route, whose replies are shaped like chat."""

from typing import Any

from aiohttp import web
from pydantic import AliasChoices, Field

from copilot_server.api.fields import SamplingFields, parse_completion, with_mode
from copilot_server.api.fim_parser import unwrap
from copilot_server.api.openapi import SSE, documented
from copilot_server.api.parsing import Text
from copilot_server.api.replies import PendingCall, TextCompletionReply, answer, finish_reason, read_call
from copilot_server.request import Chunk, CompletionRequest

routes = web.RouteTableDef()


class FimBody(SamplingFields):
    prompt: Text
    suffix: Text | None = None
    seed: int | None = Field(None, validation_alias=AliasChoices("random_seed", "seed"))
    stream: bool = False

    def translate(self) -> CompletionRequest:
        request = CompletionRequest(self.prompt, self.suffix, sampling=self.sampling(), stop=self.stops())
        return with_mode(unwrap(request, otherwise=""))


class _ChatReply(TextCompletionReply):
    def __init__(self, request: web.Request, model: object, stream: bool) -> None:
        super().__init__(request, model)
        self._head["object"] = "chat.completion.chunk" if stream else "chat.completion"
        self._holder = "delta" if stream else "message"

    def _choice(self, chunk: Chunk) -> dict[str, object]:
        message = {"role": "assistant", "content": chunk.text}
        return {"index": chunk.index, self._holder: message, "finish_reason": finish_reason(chunk)}


@routes.post("/v1/fim/completions")
@documented("Fill in the middle", FimBody, stream=SSE)
async def completions(request: web.Request) -> web.StreamResponse:
    return await answer(await read_call(request, _call))


def _call(request: web.Request, fields: dict[str, Any]) -> PendingCall:
    body = parse_completion(FimBody, fields, logprobs=False)
    return PendingCall(_ChatReply(request, fields.get("model"), body.stream), [body.translate()], body.stream)
