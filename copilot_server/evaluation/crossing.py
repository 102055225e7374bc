"""Holes that begin at a name which another file of the project defines."""

import random
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from copilot_server.context.index import Index
from copilot_server.context.uses import foreign_uses
from copilot_server.evaluation.holes import typed_up_to
from copilot_server.evaluation.task import Task

_KIND = "cross-file"


def cut_crossing_holes(index: Index, files: Iterable[tuple[str, str]], seed: int) -> Iterator[Task]:
    """From such a name to the end of its line. One for each name in a file, and one from each file in turn."""
    later = []
    for path, text in files:
        chooser = random.Random(f"{seed} {path}".encode(errors="replace"))
        uses = list(foreign_uses(index, path, text))
        chooser.shuffle(uses)
        starts = {use.definition.name: use.start for use in uses}.values()
        tasks = [Task(_KIND, path, text, start, typed_up_to(text, start, _line_end(text, start))) for start in starts]
        yield from tasks[:1]
        later.append(tasks[1:])
    yield from filter(None, chain.from_iterable(zip_longest(*later)))


def _line_end(text: str, start: int) -> int:
    return start + len(text[start:].partition("\n")[0].rstrip())
