"""python -m benchmarks.warm --model M: where a warm request's time goes, and whether a file's length matters.

The server runs in this process, so that the time inside llama.cpp can be taken. The client's time counts against it.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import product

from aiohttp.test_utils import TestClient

from benchmarks.keystrokes.script import choose_blocks, plain_keys
from benchmarks.report import gguf_of, print_table, processor
from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.machine.hardware import usable_threads
from copilot_server.settings import Settings
from tests.support.team import hosted


class ModelClock:
    def __init__(self) -> None:
        self.seconds = 0.0
        decode = OnnxRunner.decode

        def timed(*arguments: object) -> object:
            started = time.perf_counter()
            logits = decode(*arguments)
            self.seconds += time.perf_counter() - started
            return logits

        OnnxRunner.decode = timed


# Name: the cursor's line, and how many characters before it are sent.
CASES = {
    "line 2,000, as editors send it": (2_000, 32_000),
    "line 20,000, as editors send it": (20_000, 32_000),
    "line 2,000, whole file": (2_000, sys.maxsize),
    "line 20,000, whole file": (20_000, sys.maxsize),
}


@dataclass(frozen=True)
class Timing:
    total: float  # milliseconds
    model: float
    recalled: bool


async def ask(client: TestClient, clock: ModelClock, prefix: str, suffix: str) -> Timing:
    body = json.dumps({"prompt": prefix, "suffix": suffix[:8000], "language": "python"}).encode()
    clock.seconds, started = 0.0, time.perf_counter()
    reply = await (await client.post("/v1/completions", data=body)).json()
    return Timing(1000 * (time.perf_counter() - started), 1000 * clock.seconds, not reply["timings"]["prefill_ms"])


async def measure(settings: Settings, blocks: int) -> None:
    """The cases take turns on each key, each with a model of its own."""
    clock, clients = ModelClock(), {}
    timings: dict[str, list[Timing]] = {name: [] for name in CASES}
    async with AsyncExitStack() as stack:
        for name in CASES:
            clients[name] = await stack.enter_async_context(hosted(**settings.model_dump()))
        for block in choose_blocks(blocks, 1, []):
            whole = block.above + "\n".join(block.lines) + block.below
            for key, (name, (line, sent)) in product(plain_keys([block]), CASES.items()):
                # The file again and again above itself.
                lines = (whole * (1 + line // whole.count("\n")) + key.prefix).rsplit("\n", line)[1:]
                timing = await ask(clients[name], clock, "\n".join(lines)[-sent:], key.suffix)
                if not key.cold:
                    timings[name].append(timing)
    print_table({name: summarise(each) for name, each in timings.items()})


def summarise(timings: list[Timing]) -> dict[str, float]:
    computed = [timing for timing in timings if timing.model]
    return {
        "mean, ms": statistics.mean(t.total for t in timings),
        "from memory, ms": statistics.median(t.total for t in timings if t.recalled),
        "from remembered logits, ms": statistics.median(t.total for t in timings if not (t.recalled or t.model)),
        "with the model, ms": statistics.median(t.total for t in computed),
        "of that outside it, %": 100 * (1 - sum(t.model for t in computed) / sum(t.total for t in computed)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.warm", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--blocks", type=int, default=3)
    options = parser.parse_args()
    model = gguf_of(options.model)
    print(f"{model.name}, {options.threads} threads of {processor()}")
    asyncio.run(
        measure(Settings(model=str(model), backend="onnx", threads=options.threads, prefetch=False), options.blocks)
    )


if __name__ == "__main__":
    main()
