"""Run each shape of pass before the first key does, and time them.

ExLlamaV3 compiles a kernel for each number of tokens up to 16, which takes a second or two. Both libraries capture a
CUDA graph when they meet a shape for the second time.
"""

import time
from dataclasses import replace
from itertools import count

from copilot_server.backends.base import Ended, Job
from copilot_server.backends.drafting import PassCosts
from copilot_server.backends.exllama.driver import ExLlamaBackend
from copilot_server.backends.exllama.plan import PAGE, TABLE_STEP, ExLlamaPlan
from copilot_server.backends.exllama.speculation import ExLlamaSpeculation, FixedWidth
from copilot_server.request import Sampling

# Beyond 16 tokens, Triton compiles anew for a count, or a count of blocks of eight, that is a multiple of 16.
_PREFILL_ROWS = (*range(1, 18), 32, 121, 128)
_TYPED_AT = PAGE + 8  # a prompt's length; there is then room in its page for each of those
_TIMED_PASSES = 2


def warm_up(backend: ExLlamaBackend, plan: ExLlamaPlan) -> None:
    """Leaves the backend empty, and knowing what its passes cost."""
    runner = _Runner(backend, plan)
    longest = min(plan.chunk + 64, plan.context - 32)
    runner.run(_loop(longest), Sampling(max_tokens=8, n=2))
    lengths = [min(_TYPED_AT, plan.context // 2)]
    if plan.context > TABLE_STEP * PAGE + 2 * _TYPED_AT:  # a longer table of pages is another shape
        lengths.append(TABLE_STEP * PAGE + _TYPED_AT)
    for length in lengths:
        for rows in (rows for rows in _PREFILL_ROWS for _ in range(2) if length + rows + 2 < plan.context):
            runner.extend(length, rows)
    widest = plan.draft_tokens + 1
    seconds = {rows: runner.time_passes(lengths[0], rows) for rows in range(1, widest + 1)}
    weighs = plan.draft_tokens and not plan.always_draft
    backend.speculation = ExLlamaSpeculation(plan, PassCosts(seconds.__getitem__, widest) if weighs else None)

    backend.reset()
    started = time.perf_counter()
    runner.run(_loop(longest), Sampling(max_tokens=0))
    backend.info = replace(backend.info, prefill_speed=longest / (time.perf_counter() - started))
    backend.reset()


class _Runner:
    def __init__(self, backend: ExLlamaBackend, plan: ExLlamaPlan) -> None:
        self._backend = backend
        self._plan = plan
        self._serials = count()

    def run(self, prompt: list[int], sampling: Sampling, owner: str = "") -> None:
        self._submit(prompt, sampling, owner)
        ended = 0
        while ended < sampling.n:
            ended += sum(isinstance(event, Ended) for event in self._backend.step())

    def extend(self, length: int, rows: int) -> None:
        """Runs what typing does: one pass over `rows` tokens after a cached prompt, and one over the last token."""
        self.run(_loop(length) + [5 + next(self._serials) % 251] * (rows + 1), Sampling(max_tokens=0), "typist")

    def time_passes(self, length: int, rows: int) -> float:
        self._backend.speculation = FixedWidth(self._plan, rows - 1)
        room = min((_TIMED_PASSES + 3) * rows, self._plan.context - length)
        job = self._submit(_loop(length), Sampling(max_tokens=room))
        seconds: list[float] = []
        while len(seconds) < _TIMED_PASSES + 2:
            started = time.perf_counter()
            events = self._backend.step()
            seconds += [time.perf_counter() - started] if events else []
            if events and isinstance(events[-1], Ended):
                break
        self._backend.cancel(job)
        return min(seconds)

    def _submit(self, prompt: list[int], sampling: Sampling, owner: str = "") -> Job:
        # An owner of its own keeps it from being answered by the logits cache, and from sharing pages.
        job = Job(prompt, sampling, frozenset(), owner=owner or str(next(self._serials)))
        self._backend.submit(job)
        return job


def _loop(length: int) -> list[int]:
    return [1 + position % 4 for position in range(length)]
