"""python -m benchmarks.soak --model M: several users' completions, next edits, bad and abandoned requests, and memory.

It exits with 1 unless there was no 5xx, every request got the status that it deserved, and memory ended within 5% of
its level after the warm-up.
"""

import argparse
import asyncio
import gzip
import json
import random
import re
import shlex
import statistics
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from benchmarks.keystrokes.script import choose_blocks, human_keys
from benchmarks.report import gguf_of, print_table, processor
from copilot_server.evaluation.typist import Key
from tests.support.server import Server
from tests.support.team import samples

USERS = 3
ALLOWED_GROWTH = 0.05
ROUTE, EDITS = "/v1/completions", "/v1/edits"
# Each is a route, a body, headers, and the status that it must get.
BAD = [
    (ROUTE, b'{"prompt": ', {}, 400),
    (ROUTE, b"\xff\xfe\xfd", {}, 400),
    (ROUTE, b"[" * 50_000, {}, 400),
    (ROUTE, b'{"prompt": "a", "n": 999}', {}, 400),
    (ROUTE, b'{"prompt": [99999999]}', {}, 400),
    (ROUTE, b'{"prompt": "a", "grammar": "x"}', {}, 400),
    (ROUTE, b"[" + b"{}," * 400_000 + b"0]", {}, 413),
    (ROUTE, gzip.compress(b" " * 40_000_000), {"Content-Encoding": "gzip"}, 413),
    (ROUTE, b"{}", {"Origin": "https://example.com"}, 403),
    (ROUTE, b"{}", {"Authorization": "Bearer wrong"}, 401),
    (EDITS, b'{"text": "a", "cursor": 2}', {}, 400),
    ("/infill", b'{"input_prefix": 1}', {}, 400),
    ("/admin/unload", b"{}", {}, 403),
    ("/v1/chat/completions", b"{}", {}, 404),
]


def dialects(key: Key, session: str) -> list[tuple[str, dict]]:
    prefix, suffix = key.prefix[-32_000:], key.suffix[:8000]
    both = {"prompt": prefix, "suffix": suffix}
    files = [{"path": "notes.py", "text": f"# {session} \ud83d \x00\n"}]
    return [
        (ROUTE, both | {"path": key.path, "session": session, "files": files}),
        ("/v1/engines/any/completions", both | {"prompt": f"# Path: {key.path}\n{prefix}"}),
        ("/infill", {"input_prefix": prefix, "input_suffix": suffix, "t_max_predict_ms": 250}),
        ("/v1/fim/completions", both | {"stream": True}),
        ("/api/generate", both),
        (ROUTE, {"segments": {"prefix": prefix, "suffix": suffix, "filepath": key.path}}),
    ]


def next_edit(key: Key, session: str, rules: bool) -> dict:
    """As if the longest name above the cursor had been renamed at its first use."""
    name = max(re.findall(r"[^\W\d]\w*", key.prefix[-2000:]), key=len, default="")
    prefix = key.prefix.replace(name, f"{name}_new", 1)
    history = [{"before": key.prefix + key.suffix, "after": prefix + key.suffix}]
    place = {"text": prefix + key.suffix, "cursor": len(prefix), "path": key.path}
    return place | {"history": history, "session": session, "rules": rules}


