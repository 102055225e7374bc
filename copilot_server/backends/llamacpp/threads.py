"""Uses fewer threads while other programs want the cores.

llama.cpp's threads wait for each other hundreds of times a pass, so one that is descheduled stalls them all:
beside a busy compiler, two threads on two cores take about four times as long as one.
"""

_WINDOW_SECONDS = 0.25
_CROWDED_BELOW = 0.7  # the share of the threads' time that they were really running
_RETRY_SECONDS = 3.0


class ThreadGovernor:
    def __init__(self, most: int) -> None:
        self._most = self._threads = most
        self._wall = self._cpu = 0.0
        self._retry_at = 0.0

    def threads(self, now: float) -> int:
        if self._threads < self._most and now >= self._retry_at:
            self._threads, self._wall, self._cpu = self._most, 0.0, 0.0
        return self._threads

    def record(self, now: float, wall: float, cpu: float) -> None:
        """Notes a pass that took `wall` seconds, in which the process got `cpu` seconds."""
        self._wall += wall
        self._cpu += cpu
        if self._wall < _WINDOW_SECONDS:
            return
        running = self._cpu / self._wall
        if self._threads > 1 and running < _CROWDED_BELOW * self._threads:
            self._threads, self._retry_at = max(1, int(running)), now + _RETRY_SECONDS
        self._wall = self._cpu = 0.0
