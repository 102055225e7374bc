"""Replay typing against a server, and report the time from a key to its line.

Random weights neither end a line nor write what is typed next, so each key is given a whole line's worth of tokens.
They do repeat themselves, which suits drafts. With --peer, llama-server then gets the same keys.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks import peer
from benchmarks.keystrokes.script import choose_blocks, human_keys
from copilot_server.evaluation.typist import Key
from copilot_server.machine.hardware import usable_threads
from tests.support.server import Server, send

LINE_TOKENS = 9  # the mean of 160 such lines in Qwen's vocabulary, with the indent and the line break
PACE_SECONDS = 0.15
_LINES_ABOVE, _LINES_BELOW = 256, 64  # what llama.vim sends


def press(ask: Callable[[str, str], dict[str, float]], key: Key) -> dict[str, float]:
    suffix = "\n".join(key.suffix.split("\n")[:_LINES_BELOW])
    started = time.perf_counter()
    answer = ask(key.prefix, suffix)
    seconds = time.perf_counter() - started
    time.sleep(max(0, PACE_SECONDS - seconds))
    return answer | {"ms": 1000 * seconds}


def ask_ours(server: Server, prefix: str, suffix: str) -> dict[str, float]:
    reply = server.complete(prompt=prefix, suffix=suffix, max_tokens=LINE_TOKENS, language="python")
    return reply["timings"] | reply["usage"]


def ask_peer(url: str, prefix: str, suffix: str) -> dict[str, float]:
    *above, line = prefix.split("\n")
    around = {"input_prefix": "\n".join(above[-_LINES_ABOVE:]) + "\n", "prompt": line, "input_suffix": suffix}
    reply = json.loads(send(f"{url}/infill", around | {"n_predict": LINE_TOKENS, "temperature": 0, "id_slot": 0})[1])
    timings = reply["timings"]
    return {
        "prompt_tokens": reply["tokens_evaluated"],
        "computed_tokens": timings["prompt_n"],
        "completion_tokens": timings["predicted_n"],
        "prefill_ms": timings["prompt_ms"],
        "decode_ms": timings["predicted_ms"],
        "tokens_per_second": timings["predicted_per_second"],
    }


def compiled_kernels() -> int:
    folder = os.environ.get("TRITON_CACHE_DIR")
    return len(list(Path(folder).glob("*/*.cubin"))) if folder else 0


def summarise(keys: list[Key], answers: list[dict[str, float]]) -> dict[str, object]:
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
    parser.add_argument("--model", type=Path, required=True, help="a folder")
    parser.add_argument("--peer", type=Path, help="a llama-server program that is built for this card")
    parser.add_argument("--keys", type=int, help="stop after so many")
    options, flags = parser.parse_known_args()
    keys = human_keys(choose_blocks(2, 1), 1)[: options.keys]
    started = time.monotonic()
    flags += ["--model", options.model, "--confidence", "0", "--log", "off"]
    server = Server(*flags, command=(sys.executable, "-m", options.program))
    try:
        server.wait_until_ready(timeout=480)
        ready, kernels = time.monotonic() - started, compiled_kernels()
        figures = summarise(keys, [press(partial(ask_ours, server), key) for key in keys])
    finally:
        print(server.output)
        server.stop()
    late = compiled_kernels() - kernels
    if options.peer:
        with peer.llama_server(options.peer, next(options.model.glob("*.gguf")), usable_threads()) as (url, _):
            figures["llama-server"] = summarise(keys, [press(partial(ask_peer, url), key) for key in keys])
    print("FIGURES", json.dumps(figures | {"ready_s": round(ready), "kernels_compiled_while_typing": late}))
    sys.exit(bool(late))


if __name__ == "__main__":
    main()
