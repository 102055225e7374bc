"""python -m benchmarks.limits --model M: what the worst requests within the limits cost everyone else.

`stalls` is the most CPU time that the process spends, on any thread, between two turns of the event loop. `queue` is
the memory that a full queue of the largest bodies adds. The model gives only its tokenizer: the backend is scripted. It
exits with 1 past 0.25 s, or past 300 MB at the peak.
"""

import argparse
import asyncio
import gzip
import json
import random
import sys
import threading
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.report import gguf_of, print_table, processor
from copilot_server.api.parsing import MAX_BODY_BYTES, MAX_VALUES
from tests.support.bodies import HOLE, READY_PROMPTS, places
from tests.support.fragments import FRAGMENTS, LED, repeated
from tests.support.scripted_backend import ScriptedBackend
from tests.support.team import hosted, until

MAX_STALL_SECONDS, MAX_QUEUE_MB = 0.25, 300
ROUTE, COPILOT = "/v1/completions", "/v1/engines/any/completions"
ROOM = MAX_BODY_BYTES - 4096
GZIP = {"Content-Encoding": "gzip"}
Case = tuple[str, str, bytes]  # a name, a route and a body


class Backend(ScriptedBackend):
    """For any tokenizer, and its passes can be held."""

    going = threading.Event()

    def forward(self) -> None:
        self.going.wait()

    def _logits(self, *_: object) -> np.ndarray:
        row = np.zeros(len(self._vocabulary.pieces), np.float32)
        row[self._bytes[b"x"]] = 20
        return row


def encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")


