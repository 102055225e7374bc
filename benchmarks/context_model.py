"""python -m benchmarks.context_model --model M PACKAGE...: whether context helps the model.

On cross-file holes, whether the greedy text starts with the right name. On ordinary holes, whether its first line
is the hidden one. The code is the same in every column, and the context comes on top of it.
"""

import argparse
import asyncio
import math
import re
import sys
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmarks.context_holes import choose_holes
from benchmarks.report import print_table
from copilot_server.analysis.retrieval.project import Project
from copilot_server.cli.console import TerminalProgress
from copilot_server.evaluation.holes import cut_holes
from copilot_server.prompt.layout import Layout, Surroundings
from copilot_server.prompt.snippets import fitting_snippets
from copilot_server.prompt.window import first_lines, last_lines
from copilot_server.request import Chunk, CompletionRequest, Mode, Sampling
from copilot_server.serving.loader import load_service
from copilot_server.serving.service import Service
from copilot_server.settings import Settings

COLUMNS = ("off", "own layout", "comments")


class Case(NamedTuple):
    kind: str
    project: Project
    path: str
    prefix: str
    suffix: str
    answer: str


def cases_in(package: Path, options: argparse.Namespace) -> list[Case]:
    """Both kinds, evenly mixed."""
    holes = choose_holes(package, options.holes, options.seed)
    project = holes[0].project
    crossing = [Case("cross-file", project, h.path, h.prefix, h.suffix, h.name) for h in holes]
    files = [(path, project.folder.read(path) or "") for path in sorted(project.index.sources)]
    tasks = (task for task in cut_holes(files, options.seed) if task.kind == "mid-line")
    some = (task for task, _ in zip(tasks, range(options.ordinary), strict=False))
    ordinary = [Case("ordinary", project, t.path, t.prefix, t.suffix, t.truth) for t in some]
    spread = [(n / len(cases), case) for cases in (crossing, ordinary) for n, case in enumerate(cases)]
    return [case for _, case in sorted(spread, key=lambda pair: pair[0])]


async def attempt(service: Service, case: Case, column: str, options: argparse.Namespace) -> bool:
    own = service.card.layout
    vocabulary = own.vocabulary
    layout = Layout(vocabulary, replace(own.family, files=None), own.order) if column == "comments" else own
    head = last_lines(vocabulary, case.prefix, options.code * 5 // 6)
    suffix = first_lines(vocabulary, case.suffix, options.code // 6)
    offered = () if column == "off" else case.project.context(case.path, case.prefix, case.suffix).snippets
    line_cost = 2 * layout.comments_snippets
    snippets = fitting_snippets(
        vocabulary, offered, options.context, path=case.path, above=head, below=suffix, line_cost=line_cost
    )
    # Split at the end of the line above, as the server does. A last space belongs to the next token.
    above, newline, line = head.rpartition("\n")
    typed = line.removesuffix(" ")
    frame = layout.frame(above, suffix, Surroundings(case.path, snippets=snippets[::-1]))
    tokens = [*frame.tokens, *vocabulary.encode(layout.loose(frame, newline + typed))]
    wanted = line[len(typed) :] + case.answer
    return await writes(service, tokens, wanted, r"\W|$" if case.kind == "cross-file" else r"[\n)\]}]|$")


async def writes(service: Service, tokens: list[int], wanted: str, then: str) -> bool:
    """Stops at the first wrong token."""
    sampling, text = Sampling(max_tokens=len(wanted) + 1), ""

    async def check(chunk: Chunk) -> None:
        nonlocal text
        text += chunk.text
        if len(text) > len(wanted) or not wanted.startswith(text):
            raise StopAsyncIteration

    with suppress(StopAsyncIteration):
        request = CompletionRequest("", token_ids=tuple(tokens), sampling=sampling, mode=Mode.RAW)
        text = (await service.complete(request, check)).edits[0].text
    return text.startswith(wanted) and re.match(then, text[len(wanted) :]) is not None


def summary(results: list[dict[str, bool]]) -> dict[str, float]:
    row: dict[str, float] = {"holes": len(results)}
    row |= {f"{column}, %": 100 * sum(each[column] for each in results) / len(results) for column in COLUMNS}
    for column in COLUMNS[1:]:
        won = sum(each[column] and not each["off"] for each in results)
        lost = sum(each["off"] and not each[column] for each in results)
        chance = 2 * sum(math.comb(won + lost, k) for k in range(min(won, lost) + 1)) / 2 ** (won + lost)
        row |= {f"{column}: won": won, f"{column}: lost": lost, f"{column}: sign test p": min(1.0, chance)}
    return row


async def run(service: Service, cases: list[Case], options: argparse.Namespace) -> None:
    results: dict[str, list[dict[str, bool]]] = {}
    for number, case in enumerate(cases, start=1):
        result = {column: await attempt(service, case, column, options) for column in COLUMNS}
        results.setdefault(case.kind, []).append(result)
        print(f"{number}/{len(cases)} {case.kind} {[int(right) for right in result.values()]}", file=sys.stderr)
    print_table({kind: summary(each) for kind, each in results.items()})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.context_model", description=__doc__)
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--holes", type=int, default=100, help="cross-file holes in each package")
    parser.add_argument("--ordinary", type=int, default=50, help="ordinary holes in each package")
    parser.add_argument("--code", type=int, default=192, help="tokens of the file itself")
    parser.add_argument("--context", type=int, default=256, help="tokens of context")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    by_turns = zip_longest(*(cases_in(package, options) for package in options.packages))
    cases = [case for case in chain.from_iterable(by_turns) if case]
    with TerminalProgress() as progress:
        settings = Settings(model=options.model, threads=options.threads, prefetch=False, speculation="off")
        service = load_service(settings, progress)
    with closing(service):
        asyncio.run(run(service, cases, options))


if __name__ == "__main__":
    main()
