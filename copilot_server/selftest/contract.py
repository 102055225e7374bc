"""What every backend must do, as checks that hold for any model."""

import gc
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from copilot_server.backends.base import Backend, Job, TokenIds
from copilot_server.errors import UserError
from copilot_server.progress import Progress
from copilot_server.request import Sampling
from copilot_server.selftest.harness import (
    TOLERANCE,
    ContractViolation,
    Run,
    SampledChoice,
    generate,
    require,
    require_same,
)

# Past one 256-token page of the ExLlama caches. The edit is inside the first.
PROMPT_LENGTH = 300
_EDITED_POSITION = 200
_ANSWER_LENGTH = 24
_KEYSTROKES = 50
_ENDED_LOAD = "the self-test ended this load"

_FIELDS = ("name", "email", "street", "city", "country", "phone", "company", "title", "team", "office", "manager")
CODE = "class Contact:\n" + "".join(
    f'    def set_{name}(self, {name}):\n        if not {name}:\n            raise ValueError("{name} is empty")\n'
    f"        self.{name} = {name}\n        self.changed = True\n\n"
    for name in _FIELDS
)


def greedy(prompt: Sequence[int], **sampling: Any) -> Job:
    return Job(prompt, replace(Sampling(max_tokens=_ANSWER_LENGTH, logprobs=5), **sampling), frozenset())


@dataclass(frozen=True)
class Baseline:
    """A pair of prompts that differ in the middle, with their greedy outputs from an empty cache and no drafts."""

    prompt: list[int]
    output: SampledChoice
    edited: list[int]
    edited_output: SampledChoice

    @classmethod
    def record(cls, backend: Backend, code: Sequence[int]) -> "Baseline":
        """Records the reference. `code` is `CODE` in the model's tokens."""
        prompt = list(code[:PROMPT_LENGTH])
        stranger = next(token for token in prompt if token != prompt[_EDITED_POSITION])
        edited = [*prompt[:_EDITED_POSITION], stranger, *prompt[_EDITED_POSITION:-7]]
        outputs = []
        for each in (prompt, edited):
            backend.reset()
            outputs.append(generate(backend, greedy(each)))
        return cls(prompt, outputs[0], edited, outputs[1])


def greedy_output(backend: Backend, reference: Baseline) -> None:
    backend.reset()
    job = greedy(reference.prompt)
    output = generate(backend, job)
    require(job.usage.cached_tokens == 0, "a reset left tokens in the cache")
    require((len(output.tokens), output.reason) == (_ANSWER_LENGTH, "length"), "the token limit is not exact")
    require_same(output.tokens, reference.output.tokens, "from an empty cache")
    for token in output.tokens:
        require(token.logprob == token.alternatives[0][1], "the likeliest token was not chosen")
        total = sum(math.exp(logprob) for _, logprob in token.alternatives)
        require(0 < total <= 1.001, f"five probabilities add up to {total:.3f}")


@runtime_checkable
class _ForeignCache(Protocol):
    """The remote backend, whose cache belongs to another program."""

    cache_block: int
    cache_advice: str | None


def _rounding(backend: Backend) -> int:
    """Returns how many reusable tokens may be computed again.

    vLLM and SGLang reuse whole blocks; all others are exact.
    """
    return backend.cache_block - 1 if isinstance(backend, _ForeignCache) else 0


def cache_advice(backend: Backend) -> str | None:
    """Returns why the checks of the cache had to fail, if a server's flag is the reason."""
    return backend.cache_advice if isinstance(backend, _ForeignCache) else None


def _outlives_reset(backend: Backend) -> bool:
    return isinstance(backend, _ForeignCache) and not backend.info.isolates


def cache_reuse(backend: Backend, reference: Baseline) -> None:
    backend.reset()
    first = greedy(reference.prompt, max_tokens=0)
    first.checkpoints = (_EDITED_POSITION,)  # only a model with recurrent layers needs telling
    generate(backend, first)
    whole = len(reference.prompt)
    for what, prompt, wanted, counts in (
        # A backend that keeps no logits computes the last token again.
        ("a repeated prompt", reference.prompt, reference.output, (whole - 1, whole)),
        ("an edited prompt", reference.edited, reference.edited_output, (_EDITED_POSITION,)),
    ):
        job = greedy(prompt)
        require_same(generate(backend, job).tokens, wanted.tokens, what)
        cached = job.usage.cached_tokens
        # A llama-server's other slots keep what they held before the reset, which may be this very prompt.
        most = len(prompt) if _outlives_reset(backend) else max(counts)
        require(counts[0] - _rounding(backend) <= cached <= most, f"{what} reused {cached} tokens, not {counts[0]}")


