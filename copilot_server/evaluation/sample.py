"""From the path that the user names to a seeded sample of tasks."""

import os
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.evaluation import humaneval
from copilot_server.evaluation.holes import cut_holes
from copilot_server.evaluation.sources import find_sources, read_if_handwritten, read_source
from copilot_server.evaluation.task import Task


def sample_tasks(path: Path, count: int, seed: int) -> list[Task]:
    """At most `count` tasks. With the same seed, a larger sample holds a smaller one."""
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where access is denied
        tasks = list(islice(cut_holes(_files_in(path, seed), seed), count))
    elif humaneval.is_task_file(path):
        tasks = _in_file_order(humaneval.read_tasks(path), count, seed)
    else:
        tasks = list(islice(cut_holes([(path.name, read_source(path))], seed), count))
    if not tasks:
        raise UserError(f"{path} has no code to hide; ignored, secret, generated and binary files do not count")
    return tasks


def _files_in(folder: Path, seed: int) -> Iterator[tuple[str, str]]:
    """Read only as they are needed: a large project has more files than a sample has holes."""
    paths = find_sources(folder)
    random.Random(seed).shuffle(paths)
    return ((path.as_posix(), text) for path in paths if (text := read_if_handwritten(folder / path)))


def _in_file_order(tasks: list[Task], count: int, seed: int) -> list[Task]:
    """Neighbours in the file come from one function, so they share the start of their prompt."""
    order = random.Random(seed).sample(range(len(tasks)), len(tasks))
    return [tasks[index] for index in sorted(order[:count])]