class User:
    def __init__(self, number: int, server: Server, http: aiohttp.ClientSession, counts: Counter[str]) -> None:
        self._server, self._http, self._counts = server, http, counts
        self._key = f"the-key-{number}"
        self._random = random.Random(number)

    async def work(self) -> None:
        """Every file is new to the server, and so is every session."""
        while True:
            seed, session = self._random.randrange(10**6), uuid.uuid4().hex
            dialect = self._random.randrange(6)
            for key in human_keys(self._random.sample(choose_blocks(6, seed), 1), seed):
                route, body = dialects(key, session)[dialect]
                await self._send("good", route, json.dumps(body).encode(), {"VScode-SessionId": session}, 200)
                if (chance := self._random.random()) < 0.2:  # some go past the rules, to an edit model if there is one
                    edit = json.dumps(next_edit(key, session, rules=chance > 0.01)).encode()
                    await self._send("next edit", EDITS, edit, {}, 200)
                await self._misbehave(key)
                await asyncio.sleep(0.15)

    async def _misbehave(self, key: Key) -> None:
        chance = self._random.random()
        long = {"prompt": key.prefix[-120:], "max_tokens": 1000, "ignore_eos": True, "stream": chance < 0.4}
        if chance < 0.3:
            await self._send("bad", *self._random.choice(BAD))
        elif chance < 0.5:
            await self._abandon(json.dumps(long).encode())
        elif chance < 0.52:
            varied = long | {"max_tokens": 6, "n": 3, "temperature": 0.8, "logprobs": 3}
            await self._send("good", ROUTE, json.dumps(varied).encode(), {}, 200)

    async def _send(self, kind: str, route: str, body: bytes, headers: dict[str, str], expected: int) -> None:
        headers = {"Authorization": f"Bearer {self._key}"} | headers
        async with self._http.post(self._server.url + route, data=body, headers=headers) as reply:
            await reply.read()
        self._counts[kind if reply.status == expected else "wrong status"] += 1

    async def _abandon(self, body: bytes) -> None:
        """In the headers, in the body, or while the answer is on its way; with a close or with a reset."""
        head = f"POST /k/{self._key}{ROUTE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        _, writer = await asyncio.open_connection("127.0.0.1", self._server.port)
        writer.write((head.encode() + body)[: self._random.choice([20, len(head) + 10, None, None])])
        await asyncio.sleep(self._random.uniform(0, 0.3))
        self._random.choice([writer.close, writer.transport.abort])()
        self._counts["abandoned"] += 1


def _megabytes(process: psutil.Process) -> float:
    """With its children, which parse."""
    total = process.memory_info().rss
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss
    return total / 1e6


async def soak(server: Server, minutes: int) -> list[dict[str, float]]:
    """A row a minute. Memory is the median of a sample a second."""
    process, counts, rows = psutil.Process(server.process.pid), Counter[str](), []
    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as group:
        users = [group.create_task(User(number, server, http, counts).work()) for number in range(USERS)]
        for minute in range(1, minutes + 1):
            memory, end = [], time.monotonic() + 60
            while time.monotonic() < end:
                async with http.get(f"{server.url}/health") as reply:
                    counts["wrong status"] += reply.status != 200
                memory.append(_megabytes(process))
                await asyncio.sleep(1)
            async with http.get(f"{server.url}/k/the-key-0/metrics") as reply:
                metrics = samples(await reply.text())
            # The server's own count includes streams that failed after their 200.
            faults = sum(n for name, n in metrics.items() if name.startswith("requests_total") and name[-3] == "5")
            row = {"MB": statistics.median(memory), "files": process.num_fds(), "threads": process.num_threads()}
            rows.append(
                row | {kind: counts[kind] for kind in ("good", "next edit", "bad", "abandoned", "wrong status")}
            )
            rows[-1]["5xx"] = int(faults)
            print(f"minute {minute}: {rows[-1]}", file=sys.stderr)
        for user in users:
            user.cancel()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--warm-up", type=int, default=3, help="the minute whose memory is the level")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for copilot-server")
    options = parser.parse_args()
    if not 0 < options.warm_up < options.minutes:
        parser.error("--warm-up should be from 1 to less than --minutes")
    model = gguf_of(options.model)
    print(f"{model.name} on {processor()}")
    with tempfile.TemporaryDirectory() as folder:
        keys = Path(folder) / "keys.toml"
        keys.write_text("".join(f'user{n} = "the-key-{n}"\n' for n in range(USERS)))
        with Server("--model", model, "--keys-file", keys, *options.flags) as server:
            rows = asyncio.run(soak(server, options.minutes))
            errors = server.output.count(" ERROR ")
    print_table({f"minute {minute}": row for minute, row in enumerate(rows, 1)})
    growth = rows[-1]["MB"] / rows[options.warm_up - 1]["MB"] - 1
    print(f"\nMemory since minute {options.warm_up}: {growth:+.1%}. Errors in the log: {errors}.")
    sys.exit(bool(abs(growth) > ALLOWED_GROWTH or errors or rows[-1]["5xx"] or rows[-1]["wrong status"]))


if __name__ == "__main__":
    main()
