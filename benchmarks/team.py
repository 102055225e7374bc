"""python -m benchmarks.team --model M: several people typing at once, beside llama-server with as many slots.

Each types in a file of their own, a key every 150 ms, but never before the last key's answer. Every row gets a server
of its own, with nothing cached. A request that is refused or shed counts as a wait without end.
"""

import argparse
import asyncio
import math
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import peer
from benchmarks.keystrokes.clients import Copilot, LlamaVim, PlugIn
from benchmarks.keystrokes.script import choose_blocks, plain_keys
from benchmarks.keystrokes.waits import Outcome, press
from benchmarks.report import gguf_of, print_table, processor
from copilot_server.evaluation.typist import Key
from copilot_server.machine.hardware import usable_threads
from copilot_server.settings import DEFAULT_CACHE_SIZE
from tests.support.server import Server

PACE_SECONDS = 0.15
PEER, OTHER = "llama-server", "the other release"
ROWS = {PEER: LlamaVim, OTHER: LlamaVim, "/infill": LlamaVim, "Copilot route": Copilot}
_USUAL_ROWS = [name for name in ROWS if name != OTHER]
_LEAST_BLOCKS = 2


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.team", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--peer", type=Path, default=peer.DEFAULT_PATH, help="the llama-server program")
    parser.add_argument("--typists", type=int, nargs="+", default=[1, 4, 8])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for copilot-server")
    parser.add_argument("--other", type=shlex.split, help="another copilot-server, such as an older release")
    return parser.parse_args()


@contextmanager
def serving(name: str, model: Path, typists: int, options: argparse.Namespace) -> Iterator[list[str]]:
    """A URL for each typist. Both servers get the same cache, and each typist a slot or a key of their own."""
    if name == PEER:
        slots = ("--parallel", str(typists), "--ctx-size", str(typists * DEFAULT_CACHE_SIZE))
        with peer.llama_server(options.peer, model, options.threads, *slots) as (url, _):
            yield [url] * typists
        return
    with tempfile.TemporaryDirectory() as folder:
        keys = Path(folder) / "keys.toml"
        keys.write_text("".join(f'typist{n} = "the-key-{n}"\n' for n in range(typists)))
        flags = ("--threads", options.threads, "--sequences", typists, "--keys-file", keys, *options.flags)
        command = {"command": options.other} if name == OTHER else {}
        with Server("--model", model, *flags, **command) as server:
            yield [f"{server.url}/k/the-key-{n}" for n in range(typists)]


async def type_together(kind: type[PlugIn], urls: list[str], scripts: list[list[Key]]) -> list[Outcome]:
    async def type_out(slot: int) -> list[Outcome]:
        client, outcomes = kind(urls[slot]), []
        client.slot = slot
        await asyncio.sleep(PACE_SECONDS * slot / len(urls))
        try:
            for key in scripts[slot]:
                next_key = time.perf_counter() + PACE_SECONDS
                outcomes.append(await press(client, key))
                await asyncio.sleep(next_key - time.perf_counter())
        finally:
            await client.close()
        return outcomes

    return [outcome for each in await asyncio.gather(*map(type_out, range(len(urls)))) for outcome in each]


def summarise(outcomes: list[Outcome]) -> dict[str, float]:
    """Over all keys, which are the same for every server, and over those that the plug-in's cache did not answer."""
    asked = [outcome for outcome in outcomes if not outcome.answer or outcome.answer.asked]
    judged = [outcome.right for outcome in outcomes if outcome.key.rest]
    return {
        "keys": len(outcomes),
        "requests": len(asked),
        "unanswered": sum(not outcome.answer for outcome in outcomes),
        "key p50": percentile(outcomes, 50),
        "key p95": percentile(outcomes, 95),
        "request p50": percentile(asked, 50),
        "request p95": percentile(asked, 95),
        "first key": percentile([outcome for outcome in outcomes if outcome.key.cold], 50),
        "right, %": 100 * sum(judged) / len(judged),
    }


def percentile(outcomes: list[Outcome], percent: int) -> float:
    waits = sorted(1000 * outcome.seconds if outcome.answer else math.inf for outcome in outcomes)
    return waits[math.ceil(percent / 100 * len(waits)) - 1]


def main() -> None:
    options = arguments()
    model = gguf_of(options.model)
    print(f"{model.name}, {options.threads} threads of {processor()}; times in ms")
    for typists in options.typists:
        blocks = choose_blocks(max(typists, _LEAST_BLOCKS), options.seed)
        scripts = [plain_keys(blocks[typist::typists]) for typist in range(typists)]
        rows = {}
        for name in filter(re.compile(options.only).search, ROWS if options.other else _USUAL_ROWS):
            print(f"{typists} typing: {name}", file=sys.stderr)
            with serving(name, model, typists, options) as urls:
                if name != PEER or peer.fills_in(urls[0]):
                    rows[name] = summarise(asyncio.run(type_together(ROWS[name], urls, scripts)))
        if PEER in rows:
            for row in rows.values():
                row |= {f"{p95}, times lower": rows[PEER][p95] / row[p95] for p95 in ("key p95", "request p95")}
        print_table({f"{typists}, {name}": row for name, row in rows.items()})


if __name__ == "__main__":
    main()
