"""`POST /v1/edits`: the changes that should follow the user's last ones, from the rules or else from the edit model."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path
from typing import Annotated, Any, Self

from aiohttp import web
from pydantic import Field

from copilot_server.analysis.files.screening import holds_secret, names_file, screened
from copilot_server.analysis.next_edit import Change, Document, NextEdit, Predictor, Sources, changes_between, located
from copilot_server.analysis.next_edit.history import MAX_CHANGES
from copilot_server.api.auth import CALLER
from copilot_server.api.fields import Label
from copilot_server.api.openapi import documented
from copilot_server.api.parsing import Body, Text, parse, read_body
from copilot_server.api.replies import Reply, TextCompletionReply, complete, timings
from copilot_server.api.routes.openai import File
from copilot_server.api.state import STATE
from copilot_server.api.wire import json_reply, request_id
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.errors import RequestError
from copilot_server.request import CompletionRequest, Mode, Snippet, Usage
from copilot_server.serving.usable import usable_part

routes = web.RouteTableDef()

_MAX_TEXT_CHARS = 1_000_000
_MAX_CHANGE_CHARS = 8000  # a larger one is a paste or a checkout, and no example
_HISTORY_CHARS = 2 * _MAX_TEXT_CHARS  # older changes are not read
_MAX_EDITS = 32
_REACH_CHARS = 8000  # on each side of the cursor: more than a prompt holds

FileText = Annotated[Text, Field(max_length=_MAX_TEXT_CHARS)]


class PastChange(Body):
    path: Label | None = None
    row: int = Field(0, ge=0, le=_MAX_TEXT_CHARS)
    before: FileText
    after: FileText
    above: FileText = ""
    below: FileText = ""

    def changes(self, own_path: str) -> list[Change]:
        """One for each run of lines that differ, since the two sides may be whole files."""
        old, new = (self.above + side + self.below for side in (self.before, self.after))
        path, first_row = self.path or own_path, self.row - self.above.count("\n")
        if _is_secret(path, old + new):
            return []
        found = (each for each in changes_between(path, old, new) if len(each.before + each.after) <= _MAX_CHANGE_CHARS)
        return [replace(change, row=max(0, first_row + change.row)) for change in found]


class EditsBody(Body):
    text: FileText
    cursor: int = Field(ge=0)
    path: Label = ""
    language: Label | None = None
    history: list[PastChange] = Field([], max_length=MAX_CHANGES)
    files: list[File] = Field([], max_length=16)
    session: Label | None = None
    rules: bool = True

    def without(self, file: Path | None) -> Self:
        """Returns the body without a file's changes, and with none at all if it is about that file."""
        paths = ((past, (self.path, past.path)) for past in self.history)
        history = [past for past, labels in paths if not any(names_file(label, file) for label in labels)]
        return self.model_copy(update={"history": history})

    def answer(self) -> tuple[list[NextEdit], EditRequest | None]:
        """The rules' edits, and the question for a model if there is any to ask."""
        if _is_secret(self.path, self.text, self.language):
            return [], None
        document = Document(self.path, self.text, self.language)
        files = tuple(Snippet(file.path, file.text) for file in self.files)
        snippets = screened(CompletionRequest("", snippets=files)).snippets
        changes = self._changes(document)
        if not changes:
            return [], None
        if self.rules:
            sources = Sources.of([*(Document(snippet.path, snippet.text) for snippet in snippets), document])
            if edits := _apart(islice(Predictor().predict(document, self.cursor, changes, sources), _MAX_EDITS)):
                return edits, None
        return [], self._question(document, changes, snippets)

    def _changes(self, document: Document) -> list[Change]:
        sizes = accumulate(len(past.above + past.before + past.after + past.below) for past in reversed(self.history))
        read = (past for past, total in zip(reversed(self.history), sizes, strict=True) if total <= _HISTORY_CHARS)
        newest_first = (change for past in read for change in reversed(past.changes(self.path)))
        changes = [*islice(newest_first, MAX_CHANGES)][::-1]
        return [located(change, document) if change.path == self.path else change for change in changes]

    def _question(self, document: Document, changes: list[Change], snippets: tuple[Snippet, ...]) -> EditRequest | None:
        row = document.row(self.cursor)
        if len(document.lines(row, row + 1)) > _REACH_CHARS:
            return None
        first = min(row, document.row(self.cursor - _REACH_CHARS) + 1)
        end = max(row + 1, document.row(self.cursor + _REACH_CHARS))
        return EditRequest(
            self.text[document.offset(first) : self.cursor],
            self.text[self.cursor : document.offset(end)],
            path=self.path,
            snippets=snippets,
            session=self.session or None,
            mode=Mode.PREFETCH,  # completions go first
            changes=tuple(changes),
            first_row=first,
        )


@routes.post("/v1/edits")
@documented("Predict the next edits to a file, from the latest ones", EditsBody)
async def edits(request: web.Request) -> web.Response:
    def read(fields: dict[str, Any]) -> tuple[Reply, int, list[NextEdit], CompletionRequest | None]:
        body = parse(EditsBody, fields)
        if body.cursor > len(body.text):
            raise RequestError("cursor", f"should be within the text, which has {len(body.text)} characters")
        settings = request.app[STATE].settings
        found, question = body.without(settings.keys_file).answer()
        kept = question and usable_part(question, settings)
        return TextCompletionReply(request, fields.get("model")), body.cursor, found, kept

    # The turn comes first, so that what waits holds no body. With no session, it takes the place of no completion.
    async with request.app[STATE].router.admission.turn(CompletionRequest("", user=request[CALLER].user)):
        reply, cursor, found, question = await read_body(request, read, slow=True)
    offers, usage = [_offer(edit.start, edit.end, edit.text, "rules") for edit in found], Usage()
    model = reply.host.card.edit_model if reply.host.card else None
    if question and model:
        suggestion = await complete(reply, question)
        written = (edit for edit in suggestion.edits if edit.text or edit.start != edit.end)
        offers = [_offer(cursor + edit.start, cursor + edit.end, edit.text, "model") for edit in written]
        usage = suggestion.usage
    return json_reply({"id": request_id(request), "model": model, "edits": offers, "timings": timings(usage)})


def _offer(start: int, end: int, text: str, source: str) -> dict[str, object]:
    return {"start": start, "end": end, "text": text, "source": source}


def _is_secret(path: str, text: str, language: str | None = None) -> bool:
    return holds_secret(CompletionRequest("", text, path=path, language=language))


def _apart(edits: Iterable[NextEdit]) -> list[NextEdit]:
    """Without those that touch an earlier one."""
    kept: list[NextEdit] = []
    for edit in edits:
        if all(edit.end < other.start or other.end < edit.start for other in kept):
            kept.append(edit)
    return kept
