"""Keeps a model's tokens and probabilities in a file, so that the same job is later answered without computing."""

import hashlib
import json
import os
from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from copilot_server.backends.base import Backend, Ended, Event, Failed, Job, Token
from copilot_server.errors import UserError

# A token, its log-probability and its alternatives, or the end of the output.
_Step = tuple[int, float, list[tuple[int, float]]] | Literal["stop"]


class Recording:
    """A file with a JSON line for each output. A prompt is kept only as a hash, but an output quotes the code."""

    def __init__(self, path: Path, model: str) -> None:
        self._model = model
        try:
            self._file = open(path, "a+", encoding="ascii", opener=_private)  # noqa: SIM115
            self._file.seek(0)
            self._outputs: dict[str, list[_Step]] = dict(map(json.loads, self._file))
        except OSError as error:
            raise UserError(f"cannot open the recording {path}: {error.strerror}") from None
        except (ValueError, TypeError):
            self._file.close()
            raise UserError(f"{path} is not a recording, or is damaged; name another file") from None

    def key_of(self, job: Job) -> str:
        allowed, path = list[list[int]](), list[int]()
        while job.constraint and (tokens := job.constraint.allowed(path)) is not None:
            allowed.append(tokens.tolist())
            path.append(allowed[-1][-1])  # the one that covers least of a healed word
        decisive = self._model, list(job.prompt), allowed, replace(job.sampling, max_tokens=0)
        return hashlib.sha256(repr(decisive).encode()).hexdigest()[:32]

    def get(self, key: str) -> list[_Step]:
        return self._outputs.get(key, [])

    def put(self, key: str, steps: list[_Step]) -> None:
        if len(steps) > len(self.get(key)):
            self._outputs[key] = steps
            print(json.dumps([key, steps]), file=self._file, flush=True)

    def close(self) -> None:
        self._file.close()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _tokens(steps: list[_Step]) -> list[int]:
    return [step[0] for step in steps if step != "stop"]


@dataclass
class _Playback:
    key: str
    recorded: deque[_Step]
    steps: list[_Step] = field(default_factory=list)  # those that were given out
    computed: Job | None = None  # goes on where the recording ends


class RecordedBackend:
    """Implements `Backend` from a recording, for one greedy job at a time. The real backend computes what it lacks."""

    def __init__(self, backend: Backend, recording: Recording) -> None:
        self.info = backend.info
        self._backend, self._recording = backend, recording
        self._playing: tuple[Job, _Playback] | None = None

    def has_room(self, job: Job) -> bool:
        return not self._playing

    def submit(self, job: Job) -> None:
        key = self._recording.key_of(job)
        self._playing = job, _Playback(key, deque(self._recording.get(key)))

    def step(self) -> list[Event]:
        if not self._playing:
            return []
        job, playback = self._playing
        if len(playback.steps) == job.sampling.max_tokens:
            return [Ended(job, 0, "length")]
        if playback.recorded:
            playback.steps.append(step := playback.recorded.popleft())
            return [Ended(job, 0, step) if step == "stop" else Token(job, 0, step[0], step[1], tuple(step[2]))]
        if not playback.computed:
            playback.computed = job.after(_tokens(playback.steps))
            self._backend.submit(playback.computed)
        for event in self._backend.step():
            if isinstance(event, Failed):
                self._playing = None
                return [replace(event, job=job)]
            if isinstance(event, Token):
                playback.recorded.append((event.id, event.logprob, list(event.alternatives)))
            elif event.reason == "stop":
                playback.recorded.append("stop")
        return []

    def cancel(self, job: Job, choice: int | None = None) -> None:
        if self._playing and self._playing[0] is job:
            (_, playback), self._playing = self._playing, None
            steps = [*playback.steps, *playback.recorded]
            if not job.constraint or job.constraint.allowed(_tokens(steps)) is None:
                self._recording.put(playback.key, steps)
            if playback.computed:
                self._backend.cancel(playback.computed)

    def reset(self) -> None:
        self._playing = None
        self._backend.reset()

    def close(self) -> None:
        self._recording.close()
        self._backend.close()
