"""python -m benchmarks.typing --model M. Every row gets a server of its own, with nothing cached."""

import argparse
import asyncio
import json
import re
import shlex
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import peer
from benchmarks.report import gguf_of, print_table, processor
from benchmarks.typing import chart
from benchmarks.typing.clients import Copilot, LlamaVim, Lsp, LspWithoutContext
from benchmarks.typing.run import play, summarise
from benchmarks.typing.script import choose_blocks, human_keys, plain_keys
from copilot_server.hardware import usable_threads
from tests.support.server import Server

PEER = "llama-server"
# The peer's prompt is 1,024 tokens. A fresh window fills five sixths of its limit, hence the larger number.
UNASSISTED = ("--confidence", "0", "--latency-budget", "0", "--window", "1240")
# Name: the client, the server's flags, and whether it also runs at a human pace.
ROWS = {
    PEER: (LlamaVim, (), True),
    f"{PEER}, n-gram drafts": (LlamaVim, ("--spec-type", "ngram-simple"), False),
    "copilot-server, /infill": (LlamaVim, (), True),
    "copilot-server, Copilot": (Copilot, (), True),
    "copilot-server, LSP": (Lsp, (), True),
    "copilot-server, LSP, no context": (LspWithoutContext, (), True),
    "/infill, no threshold, peer's window": (LlamaVim, UNASSISTED, False),
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.typing", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--peer", type=Path, default=peer.DEFAULT_PATH, help="the llama-server program")
    parser.add_argument("--blocks", type=int, default=4, help="how many blocks of four lines to type")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--files", type=Path, nargs="+", default=[], help="Python files; default: the standard library")
    parser.add_argument("--only", default="", help="a pattern for the rows to run, such as 'waiting.*LSP'")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for copilot-server")
    parser.add_argument("--json", type=Path, help="write the figures here")
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    return parser.parse_args()


@contextmanager
def serving(name: str, model: Path, flags: tuple[str, ...], options: argparse.Namespace) -> Iterator[str]:
    if name.startswith(PEER):
        with peer.llama_server(options.peer, model, options.threads, *flags) as url:
            yield url
    else:
        with Server("--model", model, "--threads", options.threads, *flags, *options.flags) as server:
            yield server.url


async def measure(kind: type, url: str, keys: list, paced: bool, workspace: Path) -> dict[str, float]:
    client = kind(url, workspace) if issubclass(kind, Lsp) else kind(url)
    try:
        return summarise(await play(client, keys, paced))
    finally:
        await client.close()


def main() -> None:
    options = arguments()
    model, blocks = gguf_of(options.model), choose_blocks(options.blocks, options.seed, options.files)
    setting = f"{model.name}, {options.threads} threads of {processor()}"
    print(setting)
    workspace = options.files[0].resolve().parent if options.files else Path(sysconfig.get_path("stdlib"))
    results: dict[str, dict[str, dict[str, float]]] = {"waiting": {}, "paced": {}}
    for mode, keys in (("waiting", plain_keys(blocks)), ("paced", human_keys(blocks, options.seed))):
        for name, (kind, flags, also_paced) in ROWS.items():
            if (also_paced or mode == "waiting") and re.search(options.only, f"{mode} {name}"):
                print(f"{mode}: {name}", file=sys.stderr)
                with serving(name, model, flags, options) as url:
                    results[mode][name] = asyncio.run(measure(kind, url, keys, mode == "paced", workspace))

    waiting = results["waiting"]
    if waiting:
        print_table(waiting)
    if PEER in waiting:
        times = ("total_s", "warm_total_s", "p95_ms", "first_key_ms")
        print("\nHow many times less than the peer:")
        print_table({name: {t: waiting[PEER][t] / row[t] for t in times} for name, row in waiting.items()})
    if results["paced"]:
        print("\nAt 150 ms a key:")
        shown = ("keys", "in_time_%", "right_%", "right_mid_word_%", "right_boundary_%")
        print_table({name: {column: row[column] for column in shown} for name, row in results["paced"].items()})
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))
    if options.chart and waiting:
        title = f"Total wait for suggestions while typing {len(plain_keys(blocks))} keys"
        totals = {name: row["total_s"] for name, row in waiting.items() if ROWS[name][1] != UNASSISTED}
        options.chart.write_text(chart.draw(title, f"Lower is better. {setting}", totals))


main()
