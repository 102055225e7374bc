"""The contract and a speed measurement on one model, first without speculation and then with it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from copilot_server.backends.base import Backend
from copilot_server.backends.registry import allocated_bytes
from copilot_server.progress import Progress
from copilot_server.selftest.contract import CHECKS, Baseline, cache_advice, failed_load, greedy
from copilot_server.selftest.harness import ContractViolation, generate

_TIMED_TOKENS = 128


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    detail: str = ""


def run_trial(load: Callable[[bool, Progress | None], Backend], code: Sequence[int]) -> Iterator[Result]:
    """Yields the result of each check.

    `load(speculating, progress)` gives a backend. One is closed before the next loads, since both may not fit.
    """
    reference = None
    for speculating in (False, True):
        with closing(load(speculating, None)) as backend:
            info = backend.info
            yield Result("loaded", True, f"{info.name} on {info.device}, speculation {info.speculation}")
            reference = reference or Baseline.record(backend, code)
            for name, check in CHECKS.items():
                result = _checked(name, partial(check, backend, reference))
                if not result.passed:
                    backend.reset()
                yield result
            if advice := cache_advice(backend):
                yield Result("cached tokens", False, advice)
            yield Result("speed", True, _speed(backend, reference))
        if info.name == "remote":  # speculation and memory are the server's own affair
            return
    yield _checked("failed load", partial(failed_load, partial(load, True), partial(allocated_bytes, info.name)))


def _checked(name: str, check: Callable[[], None]) -> Result:
    try:
        check()
    except Exception as error:
        return Result(
            name, False, str(error) if isinstance(error, ContractViolation) else f"{type(error).__name__}: {error}"
        )
    return Result(name, True)


def _speed(backend: Backend, reference: Baseline) -> str:
    backend.reset()
    started = time.perf_counter()
    generate(backend, greedy(reference.prompt, max_tokens=0))
    prefilled = time.perf_counter()
    job = greedy(reference.prompt, max_tokens=_TIMED_TOKENS, logprobs=None)
    generate(backend, job)
    writing = _TIMED_TOKENS / (time.perf_counter() - prefilled)
    reading = len(reference.prompt) / (prefilled - started)
    usage = job.usage
    drafts = f", {usage.accepted_tokens} of {usage.drafted_tokens} drafted tokens accepted"
    return f"{writing:.1f} tokens/s{drafts if usage.drafted_tokens else ''}; the prompt at {reading:.0f} tokens/s"
