"""python -m benchmarks.engine --model M: the engine beside llama-server, its drafts, its footprint and its loss.

Both sides of each comparison take turns on the same prompts, so that a noisy machine slows them alike.
"""

import argparse
import json
import statistics
import sysconfig
import time
from pathlib import Path

import psutil

from benchmarks import peer
from benchmarks.report import gguf_of, print_table, processor
from benchmarks.scores import exact_scores, served_scores
from copilot_server.machine.hardware import usable_threads
from copilot_server.vocabulary import load_vocabulary
from tests.support.samples import table
from tests.support.server import Server, send

_DECODED, _SAMPLED = 64, 32
_STDLIB = Path(sysconfig.get_path("stdlib"))
_CONTEXT = 4096
_ENOUGH_SECONDS = 15  # at one length; no further round starts after this
_SCORED_FILES, _SCORED_TOKENS = ("argparse.py", "tarfile.py", "asyncio/streams.py"), 512


def through(server: Server, prompt: str | list[int]) -> tuple[float, float, dict]:
    """Return the seconds for the prompt and for decoding, by the client's clock, and the server's own timings."""
    started = time.perf_counter()
    timings = server.complete(prompt=prompt, max_tokens=_DECODED, ignore_eos=True)["timings"]
    decode = timings["decode_ms"] / 1000
    return time.perf_counter() - started - decode, decode, timings


def excerpt(name: str, index: int, length: int) -> str:
    text = (_STDLIB / name).read_text()
    start = text.index("\n", (8000 + index * 2500) % (len(text) - 2 * length)) + 1
    return text[start : text.index("\n", start + length)]


def speeds(url: str, prompt: list[int]) -> tuple[float, float]:
    """Return tokens a second for a cold prompt, and for hot-sampled tokens after it, by the client's clock."""

    def seconds(prompt: list[int], count: int) -> float:
        body = {"prompt": prompt, "max_tokens": count, "temperature": 1.5, "ignore_eos": True}
        started = time.perf_counter()
        status, text = send(f"{url}/v1/completions", body, timeout=900)
        if status != 200 or json.loads(text)["usage"]["completion_tokens"] != count:
            raise SystemExit(f"error: {url} answered {status}: {text}")
        return time.perf_counter() - started

    return len(prompt) / seconds(prompt, 1), _SAMPLED / seconds([*prompt, prompt[-1]], _SAMPLED)


def beside_the_peer(model: Path, flags: tuple, options: argparse.Namespace) -> None:
    code, rows = load_vocabulary(model).encode((_STDLIB / "argparse.py").read_text()), {}
    firsts = iter(range(300, _CONTEXT))  # each prompt has a first token of its own, so none is cached
    with (
        peer.llama_server(options.peer, model, options.threads, "--ctx-size", str(_CONTEXT)) as (peer_url, _),
        Server(*flags, "--speculation", "off", "--context-size", _CONTEXT) as server,
    ):
        for length in options.lengths:
            runs, end = [], time.monotonic() + _ENOUGH_SECONDS
            while len(runs) < options.rounds and time.monotonic() < end:
                first = next(firsts)
                prompt = [first, *code[10 * first :][: length - 1]]
                runs.append([speeds(url, prompt) for url in (peer_url, server.url)])
            for index, name in enumerate((f"A cold prompt of {length}", f"Tokens after {length}")):
                theirs, ours = (statistics.median(run[side][index] for run in runs) for side in (0, 1))
                rows[name] = {"llama-server, tokens/s": theirs, "ours": ours, "ratio": ours / theirs, "runs": len(runs)}
    print_table(rows)


def loss(model: Path, exact: Path, threads: int) -> None:
    vocabulary, rows = load_vocabulary(model), {}
    for name in _SCORED_FILES:
        tokens = vocabulary.encode(excerpt(name, 1, 4000))[:_SCORED_TOKENS]
        theirs, ours = -exact_scores(exact, tokens).mean(), -served_scores(model, tokens, threads)[0].mean()
        rows[name] = {"loss in float32": theirs, "ours": ours, "difference": ours - theirs}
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
        process = psutil.Process(server.process.pid)
        time.sleep(3)  # for the work ahead that a keystroke starts
        busy = sum(process.cpu_times()[:2])
        time.sleep(5)
        figures = {
            "ready after, s": statistics.median(seconds),
            "resident with full caches, MB": process.memory_info().rss / 1e6,
            "CPU in 5 idle seconds, s": sum(process.cpu_times()[:2]) - busy,
        }
    print_table({"server": figures})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, default=usable_threads())
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--peer", type=Path, default=peer.DEFAULT_PATH, help="the llama-server program")
    parser.add_argument("--lengths", type=int, nargs="+", default=[128, 1024, 4000], help="of the cold prompts")
    parser.add_argument("--exact", help="the model before it was quantised, such as OWNER/REPO:BF16")
    parser.add_argument("--only", choices=["peer", "speculation", "footprint", "loss"])
    options = parser.parse_args()
    model = gguf_of(options.model)
    flags = ("--model", model, "--threads", options.threads)
    print(f"{model.name}, {options.threads} threads of {processor()}")
    if options.only in (None, "peer"):
        beside_the_peer(model, flags, options)
    if options.only in (None, "speculation"):
        speculation(flags, options.rounds)
    if options.only in (None, "footprint"):
        footprint(flags)
    if options.only in (None, "loss"):
        loss(model, gguf_of(options.exact) if options.exact else model, options.threads)


if __name__ == "__main__":
    main()
