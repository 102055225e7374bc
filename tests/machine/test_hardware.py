import os

import pytest

from copilot_server.machine.hardware import share_cores, usable_memory, usable_threads

SIBLINGS = {f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}" for n in range(8)}
SOCKETS = {f"sys/devices/system/cpu/cpu{n}/topology/physical_package_id": str(n % 2) for n in range(8)}


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("affinity", "files", "threads"),
    [
        (range(8), {}, 8),
        (range(8), SIBLINGS, 4),
        ([0, 1, 4], SIBLINGS, 2),
        (range(8), {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        (range(8), {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (range(8), {"proc/self/cgroup": "0::/user/app", "sys/fs/cgroup/user/cpu.max": "250000 100000"}, 2),
        (
            range(8),
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/docker/abc",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            3,
        ),
    ],
)
def test_threads_respect_affinity_cores_and_quota(tmp_path, monkeypatch, affinity, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(affinity), raising=False)
    assert usable_threads(machine(tmp_path, files)) == threads


@pytest.mark.parametrize(
    ("parts", "files", "cpus", "threads"),
    [
        (2, SIBLINGS, [{0, 4, 1, 5}, {2, 6, 3, 7}], 2),
        (3, SIBLINGS, [{0, 4}, {1, 5}, {2, 6}], 1),
        (5, SIBLINGS, [], None),
        (2, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "400000 100000"}, [{0, 1}, {2, 3}], 2),
        (2, SOCKETS, [{0, 2, 4, 6}, {1, 3, 5, 7}], 4),
    ],
)
def test_workers_get_whole_cores_of_their_own(tmp_path, monkeypatch, parts, files, cpus, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    shares = share_cores(parts, machine(tmp_path, files))
    assert [(share.cpus, share.threads) for share in shares] == [(each, threads) for each in cpus]


def test_memory_respects_the_cgroup(tmp_path):
    assert usable_memory(machine(tmp_path, {"proc/self/cgroup": "0::/a", "sys/fs/cgroup/a/memory.max": "1000"})) == 1000
