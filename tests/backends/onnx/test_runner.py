"""Several sequences in one cache: passes, copies, interruptions and memory."""

import gc
import random
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from copilot_server.backends.onnx import preparation, runtime
from copilot_server.backends.onnx.kv_cache import KvCache
from copilot_server.backends.runner import InterruptedPassError, TokenSpan
from copilot_server.selftest.contract import CHECKS, CODE, Baseline, greedy
from copilot_server.selftest.harness import Run
from copilot_server.selftest.random_model import MILD, write_random_model
from copilot_server.vocabulary import load_vocabulary
from tests.backends.exllama.loaded import load
from tests.backends.onnx.prepared_models import converted, open_runner
from tests.models.forward import folder_logits, relative_error


def test_any_mix_of_passes_cuts_and_copies_gives_each_sequence_its_own_logits(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "MAX_DIVERGENCE", 0)  # so that the least mistake shows
    draw, held = random.Random(0), {sequence: [] for sequence in (0, 1, 2, 9, 17, 31)}
    with open_runner(converted(tmp_path), tmp_path) as runner:
        for _ in range(60):
            source, target = draw.sample(list(held), 2)
            kept = draw.randint(0, len(held[source]))
            runner.truncate(target, 0)
            runner.share(source, target, kept)
            held[target] = held[source][:kept]
            spans = []
            for sequence in draw.sample(list(held), draw.randint(1, 4)):
                tokens = draw.choices(range(640), k=draw.choice([1, 1, 3, 40]))
                del held[sequence][min(256 - len(tokens), draw.choice([256, 256, len(held[sequence]) // 2])) :]
                runner.truncate(sequence, len(held[sequence]))
                spans.append(TokenSpan(sequence, len(held[sequence]), tokens, draw.choice([0, 1, len(tokens)])))
                held[sequence] += tokens
            for span, rows in zip(spans, runner.decode(spans), strict=True):
                assert len(rows) == span.outputs
                if span.outputs:
                    expected = folder_logits(tmp_path / "model", held[span.sequence])[-span.outputs :]
                    assert relative_error(rows, expected) < 0.003


def test_typists_share_one_run_of_the_graph(tmp_path, monkeypatch):
    runs, run = [], runtime.run
    with open_runner(converted(tmp_path), tmp_path) as runner:
        monkeypatch.setattr(runtime, "run", lambda *arguments: runs.append(run(*arguments)))
        runner.decode([TokenSpan(4 * typist, 0, [5] * (1 + typist), 1) for typist in range(8)])
    assert len(runs) == 1


def test_a_pass_that_is_given_up_midway_leaves_the_cache_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "_POLL_SECONDS", 1e-4)
    path = converted(tmp_path, hidden_size=256, num_hidden_layers=8)
    with open_runner(path, tmp_path, context=2048) as runner:
        for position in range(0, 1024, 128):
            runner.decode([TokenSpan(0, position, [position // 128] * 128, 0)])
        (before,) = runner.decode([TokenSpan(0, 1024, [9], 1)], lambda: False)
        before = before.copy()
        runner.truncate(0, 1024)
        with pytest.raises(InterruptedPassError):
            for _ in range(50):  # on a busy machine, a pass can end before the watching thread runs
                answers = iter([False])
                runner.decode([TokenSpan(0, 1024, [7] * 128, 1)], lambda answers=answers: next(answers, True))
                runner.truncate(0, 1024)
        assert (runner.decode([TokenSpan(0, 1024, [9], 1)])[0] == before).all()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take memory back when they need it")
def test_the_cache_takes_memory_only_for_what_it_holds():
    def megabytes():
        return round((psutil.Process().memory_info().rss - start) / 2**20)

    gc.collect()  # or earlier tests' garbage could be freed in between
    start = psutil.Process().memory_info().rss
    cache = KvCache(SimpleNamespace(layers=range(8), kv_heads=4, head_size=128), 32, 4000, np.float16)
    assert (cache.token_bytes, megabytes()) == (2**14, pytest.approx(0, abs=3))
    for array in cache.arrays:
        array[3, :, :2048] = 1
    cache.resize(3, 2048)
    cache.copy(3, 4, 2048)
    assert megabytes() == pytest.approx(64, abs=3)
    cache.resize(3, 0)
    cache.resize(4, 1021)
    assert megabytes() == pytest.approx(16, abs=3)
    assert all((array[4, :, :1021] == 1).all() for array in cache.arrays)


@pytest.fixture(scope="module")
def fastest(tmp_path_factory):
    """A backend with every matrix in the fastest form, which the contract's own sharp model is too sensitive for."""
    model = write_random_model(tmp_path_factory.mktemp("fastest") / "model", attention=MILD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparation, "MAX_DIVERGENCE", np.inf)
        backend = load("onnx", model, speculation="always", threads=2)
    with closing(backend):
        yield backend, Baseline.record(backend, load_vocabulary(model).encode(CODE))


@pytest.mark.parametrize("check", CHECKS)
def test_the_contract_holds_in_the_fastest_form(fastest, check):
    CHECKS[check](*fastest)


def test_copies_for_many_choices_stay_within_the_budget(fastest):
    backend, reference = fastest
    backend.reset()
    job, runner, most = greedy(reference.prompt, n=16, temperature=20.0, seed=1), backend._runner, 0
    run = Run(backend, job)
    while not run.finished:
        run.step()
        most = max(most, runner._cache.lengths.sum())
    assert 16 * len(reference.prompt) > runner.token_budget
    assert runner.token_budget / 2 < most <= runner.token_budget + 16 * job.sampling.max_tokens
    assert [len(output.tokens) for output in run.outputs[job]] == [job.sampling.max_tokens] * 16


def test_no_thread_spins_between_passes(fastest):
    def seconds_after_a_pass():
        CHECKS["greedy output"](*fastest)
        before = time.process_time()
        time.sleep(0.2)
        return time.process_time() - before

    # A spinning thread shows every time, and those that earlier tests have woken do not.
    assert any(seconds_after_a_pass() < 0.01 for _ in range(10))
