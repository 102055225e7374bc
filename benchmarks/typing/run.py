"""Play the keys at one client and sum up what the typist saw."""

import asyncio
import statistics
import time
from dataclasses import dataclass, replace

import aiohttp

from benchmarks.typing.clients import Answer, Lsp, PlugIn
from benchmarks.typing.script import Key

PACE_SECONDS = 0.15


@dataclass(frozen=True)
class Outcome:
    key: Key
    answer: Answer | None
    seconds: float

    @property
    def right(self) -> bool:
        """Whether accepting the first line would finish the line as the author did."""
        if not self.answer:
            return False
        line, closers = self.answer.text.partition("\n")[0].rstrip(), self.key.suffix.partition("\n")[0]
        return self.key.rest in (line, line + closers)


async def press(client: PlugIn | Lsp, key: Key, at: float | None = None) -> Outcome:
    if at:
        await asyncio.sleep(at - time.perf_counter())
    pressed = at or time.perf_counter()
    try:
        answer = await client.suggest(key)
    except aiohttp.ClientError:
        answer = None
    return Outcome(key, answer, time.perf_counter() - pressed)


async def play(client: PlugIn | Lsp, keys: list[Key], paced: bool) -> list[Outcome]:
    """Wait for each answer, or press a key every 150 ms. At that pace an answer after the next key is none."""
    if not paced:
        return [await press(client, key) for key in keys]
    start = time.perf_counter()
    outcomes = await asyncio.gather(*(press(client, key, start + n * PACE_SECONDS) for n, key in enumerate(keys)))
    return [replace(outcome, answer=None) if outcome.seconds > PACE_SECONDS else outcome for outcome in outcomes]


def summarise(outcomes: list[Outcome]) -> dict[str, float]:
    """Percentiles are over the keys that sent a request: the others cost nothing, whatever the server."""
    asked = sorted(1000 * o.seconds for o in outcomes if not o.key.cold and (not o.answer or o.answer.asked))
    judged = [o for o in outcomes if o.key.rest]
    return {
        "keys": len(outcomes),
        "requests": sum(not o.answer or o.answer.asked for o in outcomes),
        "total_s": sum(o.seconds for o in outcomes),
        "warm_total_s": sum(o.seconds for o in outcomes if not o.key.cold),
        "p50_ms": statistics.median(asked),
        "p95_ms": asked[int(0.95 * len(asked))],
        "first_key_ms": statistics.median(1000 * o.seconds for o in outcomes if o.key.cold),
        "new_line_ms": statistics.median(1000 * o.seconds for o in outcomes if o.key.new_line),
        "in_time_%": _share([bool(o.answer) and o.seconds <= PACE_SECONDS for o in outcomes]),
        "computed": sum(o.answer.computed for o in outcomes if o.answer),
        "right_%": _share([o.right for o in judged]),
        "right_mid_word_%": _share([o.right for o in judged if o.key.mid_word]),
        "right_boundary_%": _share([o.right for o in judged if not o.key.mid_word]),
    }


def _share(flags: list[bool]) -> float:
    return 100 * sum(flags) / len(flags)
