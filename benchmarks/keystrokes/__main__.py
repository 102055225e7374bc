"""python -m benchmarks.keystrokes --model M. Every row gets a server of its own, and one computes at a time."""

import argparse
import asyncio
import json
import re
import shlex
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import peer
from benchmarks.keystrokes import chart, cold, corpus
from benchmarks.keystrokes.clients import Client, Copilot, LlamaVim, Lsp
from benchmarks.keystrokes.saved import keys_saved
from benchmarks.keystrokes.script import choose_blocks, plain_keys
from benchmarks.keystrokes.usage import Usage
from benchmarks.keystrokes.waits import press, summarise
from benchmarks.report import gguf_of, print_table, processor
from copilot_server.machine.hardware import usable_threads
from copilot_server.vocabulary import load_vocabulary
from tests.support.server import Server

PEER, CEILING = "llama-server", "ceiling"
WHOLE_WINDOW = ("--latency-budget", "0", "--deadline", "0")
# The peer's prompt is 1,024 tokens. A fresh window fills five sixths of its limit, hence the larger number.
UNASSISTED = ("--confidence", "0", "--latency-budget", "0", "--window", "1240")

Figures = dict[str, float]


@dataclass(frozen=True)
class Row:
    name: str
    client: type[Client]
    measure: Callable[[Client, Usage], Awaitable[Figures]]
    flags: tuple[str, ...] = ()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.keystrokes", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--peer", type=Path, default=peer.DEFAULT_PATH, help="the llama-server program")
    parser.add_argument("--blocks", type=int, default=18, help="how many blocks of four lines to type")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--files", type=Path, nargs="+", help="source files of 450 lines or more, in place of ours")
    parser.add_argument("--only", default="", help="a pattern for the tables and rows to run, such as 'saved.*LSP'")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for copilot-server")
    parser.add_argument("--command", type=shlex.split, help="another copilot-server, such as an older release")
    parser.add_argument("--json", type=Path, help="write the figures here")
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    return parser.parse_args()


def tables(model: Path, options: argparse.Namespace) -> dict[str, tuple[str, list[Row]]]:
    """By title: the figure to compare with the first row's, and the rows."""
    files = [path.resolve() for path in options.files or corpus.FILES]
    blocks = choose_blocks(options.blocks, options.seed, files, range(150, 450))
    paced, patient = (partial(keys_saved, blocks=blocks, patient=patient) for patient in (False, True))

    def first_keys(files: list[Path], length: int, rests: bool = False) -> Callable[..., Awaitable[Figures]]:
        return partial(cold.first_keys, files=files, length=length, places=5, seed=options.seed, rests=rests)

    async def prefill(client: Client, _: Usage) -> Figures:
        return await cold.prefill(client.url, load_vocabulary(model), files[:3])

    async def waits(client: Client, _: Usage) -> Figures:
        return summarise([await press(client, key) for key in plain_keys(choose_blocks(4, options.seed, []))])

    short, long = first_keys(files[:3], 450), partial(first_keys, [corpus.LONG_FILE], 5000)
    routes = {"/infill": LlamaVim, "Copilot": Copilot, "LSP": Lsp}
    return {
        "keys saved": (
            "keys_saved_%",
            [
                Row(CEILING, LlamaVim, patient, WHOLE_WINDOW),
                *(Row(name, client, paced) for name, client in (routes | {PEER: LlamaVim}).items()),
            ],
        ),
        "first key, 450 lines": ("median_ms", [Row(PEER, LlamaVim, short), Row("LSP", Lsp, short)]),
        "first key, 5,000 lines": (
            "median_ms",
            [Row(PEER, LlamaVim, long()), Row("LSP", Lsp, long()), Row("LSP, after a rest", Lsp, long(rests=True))],
        ),
        "cold prompt": ("tokens_per_s", [Row(PEER, LlamaVim, prefill), Row("copilot-server", LlamaVim, prefill)]),
        "total wait": (
            "total_s",
            [
                Row(PEER, LlamaVim, waits),
                Row("/infill", LlamaVim, waits),
                Row("/infill, no threshold, peer's window", LlamaVim, waits, UNASSISTED),
            ],
        ),
    }


@contextmanager
def serving(row: Row, model: Path, options: argparse.Namespace) -> Iterator[tuple[str, int]]:
    """The server's URL and process id."""
    if row.name == PEER:
        with peer.llama_server(options.peer, model, options.threads) as running:
            yield running
    else:
        command = {"command": options.command} if options.command else {}
        with Server("--model", model, "--threads", options.threads, *row.flags, *options.flags, **command) as server:
            yield server.url, server.process.pid


async def measure(row: Row, url: str, pid: int) -> Figures:
    client = row.client(url)
    try:
        return await row.measure(client, Usage(pid))
    finally:
        await client.close()


def main() -> None:
    options = arguments()
    model, results = gguf_of(options.model), dict[str, dict[str, Figures]]()
    setting = f"{model.name}, {options.threads} threads of {processor()}"
    print(setting)
    for title, (compared, rows) in tables(model, options).items():
        for row in (row for row in rows if re.search(options.only, f"{title}: {row.name}")):
            with serving(row, model, options) as (url, pid):
                figures = results.setdefault(title, {})[row.name] = asyncio.run(measure(row, url, pid))
            print(f"{title}: {row.name}: {figures[compared]:.1f}", file=sys.stderr)
        if table := results.get(title):
            if base := table.get(rows[0].name, {}).get(compared):
                for figures in table.values():
                    ratio = figures[compared] / base
                    figures |= {"times_sooner": 1 / ratio} if compared in ("median_ms", "total_s") else {"ratio": ratio}
            print(f"\n{title.capitalize()}:")
            print_table(table)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))
    if options.chart and (saved := results.get("keys saved")):
        shares = {name: row["keys_saved_%"] for name, row in saved.items()}
        options.chart.write_text(chart.draw("Keys saved at a human pace", f"Higher is better. {setting}", shares))


main()
