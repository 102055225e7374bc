"""`eval --edits`: the figures of a repository's replayed commits, and their table. They hold none of its code."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich import box
from rich.table import Table

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.next_edit import Change, Document, NextEdit
from copilot_server.completion.next_edits import filled, hole_question
from copilot_server.errors import UserError
from copilot_server.evaluation.commits import CommitReader
from copilot_server.evaluation.hunks import KINDS, MAX_HUNKS
from copilot_server.evaluation.replay import Fill, JudgedOffer, Replay, replay
from copilot_server.progress import Progress
from copilot_server.request import Mode

if TYPE_CHECKING:
    from copilot_server.serving.service import Service

_HUNK_LABELS = "a commit's first", "imports", "short, with known names", "short, with new names", "three lines or more"


@dataclass(frozen=True)
class Share:
    count: int
    of: int
    share: float | None

    @classmethod
    def true_in(cls, outcomes: Iterable[bool]) -> Self:
        each = list(outcomes)
        return cls(sum(each), len(each), sum(each) / len(each) if each else None)

    def __str__(self) -> str:
        return "-" if self.share is None else f"{self.share:.1%} ({self.count} of {self.of})"


@dataclass(frozen=True)
class Precision:
    """The offers that are in the real commit."""

    total: Share
    after_one_example: Share
    after_more_examples: Share

    @classmethod
    def of(cls, offers: Sequence[JudgedOffer]) -> Self:
        return cls(
            Share.true_in(offer.is_right for offer in offers),
            Share.true_in(offer.is_right for offer in offers if offer.examples <= 1),
            Share.true_in(offer.is_right for offer in offers if offer.examples > 1),
        )


@dataclass(frozen=True)
class EditSummary:
    commits: int
    hunks: int
    right_offers: Precision
    right_literal_offers: Precision
    repeats_offered: Share
    repeats_in_file_offered: Share
    hunks_offered: Share
    silent_when_finished: Share
    hunks_offered_by_kind: dict[str, Share]
    right_offers_by_rule: dict[str, Share]
    offers_with_a_hole: Share


def replay_repository(
    folder: Path, commits: int, policy: FilePolicy, progress: Progress, fill: Fill | None = None
) -> list[Replay]:
    repository = CommitReader(folder, policy)
    latest, replays = repository.latest(commits), []
    for done, commit in enumerate(latest):
        progress.update("Replaying commits", done / len(latest))
        files = list(islice(repository.modified(commit), MAX_HUNKS + 1))
        if result := replay(files, project=partial(repository.project_before, commit), fill=fill):
            replays.append(result)
    if not replays:
        raise UserError(f"none of the latest commits of {folder} modifies source files in 1 to {MAX_HUNKS} places")
    return replays


def filling(service: "Service", runner: asyncio.Runner) -> Fill:
    """Returns the function by which a loaded model writes holes."""

    def fill(document: Document, edit: NextEdit, changes: Sequence[Change]) -> NextEdit:
        if question := hole_question(document, edit, changes, None):
            return filled(edit, question, runner.run(service.complete(replace(question, mode=Mode.RAW))))
        return edit

    return fill


def summarise_edits(replays: Sequence[Replay]) -> EditSummary:
    hunks = [hunk for each in replays for hunk in each.hunks]
    offers = [offer for each in replays for offer in each.offers]
    return EditSummary(
        commits=len(replays),
        hunks=len(hunks),
        right_offers=Precision.of(offers),
        right_literal_offers=Precision.of([offer for each in replays for offer in each.literal_offers]),
        repeats_offered=Share.true_in(hunk.is_offered for hunk in hunks if hunk.repeats),
        repeats_in_file_offered=Share.true_in(hunk.is_offered for hunk in hunks if hunk.repeats_in_file),
        hunks_offered=Share.true_in(hunk.is_offered for hunk in hunks),
        silent_when_finished=Share.true_in(each.ends_in_silence for each in replays),
        hunks_offered_by_kind={kind: Share.true_in(h.is_offered for h in hunks if h.kind == kind) for kind in KINDS},
        offers_with_a_hole=Share.true_in(offer.has_hole for offer in offers),
        right_offers_by_rule={
            kind: Share.true_in(offer.is_right for offer in offers if offer.kind == kind)
            for kind in sorted({offer.kind for offer in offers})
        },
    )


def edit_table(summary: EditSummary) -> Table:
    heading = f"{summary.hunks} hunks in {summary.commits} commits"
    table = Table(heading, "next edits", "a literal rule", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    both = summary.right_offers, summary.right_literal_offers
    table.add_row("offers that are in the commit", *(str(each.total) for each in both))
    table.add_row("  after one example", *(str(each.after_one_example) for each in both))
    table.add_row("  after two or more", *(str(each.after_more_examples) for each in both))
    for kind, share in summary.right_offers_by_rule.items():
        table.add_row(f"  by rule: {kind}", str(share))
    table.add_row("offers that leave a part to write", str(summary.offers_with_a_hole))
    table.add_row("repeating hunks offered", str(summary.repeats_offered))
    table.add_row("  repeating in their file", str(summary.repeats_in_file_offered))
    table.add_row("all hunks offered", str(summary.hunks_offered))
    for label, share in zip(_HUNK_LABELS, summary.hunks_offered_by_kind.values(), strict=True):
        table.add_row(f"  {label}", str(share))
    table.add_row("silent after the last hunk", str(summary.silent_when_finished))
    return table
