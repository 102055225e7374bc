"""What Macs, Windows machines and ARM servers get, with each system's own answers substituted."""

import os
import platform
import struct
import sys
import tomllib
from dataclasses import dataclass, field
from itertools import islice

import platformdirs
import pytest
from packaging.requirements import Requirement
from platformdirs import macos, unix, windows

from copilot_server.backends import registry
from copilot_server.cli.listening import may_take_another_port, ports_to_try
from copilot_server.config import SettingSources
from copilot_server.local import places
from copilot_server.machine import hardware
from copilot_server.machine.gpus import GIB, Gpu
from copilot_server.models import presets
from copilot_server.models.machine import Machine
from copilot_server.settings import Settings
from tests.machine.test_hardware import machine as write_files
from tests.support.needs import ROOT

SYSTEMS = {
    "Darwin": ("darwin", macos.MacOS, "Library/Application Support/copilot-server/config.toml", ".config"),
    "Windows": ("win32", windows.Windows, "AppData/Local/copilot-server/config.toml", "AppData/Roaming"),
    "Linux": ("linux", unix.Unix, ".config/copilot-server/config.toml", ".config"),
}


@dataclass
class Computer:
    system: str
    processor: str
    gib: int
    fast: int
    slow: int = 0
    gpu: Gpu | None = None  # as llama.cpp sees it
    files: dict = field(default_factory=dict)


def mac(chip, gib, fast, slow=4):
    return Computer("Darwin", "arm64", gib, fast, slow, Gpu(chip, gib * GIB * 2 // 3, maker="Apple", integrated=True))


def arm(gib, *capacities):
    files = {f"sys/devices/system/cpu/cpu{number}/cpu_capacity": str(each) for number, each in enumerate(capacities)}
    return Computer("Linux", "aarch64", gib, len(capacities), files=files)


IRIS, RTX = Gpu("Intel Iris Plus", GIB * 3 // 2, maker="Intel", integrated=True), Gpu("RTX 4070", 12 * GIB, (8, 9))
TABLE = {
    "M1 Air": (mac("Apple M1", 8, 4), "llamacpp", 4, "1.5b"),
    "M4, 32 GB": (mac("Apple M4", 32, 4, 6), "llamacpp", 4, "1.5b"),
    "M3 Pro, 36 GB": (mac("Apple M3 Pro", 36, 6, 6), "llamacpp", 6, "1.5b"),
    "M3 Max, 36 GB": (mac("Apple M3 Max", 36, 10), "llamacpp", 10, "7b"),
    "M2 Ultra": (mac("Apple M2 Ultra", 64, 16, 8), "llamacpp", 16, "7b"),
    "Intel Mac": (Computer("Darwin", "x86_64", 16, 4, gpu=IRIS), "llamacpp", 4, "0.5b"),
    "Windows, i7-1255U": (Computer("Windows", "AMD64", 16, 2, 8), "onnx", 2, "0.5b"),
    "Windows, Ryzen 9": (Computer("Windows", "AMD64", 32, 16), "onnx", 16, "1.5b"),
    "Windows, after install-gpu": (Computer("Windows", "AMD64", 32, 8, 16, RTX), "llamacpp", 8, "7b"),
    "Windows, Snapdragon X": (Computer("Windows", "ARM64", 16, 12), "onnx", 12, "1.5b"),
    "Linux, i7-1255U": (
        Computer("Linux", "x86_64", 16, 2, 8, files={"sys/devices/cpu_core/cpus": "0-1"}),
        "onnx",
        2,
        "0.5b",
    ),
    "Graviton, 4 cores": (arm(16, *[1024] * 4), "onnx", 4, "0.5b"),
    "Ampere Altra": (arm(256, *[1024] * 80), "onnx", 16, "1.5b"),
    "RK3588": (arm(16, *[414] * 4, *[1024] * 4), "onnx", 4, "0.5b"),
}


def become(computer, home, monkeypatch):
    """Makes this process answer as that computer does."""
    name, folders = SYSTEMS[computer.system][:2]
    monkeypatch.setattr(os, "environ", {"HOME": str(home)})
    monkeypatch.setattr(sys, "platform", name)
    monkeypatch.setattr(platform, "system", lambda: computer.system)
    monkeypatch.setattr(platform, "machine", lambda: computer.processor)
    monkeypatch.setattr(platformdirs, "PlatformDirs", folders)
    monkeypatch.setattr(windows, "get_win_folder", lambda _: str(home / "AppData/Local"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(computer.fast + computer.slow), raising=False)
    if name != "linux":
        monkeypatch.delattr(os, "sched_getaffinity")
    classes = [int(bool(computer.slow))] * computer.fast + [0] * computer.slow
    records = b"".join(struct.pack("<IIBB38x", 0, 48, 0, each) for each in classes)
    monkeypatch.setattr(hardware, "_windows_core_records", lambda: records * (name == "win32"))
    monkeypatch.setattr(hardware, "program_output", lambda *_: f"{computer.fast}\n")  # macOS's sysctl

    declared = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    answers = {"sys_platform": name, "platform_machine": computer.processor}
    installed = {each.name for each in declared if not each.marker or each.marker.evaluate(answers)}
    monkeypatch.setattr(registry, "find_spec", installed.__contains__)
    monkeypatch.setattr(registry, "llama_cpp_is_installed", lambda: "llama-cpp-python" in installed or computer.gpu)
    monkeypatch.setattr(registry, "obstacle", lambda *_: "ExLlama is not installed")
    monkeypatch.setattr(presets, "_is_downloaded", lambda _: False)


def first_ports(starter, flags):
    settings = (sources := SettingSources(flags)).load()
    ports = ports_to_try(settings, may_take_another_port(settings, sources, starter), kept=None)
    return [port if port == settings.port else "free" for port in islice(ports, 2)]


@pytest.mark.parametrize(("computer", "runtime", "threads", "size"), TABLE.values(), ids=TABLE)
def test_each_computer_gets_what_suits_it(tmp_path, monkeypatch, computer, runtime, threads, size):
    with monkeypatch.context() as patch:
        become(computer, tmp_path, patch)
        gpus = (computer.gpu,) if computer.gpu else ()
        found = hardware.Hardware(
            hardware.usable_threads(write_files(tmp_path, computer.files)), computer.gib * GIB, gpus
        )
        machine = Machine(found, registry.usable_backends(found, None), gpus, Settings())
        preset, candidates, _ = presets.default_preset(machine)
        paths = SettingSources({}).file, places.helix().parents[1]
        ports = [first_ports(*command) for command in (("editor", {}), ("serve", {}), ("serve", {"port": 5000}))]
    assert (machine.choose(candidates)[0].backend, found.threads, preset) == (runtime, threads, f"qwen2.5-coder-{size}")
    assert paths == tuple(tmp_path / path for path in SYSTEMS[computer.system][2:])
    on_a_mac = ["free"] * (computer.system == "Darwin")  # where AirPlay has the default one
    assert ports == [[5000, "free"], [5000, *on_a_mac], [5000]]
