"""python -m benchmarks.keystrokes --model M REPOSITORY...: keys saved on real commits, through real clients.

The blocks and the typist are those of `copilot-server eval --replay`. Every row gets a server of its own. A patient
typist waits for each answer. The others type at a human pace, and see only the answers that come before their next key.
"""

import argparse
import asyncio
import json
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import peer
from benchmarks.keystrokes.clients import Client, Copilot, LlamaVim, Lsp
from benchmarks.keystrokes.pace import Typed, summarise, type_out
from benchmarks.keystrokes.usage import Usage
from benchmarks.report import gguf_of, print_table, processor
from copilot_server.evaluation.blocks import ADDED, KINDS, Block, choose_blocks
from copilot_server.evaluation.commits import CommitReader
from copilot_server.machine.hardware import usable_threads
from tests.support.server import Server

PEER = "llama-server"
ROWS: dict[str, type[Client]] = {
    "LSP, patient": Lsp,
    "LSP": Lsp,
    "/infill, patient": LlamaVim,
    "/infill": LlamaVim,
    "Copilot": Copilot,
    PEER: LlamaVim,
}
_TIMELESS = ("--no-prefetch", "--deadline", "0")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.keystrokes", description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="*", default=[Path()])
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--peer", type=Path, default=peer.DEFAULT_PATH, help="the llama-server program")
    parser.add_argument("--blocks", type=int, default=8, help="how many to type from each repository")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=[ADDED])
    parser.add_argument("--commits", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--words", action="store_true", help="the typist also accepts single words")
    parser.add_argument("--only", default="", help="a pattern for the rows to run, such as '^LSP'")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for copilot-server")
    parser.add_argument("--release", type=Path, help="a folder with another copilot-server and copilot-lsp")
    parser.add_argument("--log", type=Path, help="adds each block's numbers to this file, and skips those that it has")
    return parser.parse_args()


@contextmanager
def serving(row: str, model: Path, options: argparse.Namespace) -> Iterator[tuple[str, int]]:
    """Yields the server's URL and process id."""
    if row == PEER:
        with peer.llama_server(options.peer, model, options.threads) as running:
            yield running
    else:
        command = {"command": [options.release / "copilot-server"]} if options.release else {}
        flags = *(_TIMELESS if "patient" in row else ()), *options.flags
        with Server("--model", model, "--threads", options.threads, *flags, **command) as server:
            yield server.url, server.process.pid


async def measure(
    row: str, url: str, pid: int, blocks: list[tuple[CommitReader, Block]], options: argparse.Namespace
) -> list[Typed]:
    logged = map(json.loads, options.log.read_text().splitlines()) if options.log and options.log.exists() else ()
    done = {each.pop("commit"): Typed.from_json(each) for each in logged if each.pop("row") == row}
    for number, (repository, block) in enumerate(blocks, 1):
        if block.commit not in done:
            print(f"{row}: block {number} of {len(blocks)}", file=sys.stderr)
            client = ROWS[row](url, options.release)
            try:
                typed = await type_out(client, Usage(pid), repository, block, "patient" in row, options.words)
            finally:
                await client.close()
            done[block.commit] = typed
            if options.log:
                with options.log.open("a") as log:
                    print(json.dumps({"row": row, "commit": block.commit} | typed.as_json()), file=log)
    return [done[block.commit] for _, block in blocks]


def main() -> None:
    options = arguments()
    model, table = gguf_of(options.model), {}
    blocks = [
        (repository, block)
        for repository in map(CommitReader, options.repositories)
        for block in choose_blocks(repository, options.commits, options.blocks, options.seed, options.kinds)
    ]
    if not blocks:
        raise SystemExit("error: the latest commits add no lines to source files")
    for row in filter(re.compile(options.only).search, ROWS):
        with serving(row, model, options) as (url, pid):
            if row != PEER or peer.fills_in(url):
                table[row] = summarise(asyncio.run(measure(row, url, pid, blocks, options)))
    print(f"{model.name}, {options.threads} threads of {processor()}, {len(blocks)} blocks")
    print_table(table)


main()
