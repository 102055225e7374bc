"""Puts each task to the pipeline as served, without the confidence threshold, untrimmed, and key by key."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from copilot_server.evaluation.metrics import Score, score
from copilot_server.evaluation.task import Task
from copilot_server.evaluation.typist import characters_entered, first_line
from copilot_server.progress import Progress
from copilot_server.request import CompletionRequest, Mode, Suggestion, Usage
from copilot_server.serving.service import Service
from copilot_server.settings import Settings


@dataclass(frozen=True)
class Trial:
    kind: str
    raw: Score
    fitted: Score
    served: Score
    latency_ms: float  # this and the usage are the served request's
    usage: Usage
    characters: int  # of the hidden text's first line
    keys: int  # that the typist needed for them


def repeatable(settings: Settings) -> Settings:
    """Returns the settings without idle work, a growing window or a deadline, which would make the text depend on
    timing.
    """
    return settings.model_copy(update={"prefetch": False, "deadline": 0})


async def run_trials(service: Service, tasks: Sequence[Task], progress: Progress) -> list[Trial]:
    trials: list[Trial] = []
    stage = f"Filling {len(tasks)} holes"
    progress.update(stage, 0)
    for _, group in groupby(tasks, key=_lines_of):
        requests = [(task, _request(task, number)) for number, task in enumerate(group, start=len(trials))]
        # These go first, or they would be timed on what the comparisons left in the backend's caches.
        timed = [await _timed(service, request) for _, request in requests]
        for (task, request), (served, latency) in zip(requests, timed, strict=True):
            fitted = await service.complete(replace(request, confidence=0))
            raw = await service.complete(replace(request, mode=Mode.RAW))
            scores = [score(task, suggestion.edits[0].text) for suggestion in (raw, fitted, served)]
            typed = await _retype(service, request, task.truth)
            trials.append(Trial(task.kind, scores[0], scores[1], scores[2], latency, served.usage, *typed))
            progress.update(stage, len(trials) / len(tasks))
    return trials


async def _retype(service: Service, request: CompletionRequest, truth: str) -> tuple[int, int]:
    """Returns the characters in the first line of `truth`, and the keys for them. The editor does the indent."""
    start = len(truth) - len(truth.lstrip())
    at, end, keys = start, start + len(first_line(truth.lstrip())), 0
    while at < end:
        suggestion = await service.complete(replace(request, prefix=request.prefix + truth[:at], explain=False))
        at += characters_entered(suggestion.edits[0].text, truth[at:end])
        keys += 1
    return end - start, keys


def _lines_of(task: Task) -> tuple[str, int, int]:
    return task.document, task.document.rfind("\n", 0, task.start), task.document.find("\n", task.end)


def _request(task: Task, number: int) -> CompletionRequest:
    """Returns a request that inherits from no other hole's.

    Anchors belong to a session, and `explain` bypasses the suggestion cache.
    """
    return CompletionRequest(
        task.prefix, task.suffix, path=task.path, snippets=task.snippets, session=f"hole {number}", explain=True
    )


async def _timed(service: Service, request: CompletionRequest) -> tuple[Suggestion, float]:
    began = time.perf_counter()
    suggestion = await service.complete(request)
    return suggestion, 1000 * (time.perf_counter() - began)
