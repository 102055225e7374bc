"""vLLM and SGLang, against mocks. The expected tokens come straight from the mocks' toy model."""

import numpy as np
import pytest

from copilot_server.selftest.contract import CHECKS, Baseline
from copilot_server.selftest.harness import Run, generate
from tests.backends.remote import mocks
from tests.backends.remote.helpers import PROMPT, job, until
from tests.backends.remote.mocks import SIZE, greedy_tokens, logprobs_after, top
from tests.support.llama_server import connect


@pytest.fixture(params=[mocks.Vllm, mocks.Sglang, mocks.IncrementalSglang], ids=lambda kind: kind.__name__)
def mock(request, start):
    return start(request.param)


@pytest.fixture
def backend(mock, toy):
    with connect([mock], toy) as connected:
        yield connected


def test_the_contract(backend):
    reference = Baseline.record(backend, list(range(300, 600)))
    assert reference.output.ids == greedy_tokens(reference.prompt, 24)
    for check in CHECKS.values():
        check(backend, reference)


def test_probabilities_and_alternatives_are_the_models(backend):
    output = generate(backend, job(logprobs=3))
    for count, token in enumerate(output.tokens):
        row = logprobs_after(PROMPT + output.ids[:count])
        assert token.logprob == pytest.approx(row[token.id])
        assert [other for other, _ in token.alternatives] == top(row, 3)
    assert [token.alternatives for token in generate(backend, job(logprobs=None)).tokens] == [()] * 6


@pytest.mark.parametrize(
    "allowed",
    [range(1000, 1003), range(1000, 1600), range(300, SIZE), "unlikely"],
    ids=["few", "hundreds", "most", "thousands that are all unlikely"],
)
def test_healing_takes_the_likeliest_allowed_token(backend, allowed):
    row = logprobs_after(PROMPT)
    allowed = sorted(top(row, 2100)[100:]) if allowed == "unlikely" else list(allowed)
    first, second, *rest = generate(backend, job(allowed=[allowed, [777]])).tokens
    assert first.id == allowed[row[allowed].argmax()]
    assert 0 <= first.logprob - (row[first.id] - np.logaddexp.reduce(row[allowed])) + 1e-6 <= 0.23
    assert (second.id, second.logprob) == (777, 0)
    assert [token.id for token in rest] == greedy_tokens([*PROMPT, first.id, 777], 4)


def test_more_end_tokens_than_a_server_can_be_told(backend):
    wanted = greedy_tokens(PROMPT, 6)
    ends = set(range(SIZE)) - set(wanted[:3])
    output = generate(backend, job(ends=ends))
    assert (output.ids, output.reason) == (wanted[:3], "stop")
    ends = set(range(SIZE)) - set(range(0, SIZE, 3))
    endless = generate(backend, job(ends=ends, ignore_eos=True)).ids
    assert len(endless) == 6
    assert not ends & set(endless)


def test_writing_goes_on_past_the_servers_own_end_token(backend, monkeypatch):
    wanted = greedy_tokens(PROMPT, 6)
    monkeypatch.setattr(mocks, "EOS", wanted[2])
    output = generate(backend, job())
    assert (output.ids, output.reason) == (wanted, "length")


def test_a_seed_repeats_and_extreme_settings_are_brought_within_limits(backend):
    def sampled(seed):
        hot = job(n=2, temperature=50.0, top_p=0.0, repetition_penalty=9.0, seed=seed, logprobs=20)
        return [output.ids for output in Run(backend, hot).finish()[hot]]

    assert sampled(-(2**70)) == sampled(-(2**70)) != sampled(2)


def test_owners_have_caches_of_their_own(backend, mock):
    def cached(owner):
        generate(backend, asked := job(owner=owner))
        return asked.usage.cached_tokens

    assert backend.info.isolates
    assert [cached(owner) >= 32 for owner in ("alice", "alice", "bob", "bob")] == [False, True, False, True]
    assert "alice" not in repr(mock.requests)


def test_a_cancel_reaches_the_server(backend, mock):
    mock.hold_at = 2
    run = Run(backend, doomed := job())
    until(lambda: len(run.outputs[doomed][0].tokens) == 2, run.step)
    (work,) = mock.active
    run.cancel(doomed)
    until(lambda: not mock.active)
    if isinstance(mock, mocks.Sglang):
        until(lambda: ("/abort_request", {"rid": work.name}) in mock.requests)


def test_a_prompt_that_fills_the_context_can_be_prefilled(backend, mock):
    prompt = [300] * backend.info.context_size
    output = generate(backend, job(prompt, max_tokens=0))
    assert (output.ids, output.reason) == ([], "length")
    assert mock.work[-1].prompt == prompt[:-1]