def cache_report(backend: Backend, reference: Baseline) -> None:
    """Prompts are sized by what the backend says that it holds."""
    if backend.info.keeps_one_prompt or isinstance(backend, _ForeignCache):
        return
    backend.reset()
    job, whole = greedy(reference.prompt, max_tokens=1), len(reference.prompt)
    job.checkpoints = (_EDITED_POSITION, whole)
    generate(backend, job)
    for what, owner, prompt, counts in (
        ("the prompt", "", reference.prompt, (whole - 1, whole)),
        ("an edited prompt", "", reference.edited, (_EDITED_POSITION,)),
        ("another user's prompt", "other", reference.prompt, (0,)),
    ):
        held = backend.info.cached(owner, prompt)
        require(held in counts, f"{held} tokens of {what} are said to be cached, not {counts[-1]}")
    backend.reset()
    require(not backend.info.cached("", reference.prompt), "tokens are said to be cached after a reset")


def typing_along(backend: Backend, reference: Baseline) -> None:
    """Checks that what a cancelled job wrote is in the cache, and is right, when the next prompt contains it."""
    first = greedy(reference.prompt, max_tokens=2 * _ANSWER_LENGTH)
    run = Run(backend, first)
    while len(run.outputs[first][0].tokens) < 6:
        run.step()
    run.cancel(first)
    written = run.outputs[first][0]
    second = greedy([*reference.prompt, *written.ids[:3]], max_tokens=_ANSWER_LENGTH - 3)
    tokens = generate(backend, second).tokens
    require_same(tokens[:3], written.tokens[3:6], "after three accepted tokens")
    # Those came from the logits cache, if there is one. The rest need the keys and values.
    require_same([*written.tokens[:3], *tokens], reference.output.tokens, "beyond a cancelled job's tokens")
    least = len(second.prompt) - 1 - _rounding(backend)
    require(second.usage.cached_tokens >= least, "the accepted tokens were computed again")


def other_file(backend: Backend, reference: Baseline) -> None:
    """Checks that a prompt stays cached through 50 keys in another file, each with three guesses at the next key."""
    # The other file's line crosses the edge of a page.
    frame, line = reference.prompt[::-1][:230], reference.prompt[:_KEYSTROKES]
    too_small = backend.info.cache_size < len(reference.prompt) + len(frame) + 4 * _KEYSTROKES
    if too_small or backend.info.keeps_one_prompt or isinstance(backend, _ForeignCache):
        return

    def typed(anchored: list[int], tail: list[int], max_tokens: int = 1, background: bool = False) -> Job:
        job = greedy([*anchored, *tail], max_tokens=max_tokens)
        job.checkpoints, job.background = (len(anchored),), background
        return job

    backend.reset()
    generate(backend, typed(reference.prompt, []))
    guesses = sorted(set(reference.prompt))[:3]
    for keys in range(1, _KEYSTROKES + 1):
        key = typed(frame, line[:keys])
        generate(backend, key)
        require(keys == 1 or key.usage.cached_tokens >= len(frame), f"key {keys} computed more than its line")
        for guess in guesses:
            generate(backend, typed(frame, [*line[:keys], guess], background=True))
    back = typed(reference.prompt, reference.output.ids[:1], max_tokens=4)
    require_same(generate(backend, back).tokens, reference.output.tokens[1:5], "back in the first file")
    kept = back.usage.cached_tokens
    require(
        kept >= len(reference.prompt),
        f"{kept} of {len(reference.prompt)} tokens outlasted {_KEYSTROKES} keys elsewhere",
    )


def worked_ahead(backend: Backend, reference: Baseline) -> None:
    """Checks that a key that was guessed needs no pass. Where a backend keeps no logits, no key is guessed."""
    if not backend.info.keeps_logits:
        return
    backend.reset()
    guess, other, key = greedy(reference.edited), greedy(reference.prompt), greedy(reference.edited)
    guess.background = other.background = True
    for job in (guess, other):
        generate(backend, job)
    require(guess.passes, "a job's passes are not counted")
    require_same(generate(backend, key).tokens, reference.edited_output.tokens, "after working ahead")
    require(not key.passes, f"a key that was worked ahead took {key.passes} passes")


def cancel(backend: Backend, reference: Baseline) -> None:
    """Checks that a cancelled job has no more events, any of which `Run` refuses."""
    for steps in (0, 1, 2):
        backend.reset()
        doomed = greedy(reference.edited, max_tokens=4 * _ANSWER_LENGTH)
        backend.submit(doomed)
        for _ in range(steps):
            backend.step()
        backend.cancel(doomed)
        backend.cancel(doomed)
        survivor = greedy(reference.prompt, max_tokens=4)
        require(backend.has_room(survivor), "a cancelled job still holds its room")
        require_same(generate(backend, survivor).tokens, reference.output.tokens[:4], "after a cancel")
        backend.cancel(survivor)


def several_choices(backend: Backend, reference: Baseline) -> None:
    job = greedy(reference.prompt, n=3)
    run = Run(backend, job)
    run.step()
    run.cancel(job, 1)
    first, _, last = run.finish()[job]
    for output in (first, last):
        require_same(output.tokens, reference.output.tokens, "one of three greedy choices")
    hot = greedy(reference.prompt, n=3, max_tokens=8, temperature=20.0, seed=1)
    outputs = Run(backend, hot).finish()[hot]
    require(len({tuple(output.ids) for output in outputs}) == 3, "sampled choices are not independent")


