"""The self-test must be able to fail: each fault here is put into a working backend."""

from dataclasses import replace

import pytest

from copilot_server.backends.base import Token
from copilot_server.backends.registry import allocated_bytes
from copilot_server.selftest import runner
from copilot_server.selftest.contract import CHECKS, CODE, Baseline, failed_load
from copilot_server.selftest.harness import ContractViolation, require_same
from copilot_server.selftest.random_model import MILD, SHARP, write_random_model
from copilot_server.vocabulary import load_vocabulary
from tests.backends.exllama import without_gpu
from tests.backends.exllama.loaded import load


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random_model(tmp_path_factory.mktemp("trial") / "random")


@pytest.fixture(scope="module")
def code(model):
    return load_vocabulary(model).encode(CODE)


def on_submit(change):
    def install(backend):
        submit = backend.submit
        backend.submit = lambda job: (change(backend, job), submit(job))

    return install


def with_sampling(**changes):
    return on_submit(lambda backend, job: setattr(job, "sampling", replace(job.sampling, **changes)))


FAULTS = {
    "greedy output": with_sampling(repetition_penalty=3.0),
    "cache reuse": on_submit(lambda backend, job: backend.reset()),
    "cache report": lambda backend: setattr(backend, "reset", lambda: None),
    "typing along": on_submit(lambda backend, job: backend.reset()),
    "other file": on_submit(lambda backend, job: len(job.prompt) > 300 and backend.reset()),
    "worked ahead": on_submit(lambda backend, job: setattr(job, "owner", str(job.background))),
    "cancel": lambda backend: setattr(backend, "cancel", lambda job, choice=None: None),
    "several choices": with_sampling(temperature=0.0),
    "concurrent jobs": on_submit(lambda backend, job: job.background and setattr(job, "prompt", job.prompt[100:])),
    "end tokens": with_sampling(min_tokens=0),
    "healing": on_submit(lambda backend, job: setattr(job, "constraint", None)),
    "limits": with_sampling(max_tokens=1),
    "speculation": lambda backend: setattr(backend, "info", replace(backend.info, speculation="n-gram")),
}


@pytest.mark.parametrize("check", CHECKS)
def test_every_check_catches_its_fault(model, code, check):
    backend = load("onnx", model, speculation="off")
    reference = Baseline.record(backend, code)
    FAULTS[check](backend)
    with pytest.raises(ContractViolation):
        CHECKS[check](backend, reference)
    backend.close()


@pytest.mark.parametrize("attention", [SHARP, MILD])
def test_the_random_model_shows_up_a_page_that_was_not_copied(tmp_path, code, monkeypatch, attention):
    model = write_random_model(tmp_path / "random", attention=attention)
    library = without_gpu.pretend(monkeypatch, "exllamav2")
    backend = load("exllamav2", model, speculation="off")
    reference = Baseline.record(backend, code)
    monkeypatch.setattr(library.ExLlamaV2CacheBase, "copy_states", lambda *_: None)
    with pytest.raises(ContractViolation, match="token"):
        CHECKS["cache reuse"](backend, reference)


def test_a_load_that_keeps_its_memory_is_caught(model):
    kept = []

    def leaking(progress):
        kept.append(load("onnx", model))
        progress.update("Warming up")

    with pytest.raises(ContractViolation, match="MiB were still allocated"):
        failed_load(leaking, lambda: allocated_bytes("onnx"))
    kept.pop().close()


@pytest.mark.parametrize("name", ["exllamav2", "exllamav3"])
def test_the_libraries_alone_would_lose_the_other_file(model, code, monkeypatch, name):
    without_gpu.pretend(monkeypatch, name)
    monkeypatch.setattr("copilot_server.backends.exllama.loading.warm_up", lambda backend, plan: None)
    monkeypatch.setattr("copilot_server.backends.exllama.pages.PageRecycler.release", lambda *_: None)
    every_page = lambda job: job.generator.pagetable.all_pages  # noqa: E731
    monkeypatch.setattr("copilot_server.backends.exllama.isolation.OwnPagesOnly._own_pages", every_page)
    backend = load(name, model, speculation="off", context_size=4096)
    with pytest.raises(ContractViolation, match="0 of 300 tokens outlasted 50 keys"):
        CHECKS["other file"](backend, Baseline.record(backend, code))


def test_outputs_may_part_only_at_a_tie():
    def output(*rows):
        return [Token(None, 0, *row[0], row) for row in rows]

    tied, clear = ((1, -0.7), (2, -0.8)), ((1, -0.1), (2, -2.5))
    require_same(output(tied[::-1], clear[::-1]), output(tied, clear), "rounding")
    with pytest.raises(ContractViolation, match="token 1 is 2 instead of 1"):
        require_same(output(tied, clear[::-1]), output(tied, clear), "a fault")


def test_a_trial_goes_on_after_a_failure_and_holds_one_backend_at_a_time(model, code, monkeypatch):
    def explode(backend, reference):
        raise RuntimeError("a kernel failed")

    happened = []

    def loader(speculating, progress):
        happened.append(speculating)
        backend = load("onnx", model, progress=progress, speculation="always" if speculating else "off")
        close = backend.close
        backend.close = lambda: (happened.append("closed"), close())
        return backend

    monkeypatch.setattr(runner, "CHECKS", {"first": explode, "second": CHECKS["greedy output"]})
    results = list(runner.run_trial(loader, code))
    assert [result.passed for result in results] == [True, False, True, True] * 2 + [True]
    assert results[1].detail == "RuntimeError: a kernel failed"
    assert happened == [False, "closed", True, "closed", True]
