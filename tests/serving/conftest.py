import asyncio
import math
import time

import pytest

from copilot_server.backends.onnx.runner import OnnxRunner


class Gate:
    """Stands before every real forward pass. It can hold them, and makes them raise `fault` while that is set."""

    def __init__(self):
        self.passes, self.holding, self.fault = 0, False, None
        self._last = math.inf

    def shut(self, after=0):
        self._last = self.passes + after

    def open(self):
        self._last = math.inf

    def go_through(self):
        while self.passes >= self._last:
            self.holding = True
            time.sleep(0.002)
        self.passes, self.holding = self.passes + 1, False
        if self.fault:
            raise self.fault


@pytest.fixture
def gate(monkeypatch):
    gate, decode = Gate(), OnnxRunner.decode
    monkeypatch.setattr(OnnxRunner, "decode", lambda *arguments: (gate.go_through(), decode(*arguments))[1])
    yield gate
    gate.open()


@pytest.fixture
async def spawn():
    """Starts tasks that do not outlive the test."""
    tasks = []
    yield lambda work: (tasks.append(asyncio.ensure_future(work)), tasks[-1])[1]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def keys_file(tmp_path):
    file = tmp_path / "keys.toml"
    file.write_text('ann = "key-of-ann"\nbob = "key-of-bob"\n')
    return file
