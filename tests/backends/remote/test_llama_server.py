"""Real llama-server, beyond the contract in ../test_contract.py."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from copilot_server.backends.remote import llama_server
from copilot_server.backends.remote.sequence import RemoteSequence
from copilot_server.errors import UserError
from copilot_server.selftest.contract import CODE
from copilot_server.selftest.harness import Run, generate, require_same
from copilot_server.selftest.random_model import write_random_model
from copilot_server.vocabulary import load_vocabulary
from tests.backends.exllama.loaded import describe
from tests.backends.remote.helpers import job, until
from tests.support.llama_server import LlamaServer, connect
from tests.support.server import Server


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    return describe("llamacpp", write_random_model(tmp_path_factory.mktemp("llama") / "random")).path


@pytest.fixture(scope="module")
def code(gguf):
    return load_vocabulary(gguf).encode(CODE)[:100]


@pytest.fixture(scope="module")
def coder(standin):
    with LlamaServer(standin.gguf, slots=2) as running:
        yield running


def busy_slots(server):
    return sum(slot["is_processing"] for slot in json.loads(server.send("/slots")[1]))


def test_a_cancel_frees_the_slot_and_the_editor_gets_it_again(coder, standin):
    prompt = load_vocabulary(standin.gguf).encode(CODE)[:30]
    with connect([coder], None) as backend:  # the tokenizer is found by the path that the server names
        assert (backend.info.context_size, backend.info.isolates) == (768, False)
        for key in range(3):
            run = Run(backend, typed := job(prompt[: 25 + key], editor="e", max_tokens=700, ignore_eos=True))
            until(lambda: run.outputs[typed][0].tokens, run.step)  # noqa: B023
            run.cancel(typed)
            assert not key or typed.usage.cached_tokens >= 24 + key
        until(lambda: not busy_slots(coder))
    (used,) = (slot for slot in json.loads(coder.send("/slots")[1]) if slot.get("params", {}).get("n_predict") == 700)
    assert used["next_token"][0]["n_decoded"] < 700


@pytest.mark.parametrize(("temperature", "length"), [(0.0, 30), (1.0, 20)], ids=["same prompt", "sampled"])
def test_a_request_with_the_same_seed_is_not_mistaken_for_a_cancelled_one(
    coder, standin, monkeypatch, temperature, length
):
    monkeypatch.setattr(llama_server, "_RELEASE_SECONDS", 600)
    vocabulary = load_vocabulary(standin.gguf)
    prompt = vocabulary.encode(CODE)[:30]
    sampling = {"seed": 1, "temperature": temperature, "ignore_eos": True, "ends": vocabulary.control}
    with connect([coder], None) as backend:
        others, cancelled = job(prompt, max_tokens=300, **sampling), job(prompt[:length], max_tokens=300, **sampling)
        run = Run(backend, others, cancelled)
        until(lambda: all(outputs[0].tokens for outputs in run.outputs.values()), run.step)
        run.cancel(cancelled)
        run.add(following := job(prompt[:length], max_tokens=1))
        until(lambda: run.outputs[following][0].reason, run.step)
        assert len(run.outputs[others][0].tokens) < 300
    until(lambda: not busy_slots(coder))


def test_suggestions_equal_the_local_backends(coder, standin):
    """With healing after a word's start and after a space, and with characters that take several tokens."""
    flags = ["--model", standin.gguf, "--threads", 1, "--no-prefetch", "--deadline", 0, "--confidence", 0]
    requests = [
        {"prompt": "import numpy as np\nimport matplotlib.pyp", "suffix": "\n", "max_tokens": 4},
        {"prompt": "for i in ", "suffix": "(10):\n    print(i)\n", "max_tokens": 1, "trim": False},
        {"prompt": "🦀龘 🦀龘 🦀龘 🦀龘 🦀", "max_tokens": 8},
    ]
    with Server(*flags) as local, Server(*flags, "--remote", coder.url) as remote:
        ours, theirs = ([side.complete(**body)["choices"][0]["text"] for body in requests] for side in (local, remote))
    assert theirs == ours
    assert theirs[0].startswith("lot as plt")
    assert {"龘", "🦀"} & set(theirs[2])


def test_another_tokenizer_is_refused(coder, gguf, standin):
    with pytest.raises(UserError, match="have other ids"):
        connect([coder], gguf)
    with LlamaServer(gguf) as smaller, pytest.raises(UserError, match="have other ids"):
        connect([smaller], standin.gguf)


