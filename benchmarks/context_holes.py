"""The holes that the context benchmarks share, and contexts for them cut to a number of tokens."""

import random
from dataclasses import dataclass
from pathlib import Path

from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.project import Project
from copilot_server.evaluation.cross_file import Use, foreign_uses
from copilot_server.request import Snippet

_IN_A_FILE = 4


@dataclass(frozen=True)
class Postprocessor:
    """From a name that another file defines to the end of its line."""

    project: Project
    path: str
    text: str
    use: Use

    @property
    def name(self) -> str:
        return self.use.definition.name

    @property
    def prefix(self) -> str:
        return self.text[: self.use.start]

    @property
    def suffix(self) -> str:
        return "\n" + self.text[self.use.start :].partition("\n")[2]

    @property
    def indent(self) -> str:
        """The prefix as it was before the line was begun."""
        above, _, line = self.prefix.rpartition("\n")
        return f"{above}\n{line[: len(line) - len(line.lstrip())]}"

    def gathered(self, prefix: str | None = None) -> tuple[Snippet, ...]:
        return self.project.context(self.path, prefix or self.prefix, self.suffix).snippets

    def nearby(self) -> set[str]:
        return Query.at(self.path, self.prefix, self.suffix).nearby(8, 3)


def choose_holes(root: Path, count: int, seed: int) -> list[Postprocessor]:
    """A few from each file; each is a random use of a random name, so that common names do not dominate."""
    project, chooser = Project(root), random.Random(seed)
    project.load()
    paths, holes = sorted(project.index.sources), []
    chooser.shuffle(paths)
    for path in paths:
        text, uses = project.folder.read(path) or "", {}
        for use in foreign_uses(project.index, path, text):
            uses.setdefault(use.definition.name, []).append(use)
        names = chooser.sample(sorted(uses), min(_IN_A_FILE, len(uses)))
        holes += [Postprocessor(project, path, text, chooser.choice(uses[name])) for name in names]
        if len(holes) >= count:
            break
    if not holes:
        raise SystemExit(f"error: no file in {root} uses a name from another")
    return holes[:count]
