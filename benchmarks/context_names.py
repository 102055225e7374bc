"""python -m benchmarks.context_names PACKAGE...: how often true text is rejected for naming an unknown member.

Each hole is a line that imports or has a dot, from a random column to the end of the next line. The file ends there, as
while it is being written. Then each hole is tried with one name that another file defines misspelt.
"""

import argparse
import random
import re
import statistics
import time
from pathlib import Path

from benchmarks.report import print_table
from copilot_server.analysis.retrieval.project import Project
from copilot_server.analysis.symbols.members import can_list

_WORTH_TRYING = re.compile(r"^.*(?:\w\.\w|\bimport\b|\bfrom\b).*\n.*", re.MULTILINE)
_NAME = re.compile(r"(?:(?<=\w\.)|(?<=import )|(?<=import \{)|(?<=import \{ ))\w+")


def measure(root: Path, count: int, chooser: random.Random) -> dict[str, float]:
    project = Project(root)
    project.load()
    texts = {path: each.text() for path, each in project.index.sources.items() if can_list(path)}
    holes = [(path, line) for path, text in texts.items() for line in _WORTH_TRYING.finditer(text)]
    rejected, caught, times = 0, [], []
    for path, line in sorted(chooser.sample(holes, min(count, len(holes))), key=lambda hole: hole[0]):
        first = line[0].partition("\n")[0]
        column = chooser.randint(
            len(first) - len(first.lstrip()), max(len(first) // 2, len(first) - len(first.lstrip()))
        )
        prefix, true = texts[path][: line.start() + column], line[0][column:]
        began = time.thread_time()
        if project.valid_length(path, prefix, "\n", true) < len(true):
            rejected += 1
            print(f"rejected in {path}: {line[0]!r}")
        times.append(1000 * (time.thread_time() - began))
        definers = ((name, project.index.defining(name[0])) for name in _NAME.finditer(line[0], column))
        if name := next((name for name, files in definers if files and all(f.path != path for f in files)), None):
            false = line[0][column : name.end()] + "Xq" + line[0][name.end() :]
            caught.append(project.valid_length(path, prefix, "\n", false) < len(false))
    return {
        "holes": len(times),
        "true text rejected": rejected,
        "misspelt": len(caught),
        "misspelt caught, %": 100 * statistics.fmean(caught or [0]),
        "p50, CPU ms": statistics.median(times or [0]),
        "p99, CPU ms": sorted(times or [0])[int(0.99 * len(times))],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.context_names", description=__doc__)
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--holes", type=int, default=1000, help="in each package")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chooser = random.Random(options.seed)
    print_table({"/".join(each.parts[-2:]): measure(each, options.holes, chooser) for each in options.packages})


if __name__ == "__main__":
    main()
