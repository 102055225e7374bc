"""python -m benchmarks.warm --model M: where a warm request's time goes, and whether a file's length matters.

The server runs in this process, so that the time inside llama.cpp can be taken. The client's time counts against it.
"""

import argparse
import asyncio
import io
import json
import statistics
import time
from contextlib import closing

from aiohttp.test_utils import TestClient, TestServer

from benchmarks.report import gguf_of, print_table, processor
from benchmarks.typing.script import choose_blocks, plain_keys
from copilot_server.api.app import make_app
from copilot_server.api.state import State
from copilot_server.cli.console import TerminalProgress
from copilot_server.hardware import usable_threads
from copilot_server.llama_library import api
from copilot_server.service import load_service
from copilot_server.settings import Settings


class ModelClock:
    def __init__(self) -> None:
        self.seconds = 0.0
        self._decode = api.llama_decode
        api.llama_decode = self._timed

    def _timed(self, *arguments: object) -> int:
        started = time.perf_counter()
        status = self._decode(*arguments)
        self.seconds += time.perf_counter() - started
        return status


async def measure(settings: Settings, blocks: int) -> None:
    clock = ModelClock()

    async def ask(client: TestClient, prefix: str, suffix: str) -> tuple[float, float, dict]:
        body = json.dumps({"prompt": prefix, "suffix": suffix[:8000], "language": "python"}).encode()
        clock.seconds, started = 0.0, time.perf_counter()
        reply = await (await client.post("/v1/completions", data=io.BytesIO(body))).json()
        return 1000 * (time.perf_counter() - started), 1000 * clock.seconds, reply["timings"]

    with (
        closing(load_service(settings, TerminalProgress())) as near,
        closing(load_service(settings, TerminalProgress())) as far,
    ):
        async with (
            TestClient(TestServer(make_app(State(near)))) as first,
            TestClient(TestServer(make_app(State(far)))) as second,
        ):
            runs: dict[int, list] = {2_000: [], 20_000: []}
            for block in choose_blocks(blocks, 1, []):
                whole = block.above + "\n".join(block.lines) + block.below
                for key in plain_keys([block]):
                    for (line, results), client in zip(runs.items(), (first, second), strict=True):
                        # The file again and again above itself, and all of it sent: the worst that a client can do.
                        lines = (whole * (1 + line // whole.count("\n")) + key.prefix).rsplit("\n", line)[1:]
                        result = await ask(client, "\n".join(lines), key.suffix)
                        results += [] if key.cold else [result]

    rows = {}
    for line, results in runs.items():
        computed = [(total, model) for total, model, _ in results if model]
        rows[f"line {line:,}"] = {
            "mean, ms": statistics.mean(total for total, _, _ in results),
            "from memory, ms": statistics.median(total for total, _, timings in results if not timings["prefill_ms"]),
            "from remembered logits, ms": statistics.median(
                t for t, model, timings in results if timings["prefill_ms"] and not model
            ),
            "with the model, ms": statistics.median(total for total, _ in computed),
            "of that outside it, %": 100
            * (1 - sum(model for _, model in computed) / sum(total for total, _ in computed)),
        }
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.warm", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--blocks", type=int, default=3)
    options = parser.parse_args()
    model = gguf_of(options.model)
    print(f"{model.name}, {options.threads} threads of {processor()}")
    asyncio.run(measure(Settings(model=str(model), threads=options.threads, prefetch=False), options.blocks))


if __name__ == "__main__":
    main()