def test_a_server_that_keeps_one_prompt_gives_exact_cached_counts(gguf, code):
    with (
        LlamaServer(gguf, "--cache-ram", 0, "--api-key", "k") as server,
        connect([server], gguf, remote_key="k") as backend,
    ):
        jobs = [job(prompt, max_tokens=0) for prompt in (code, code, [*code[:60], 5, *code[60:]])]
        for each in jobs:
            generate(backend, each)
    assert [(each.usage.cached_tokens, each.prefilled) for each in jobs[1:]] == [(99, 100), (60, 101)]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_jobs_in_flight_carry_on_at_the_other_replica(gguf, code, fate, monkeypatch):
    def take_and_strike(sequence, token):
        take(sequence, token)
        if token.job is jobs[0] and not struck:  # the first editor is at the first replica
            struck.append(doomed.process.send_signal(fate))

    take, struck = RemoteSequence._take, []
    # `min_tokens` makes two requests of each job, so none is over at its first token however late that is read.
    jobs = [job(code, editor=editor, min_tokens=20, max_tokens=40) for editor in range(4)]
    monkeypatch.setattr(RemoteSequence, "_take", take_and_strike)
    with (
        LlamaServer(gguf, slots=2) as doomed,
        LlamaServer(gguf, slots=2) as other,
        connect([doomed, other], gguf) as backend,
    ):
        outputs = Run(backend, *jobs).finish()
        assert struck
        wanted = generate(backend, job(code, editor=0, max_tokens=40))
    for each in jobs:
        assert (len(outputs[each][0].tokens), outputs[each][0].reason) == (40, "length")
        require_same(outputs[each][0].tokens, wanted.tokens, "after a failover")


def test_the_server_loses_no_request_with_a_replica_and_outlives_all(gguf, code):
    def ask(number):
        body = {"prompt": code[: 50 + number], "max_tokens": 8, "ignore_eos": True}
        return front.send("/v1/completions", body)

    with (
        LlamaServer(gguf, slots=2) as first,
        LlamaServer(gguf, slots=2) as second,
        Server("--model", gguf, "--remote", f"{first.url},{second.url}/v1") as front,
        ThreadPoolExecutor(6) as clients,
    ):
        first.process.send_signal(signal.SIGSTOP)  # so that it has requests open when it dies
        replies = [clients.submit(ask, number) for number in range(12)]
        next(as_completed(replies))
        assert not all(reply.done() for reply in replies)
        first.kill()
        for status, text in (reply.result() for reply in replies):
            assert status == 200, text
            assert json.loads(text)["usage"]["completion_tokens"] == 8

        second.kill()
        until(lambda: front.send("/health")[0] == 503)
        assert ask(0)[0] == 503
        with LlamaServer(gguf, port=first.port):
            until(lambda: front.send("/health")[0] == 200)
            assert ask(0)[0] == 200


def test_a_router_serves_the_model_that_is_named(gguf, code, tmp_path):
    for name in ("one", "two b"):
        (tmp_path / f"{name}.gguf").symlink_to(gguf)
    with LlamaServer(gguf) as single, connect([single], gguf) as backend:
        wanted = generate(backend, job(code))
    with LlamaServer(tmp_path) as router:
        with pytest.raises(UserError, match="router of 2 models; name one with --remote-model"):
            connect([router], gguf)
        with connect([router], None, remote_model="two b") as backend:
            assert backend.info.context_size == 768
            run = Run(backend, cancelled := job(code, editor="e", max_tokens=600, ignore_eos=True))
            until(lambda: run.outputs[cancelled][0].tokens, run.step)
            run.cancel(cancelled)
            require_same(generate(backend, job(code, editor="e")).tokens, wanted.tokens, "through a router")


def test_drafted_tokens_have_the_models_probabilities(coder, standin):
    prompt = load_vocabulary(standin.gguf).encode("a, b, c, d, e, f, g\n" * 3 + "a, b")
    drafting = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 2, "--spec-ngram-simple-size-m", 6)
    with connect([coder], standin.gguf) as backend:
        wanted = generate(backend, job(prompt))
    with LlamaServer(standin.gguf, *drafting) as server, connect([server], standin.gguf) as backend:
        assert json.loads(server.send("/completion", {"prompt": prompt, "n_predict": 6})[1])["timings"]["draft_n"]
        output = generate(backend, job(prompt))
    require_same(output.tokens, wanted.tokens, "with speculation")
    assert all(token.logprob < 0 and len(token.alternatives) == 5 for token in output.tokens)
