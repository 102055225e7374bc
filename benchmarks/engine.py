"""python -m benchmarks.engine --model M: what the server adds to llama.cpp, and what speculation saves.

Both sides of each comparison take turns on the same prompts, so that a noisy machine slows them alike.
"""

import argparse
import ctypes
import statistics
import sysconfig
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import gguf_of, print_table, processor
from copilot_server.backends.llamacpp.weights import has_amx
from copilot_server.machine.hardware import usable_threads
from copilot_server.machine.llama_library import api
from copilot_server.vocabulary import load_vocabulary
from tests.support.samples import table
from tests.support.server import Server

_DECODED = 64
_STDLIB = Path(sysconfig.get_path("stdlib"))


class BareLoop:
    """llama.cpp with its own defaults (but for AMX, which may crash), one sequence and argmax."""

    def __init__(self, model: Path, threads: int) -> None:
        loading = api.llama_model_default_params()
        loading.use_extra_bufts = not has_amx()
        weights = api.llama_model_load_from_file(bytes(model), loading)
        params = api.llama_context_default_params()
        params.n_ctx, params.n_threads, params.n_threads_batch = 4096, threads, threads
        self._context = api.llama_init_from_model(weights, params)
        self._size = api.llama_vocab_n_tokens(api.llama_model_get_vocab(weights))

    def seconds(self, prompt: list[int]) -> tuple[float, float]:
        """For the prompt, and for the tokens after the first."""
        api.llama_memory_clear(api.llama_get_memory(self._context), False)
        started = time.perf_counter()
        token = self._next(prompt)
        prefilled = time.perf_counter()
        for _ in range(_DECODED - 1):
            token = self._next([token])
        return prefilled - started, time.perf_counter() - prefilled

    def _next(self, tokens: list[int]) -> int:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        if api.llama_decode(self._context, api.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError("llama_decode failed")
        return int(np.ctypeslib.as_array(api.llama_get_logits_ith(self._context, -1), (self._size,)).argmax())


def through(server: Server, prompt: str | list[int]) -> tuple[float, float, dict]:
    """The same two times by the client's clock: all that is not decoding counts against the prompt."""
    started = time.perf_counter()
    timings = server.complete(prompt=prompt, max_tokens=_DECODED, ignore_eos=True)["timings"]
    decode = timings["decode_ms"] / 1000
    return time.perf_counter() - started - decode, decode, timings


def excerpt(name: str, index: int, length: int) -> str:
    text = (_STDLIB / name).read_text()
    start = text.index("\n", (8000 + index * 2500) % (len(text) - 2 * length)) + 1
    return text[start : text.index("\n", start + length)]


def overhead(model: Path, flags: tuple, threads: int, rounds: int) -> None:
    vocabulary, bare = load_vocabulary(model), BareLoop(model, threads)
    prompts = [vocabulary.encode(excerpt("argparse.py", index, 4000))[:512] for index in range(rounds)]
    bare.seconds(prompts[0][:8])
    with Server(*flags, "--speculation", "off") as server:
        pairs = [(bare.seconds(prompt), through(server, prompt)) for prompt in prompts]
    rows = {}
    for stage, (name, tokens) in enumerate({"prefill of 512": 512, "decode": _DECODED - 1}.items()):
        rows[name] = {
            "bare tokens/s": tokens / statistics.median(own[stage] for own, _ in pairs),
            "server tokens/s": tokens / statistics.median(served[stage] for _, served in pairs),
            "server/bare": statistics.median(own[stage] / served[stage] for own, served in pairs),
        }
    print_table(rows)


def speculation(flags: tuple, rounds: int) -> None:
    workloads = {
        "ordinary code": lambda index: excerpt("tarfile.py", index, 800),
        "prose": lambda index: excerpt("pydoc_data/topics.py", index, 800).replace("\\n'\n", "\n").replace("  ", ""),
        "repetitive code": lambda index: table(f"batch_{index}", 6),
    }
    rows = {}
    with Server(*flags, "--speculation", "off") as plain, Server(*flags) as default:
        for name, prompt in workloads.items():
            runs = []
            for index in range(rounds):
                order = (plain, default) if index % 2 else (default, plain)
                results = {server: through(server, prompt(index)) for server in order}
                runs.append((results[plain], results[default]))
            rows[name] = {
                "speed-up of decoding": sum(off[1] for off, _ in runs) / sum(on[1] for _, on in runs),
                "median": statistics.median(off[1] / on[1] for off, on in runs),
                "drafted": sum(on[2]["drafted_tokens"] for _, on in runs),
                "accepted": sum(on[2]["accepted_tokens"] for _, on in runs),
            }
    print_table(rows)


def footprint(flags: tuple) -> None:
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        with Server(*flags):
            seconds.append(time.perf_counter() - started)
    with Server(*flags) as server:
        for index in range(4):
            through(server, excerpt("argparse.py", 4 * index, 10_000))
        server.complete(prompt=excerpt("tarfile.py", 0, 800), suffix="\n", language="python")
        megabytes = psutil.Process(server.process.pid).memory_info().rss / 1e6
    print_table({"server": {"ready after, s": statistics.median(seconds), "resident with full caches, MB": megabytes}})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", choices=["overhead", "speculation", "footprint"])
    options = parser.parse_args()
    model = gguf_of(options.model)
    flags = ("--model", model, "--threads", options.threads)
    print(f"{model.name}, {options.threads} threads of {processor()}")
    if options.only in (None, "overhead"):
        overhead(model, flags, options.threads, options.rounds)
    if options.only in (None, "speculation"):
        speculation(flags, options.rounds)
    if options.only in (None, "footprint"):
        footprint(flags)


if __name__ == "__main__":
    main()
