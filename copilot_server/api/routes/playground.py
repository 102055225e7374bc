"""The page at `/`, its files, and the routes that only it calls."""

import re
import shlex
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import rocher  # type: ignore[import-untyped]
from aiohttp import web
from pydantic import AfterValidator, Field, HttpUrl

from copilot_server.analysis.files.screening import holds_secret
from copilot_server.analysis.next_edit import Document, EditSession, NextEdit, spans_of
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.gather import RetrievedSnippets, gather, outcomes
from copilot_server.analysis.retrieval.index import Index
from copilot_server.api.auth import CALLER
from copilot_server.api.fields import Label, with_mode
from copilot_server.api.parsing import Body, Text, parse, read_body
from copilot_server.api.replies import TextCompletionReply, complete, timings
from copilot_server.api.routes.edits import EditPlan, offer_fields
from copilot_server.api.state import STATE
from copilot_server.api.wire import json_reply
from copilot_server.errors import RequestError, UserError
from copilot_server.local.editors import EDITORS, Editor, config_for, runs_adapter
from copilot_server.request import MAX_LABEL_CHARS, CompletionRequest
from copilot_server.settings import is_loopback

routes = web.RouteTableDef()

_FOLDER = Path(__file__).resolve().parents[2] / "playground"
# Not left to the system's table, which on Windows may call scripts plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MAX_FILE_CHARS = 8000
_MAX_PREFIX_CHARS = 32_000
_MAX_EDITED_CHARS, _MAX_STEPS = 20_000, 300  # as in files.js
_ELSEWHERE = "This editor starts a small adapter. Install copilot-server on the editor's machine, and run this there."
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "connect-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # the editor positions its lines by style attributes
    "img-src 'self' data:",
    "font-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # the browser refuses to read a plain string as markup
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class ProjectFile(Body):
    path: Label
    text: Annotated[Text, AfterValidator(lambda text: text[:_MAX_FILE_CHARS])]


class SuggestBody(Body):
    """The page's request for a suggestion.

    Text that nothing would use is dropped at once, so that it is neither searched nor held while waiting.
    """

    prefix: Annotated[Text, AfterValidator(lambda text: text[-_MAX_PREFIX_CHARS:])]
    suffix: Annotated[Text, AfterValidator(lambda text: text[:_MAX_FILE_CHARS])]
    language: Label
    session: Label
    explicit: bool = False
    path: Label | None = None
    files: list[ProjectFile] = Field([], max_length=8)

    def translate(self) -> tuple[CompletionRequest, RetrievedSnippets]:
        context, place = self._context(), self.model_dump(exclude={"files", "explicit"})
        wanted = CompletionRequest(**place, snippets=context.snippets, can_replace=True, explain=True)
        return with_mode(wanted, explicit=self.explicit), context

    def _context(self) -> RetrievedSnippets:
        """Returns the snippets as the adapter would gather them, but from the files in the request alone."""
        if not (self.path and self.files):
            return RetrievedSnippets()
        index = Index()
        for file in self.files:
            index.put(file.path, file.text)
        return gather(index, Query.at(self.path, self.prefix, self.suffix))


class UserAction(Body):
    """A splice that the user made, or an offer that they took or dismissed."""

    start: int = Field(ge=0)
    end: int = Field(ge=0)
    text: Annotated[Text, Field(max_length=_MAX_EDITED_CHARS)]
    act: Literal["made", "accepted", "dismissed"] = "made"
    rule: Label = ""
    certain: bool = True


class EditBody(Body):
    """The page keeps only a log of steps, which is played into the history that editors have."""

    text: Annotated[Text, Field(max_length=_MAX_EDITED_CHARS)]  # before the first step
    steps: list[UserAction] = Field(max_length=_MAX_STEPS)
    cursor: int = Field(ge=0)
    language: Label
    session: Label
    path: Label = ""
    asks_model: bool = False

    def plan(self) -> tuple[EditPlan, Document]:
        session, document = EditSession(), Document(self.path, self.text, self.language)
        for step in self.steps:
            edit = NextEdit(step.start, step.end, step.text, step.rule, is_guess=not step.certain)
            if step.act == "dismissed":
                session.dismiss(document, edit)
            elif len(text := edit.applied(document.text)) <= _MAX_EDITED_CHARS:
                session.record(self.path, document.text, text, is_accepted=step.act == "accepted")
                document = Document(self.path, text, self.language)
            else:
                raise RequestError("steps", f"should leave at most {_MAX_EDITED_CHARS} characters")
        cursor = min(self.cursor, len(document.text))
        if holds_secret(CompletionRequest("", document.text, path=self.path, language=self.language)):
            return EditPlan([]), document
        found = [*islice(session.offers(document, cursor), 1)]
        plan = EditPlan.of(found, document, cursor, session.history.changes(), self.session)
        return plan if found or self.asks_model else EditPlan([]), document