def filled(body: object, fragment: tuple[str, str], size: int) -> bytes:
    """With the fragment repeated in place of `HOLE`, and an emoji, which makes Python store four bytes a character."""
    lead, unit = (encoded(part)[1:-1] for part in fragment)
    text = lead + unit * (size // 2 // encoded(body).count(HOLE.encode()) // len(unit))
    return encoded(body).replace(HOLE.encode(), text + "😀".encode() + text[len(lead) :])


def shapes() -> Iterator[Case]:
    count, small = MAX_VALUES - 10_000, {"prompt": "a", "suffix": "", "max_tokens": 1}

    def listing(item: bytes, times: int) -> bytes:
        return b'{"prompt":"a","max_tokens":1,"hint":[' + b",".join([item] * times) + b"]}"

    def with_files(path: str, text: str) -> dict[str, object]:
        return small | {"files": [{"path": f"{path}{n}", "text": f"{text}{n}"} for n in range(256)]}

    yield "nested lists", ROUTE, listing(b"[" * 28 + b"]" * 28, 280_000)
    yield "nested lists, uncounted", ROUTE, listing(b"[" * 28 + b"]" * 28, 18_000)
    yield "objects", ROUTE, listing(b"{}", count)
    yield "lists", ROUTE, listing(b"[]", count)
    yield "long integers", ROUTE, listing(b"1" * 4000, 4000)
    yield "floats", ROUTE, listing(b"1." + b"1" * 50, count)
    yield "unknown fields", ROUTE, encoded(small | {f"{n:050}": 1 for n in range(count)})
    yield "numbers as context", COPILOT, encoded(small | {"extra": {"context": [1] * count}})
    yield "strings as context", COPILOT, encoded(small | {"extra": {"context": ["é" * 25] * count}})
    yield "strings as token ids", ROUTE, encoded({"prompt": [["a"] * count]})
    yield "token ids", ROUTE, encoded({"prompt": [300] * count})
    yield "UTF-16", ROUTE, listing(b"[[]]", ROOM // 10).decode().encode("utf-16")
    for unit in ("~", "a/", "secret-", "service", "%41/"):
        yield f"256 paths of {unit}", ROUTE, encoded(with_files(unit * (290 // len(unit)), "x = 1\n"))
    keys = {"files": [{"text": repeated(LED[0], 250_000)}], "prompt": ["a"] * 64}
    yield "64 prompts with key headers", ROUTE, encoded(small | keys)
    yield "64 prompts with 256 files", ROUTE, encoded(with_files("a/" * 140, "x = 1\n" * 100) | {"prompt": ["a"] * 64})
    yield "64 long prompts", ROUTE, encoded(small | {"prompt": ["x = (1)\n" * 28_000] * 64})
    yield "many logprobs", ROUTE, encoded({"prompt": ["a"] * 8, "max_tokens": 1000, "logprobs": 20})


def fields(samples: int) -> Iterator[Case]:
    """A seeded sample of all fields and fragments; the two small sizes are handled on the loop itself."""
    holes, draw = list(places()), random.Random(0)
    for size, count in ((4000, 5 * samples), (250_000, 5 * samples), (990_000, samples), (ROOM, samples)):
        for _ in range(count):
            (name, route, body), fragment = draw.choice(holes), draw.choice(FRAGMENTS)
            yield f"{name}: {size} bytes of {fragment[1][:24]!r}", route, filled(body, fragment, size)


def prompts() -> Iterator[Case]:
    """The largest of each kind that a route takes apart."""
    for fragment in [*LED[4:17], ("", "\ud83d"), ("", '"')]:
        route = COPILOT if "Path" in fragment[0] or "Compare" in fragment[1] else ROUTE
        body = (
            {"prompt": "a", "extra": {"context": [HOLE]}} if fragment[1].startswith("\nCompare") else {"prompt": HOLE}
        )
        yield f"largest {''.join(fragment)[:48]!r}", route, filled(body | {"max_tokens": 1}, fragment, ROOM)


def next_edits() -> Iterator[Case]:
    """Prompts that an editor built, which are never cut; and the largest histories, for the rules and for a model."""
    for name, prompt in READY_PROMPTS.items():
        for unit in ("x = (1)\n", "a", " " * 511 + "a", "😀", "<|cursor|>", "<|im_end|>"):
            whole = prompt.replace(HOLE, unit * (99_000 // len(unit)))
            yield f"{name} prompt of {unit[-12:]!r}", ROUTE, encoded({"prompt": whole, "max_tokens": 1})
    for size in (3000, 99_000):
        whole = READY_PROMPTS["sweep"].replace(HOLE, "x = (1)\n" * (size // 8))
        yield f"64 sweep prompts of {2 * size}", ROUTE, encoded({"prompt": [whole] * 64, "max_tokens": 1})
    for unit in ("f(a, 1)\n", "f(a, 1) ", "a", "\n"):
        text = unit * (990_000 // len(unit))
        whole = [{"before": f"a = 0\n{text}", "after": f"b = 0\n{text}"}]
        many = [{"before": f"{n}{text[:3900]}\n", "after": f"{n}{text[:3900]}\n".replace("a", "b")} for n in range(64)]
        for history, rules in product((whole, many), (True, False)):
            body = {"text": f"b = 0\n{text}", "cursor": 1, "path": "a.py", "history": history, "rules": rules}
            yield f"{len(history)} changes of {unit!r}, rules {rules}", "/v1/edits", encoded(body)


async def stalls(model: Path, samples: int) -> bool:
    rows: dict[str, dict[str, float]] = {}
    Backend.going.set()
    async with hosted(model, edit_layout="sweep-2") as client:
        for cases in (shapes(), prompts(), next_edits(), fields(samples)):
            for name, route, body in cases:
                request = asyncio.ensure_future(client.post(route, data=gzip.compress(body, 1), headers=GZIP))
                longest, last = 0.0, time.process_time()
                while not request.done():
                    await asyncio.sleep(0.001)
                    longest, last = max(longest, time.process_time() - last), time.process_time()
                request.result().close()
                rows[name] = {"status": request.result().status, "stall, s": longest}
    worst = dict(sorted(rows.items(), key=lambda row: -row[1]["stall, s"])[:12])
    print_table(worst)
    failures = [name for name, row in rows.items() if row["status"] >= 500]
    print(f"\nThe worst {len(worst)} of {len(rows)} requests. With a 5xx: {failures or 'none'}.")
    return not failures and all(row["stall, s"] <= MAX_STALL_SECONDS for row in worst.values())


async def queue(model: Path) -> bool:
    """Every text is as long as is kept, and has an emoji in the part that is kept."""
    line = "x = compute(a, b)  # 😀" + " " * 200 + "\n"
    side, file = (line * (size // len(encoded(line))) for size in (ROOM // 3, ROOM // 3 // 200))
    files = [{"path": f"{n}.py", "text": f"{n}{file}"} for n in range(200)]
    body = encoded({"prompt": side, "suffix": side, "files": files})
    process, packed = psutil.Process(), gzip.compress(body)
    Backend.going.clear()
    async with hosted(model) as client:
        admission, count = client.state.router.admission, client.state.settings.max_queue
        before = peak = process.memory_info().rss
        requests = [
            asyncio.ensure_future(client.post(ROUTE, data=packed, headers=GZIP, timeout=900)) for _ in range(count)
        ]

        def is_full() -> bool:
            nonlocal peak
            peak = max(peak, process.memory_info().rss)
            return admission.running + admission.waiting == count

        await until(is_full, 900)
        added = (process.memory_info().rss - before) / 1e6
        for request in requests:
            request.cancel()
        Backend.going.set()
    name = f"{count} bodies of {len(body) / 1e6:.1f} MB"
    print_table({name: {"added, MB": added, "at the peak": (peak - before) / 1e6}})
    return (peak - before) / 1e6 < MAX_QUEUE_MB


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--only", choices=("stalls", "queue"))
    parser.add_argument("--samples", type=int, default=30, help="bodies of the largest size with a random fragment")
    options = parser.parse_args()
    model, met = gguf_of(options.model), []
    print(f"The tokenizer of {model.name} on {processor()}")
    with patch("copilot_server.serving.loader.load_backend", Backend):
        if options.only != "stalls":  # first, while the process has no freed memory to reuse
            met.append(asyncio.run(queue(model)))
        if options.only != "queue":
            met.append(asyncio.run(stalls(model, options.samples)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
