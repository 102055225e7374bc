"""The default model's size follows the processor's measured speed."""

import pytest

from copilot_server.machine import speed
from copilot_server.machine.gpus import GIB
from copilot_server.machine.hardware import Hardware
from copilot_server.machine.speed import bytes_a_second, products_a_second
from copilot_server.models import presets
from copilot_server.models.machine import Machine
from copilot_server.settings import Settings


@pytest.mark.parametrize(
    ("cores", "memory", "products", "bandwidth", "stored", "size"),
    [
        (4, 16, 60e9, 60e9, None, "1.5b"),
        (4, 6, 60e9, 60e9, None, "0.5b"),
        (16, 64, 5e9, 60e9, None, "0.5b"),
        (16, 64, 40e9, 20e9, None, "0.5b"),
        (4, 16, 40e9, 35e9, None, "0.5b"),
        (4, 16, 40e9, 35e9, "1.5B", "1.5b"),
        (2, 16, 20e9, 20e9, "1.5B", "0.5b"),
        (8, 16, 40e9, 40e9, None, "1.5b"),
        (8, 16, 40e9, 40e9, "0.5B", "0.5b"),
        (16, 16, 60e9, 90e9, "0.5B", "1.5b"),
    ],
)
def test_speed_decides_and_a_close_call_starts_no_download(
    monkeypatch, cores, memory, products, bandwidth, stored, size
):
    monkeypatch.setattr(speed, "products_a_second", lambda threads: products * threads)
    monkeypatch.setattr(speed, "bytes_a_second", lambda threads: bandwidth)
    monkeypatch.setattr(presets, "_is_downloaded", lambda name: f"-{stored}-" in str(name))
    machine = Machine(Hardware(cores, memory * GIB), ["onnx"], (), Settings())
    assert presets.default_preset(machine)[0] == f"qwen2.5-coder-{size}"


def test_the_measures_count_what_was_done(monkeypatch):
    monkeypatch.setattr(speed, "_weights_a_second", speed._weights_a_second.__wrapped__)
    monkeypatch.setattr(speed.timeit, "repeat", lambda work, **_: [3.0, 2.0] if work().all() else [])
    assert (products_a_second(1), bytes_a_second(1)) == (2**30 / 2, 2**28 / 2)
