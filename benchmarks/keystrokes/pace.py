"""Types one block through a client, patiently or at a human pace, and sums up many."""

import asyncio
import math
import random
import statistics
import time
from dataclasses import asdict, dataclass
from typing import TypeVar

from benchmarks.keystrokes.clients import Client
from benchmarks.keystrokes.usage import Usage
from benchmarks.keystrokes.waits import Outcome, press
from copilot_server.evaluation import typist
from copilot_server.evaluation.blocks import Block
from copilot_server.evaluation.commits import CommitReader
from copilot_server.evaluation.typist import Key, Shown, Tally

T = TypeVar("T")
_MEDIAN_GAP_SECONDS, _GAP_SIGMA = 0.17, 0.5
_BEFORE_LINE_SECONDS, _BEFORE_BLOCK_SECONDS = 1, 2


@dataclass(frozen=True)
class Typed:
    """This is what one block cost the typist and the server."""

    tally: Tally
    waits: list[float]  # seconds, for each key that sent a request
    cpu_seconds: float

    def as_json(self) -> dict:
        return asdict(self) | {"tally": asdict(self.tally) | {"offered_rows": sorted(self.tally.offered_rows)}}

    @classmethod
    def from_json(cls, fields: dict) -> "Typed":
        return cls(**fields | {"tally": Tally(**fields["tally"])})


def pause_after(key: Key) -> float:
    """Returns the seconds until the next key, which are the same at one place in every row."""
    if key.cold or key.new_line:
        return _BEFORE_BLOCK_SECONDS if key.cold else _BEFORE_LINE_SECONDS
    return random.Random(key.prefix[-200:]).lognormvariate(math.log(_MEDIAN_GAP_SECONDS), _GAP_SIGMA)


async def type_out(
    client: Client, usage: Usage, repository: CommitReader, block: Block, patient: bool, takes_words: bool
) -> Typed:
    """The typist reads the file until the server is idle, and then begins."""
    offer = await client.open(block, repository)
    await usage.until_idle()
    if patient:
        await client.make_room(block)
    before, asked = usage.cpu_seconds(), list[asyncio.Task[Outcome]]()
    rests: list[asyncio.Task[str]] = []

    async def in_time(task: asyncio.Task[T], next_key: float) -> T | None:
        await asyncio.wait([task], timeout=None if patient else next_key - time.perf_counter())
        return task.result() if task.done() else None

    async def shown(key: Key) -> Shown:
        next_key = time.perf_counter() + pause_after(key)
        asked.append(asyncio.create_task(press(client, key)))
        outcome = await in_time(asked[-1], next_key)
        text, faint = outcome.answer.text if outcome and outcome.answer else "", ""
        if takes_words and text:
            rests.append(asyncio.create_task(client.faint_rest(key)))
            faint = await in_time(rests[-1], next_key) or ""
        await asyncio.sleep(0 if patient else next_key - time.perf_counter())
        return Shown(text, faint)

    tally = await typist.type_block(block, shown, takes_words)
    tally.offered_rows = typist.rows_written(block, offer)
    outcomes = await asyncio.gather(*asked)
    await asyncio.gather(*rests)
    await usage.until_idle()
    waits = [round(each.seconds, 4) for each in outcomes if each.answer and each.answer.asked]
    return Typed(tally, waits, usage.cpu_seconds() - before)


def summarise(blocks: list[Typed]) -> dict[str, float | str]:
    tallies, waits = [each.tally for each in blocks], sorted(1000 * wait for each in blocks for wait in each.waits)
    return {
        "keys saved": f"{typist.keys_saved(tallies):.1%}",
        "with next edits": f"{typist.keys_saved(tallies, with_next_edits=True):.1%}",
        "wrong per accepted": f"{typist.wrong_per_accepted(tallies):.2f}",
        "p50, ms": statistics.median(waits),
        "p95, ms": waits[int(0.95 * len(waits))],
        "CPU ms a key": 1000 * sum(each.cpu_seconds for each in blocks) / sum(sum(each.keys) for each in tallies),
    }
