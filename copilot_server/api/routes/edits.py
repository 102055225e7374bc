"""`POST /v1/edits`: the changes that should follow the user's last ones, from the rules or else from the edit model."""

from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from typing import Annotated, Any, Self

from aiohttp import web
from pydantic import Field

from copilot_server.analysis.files.screening import holds_secret, names_file, screened
from copilot_server.analysis.next_edit import (
    Change,
    Document,
    EditSession,
    NextEdit,
    Sources,
    changes_between,
    located,
)
from copilot_server.analysis.next_edit.changes import apart
from copilot_server.analysis.next_edit.history import MAX_CHANGES
from copilot_server.api.auth import CALLER
from copilot_server.api.errors import describe
from copilot_server.api.fields import Label
from copilot_server.api.openapi import documented
from copilot_server.api.parsing import Body, Text, parse, read_body
from copilot_server.api.replies import Reply, TextCompletionReply, complete, timings
from copilot_server.api.routes.openai import File
from copilot_server.api.state import STATE
from copilot_server.api.wire import json_reply, request_id
from copilot_server.completion.next_edits import edit_question, filled, hole_question, predicted
from copilot_server.errors import RequestError
from copilot_server.request import CompletionRequest, Snippet, Usage
from copilot_server.serving.usable import usable_part
from copilot_server.settings import Settings

routes = web.RouteTableDef()

_MAX_TEXT_CHARS = 1_000_000
_MAX_CHANGE_CHARS = 8000  # a larger one is a paste or a checkout, and no example
_HISTORY_CHARS = 2 * _MAX_TEXT_CHARS  # older changes are not read
_MAX_EDITS = 32

FileText = Annotated[Text, Field(max_length=_MAX_TEXT_CHARS)]


class PastChange(Body):
    path: Label | None = None
    row: int = Field(0, ge=0, le=_MAX_TEXT_CHARS)
    before: FileText
    after: FileText
    above: FileText = ""
    below: FileText = ""

    def changes(self, own_path: str) -> list[Change]:
        """Returns a change for each run of lines that differ, since the two sides may be whole files."""
        old, new = (self.above + side + self.below for side in (self.before, self.after))
        path, first_row = self.path or own_path, self.row - self.above.count("\n")
        if _is_secret(path, old + new):
            return []
        found = (each for each in changes_between(path, old, new) if len(each.before + each.after) <= _MAX_CHANGE_CHARS)
        return [replace(change, row=max(0, first_row + change.row)) for change in found]


class OpenEdit(Body):
    start: int = Field(ge=0)
    end: int = Field(ge=0)
    text: Annotated[Text, Field(max_length=_MAX_CHANGE_CHARS)]
    hole: int = Field(ge=0)


@dataclass(frozen=True)
class EditPlan:
    """The rules' edits, and what a model is asked next. It holds no whole file, since it may have to wait."""

    edits: list[NextEdit]
    cursor: int = 0
    question: CompletionRequest | None = None
    note: str = ""  # about the places that the changes concern, but that get no edit

    @classmethod
    def of(
        cls,
        edits: list[NextEdit],
        document: Document,
        cursor: int,
        changes: list[Change],
        session: str | None,
        snippets: tuple[Snippet, ...] = (),
    ) -> Self:
        if edits:
            return cls(edits, cursor, hole_question(document, edits[0], changes, session))
        return cls([], cursor, edit_question(document, cursor, changes, snippets, session) if changes else None)

    def cut(self, settings: Settings) -> Self:
        return replace(self, question=self.question and usable_part(self.question, settings))

    async def carried_out(self, reply: Reply) -> tuple[list[NextEdit], Usage]:
        """Returns the edits with the first one's hole written, or if there are none the edit model's."""
        card = reply.host.card
        if not (self.question and card and (self.edits or card.edit_model)):
            return self.edits, Usage()
        if not self.edits:
            answer = await complete(reply, self.question)
            return predicted(answer, self.cursor), answer.usage
        try:
            answer = await complete(reply, self.question)
        except Exception as error:  # the rules' edits stand without the model
            describe(error)  # which logs an unexpected one
            return self.edits, Usage()
        return [filled(self.edits[0], self.question, answer), *self.edits[1:]], answer.usage


