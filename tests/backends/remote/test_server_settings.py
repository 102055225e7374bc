"""Replicas that were started with other flags than the plain ones."""

import asyncio

import pytest

from copilot_server.backends.remote import replica, sequence
from copilot_server.errors import UserError
from copilot_server.selftest.harness import generate
from copilot_server.selftest.runner import run_trial
from tests.backends.remote import mocks
from tests.backends.remote.helpers import PROMPT, failure, job, until
from tests.backends.remote.mocks import SIZE, greedy_tokens, logprobs_after, top
from tests.support.llama_server import connect


@pytest.mark.parametrize(("kind", "field"), [(mocks.Vllm, "model"), (mocks.Sglang, "lora_path")])
def test_a_lora_adapter_answers_with_its_parents_context_and_tokenizer(start, toy, kind, field):
    mock = start(kind)
    mock.adapter, mock.root = "ours", str(toy)
    with connect([mock], None, remote_model="ours") as backend:
        assert backend.info.context_size > 1000
        assert generate(backend, job()).ids == greedy_tokens(PROMPT, 6)
    assert {body[field] for path, body in mock.requests if path in ("/v1/completions", "/generate")} == {"ours"}


def test_vllms_rust_front_end_is_vllm(start, toy):
    mock = start()
    mock.owner = "vllm-frontend-rs"
    with connect([mock], toy) as backend:
        assert backend.info.device == "1 vLLM replica"


def test_a_vllm_that_speculates_still_heals_bans_and_keeps_to_min_p(start, toy):
    mock = start()
    mock.speculates, (first, second) = True, top(logprobs_after(PROMPT), 2)
    with connect([mock], toy) as backend:
        assert generate(backend, job(ends=[first], min_tokens=2)).ids[0] == second
        assert generate(backend, job(temperature=1.5, min_p=1.0)).ids == greedy_tokens(PROMPT, 6)
        allowed = top(logprobs_after(PROMPT), 500)[400:]
        assert generate(backend, job(allowed=[allowed])).ids[0] == allowed[0]


@pytest.mark.parametrize("limit", [1, 5])
def test_a_vllm_that_lists_few_tokens_still_heals_and_bans(start, toy, limit):
    mock = start()
    mock.max_logprobs, row = limit, logprobs_after(PROMPT)
    with connect([mock], toy) as backend:
        healed = generate(backend, job(allowed=[range(300, 2300)], logprobs=20))
        assert healed.ids[0] == 300 + row[300:2300].argmax()
        assert len(healed.tokens[1].alternatives) == limit
        ends = set(range(SIZE)) - set(range(0, SIZE, 7))
        assert not ends & set(generate(backend, job(ends=ends, ignore_eos=True)).ids)


def test_a_vllm_that_lists_no_tokens_is_refused_by_its_flag(start, toy):
    mock = start()
    mock.max_logprobs = 0
    with pytest.raises(UserError, match="--max-logprobs"):
        connect([mock], toy)


@pytest.mark.parametrize("reports", [True, False])
def test_the_self_test_names_the_flag_for_cached_tokens(start, toy, reports):
    mock = start()
    mock.reports_cache = reports
    results = run_trial(lambda *_: connect([mock], toy).thing, list(range(300, 600)))
    failures = " ".join(result.detail for result in results if not result.passed)
    assert failures == "" if reports else "--enable-prompt-tokens-details" in failures


def test_sglangs_context_is_what_its_cache_and_speculation_leave(start, toy):
    mock = start(mocks.Sglang)
    mock.reserved = 300
    with connect([mock], toy) as backend:
        assert len(generate(backend, job([300] * (backend.info.context_size - 6))).ids) == 6


def test_other_weights_under_sglangs_same_name_stay_out(start, toy, caplog):
    mock = start(mocks.Sglang)
    with connect([mock], toy) as backend:
        mock.root = "/nowhere/another"
        until(lambda: "now serves another model" in caplog.text)
        assert backend.info.outage()


def test_sglangs_health_may_wait_for_a_long_prompt(start, toy, caplog):
    mock, waits = start(mocks.Sglang), []

    async def slow_health(request):
        if request.path == "/health":
            waits.append(await asyncio.sleep(replica.CHECK_TIMEOUT_SECONDS + 0.2))

    with connect([mock], toy) as backend:
        mock.intercept = slow_health
        until(lambda: waits or caplog.text)
        assert not backend.info.outage()


def test_our_own_mistake_keeps_its_traceback_and_is_not_tried_on_other_replicas(start, toy, monkeypatch, caplog):
    def mistaken(self, token):
        raise KeyError(token.job.prompt)

    replicas = [start(), start()]
    with connect(replicas, toy) as backend:
        monkeypatch.setattr(sequence.RemoteSequence, "_take", mistaken)
        assert "KeyError" in failure(backend, job())
    assert sum(len(mock.served(PROMPT)) for mock in replicas) == 1
    assert "in mistaken" in caplog.text
    assert str(PROMPT) not in caplog.text