def concurrent_jobs(backend: Backend, reference: Baseline) -> None:
    behind, ahead = greedy(reference.edited), greedy(reference.prompt)
    behind.background = True
    outputs = Run(backend, behind, ahead).finish()
    require_same(outputs[ahead][0].tokens, reference.output.tokens, "beside a background job")
    require_same(outputs[behind][0].tokens, reference.edited_output.tokens, "in the background")
    jobs = [greedy(reference.prompt), greedy(reference.edited)]
    outputs = Run(backend, *jobs).finish()
    for job, wanted in zip(jobs, (reference.output, reference.edited_output), strict=True):
        require_same(outputs[job][0].tokens, wanted.tokens, "beside another job")


def end_tokens(backend: Backend, reference: Baseline) -> None:
    ends = frozenset(token for token, _ in reference.output.tokens[0].alternatives)

    def ending(**sampling: Any) -> SampledChoice:
        return generate(backend, Job(reference.prompt, Sampling(max_tokens=6, **sampling), ends))

    stopped = ending()
    require((stopped.ids, stopped.reason) == ([], "stop"), "an end token did not end the choice unreported")
    require(len(ending(min_tokens=3).tokens) >= 3, "the choice ended before min_tokens")
    endless = ending(ignore_eos=True)
    require(len(endless.ids) == 6 and not ends & set(endless.ids), "an end token was chosen despite ignore_eos")


def healing(backend: Backend, reference: Baseline) -> None:
    runners_up = dict(reference.output.tokens[0].alternatives[1:3])

    class FirstToken:
        def allowed(self, generated: Sequence[int]) -> TokenIds | None:
            return None if generated else np.array(sorted(runners_up))

    job = greedy(reference.prompt, max_tokens=4)
    job.constraint = FirstToken()
    first, *rest = generate(backend, job).tokens
    require(first.id in runners_up, "a token outside the constraint was chosen")
    share = runners_up[first.id] - math.log(sum(map(math.exp, runners_up.values())))
    require(abs(first.logprob - share) <= 2 * TOLERANCE, "the log-probability is not renormalised")
    free = generate(backend, greedy([*reference.prompt, first.id], max_tokens=3))
    require_same(rest, free.tokens, "after the constraint")


def limits(backend: Backend, reference: Baseline) -> None:
    """Checks the shortest prompts, a last token at a page's edge, and a context filled to its end."""
    context = backend.info.context_size
    endless = reference.prompt * (context // PROMPT_LENGTH + 1)
    for length, wanted in ((1, 3), (2, 3), (255, 1), (256, 1), (257, 0), (context - 1, 1), (context - 9, 9)):
        job = greedy(endless[:length], max_tokens=wanted)
        require(backend.has_room(job), f"an idle backend has no room for {length} + {wanted} tokens")
        output = generate(backend, job)
        violation = f"{len(output.tokens)} tokens instead of {wanted} after a prompt of {length}"
        require((len(output.tokens), output.reason) == (wanted, "length"), violation)


def speculation(backend: Backend, reference: Baseline) -> None:
    """Drafts are made exactly when they are on, and change nothing."""
    backend.reset()
    drafted = 0
    for prompt, wanted in ((reference.prompt, reference.output), (reference.edited, reference.edited_output)):
        job = greedy(prompt)
        require_same(generate(backend, job).tokens, wanted.tokens, "with speculation")
        require(0 <= job.usage.accepted_tokens <= job.usage.drafted_tokens, "more tokens accepted than drafted")
        drafted += job.usage.drafted_tokens
    mode = backend.info.speculation
    require(bool(drafted) == (mode != "off"), f"{drafted} tokens were drafted with speculation {mode}")


class _FailingProgress:
    """A progress that fails a load at its last stage, when all is allocated."""

    def update(self, stage: str, fraction: float | None = None) -> None:
        if stage == "Warming up":
            raise UserError(_ENDED_LOAD)

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...


def failed_load(load: Callable[[Progress], Backend], allocated_bytes: Callable[[], int]) -> None:
    """Checks that the memory is free while the error is still in hand, which is when the server loads the last model
    again.
    """
    gc.collect()
    before = allocated_bytes()
    try:
        load(_FailingProgress()).close()
    except UserError as error:
        require(str(error) == _ENDED_LOAD, f"the load failed too soon: {error}")
        left = allocated_bytes() - before
        require(left <= 0, f"{left / 2**20:.1f} MiB were still allocated")
    else:
        raise ContractViolation("the load could not be made to fail")


Check = Callable[[Backend, Baseline], None]

CHECKS: dict[str, Check] = {
    "greedy output": greedy_output,
    "cache reuse": cache_reuse,
    "cache report": cache_report,
    "typing along": typing_along,
    "other file": other_file,
    "worked ahead": worked_ahead,
    "cancel": cancel,
    "several choices": several_choices,
    "concurrent jobs": concurrent_jobs,
    "end tokens": end_tokens,
    "healing": healing,
    "limits": limits,
    "speculation": speculation,
}
