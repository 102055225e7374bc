"""What needs the rest of the project: holes that use another file's names, and context for any hole."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, zip_longest

from copilot_server.context.index import Index
from copilot_server.context.project import Project
from copilot_server.context.uses import foreign_uses
from copilot_server.evaluation.holes import typed_up_to
from copilot_server.evaluation.task import Task

KIND = "cross-file"


def cut_crossing_holes(index: Index, files: Iterable[tuple[str, str]], seed: int) -> Iterator[Task]:
    """From such a name to the end of its line. One for each name in a file, and one from each file in turn."""
    later = []
    for path, text in files:
        chooser = random.Random(f"{seed} {path}".encode(errors="replace"))
        uses = list(foreign_uses(index, path, text))
        chooser.shuffle(uses)
        starts = {use.definition.name: use.start for use in uses}.values()
        tasks = [Task(KIND, path, text, start, typed_up_to(text, start, _line_end(text, start))) for start in starts]
        yield from tasks[:1]
        later.append(tasks[1:])
    yield from filter(None, chain.from_iterable(zip_longest(*later)))


def with_context(tasks: Sequence[Task], project: Project) -> Iterator[Task]:
    """A line's holes share one context, as they do in an editor. It is gathered with all of them hidden."""
    for _, group in groupby(tasks, key=lambda task: (task.path, task.document.rfind("\n", 0, task.start))):
        holes = list(group)
        first, last = min(holes, key=lambda task: task.start), max(holes, key=lambda task: task.end)
        snippets = project.context(first.path, first.prefix, last.suffix).snippets
        yield from (replace(task, snippets=snippets) for task in holes)


def _line_end(text: str, start: int) -> int:
    return start + len(text[start:].partition("\n")[0].rstrip())