class EditorsBody(Body):
    address: HttpUrl  # as the browser reaches the server, which a proxy or a container may hide from it


@routes.get("/")
async def page(_: web.Request) -> web.FileResponse:
    return _send(_FOLDER / "index.html")


@routes.get("")
async def add_slash(request: web.Request) -> web.Response:
    """Redirects /k/KEY. The page's addresses are relative, so its own must end in a slash."""
    return web.Response(status=307, headers={"Location": f"./{quote(request.match_info['key'], safe='')}/"})


@routes.get("/playground/static/{name:.+}")
async def asset(request: web.Request) -> web.FileResponse:
    file = _assets().get(request.match_info["name"])
    if file is None:
        raise web.HTTPNotFound
    return _send(file)


@routes.post("/playground/suggest")
async def suggest(request: web.Request) -> web.Response:
    router = request.app[STATE].router
    async with router.admission.turn(CompletionRequest("", user=request[CALLER].user)):  # indexing is work too
        wanted, context = await read_body(request, lambda fields: parse(SuggestBody, fields).translate(), slow=True)
    suggestion = await complete(TextCompletionReply(request, None), wanted)
    edit, usage = suggestion.edits[0], suggestion.usage
    trimming = {"untrimmed": edit.untrimmed or "", "healed": usage.healed_text, "reasons": edit.reasons}
    prompt = usage.prompt_text or ""
    snippets = [outcome._asdict() for outcome in outcomes(context, prompt)]
    shown = {"text": edit.text, "replaces": edit.end}
    return json_reply({**shown, "prompt": prompt, "snippets": snippets, **trimming, **timings(usage)})


@routes.post("/playground/edit")
async def next_edit(request: web.Request) -> web.Response:
    async with request.app[STATE].router.admission.turn(CompletionRequest("", user=request[CALLER].user)):
        plan, document = await read_body(request, lambda fields: parse(EditBody, fields).plan(), slow=True)
    found, _ = await plan.cut(request.app[STATE].settings).carried_out(TextCompletionReply(request, None))
    offers = [
        offer_fields(edit)
        | {"rule": edit.rule[:MAX_LABEL_CHARS], "early": edit.needs_pause, "keeps_cursor": edit.keeps_cursor}
        | {"spans": [span._asdict() for span in spans_of(document, edit)]}
        for edit in found[:1]
    ]
    return json_reply({"edits": offers})


@routes.post("/playground/editors")
async def editors(request: web.Request) -> web.Response:
    address = await read_body(request, lambda fields: parse(EditorsBody, fields).address)
    local = is_loopback((address.host or "").strip("[]")) and is_loopback(request.remote or "")
    url, key = re.sub(r"(/k/[^/]+)?/?$", "", str(address)), request[CALLER].key
    url += f"/k/{key}" if key else ""  # every client can send it there
    return json_reply([_recipe(name, editor, url, local) for name, editor in EDITORS.items()])


def _recipe(name: str, editor: Editor, url: str, local: bool) -> dict[str, str]:
    command = shlex.join(["copilot-server", "setup", name, "--server", url])
    instructions, config = _ELSEWHERE, f"{command}\n"
    if local or not runs_adapter(editor):
        with suppress(UserError):  # the adapter is not installed beside this server
            instructions, config = editor.instructions, config_for(editor, lambda: url, pinned=True)
    return {"title": editor.title, "name": name, "instructions": instructions, "config": config, "command": command}


@cache
def _assets() -> dict[str, Path]:
    """Returns every file that is served, by name, so that no path is ever built from a request."""
    monaco = Path(rocher.path())
    files = {f"vs/{file.relative_to(monaco).as_posix()}": file for file in monaco.rglob("*")}
    files["editor.worker.js"] = next(monaco.glob("assets/editor.worker-*.js"))
    files |= {file.name: file for file in _FOLDER.iterdir()}
    return {name: file for name, file in files.items() if file.suffix in _TYPES}


def _send(file: Path) -> web.FileResponse:
    return web.FileResponse(file, headers=_HEADERS | {"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"})
