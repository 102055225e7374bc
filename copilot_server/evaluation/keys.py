"""`eval --replay`: types blocks of real commits again, and counts the keys saved. The figures hold none of the code."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from rich import box
from rich.table import Table

from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.analysis.next_edit import Document, EditSession, NextEdit
from copilot_server.analysis.retrieval.project import Project
from copilot_server.analysis.text import changed_span
from copilot_server.completion.trimming import as_rest
from copilot_server.evaluation import typist
from copilot_server.evaluation.blocks import KINDS, Block
from copilot_server.evaluation.commits import CommitReader
from copilot_server.evaluation.typist import Estimate, Key, Shown, Tally
from copilot_server.progress import Progress
from copilot_server.request import CompletionRequest, Edit
from copilot_server.serving.service import Service
from copilot_server.textfile import plain_lines


class CommitFiles(ProjectFiles):
    """These are a project's files as one commit has them. They are held in memory, and the work tree is not read."""

    def __init__(self, repository: CommitReader) -> None:
        super().__init__(repository.root, repository.policy)
        self.documents: dict[str, Document] = {}
        self._admits = cache(self.admits)

    def walk(self, near: str = "") -> Iterator[tuple[str, os.stat_result]]:
        for path, document in self.documents.items():
            if self._admits(path):
                stamps = {"st_mtime_ns": 0, "st_ctime_ns": hash(document.text)}
                yield path, os.stat_result((*[0] * 6, len(document.text), 0, 0, 0), stamps)

    def has(self, path: str) -> bool:
        return path in self.documents

    def read(self, path: str, keeps_line_ends: bool = False) -> str | None:
        return plain_lines(self.documents[path].text) if self.has(path) else None


class Retyper:
    """A retyper is the editor and the adapter of a typist who waits for each answer."""

    def __init__(self, service: Service, repository: CommitReader, context: bool, takes_words: bool) -> None:
        self._service, self._repository = service, repository
        self._context, self._takes_words = context, takes_words
        self._files = CommitFiles(repository)
        self._project = Project(self._files, repository.policy)

    async def type_all(self, blocks: Sequence[Block], progress: Progress) -> list[Tally]:
        tallies: list[Tally] = []
        for block in blocks:
            progress.update(f"Typing {len(blocks)} blocks", len(tallies) / len(blocks))
            tallies.append(await self.type_block(block))
        return tallies

    async def type_block(self, block: Block) -> Tally:
        offer, project = self._catch_up(block), self._project
        prefix = block.above + block.indent(0)
        project.write(block.path, prefix + block.below)
        snippets = project.context(block.path, prefix, block.below).snippets if self._context else ()

        def request_at(prefix: str) -> CompletionRequest:
            members = (self._context and project.members(block.path, prefix, block.below)) or ()
            return CompletionRequest(
                prefix, block.below, block.path, snippets=snippets, members=members, session=block.commit
            )

        async def offered(request: CompletionRequest) -> Edit:
            edit = (await self._service.complete(request)).edits[0]
            known = project.valid_length(block.path, request.prefix, block.below, edit.text) if self._context else None
            return edit if edit.text[:known] == edit.text else replace(edit, text=edit.text[:known], has_rest=False)

        async def press(key: Key) -> Shown:
            sure = await offered(request_at(key.prefix))
            if not (self._takes_words and sure.has_rest):
                return Shown(sure.text)
            return Shown(sure.text, (await offered(as_rest(request_at(key.prefix + sure.text)))).text)

        tally = await typist.type_block(block, press, self._takes_words)
        tally.offered_rows = typist.rows_written(block, offer)
        for path in {block.path, *(step.path for step in block.steps)}:
            project.close(path)
        return tally

    def _catch_up(self, block: Block) -> NextEdit | None:
        """Opens the project as it stood and makes the earlier hunks. Returns the next edit that is then offered."""
        self._files.documents = self._repository.files_before(block.commit)
        self._project.load()
        session, cursor = EditSession(), 0
        for path, old, new in block.steps:
            self._project.write(path, old)
            self._project.write(path, new)
            session.record(path, old, new)
            session.history.close()
            cursor = changed_span(old, new)[2] if path == block.path else 0
        self._project.write(block.path, block.before)
        return next(session.offers(Document(block.path, block.before), cursor, self._project.sources()), None)


@dataclass(frozen=True)
class KeySummary:
    blocks: int
    characters: int
    keys_saved: Estimate  # by completions and next edits together
    by_completions: Estimate
    wrong_per_accepted: Estimate

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> Self:
        saved = typist.keys_saved(tallies, with_next_edits=True), typist.keys_saved(tallies)
        return cls(len(tallies), sum(each.characters for each in tallies), *saved, typist.wrong_per_accepted(tallies))


def summarise_keys(blocks: Sequence[Block], tallies: Sequence[Tally]) -> dict[str, KeySummary]:
    kinds = {kind: [t for block, t in zip(blocks, tallies, strict=True) if block.kind == kind] for kind in KINDS}
    return {kind: KeySummary.of(some) for kind, some in (kinds | {"total": list(tallies)}).items() if some}


def key_table(summaries: dict[str, KeySummary]) -> Table:
    table = Table("lines", "blocks", "keys saved", "by completions", "wrong per accepted", box=box.SIMPLE_HEAD)
    table.caption, table.caption_justify = "The range is a 95% interval.", "left"
    for kind, each in summaries.items():
        figures = f"{each.keys_saved:.1%}", f"{each.by_completions.value:.1%}", f"{each.wrong_per_accepted.value:.2f}"
        table.add_row(kind, str(each.blocks), *figures)
    return table
