"""The contract and a speed measurement on one model, first without speculation and then with it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from copilot_server.backends.base import Backend
from copilot_server.selftest.contract import CHECKS, Check, Reference, greedy
from copilot_server.selftest.driving import Breach, generate

_TIMED_TOKENS = 128


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    detail: str = ""


def run_trial(load: Callable[[bool], Backend], code: Sequence[int]) -> Iterator[Result]:
    """`load(speculating)` gives a backend. One is closed before the next is loaded, since both may not fit."""
    reference = None
    for speculating in (False, True):
        with closing(load(speculating)) as backend:
            info = backend.info
            yield Result("loaded", True, f"{info.name} on {info.device}, speculation {info.speculation}")
            reference = reference or Reference.record(backend, code)
            for name, check in CHECKS.items():
                breach = _breach(check, backend, reference)
                yield Result(name, breach is None, breach or "")
            yield Result("speed", True, _speed(backend, reference))
        if info.name == "remote":  # whether it speculates is the server's own affair
            return


def _breach(check: Check, backend: Backend, reference: Reference) -> str | None:
    try:
        check(backend, reference)
    except Exception as error:
        backend.reset()
        return str(error) if isinstance(error, Breach) else f"{type(error).__name__}: {error}"
    return None


def _speed(backend: Backend, reference: Reference) -> str:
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
