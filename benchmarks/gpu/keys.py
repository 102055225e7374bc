"""Replay typing against a server, and report the time from a key to its line.

Random weights neither end a line nor write what is typed next, so each key is given a whole line's worth of tokens.
None is helped by a draft, by work done ahead or by an early stop, as many are with a real model.
"""

import argparse
import json
import os
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.keystrokes.script import choose_blocks, human_keys
from copilot_server.evaluation.typist import Key
from tests.support.server import Server

LINE_TOKENS = 9  # the mean of 160 such lines in Qwen's vocabulary, with the indent and the line break
PACE_SECONDS = 0.15
_LINES_BELOW = 64


def press(server: Server, key: Key) -> dict[str, float]:
    suffix = "\n".join(key.suffix.split("\n")[:_LINES_BELOW])
    started = time.perf_counter()
    reply = server.complete(prompt=key.prefix, suffix=suffix, max_tokens=LINE_TOKENS, language="python")
    seconds = time.perf_counter() - started
    time.sleep(max(0, PACE_SECONDS - seconds))
    return {"ms": 1000 * seconds, **reply["timings"], **reply["usage"]}


def compiled_kernels() -> int:
    folder = os.environ.get("TRITON_CACHE_DIR")
    return len(list(Path(folder).glob("*/*.cubin"))) if folder else 0


def summarise(keys: list[Key], answers: list[dict[str, float]]) -> dict[str, float | None]:
    returns = [False, *(not key.cold and key.path != last.path for last, key in pairwise(keys))]
    cold = [answer for key, answer in zip(keys, answers, strict=True) if key.cold]
    back = [answer for returned, answer in zip(returns, answers, strict=True) if returned]
    warm = [answer for key, answer in zip(keys, answers, strict=True) if not key.cold and answer["completion_tokens"]]

    def median(rows: list[dict[str, float]], column: str) -> float | None:
        return round(statistics.median(row[column] for row in rows), 1) if rows else None

    waits = sorted(answer["ms"] for answer in warm)
    return {
        "keys": len(warm),
        "prompt_tokens": median(warm, "prompt_tokens"),
        "computed_tokens": median(warm, "computed_tokens"),
        "line_tokens": median(warm, "completion_tokens"),
        "p50_ms": median(warm, "ms"),
        "p95_ms": round(waits[int(0.95 * len(waits))], 1),
        "max_ms": round(waits[-1], 1),
        "first_token_ms": median(warm, "prefill_ms"),
        "decode_ms": median(warm, "decode_ms"),
        "tokens_per_second": median(warm, "tokens_per_second"),
        "new_place_ms": median(cold, "ms"),
        "other_file_ms": median(back, "ms"),
        "other_file_computed_tokens": median(back, "computed_tokens"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    parser.add_argument("--program", default="copilot_server", help="the module that is the server")
    parser.add_argument("--keys", type=int, help="stop after so many")
    options, flags = parser.parse_known_args()
    keys = human_keys(choose_blocks(2, 1), 1)[: options.keys]
    started = time.monotonic()
    server = Server(*flags, "--confidence", "0", "--log", "off", command=(sys.executable, "-m", options.program))
    try:
        server.wait_until_ready(timeout=480)
        ready, kernels = time.monotonic() - started, compiled_kernels()
        figures = summarise(keys, [press(server, key) for key in keys])
    finally:
        print(server.output)
        server.stop()
    late = compiled_kernels() - kernels
    print("FIGURES", json.dumps(figures | {"ready_s": round(ready), "kernels_compiled_while_typing": late}))
    sys.exit(bool(late))


if __name__ == "__main__":
    main()
