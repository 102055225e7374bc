"""Times each key's answer."""

import time
from dataclasses import dataclass

import aiohttp

from benchmarks.keystrokes.clients import Answer, Client
from copilot_server.evaluation.typist import Key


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


async def press(client: Client, key: Key) -> Outcome:
    pressed = time.perf_counter()
    try:
        answer = await client.suggest(key)
    except aiohttp.ClientError:
        answer = None
    return Outcome(key, answer, time.perf_counter() - pressed)
