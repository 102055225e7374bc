"""`copilot-server eval`."""

import asyncio
import json
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from copilot_server.cli.options import with_settings
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.progress import Progress

if TYPE_CHECKING:
    from copilot_server.analysis.files.policy import FilePolicy
    from copilot_server.evaluation.summary import Summary

_REPORTED_SETTINGS = {"window", "anchor", "heal", "confidence"}


@with_settings
def evaluate(
    path: Annotated[Path, typer.Argument(help="A source file, a folder, or a HumanEval-infilling .jsonl(.gz).")],
    sources: SettingSources,
    samples: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="The most holes or blocks.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed hides the same text.")] = 0,
    context: Annotated[bool, typer.Option(help="Show the model what it needs from the folder's other files.")] = True,
    cross_file: Annotated[bool, typer.Option("--cross-file", help="Hide only uses of other files' names.")] = False,
    edits: Annotated[bool, typer.Option("--edits", help="Score next edits on a git repository's commits.")] = False,
    replay: Annotated[bool, typer.Option("--replay", help="Type a git repository's commits again.")] = False,
    commits: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="Read the latest N commits.")] = 300,
    words: Annotated[bool, typer.Option("--words", help="With --replay: also accept single words.")] = False,
    recording: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the model's output here, and use it again.")
    ] = None,
    fill: Annotated[bool, typer.Option("--fill", help="With --edits: let the model write what rules cannot.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Score suggestions on your own code.

    This hides parts of it and asks for them, to compare models and settings.
    """
    settings = sources.load()
    if edits and replay:
        raise UserError("--edits and --replay are two measures; pass one of them")
    if edits:
        _evaluate_edits(path, commits, sources, fill, recording, as_json)
        return
    if replay:
        _evaluate_keys(path, sources, commits, samples, seed, context, words, recording, as_json)
        return

    from copilot_server.cli.console import TerminalProgress
    from copilot_server.evaluation.runner import repeatable, run_trials
    from copilot_server.evaluation.sample import sample_tasks
    from copilot_server.evaluation.summary import summarise, summarise_kinds
    from copilot_server.serving.loader import load_service

    with TerminalProgress() as progress:
        progress.update("Choosing holes")
        tasks = sample_tasks(
            path, samples, seed, cross_file=cross_file, context=context, policy=_policy(sources, progress)
        )
        with closing(load_service(repeatable(settings), progress, recording)) as service:
            trials = asyncio.run(run_trials(service, tasks, progress))

    setup: dict[str, object] = {"model": service.card.model.name, "device": service.card.backend.device, "seed": seed}
    setup |= settings.model_dump(include=_REPORTED_SETTINGS) | {"context": context}
    kinds, total = summarise_kinds(trials), summarise(trials)
    if as_json:
        figures = {"total": asdict(total), "kinds": {kind: asdict(summary) for kind, summary in kinds.items()}}
        print(json.dumps(setup | figures, indent=2))
    else:
        _print_tables(setup, kinds, total)


def _policy(sources: SettingSources, progress: Progress) -> "FilePolicy":
    from copilot_server.analysis.files.own_files import OwnFiles
    from copilot_server.analysis.files.policy import FilePolicy

    return FilePolicy(warn=progress.warn, own_files=OwnFiles(sources))


def _evaluate_keys(
    folder: Path,
    sources: SettingSources,
    commits: int,
    samples: int,
    seed: int,
    context: bool,
    words: bool,
    recording: Path | None,
    as_json: bool,
) -> None:
    from rich.console import Console

    from copilot_server.cli.console import TerminalProgress
    from copilot_server.evaluation.blocks import choose_blocks
    from copilot_server.evaluation.commits import CommitReader
    from copilot_server.evaluation.keys import Retyper, key_table, summarise_keys
    from copilot_server.evaluation.runner import repeatable
    from copilot_server.serving.loader import load_service

    with TerminalProgress() as progress:
        progress.update("Choosing blocks")
        repository = CommitReader(folder, _policy(sources, progress))
        if not (blocks := choose_blocks(repository, commits, samples, seed)):
            raise UserError(f"none of the latest commits of {folder} adds code to a source file")
        with closing(load_service(repeatable(sources.load()), progress, recording)) as service:
            tallies = asyncio.run(Retyper(service, repository, context, words).type_all(blocks, progress))
    summaries, model = summarise_keys(blocks, tallies), service.card.model.name
    if as_json:
        print(json.dumps({"model": model, "seed": seed} | {k: asdict(each) for k, each in summaries.items()}, indent=2))
    else:
        Console(markup=False, emoji=False, highlight=False).print(f"model {model}; seed {seed}\n", key_table(summaries))


def _evaluate_edits(
    repository: Path, commits: int, sources: SettingSources, fill: bool, recording: Path | None, as_json: bool
) -> None:
    from rich.console import Console

    from copilot_server.cli.console import TerminalProgress
    from copilot_server.evaluation.edits import edit_table, filling, replay_repository, summarise_edits
    from copilot_server.evaluation.runner import repeatable
    from copilot_server.serving.loader import load_service

    with TerminalProgress() as progress, ExitStack() as stack:
        writer = None
        if fill:
            service = stack.enter_context(closing(load_service(repeatable(sources.load()), progress, recording)))
            writer = filling(service, stack.enter_context(asyncio.Runner()))
        summary = summarise_edits(replay_repository(repository, commits, _policy(sources, progress), progress, writer))
    if as_json:
        print(json.dumps(asdict(summary), indent=2))
    else:
        Console(highlight=False).print(edit_table(summary))


def _print_tables(setup: dict[str, object], kinds: "dict[str, Summary]", total: "Summary") -> None:
    from rich.console import Console

    from copilot_server.evaluation.report import cost_table, legend, quality_table

    console = Console(markup=False, emoji=False, highlight=False)
    console.width = max(console.width, 80)  # wrapped lines are better than figures cut short
    words = {name: ("on" if value else "off") if isinstance(value, bool) else value for name, value in setup.items()}
    heading = "; ".join(f"{name} {value}" for name, value in words.items() if value is not None)
    rows = kinds | {"total": total} if len(kinds) > 1 else kinds
    console.print(heading, "", quality_table(rows), "", cost_table(rows), "", legend(total), sep="\n")
