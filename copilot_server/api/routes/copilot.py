"""The routes that GitHub Copilot's clients call, and the undoing of what those do to the text around the cursor."""

import re
from typing import Any

from aiohttp import web
from pydantic import Field

from copilot_server.api.fields import SamplingFields, parse_completion, with_mode
from copilot_server.api.fim_parser import BOM, MAX_LEAD_CHARS, MAX_SNIPPETS, last_blocks
from copilot_server.api.openapi import SSE, documented
from copilot_server.api.parsing import Body, Text
from copilot_server.api.replies import PendingCall, TextCompletionReply, answer, complete, read_call
from copilot_server.api.wire import EVENT_STREAM, json_reply
from copilot_server.request import CompletionRequest, Snippet

routes = web.RouteTableDef()

# `[]: #` is the clients' comment in Markdown.
_HEADER = re.compile(rf"{BOM}?(?P<open>[^\w\s]{{1,4}}|REM|\[\]: #) (?P<rest>(?:Path|Language): .+)\n")
_LABEL = re.compile(r"Path: (?P<path>.+)|Language: \S+")
_BLOCK_OPENER = re.compile(r"[<{(*]")  # as in <!--, {{! or /*; after any other, a closer's look-alike is the path's
_CLOSER = re.compile(r" [^\w\s]{2,4}\Z")
_SNIPPET = re.compile(r"\nCompare this snippet(?: from (.{1,4096}))?:(?=\n)")
_MAX_HEADER_CHARS = 4096
_MAX_INDENT_CHARS = 1000
_NEARBY_CHARS = 2000  # characters on each side of the cursor that show whether the file indents with tabs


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
        request = CompletionRequest(
            prefix=prefix,
            suffix=rebuild_suffix(prefix, self.suffix, self.extra.next_indent),
            path=path,
            language=self.extra.language,
            repo=self.nwo,
            snippets=snippets,
            sampling=self.sampling(),
            stop=self.stops(),
            session=session,
            overwrites_closers=True,
        )
        # The client asks for several choices only when the user does.
        return with_mode(request, explicit=self.n > 1, prefetch=prefetch, trim=self.trim)


@routes.post("/v1/engines/{engine:.+}/completions")
@documented("Complete code for GitHub Copilot's clients", CopilotBody, stream=SSE)
async def completions(request: web.Request) -> web.StreamResponse:
    call = await read_call(request, _call)
    if not call.stream:
        return await answer(call)
    # In one write: the client draws nothing before the end, and would show the start of a superseded suggestion.
    suggestion = await complete(call.reply, call.wanted[0])
    *others, last = suggestion.edits
    events = [*map(call.reply.part, others), call.reply.last(last, suggestion.usage)]
    return web.Response(body=b"".join(events), headers=EVENT_STREAM)


def _call(request: web.Request, fields: dict[str, Any]) -> PendingCall:
    body = parse_completion(CopilotBody, fields)
    prefetch = request.headers.get("X-Copilot-Speculative", "").lower() == "true"
    wanted = body.translate(request.headers.get("VScode-SessionId") or None, prefetch)
    reply = TextCompletionReply(request, fields.get("model") or request.match_info["engine"], body.logprobs is not None)
    return PendingCall(reply, [wanted], body.stream)


@routes.get("/models")
@documented("List next-edit models, of which there are none")
async def models(_: web.Request) -> web.Response:
    return json_reply({"models": []})


@routes.get("/_ping")
@documented("Answer Copilot's connection check")
async def ping(_: web.Request) -> web.Response:
    return json_reply({"status": "ok"})


def split_header(prompt: str) -> tuple[str | None, tuple[Snippet, ...], str]:
    """Returns the path, the snippets and the file's own text, from the classic engine's prompt with its comments on
    top.
    """
    header = _HEADER.match(prompt, 0, _MAX_HEADER_CHARS)
    if not header:
        return None, (), prompt
    closer = _CLOSER.search(header["rest"]) if _BLOCK_OPENER.search(header["open"]) else None
    opening, closing = header["open"] + " ", closer[0] if closer else ""
    label = _LABEL.fullmatch(header["rest"].removesuffix(closing))
    if not label:
        return None, (), prompt
    text = prompt[header.end() :]
    end = _end_of_comments(text, opening, closing)
    comments = f"{closing}\n{text[:end]}{opening}".replace(f"{closing}\n{opening}", "\n")
    # Nothing marks the end of the last snippet. Where comments reach the cursor, they are better left in place.
    reaches_cursor = text.find("\n", end) < 0 and (end == len(text) or text.startswith(header["open"], end))
    if reaches_cursor or not _SNIPPET.match(comments):
        return label["path"], (), text
    return label["path"], _snippets(comments[1:]), text[end:]


def _end_of_comments(text: str, opening: str, closing: str) -> int:
    """Returns where the first line starts that is not a whole comment.

    The last line has no end, so there always is one.
    """
    other = re.search(rf"\n(?!{re.escape(opening)}.*{re.escape(closing)}\n)", "\n" + text[:MAX_LEAD_CHARS])
    return other.start() if other else 0


def split_context(context: list[str]) -> tuple[str | None, tuple[Snippet, ...]]:
    """Returns the path and the snippets, from the `extra.context` of the engine that VS Code shares."""
    text = "\n".join(context).removeprefix(BOM) + "\n"
    first, _, rest = text.partition("\n")
    if first.startswith("Path: "):
        return first.removeprefix("Path: "), _snippets(rest)
    return None, _snippets(rest if first.startswith("Language: ") else text)


def rebuild_suffix(prefix: str, suffix: str, next_indent: int) -> str:
    """Returns the suffix with the line break and the indent that the client strips.

    The number of blank lines is lost for good.
    """
    if not suffix or suffix[0].isspace():
        return suffix
    nearby = prefix[-_NEARBY_CHARS:] + suffix[:_NEARBY_CHARS]
    tabs, spaces = nearby.count("\n\t"), nearby.count("\n  ")
    with_tabs = tabs > spaces or (not spaces and next_indent == 1)
    return "\n" + ("\t" if with_tabs else " ") * min(next_indent, _MAX_INDENT_CHARS) + suffix


def _snippets(lines: str) -> tuple[Snippet, ...]:
    """Returns the snippets best first, though the client puts its best last.

    Text under no heading, such as diagnostics, has no path.
    """
    # Each body starts with its heading's line break, and all but the last lose their own to the next heading.
    blocks = last_blocks(_SNIPPET, "\n" + lines, MAX_SNIPPETS)
    *others, (heading, last) = ((mark, body[:MAX_LEAD_CHARS]) for mark, body in blocks)  # far more than is used
    files = [(heading, last.removesuffix("\n")), *reversed(others)]
    return tuple(Snippet((mark and mark[1]) or "", body[1:] + "\n") for mark, body in files if body.strip("\n"))
