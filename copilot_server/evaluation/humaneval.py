"""Reads the HumanEval infilling tasks (Bavarian et al. 2022). Their tests are never run."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.evaluation.task import Task

_FIELDS = ("prompt", "canonical_solution", "suffix")
_KINDS = {"SingleLine": "single-line", "MultiLine": "multi-line", "RandomSpan": "random-span"}


def is_task_file(path: Path) -> bool:
    return path.name.lower().endswith((".jsonl", ".jsonl.gz"))


def read_tasks(path: Path) -> list[Task]:
    return [_task(line, f"line {number} of {path}") for number, line in enumerate(_lines(path), 1) if line.strip()]


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield from file
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or 'not a whole gzip file'}") from None


def _task(line: bytes, place: str) -> Task:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        raise UserError(f"{place} is not JSON") from None
    for name in _FIELDS:
        if not isinstance(row, dict) or not isinstance(row.get(name), str):
            raise UserError(f"{place} has no text in {name!r}; a task needs {', '.join(_FIELDS)}")
    prefix, truth, suffix = (row[name] for name in _FIELDS)
    family = re.match("|".join(_KINDS), str(row.get("task_id")))
    kind = _KINDS[family[0]] if family else "task"
    return Task(kind, "solution.py", prefix + truth + suffix, len(prefix), len(prefix) + len(truth))
