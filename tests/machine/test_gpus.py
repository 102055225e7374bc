import pytest

from copilot_server.machine import gpus
from copilot_server.machine.gpus import GIB, Gpu, system_gpus

LISTING = """GPU-bb22, NVIDIA GeForce GTX 1080, 8192, 8192, 6.1
GPU-aa11, NVIDIA GeForce RTX 3090, 24576, 20480, 8.6
"""


@pytest.fixture
def smi(monkeypatch):
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    monkeypatch.setattr(gpus.sys, "platform", "linux")
    return lambda listing: monkeypatch.setattr(gpus, "program_output", lambda *_: listing)


def plug(root, card, slot, **files):
    device = root / "sys/devices" / slot
    device.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (device / name).write_text(f"{text}\n")
    (root / "sys/class/drm" / card).mkdir(parents=True)
    (root / "sys/class/drm" / card / "device").symlink_to(device)


@pytest.mark.parametrize(
    ("visible", "free"),
    [
        (None, [20, 8]),
        ("1", [8]),
        ("1, 0", [8, 20]),
        ("GPU-bb", [8]),
        ("0,7,1", [20]),
        ("", []),
        ("-1", []),
        ("MIG-cc", [20, 8]),
    ],
)
def test_nvidia_cards_are_those_that_cuda_would_see(smi, monkeypatch, tmp_path, visible, free):
    smi(LISTING)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.free / GIB for gpu in system_gpus(tmp_path)] == free


def test_a_card_without_memory_of_its_own_is_kept_and_a_drivers_complaint_is_not(smi, tmp_path):
    smi("GPU-cc33, NVIDIA GB10, [N/A], [N/A], 12.1\nFailed to initialize NVML: Driver/library version mismatch\n")
    assert system_gpus(tmp_path) == (Gpu("NVIDIA GB10", 0, (12, 1), integrated=True),)


def test_other_makers_cards_are_found_without_their_tools(smi, monkeypatch, tmp_path):
    smi("")
    plug(tmp_path, "card0", "0000:00:02.0", vendor="0x8086")
    plug(tmp_path, "card1", "0000:03:00.0", vendor="0x1002", mem_info_vram_total=16 * GIB, mem_info_vram_used=GIB)
    plug(tmp_path, "card1-DP-1", "0000:03:00.0")
    plug(tmp_path, "card2", "0000:04:00.0", vendor="0x1002", mem_info_vram_total=GIB // 2)
    plug(tmp_path, "card3", "0000:05:00.0", vendor="0x8086")
    plug(tmp_path, "card4", "0000:06:00.0", vendor="0x1a03")  # a server's management chip
    plug(tmp_path, "card5", "0000:07:00.0", vendor="0x10de")
    assert [(gpu.name, gpu.free / GIB) for gpu in system_gpus(tmp_path)] == [
        ("NVIDIA GPU", 0),
        ("AMD GPU", 15),
        ("AMD integrated GPU", 0.5),
        ("Intel integrated GPU", 0),
        ("Intel GPU", 0),
    ]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert [gpu.name for gpu in system_gpus(tmp_path) if gpu.maker == "AMD"] == ["AMD integrated GPU"]
