"""The table of next-edit rules, and the predictor that runs them in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.awaits import async_edits, async_words
from copilot_server.analysis.next_edit.changes import Change, NextEdit, undoes
from copilot_server.analysis.next_edit.extractions import extraction_edits
from copilot_server.analysis.next_edit.findings import Findings
from copilot_server.analysis.next_edit.imports.rules import import_edits, moved_words, unused_import_edits
from copilot_server.analysis.next_edit.members.removed import removal_edits, removal_words
from copilot_server.analysis.next_edit.members.rules import member_edits, member_words
from copilot_server.analysis.next_edit.partners import pair_edits
from copilot_server.analysis.next_edit.renames.rules import (
    imported_rename_edits,
    own_rename_edits,
    renamed_words,
    tag_edits,
)
from copilot_server.analysis.next_edit.repeats.rules import repeat_edits, repeated_words
from copilot_server.analysis.next_edit.signatures.rules import signature_edits, signature_words
from copilot_server.analysis.next_edit.typos import typo_edits
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Trees

_MAX_CHARS = 1_000_000


class Rule(NamedTuple):
    """One kind of next edit."""

    kind: str
    edits: Callable[[Workspace], Iterable[NextEdit]]  # of the workspace's document, best first
    words: Callable[[Workspace], Iterable[str]] = lambda workspace: ()  # another file that has one may need an edit


RULES = (
    Rule("tag", tag_edits),
    Rule("partner", pair_edits),
    Rule("rename", own_rename_edits),
    Rule("rename", imported_rename_edits, renamed_words),
    Rule("signature", signature_edits, signature_words),
    Rule("import", import_edits, moved_words),
    Rule("typo", typo_edits),
    Rule("async", async_edits, async_words),
    Rule("member", member_edits, member_words),
    Rule("removed member", removal_edits, removal_words),
    Rule("repeat", repeat_edits, repeated_words),
    Rule("extraction", extraction_edits),
    Rule("unused import", unused_import_edits),
)


class Predictor:
    """The source of next edits. It keeps the trees of a few files, so one thread should keep using one."""

    def __init__(self) -> None:
        self._trees = Trees()
        self.refusals: list[str] = []  # of the latest prediction, as far as its edits were taken

    def predict(
        self,
        document: Document,
        cursor: int,
        changes: Sequence[Change],
        sources: Sources | None = None,
        findings: Findings | None = None,
        dismissed: Sequence[str] = (),
    ) -> Iterator[NextEdit]:
        """Yields edits of `document`, best first, worked out as they are taken. `sources` is its project."""
        if len(document.text) > _MAX_CHARS:
            return
        offered = set()
        sources, findings = sources or Sources.of([document]), findings or Findings()
        with closing(Workspace(self._trees, document, cursor, changes, sources, findings, dismissed)) as workspace:
            self.refusals = workspace.refusals
            for rule in RULES:
                for edit in rule.edits(workspace):
                    if edit.start not in offered and not undoes(changes, document, edit):
                        offered.add(edit.start)
                        yield replace(edit, kind=rule.kind)

    def words(self, document: Document, changes: Sequence[Change], sources: Sources) -> set[str]:
        """Returns the names that these changes concern beyond their own files."""
        with closing(Workspace(self._trees, document, -1, changes, sources, Findings())) as workspace:
            return {word for rule in RULES for word in rule.words(workspace)}

    def elsewhere(self, document: Document, changes: Sequence[Change], sources: Sources) -> list[str]:
        """Returns the paths of the other files in which `predict` may find an edit."""
        words = self.words(document, changes, sources)
        return sorted({path for word in words for path in sources.mentioning(word)} - {document.path})
