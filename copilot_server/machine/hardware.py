"""What this process may use of the machine, found without loading a model library."""

import ctypes
import math
import os
import re
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import psutil

from copilot_server.machine.gpus import Gpu, program_output, system_file, system_gpus

# Decoding is bound by memory bandwidth; beyond this, more threads only wait for each other.
_MAX_THREADS = 16
_FAST_SHARE = 0.6  # of the fastest core's capacity. ARM's little cores have under half, and its middle ones more
_CORE_RECORD = struct.Struct("<4xIxB")  # the size and the class in SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX
_BATTERY_POLL_SECONDS = 30


@dataclass(frozen=True)
class Hardware:
    threads: int
    memory: int  # bytes
    gpus: tuple[Gpu, ...] = ()  # whether or not an installed backend can use them


@dataclass(frozen=True)
class CpuShare:
    cpus: frozenset[int]  # empty where the system cannot pin threads
    threads: int

    def occupy(self) -> None:
        """Keeps the calling thread, and those that it starts, on these CPUs."""
        if self.cpus and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.cpus)


@cache
def detect() -> Hardware:
    """Returns the hardware as it was at the first call.

    So the GPUs' free memory counts what this process has loaded since.
    """
    return Hardware(usable_threads(), usable_memory(), system_gpus())


def on_battery() -> bool:
    return _on_battery(time.monotonic() // _BATTERY_POLL_SECONDS)


@lru_cache(maxsize=1)
def _on_battery(period: float) -> bool:
    with suppress(AttributeError, OSError):  # not every system can tell
        return (battery := psutil.sensors_battery()) is not None and battery.power_plugged is False
    return False


def usable_threads(root: Path = Path("/")) -> int:
    """Returns one thread for each fast physical core, within the affinity mask and the cgroup quota.

    llama.cpp's threads spin at barriers, so a single thread too many costs far more than one too few.
    """
    return min(_usable_cores(root), _MAX_THREADS)


def share_cores(parts: int, root: Path = Path("/")) -> list[CpuShare]:
    """Returns equal and disjoint runs of neighbouring cores, or none if there are too few."""
    each = _usable_cores(root) // parts
    cores = _cores(root)
    runs = (cores[part * each : (part + 1) * each] for part in range(parts if each else 0))
    return [CpuShare(frozenset().union(*run), min(each, _MAX_THREADS)) for run in runs]


def _usable_cores(root: Path) -> int:
    cores = len(_cores(root)) or _unnumbered_cores()
    for group in _cgroups(root, "cpu"):
        limit = system_file(group / "cpu.max").split() or [
            system_file(group / f"cpu.cfs_{n}_us") for n in ("quota", "period")
        ]
        if len(limit) == 2 and all(part.isdigit() for part in limit):
            cores = min(cores, math.floor(int(limit[0]) / int(limit[1])))
    return max(1, cores)


def usable_memory(root: Path = Path("/")) -> int:
    names = ("memory.max", "memory.limit_in_bytes")
    limits = (system_file(group / name) for group in _cgroups(root, "memory") for name in names)
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit.isdigit())])


def _cores(root: Path) -> list[set[int]]:
    """Returns the logical CPUs of each fast core in the affinity mask, socket by socket. Empty but on Linux."""
    cores: dict[tuple[str, str], set[int]] = {}
    for cpu in _fast(sorted(os.sched_getaffinity(0)), root) if hasattr(os, "sched_getaffinity") else ():
        topology = root / f"sys/devices/system/cpu/cpu{cpu}/topology"
        core = system_file(topology / "physical_package_id"), system_file(topology / "thread_siblings_list") or str(cpu)
        cores.setdefault(core, set()).add(cpu)
    return [cores[core] for core in sorted(cores, key=lambda core: core[0])]


def _fast(cpus: list[int], root: Path) -> list[int]:
    """Returns these CPUs without the efficiency cores, for which the others would wait, unless those are all."""
    runs = re.findall(r"(\d+)(?:-(\d+))?", system_file(root / "sys/devices/cpu_core/cpus"))  # Intel's
    if fast := [cpu for cpu in cpus if any(int(first) <= cpu <= int(last or first) for first, last in runs)]:
        return fast
    speeds = {cpu: int(system_file(root / f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity") or 0) for cpu in cpus}
    return [cpu for cpu in cpus if speeds[cpu] >= _FAST_SHARE * max(speeds.values())]


def _unnumbered_cores() -> int:
    """Returns the number of fast cores on macOS and Windows."""
    records, classes = _windows_core_records(), list[int]()
    while records:
        size, efficiency_class = _CORE_RECORD.unpack_from(records)
        records, classes = records[size:], [*classes, efficiency_class]
    if classes:
        return classes.count(max(classes))
    performance_cores = program_output("sysctl", "-n", "hw.perflevel0.physicalcpu").strip()
    return int(performance_cores) if performance_cores.isdigit() else psutil.cpu_count(logical=False) or 1


def _windows_core_records() -> bytes:
    if sys.platform == "win32":
        size, buffer = ctypes.c_ulong(2**16), ctypes.create_string_buffer(2**16)
        if ctypes.windll.kernel32.GetLogicalProcessorInformationEx(0, buffer, ctypes.byref(size)):  # 0 is for cores
            return buffer.raw[: size.value]
    return b""


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yields the folders of this process's cgroup and of its ancestors, whose limits all apply."""
    for line in system_file(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / folder for folder in (group, *group.parents))
