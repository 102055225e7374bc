"""Fits the weights of `next_edit/evidence.py` to repositories' commits, and prints them.

    python -m benchmarks.next_edit_fit REPOSITORY... [--commits N]

Commits are replayed as `eval --edits` does. Every place where a rewrite could be offered is a sample, a positive
one if the commit makes that edit. Measure afterwards on other repositories.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from copilot_server.analysis.next_edit import Document, NextEdit, Predictor
from copilot_server.analysis.next_edit.repeats.evidence import WEIGHTS
from copilot_server.analysis.next_edit.repeats.rules import Repeat, candidates
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.evaluation.commits import CommitReader, ModifiedFile
from copilot_server.evaluation.replay import replay
from copilot_server.evaluation.token_diff import leads_to

_PENALTY = 3.0  # L2
_NEWTON_STEPS = 20
_SAMPLES_IN_A_COMMIT = 100  # with more, each counts for less


class _Sampler(Predictor):
    """Offers nothing. A rule's first place counts most, since it is the one that would be shown."""

    def __init__(self, files: Sequence[ModifiedFile]) -> None:
        super().__init__()
        self._goals = {file.path: file.new for file in files}
        self.samples: list[list[float]] = []  # the label, the weight, then the features

    def predict(self, document: Document, *known: Any) -> Iterator[NextEdit]:
        ranks = Counter[Repeat]()
        for edit, features, repeat in candidates(Workspace(self._trees, document, *known), Repeat.ahead):
            ranks[repeat] += 1
            if repeat.fits(edit):
                is_made = leads_to(document.text, edit, self._goals[document.path])
                self.samples.append([is_made, 1 / ranks[repeat], *(features[name] for name in WEIGHTS)])
        return iter(())


def samples_of(files: Sequence[ModifiedFile]) -> Iterator[list[float]]:
    sampler = _Sampler(files)
    replay(files, sampler)
    for label, weight, *features in sampler.samples:
        yield [label, weight * min(1, _SAMPLES_IN_A_COMMIT / len(sampler.samples)) ** 0.5, *features]


def fit(samples: list[list[float]]) -> dict[str, float]:
    table = np.array(samples, dtype=float)
    labels, counts, features = table[:, 0], table[:, 1], table[:, 2:]
    weights = np.zeros(len(WEIGHTS))
    for _ in range(_NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-features @ weights))
        gradient = features.T @ (counts * (labels - chances)) - _PENALTY * weights
        curvature = (features.T * counts * chances * (1 - chances)) @ features + _PENALTY * np.eye(len(WEIGHTS))
        weights += np.linalg.solve(curvature, gradient)
    return {name: round(float(weight), 2) for name, weight in zip(WEIGHTS, weights, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--commits", type=int, default=500, help="the latest of each")
    arguments = parser.parse_args()
    samples: list[list[float]] = []
    for repository in map(CommitReader, arguments.repositories):
        for commit in repository.latest(arguments.commits):
            samples += samples_of(list(repository.modified(commit)))
    print(json.dumps(fit(samples), indent=4))


if __name__ == "__main__":
    main()
