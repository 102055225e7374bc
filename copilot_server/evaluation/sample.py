"""This module draws a seeded sample of tasks from the path that the user names."""

import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.retrieval.project import Project
from copilot_server.errors import UserError
from copilot_server.evaluation import humaneval
from copilot_server.evaluation.cross_file import cut_crossing_holes
from copilot_server.evaluation.holes import cut_holes
from copilot_server.evaluation.sources import find_sources, read_if_handwritten, read_source
from copilot_server.evaluation.task import Task


def sample_tasks(
    path: Path,
    count: int,
    seed: int,
    *,
    cross_file: bool = False,
    context: bool = False,
    policy: FilePolicy | None = None,
) -> list[Task]:
    """Returns at most `count` tasks.

    With the same seed, a larger sample holds a smaller one, and context changes no hole.
    """
    is_folder = os.path.isdir(path)  # noqa: PTH112  Path.is_dir raises where access is denied
    if not is_folder and humaneval.is_task_file(path):
        if cross_file:
            raise UserError("--cross-file needs source files, not HumanEval tasks")
        return _some(_in_file_order(humaneval.read_tasks(path), count, seed), path)
    policy = policy or FilePolicy()
    files = _files_in(path, seed, policy) if is_folder else [(path.name, read_source(path, policy))]
    project = Project(path if is_folder else path.parent, policy)
    if cross_file or context:
        project.load()
    holes = cut_crossing_holes(project.index, files, seed) if cross_file else cut_holes(files, seed)
    tasks = list(islice(holes, count))
    if cross_file and not tasks:
        raise UserError(f"{path} has no use of a name that one other file in {project.folder.root} defines")
    return _some(list(_with_context(tasks, project)) if context else tasks, path)


def _some(tasks: list[Task], path: Path) -> list[Task]:
    if not tasks:
        raise UserError(f"{path} has no code to hide; ignored, secret, generated and binary files do not count")
    return tasks


def _with_context(tasks: Sequence[Task], project: Project) -> Iterator[Task]:
    """Yields the tasks with snippets.

    A line's holes share one context, as they do in an editor. It is gathered with all of them hidden.
    """
    for _, group in groupby(tasks, key=lambda task: (task.path, task.document.rfind("\n", 0, task.start))):
        holes = list(group)
        first, last = min(holes, key=lambda task: task.start), max(holes, key=lambda task: task.end)
        snippets = project.context(first.path, first.prefix, last.suffix).snippets
        yield from (replace(task, snippets=snippets) for task in holes)


def _files_in(folder: Path, seed: int, policy: FilePolicy) -> Iterator[tuple[str, str]]:
    """Yields a folder's files, read only as they are needed, since a large project has more files than a sample has
    holes.
    """
    paths = find_sources(folder, policy)
    random.Random(seed).shuffle(paths)
    return ((path.as_posix(), text) for path in paths if (text := read_if_handwritten(folder / path, policy)))


def _in_file_order(tasks: list[Task], count: int, seed: int) -> list[Task]:
    """Neighbours in the file come from one function, so they share the start of their prompt."""
    order = random.Random(seed).sample(range(len(tasks)), len(tasks))
    return [tasks[index] for index in sorted(order[:count])]
