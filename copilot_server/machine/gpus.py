"""The graphics cards that the system shows, of any maker.

Only the standard library is used, because `make install-gpu` asks before anything is installed.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Maker = Literal["NVIDIA", "AMD", "Intel", "Apple", "other"]

GIB = 2**30
_PCI_VENDORS: dict[str, Maker] = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_INTEL_INTEGRATED_SLOT = "0000:00:02.0"
# An AMD processor's graphics report the part of main memory that the firmware set aside, which is seldom more.
_MAX_CARVE_OUT_BYTES = 2 * GIB


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int  # bytes; 0 if unknown
    compute: tuple[int, int] | None = None  # NVIDIA's compute capability
    used: int = 0
    maker: Maker = "NVIDIA"
    integrated: bool = False  # it shares main memory

    @property
    def free(self) -> int:
        return max(0, self.memory - self.used)


def system_gpus(root: Path = Path("/")) -> tuple[Gpu, ...]:
    """Returns the GPUs that CUDA_VISIBLE_DEVICES and its AMD counterparts leave, whether or not a library can use
    them.
    """
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return (Gpu("Apple GPU", 0, maker="Apple", integrated=True),)
    query = "--query-gpu=uuid,name,memory.total,memory.free,compute_cap"
    listing = program_output("nvidia-smi", query, "--format=csv,noheader,nounits")
    rows = [row for line in listing.splitlines() if len(row := line.split(", ")) == 5]
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":  # CUDA then numbers the fastest first
        rows.sort(key=lambda row: _nvidia_gpu(*row[1:]).compute or (0, 0), reverse=True)
    others = _pci_gpus(root)
    # Without NVIDIA's own driver there is no nvidia-smi, and only Vulkan can use the card.
    nvidia = [_nvidia_gpu(*row[1:]) for row in rows] or [gpu for gpu in others if gpu.maker == "NVIDIA"]
    amd = [gpu for gpu in others if gpu.maker == "AMD"]
    return (
        *_visible(nvidia, "CUDA_VISIBLE_DEVICES", [row[0] for row in rows]),
        *_visible(_visible(amd, "ROCR_VISIBLE_DEVICES"), "HIP_VISIBLE_DEVICES"),
        *(gpu for gpu in others if gpu.maker == "Intel"),
    )


def maker_of(name: str) -> Maker:
    patterns: dict[Maker, str] = {
        "NVIDIA": "nvidia|geforce|tesla|quadro",
        "AMD": "amd|radeon",
        "Intel": "intel",
        "Apple": "apple",
    }
    return next((maker for maker, pattern in patterns.items() if re.search(pattern, name, re.IGNORECASE)), "other")


def program_output(program: str, *arguments: str) -> str:
    """Returns what a program prints, or nothing if it is missing or hangs."""
    if not shutil.which(program):
        return ""
    try:
        return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=10, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def system_file(path: Path) -> str:
    """Returns a value under /sys or /proc, or nothing if this system has none."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _nvidia_gpu(name: str, total: str, free: str, compute: str) -> Gpu:
    version = re.fullmatch(r"(\d+)\.(\d+)", compute)
    capability = (int(version[1]), int(version[2])) if version else None
    if not total.isdigit():  # "[N/A]": a Jetson or a DGX Spark
        return Gpu(name, 0, capability, integrated=True)
    used = int(total) - int(free) if free.isdigit() else 0
    return Gpu(name, int(total) * 2**20, capability, used * 2**20)


def _pci_gpus(root: Path) -> list[Gpu]:
    cards = (card for card in root.glob("sys/class/drm/card*") if re.fullmatch(r"card\d+", card.name))
    gpus = []
    for device in sorted((card / "device").resolve() for card in cards):
        if maker := _PCI_VENDORS.get(system_file(device / "vendor")):
            total, used = (int(system_file(device / f"mem_info_vram_{part}") or 0) for part in ("total", "used"))
            integrated = (
                device.name == _INTEL_INTEGRATED_SLOT if maker == "Intel" else 0 < total <= _MAX_CARVE_OUT_BYTES
            )
            name = system_file(device / "product_name") or f"{maker} {'integrated ' * integrated}GPU"
            gpus.append(Gpu(name, total, None, used, maker, integrated))
    return gpus


def _visible(gpus: Sequence[Gpu], variable: str, uuids: Sequence[str] = ()) -> list[Gpu]:
    """Returns the cards that the variable lists.

    CUDA reads it as numbers or the starts of UUIDs, up to the first entry that names no card.
    """
    if variable not in os.environ or os.environ[variable].startswith("MIG-"):  # a slice of a card does not say of which
        return list(gpus)
    chosen: list[int] = []
    for entry in map(str.strip, os.environ[variable].split(",")):
        named = (index for index, uuid in enumerate(uuids) if entry and uuid.startswith(entry))
        index = int(entry) if entry.isdigit() else next(named, len(gpus))
        if index >= len(gpus):
            break
        chosen.append(index)
    return [gpus[index] for index in dict.fromkeys(chosen)]