class EditsBody(Body):
    text: FileText
    cursor: int = Field(ge=0)
    path: Label = ""
    language: Label | None = None
    history: list[PastChange] = Field([], max_length=MAX_CHANGES)
    files: list[File] = Field([], max_length=16)
    session: Label | None = None
    rules: bool = True
    holes: bool = False
    fill: OpenEdit | None = None

    def without(self, file: Path | None) -> Self:
        """Returns the body without a file's changes, and with none at all if it is about that file."""
        paths = ((past, (self.path, past.path)) for past in self.history)
        history = [past for past, labels in paths if not any(names_file(label, file) for label in labels)]
        return self.model_copy(update={"history": history} | ({"fill": None} if names_file(self.path, file) else {}))

    def plan(self) -> EditPlan:
        if _is_secret(self.path, self.text, self.language):
            return EditPlan([])
        document = Document(self.path, self.text, self.language)
        files = tuple(Snippet(file.path, file.text) for file in self.files)
        snippets = screened(CompletionRequest("", snippets=files)).snippets
        changes, found = self._changes(document), [NextEdit(**self.fill.model_dump())] if self.fill else []
        session, sources = EditSession(changes), Sources.of([*(Document(e.path, e.text) for e in snippets), document])
        if self.rules and not found:
            found = apart(islice(session.offers(document, self.cursor, sources), _MAX_EDITS))
        plan = EditPlan.of(found, document, self.cursor, changes, self.session or None, snippets)
        return replace(plan, note=next((edit.unfinished for edit in found if edit.unfinished), session.refusal))

    def _changes(self, document: Document) -> list[Change]:
        sizes = accumulate(len(past.above + past.before + past.after + past.below) for past in reversed(self.history))
        read = (past for past, total in zip(reversed(self.history), sizes, strict=True) if total <= _HISTORY_CHARS)
        newest_first = (change for past in read for change in reversed(past.changes(self.path)))
        changes = [*islice(newest_first, MAX_CHANGES)][::-1]
        return [located(change, document) if change.path == self.path else change for change in changes]


@routes.post("/v1/edits")
@documented("Predict the next edits to a file, from the latest ones", EditsBody)
async def edits(request: web.Request) -> web.Response:
    def read(fields: dict[str, Any]) -> tuple[Reply, EditPlan, bool]:
        body = parse(EditsBody, fields)
        if body.cursor > len(body.text):
            raise RequestError("cursor", f"should be within the text, which has {len(body.text)} characters")
        if (fill := body.fill) and not (fill.start <= fill.end <= len(body.text) and fill.hole <= len(fill.text)):
            raise RequestError("fill", "should lie within the text, and its hole within its own text")
        settings = request.app[STATE].settings
        plan = body.without(settings.keys_file).plan().cut(settings)
        return TextCompletionReply(request, fields.get("model")), plan, body.holes

    # The turn comes first, so that what waits holds no body. With no session, it takes the place of no completion.
    async with request.app[STATE].router.admission.turn(CompletionRequest("", user=request[CALLER].user)):
        reply, plan, takes_holes = await read_body(request, read, slow=True)
    found, usage = await plan.carried_out(reply)
    offers = [offer_fields(edit) for edit in found if takes_holes or edit.hole is None]
    model = reply.host.card.edit_model if reply.host.card else None
    answer = {"id": request_id(request), "model": model, "edits": offers, "note": plan.note or None}
    return json_reply(answer | {"timings": timings(usage)})


def offer_fields(edit: NextEdit) -> dict[str, object]:
    fields = {name: getattr(edit, name) for name in ("start", "end", "text", "hole", "kind", "why")}
    return fields | {"source": "model" if edit.kind == "model" else "rules", "certain": edit.is_certain}


def _is_secret(path: str, text: str, language: str | None = None) -> bool:
    return holds_secret(CompletionRequest("", text, path=path, language=language))
