"""python -m benchmarks.context_scale FOLDER...: the cost of indexing 500 and 5,000 real files, and of a look-up.

The files are a random sample of those under the folders, copied with their paths into a temporary workspace.
"""

import argparse
import multiprocessing
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.analysis.retrieval.project import Project, is_data

LOOK_UPS = 300


def fill(workspace: Path, folders: list[Path], count: int) -> None:
    found = [(number, path) for number, folder in enumerate(folders) for path, _ in ProjectFiles(folder).walk()]
    random.Random(0).shuffle(found)
    for number, path in found:
        if not is_data(path) and (text := ProjectFiles(folders[number]).read(path)):
            target = workspace / str(number) / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, encoding="utf-8")
            if not (count := count - 1):
                return
    raise SystemExit(f"error: these folders are {count} source files short")


def measure(workspace: Path) -> dict[str, float]:
    """Every look-up is at a random place in a random file, so little of it is cached."""
    project, process = Project(workspace), psutil.Process()
    memory, wall, cpu = process.memory_info().rss, time.perf_counter(), time.process_time()
    project.load()
    indexed, index_cpu = time.perf_counter(), time.process_time() - cpu
    project.load()
    rescan = time.perf_counter() - indexed
    chooser, paths, times = random.Random(0), sorted(project.index.sources), []
    for path in chooser.choices(paths, k=LOOK_UPS):
        text = project.folder.read(path) or ""
        at = chooser.randrange(len(text))
        began = time.thread_time()
        project.context(path, text[:at], text[at:])
        times.append(1000 * (time.thread_time() - began))
    return {
        "files": len(paths),
        "text, MB": sum(status.st_size for _, status in project.folder.walk()) / 1e6,
        "index, s": indexed - wall,
        "index, CPU s": index_cpu,
        "unchanged rescan, s": rescan,
        "memory added, MB": (process.memory_info().rss - memory) / 1e6,
        "whole process, MB": process.memory_info().rss / 1e6,
        "look-up p50, CPU ms": statistics.median(times),
        "look-up p95, CPU ms": sorted(times)[int(0.95 * len(times))],
    }


def main() -> None:
    from benchmarks.report import print_table, processor  # kept out of the measured processes

    parser = argparse.ArgumentParser(prog="python -m benchmarks.context_scale", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--files", type=int, nargs="+", default=[500, 5000])
    options = parser.parse_args()
    rows = {}
    for count in options.files:
        with tempfile.TemporaryDirectory() as workspace, multiprocessing.get_context("spawn").Pool(1) as pool:
            fill(Path(workspace), options.folders, count)
            rows[f"{count:,} files"] = pool.apply(measure, (Path(workspace),))
    print(processor())
    print_table(rows)


if __name__ == "__main__":
    main()
