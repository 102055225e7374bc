"""`POST /infill`, as llama.vim and llama.vscode speak it."""

from aiohttp import web
from pydantic import Field

from copilot_server.api.llamacpp import ServerFields, answer
from copilot_server.api.wire import Body, Text
from copilot_server.request import CompletionRequest, Snippet

routes = web.RouteTableDef()

_PLUGIN_LINES = 256  # both plug-ins send this many lines above the cursor, unless the file has fewer


class Chunk(Body):
    filename: Text = ""
    text: Text


class InfillBody(ServerFields):
    input_prefix: Text
    input_suffix: Text
    prompt: Text = ""
    input_extra: list[Chunk] = Field([], max_length=256)

    def translate(self) -> CompletionRequest:
        sampling = self.sampling()
        warm_up = sampling.max_tokens == 0
        return CompletionRequest(
            prefix=self.input_prefix + self.prompt,
            suffix=self.input_suffix,
            snippets=tuple(Snippet(chunk.filename, chunk.text) for chunk in reversed(self.input_extra)),  # newest last
            sampling=sampling,
            stop=self.stops(),
            prefetch=warm_up,
            trim=not warm_up,
            time_limit=self.time_limit(),
            sliding=self.input_prefix.count("\n") == _PLUGIN_LINES,
        )


@routes.post("/infill")
async def infill(request: web.Request) -> web.StreamResponse:
    return await answer(request, InfillBody)
