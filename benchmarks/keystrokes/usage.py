"""What a server's process uses."""

import asyncio
import time

import psutil

_POLL_SECONDS, _IDLE_SHARE = 0.25, 0.1


class Usage:
    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)

    def cpu_seconds(self) -> float:
        return sum(self._process.cpu_times()[:2])

    async def until_idle(self, quiet: float = _POLL_SECONDS, limit: float = 40) -> None:
        """Until it has computed nothing for `quiet` seconds, or for `limit` seconds at most."""
        began = busy_at = time.monotonic()
        while (now := time.monotonic()) - busy_at < quiet and now - began < limit:
            before = self.cpu_seconds()
            await asyncio.sleep(_POLL_SECONDS)
            if self.cpu_seconds() - before > _IDLE_SHARE * _POLL_SECONDS:
                busy_at = time.monotonic()
