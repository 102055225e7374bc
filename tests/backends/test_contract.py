"""The one contract, on every backend and in every mode."""

import subprocess
import sys

import pytest

from copilot_server.backends.registry import allocated_bytes, obstacles
from copilot_server.machine.hardware import detect
from copilot_server.selftest.contract import CHECKS, CODE, Baseline, failed_load, greedy
from copilot_server.selftest.harness import generate, require_same
from copilot_server.selftest.random_model import write_random_model
from copilot_server.vocabulary import load_vocabulary
from tests.backends.exllama import without_gpu
from tests.backends.exllama.loaded import describe, load
from tests.support.llama_server import LlamaServer, connect
from tests.support.server import clean_environment

GPU_RUNTIMES = ("exllamav2", "exllamav2 unpaged", "exllamav3")
RUNTIMES = ("onnx", "llamacpp", *GPU_RUNTIMES)
MODES = ("off", "n-gram", "draft model")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    home = tmp_path_factory.mktemp("contract")
    return write_random_model(home / "target"), write_random_model(home / "draft", seed=1)


@pytest.fixture(scope="module")
def reference(models):
    """From llama.cpp alone, so that every backend is also held to the same tokens."""
    backend = load("llamacpp", models[0], speculation="off")
    yield Baseline.record(backend, load_vocabulary(models[0]).encode(CODE))
    backend.close()


@pytest.fixture(scope="module", params=[(runtime, mode) for runtime in RUNTIMES for mode in MODES], ids=", ".join)
def backend(request, models):
    runtime, mode = request.param
    name, _, unpaged = runtime.partition(" ")
    with pytest.MonkeyPatch.context() as patch:
        if name in GPU_RUNTIMES:
            library = without_gpu.pretend(patch, name)
        if unpaged:
            patch.setattr(library.attn, "has_flash_attn_with_paged", False)
        draft = models[1] if mode == "draft model" else None
        loaded = load(name, models[0], draft, speculation="off" if mode == "off" else "always", chunk_size=256)
        assert loaded.info.speculation == mode
        yield loaded
        loaded.close()


@pytest.mark.parametrize("check", CHECKS)
def test_contract(backend, reference, check):
    CHECKS[check](backend, reference)


@pytest.mark.parametrize("with_draft", [False, True])
@pytest.mark.parametrize("name", ["onnx", "llamacpp", "exllamav2", "exllamav3"])
def test_a_failed_load_leaves_nothing_allocated(name, with_draft, tmp_path, monkeypatch):
    if name in GPU_RUNTIMES:
        without_gpu.pretend(monkeypatch, name, record=False)
    model = write_random_model(tmp_path / "model")  # whose weights no other test holds
    draft = write_random_model(tmp_path / "draft", seed=1) if with_draft else None
    failed_load(lambda progress: load(name, model, draft, progress), lambda: allocated_bytes(name))


@pytest.fixture(scope="module")
def remote(models):
    """The random model writes bytes that are not UTF-8, which llama-server is at its worst with."""
    gguf = describe("llamacpp", models[0]).path
    with (
        LlamaServer(gguf, slots=3) as first,
        LlamaServer(gguf, slots=3) as second,
        connect([first, second], models[0]) as backend,
    ):
        yield backend


@pytest.mark.parametrize("check", CHECKS)
def test_contract_on_llama_server(remote, reference, check):
    CHECKS[check](remote, reference)


def test_some_drafts_are_accepted_and_some_refused(backend, reference):
    job = greedy(reference.prompt, max_tokens=96)
    generate(backend, job)
    if backend.info.speculation == "off":
        assert (job.usage.accepted_tokens, job.usage.drafted_tokens) == (0, 0)
    else:
        assert 0 < job.usage.accepted_tokens < job.usage.drafted_tokens


def test_old_text_is_drafted_again_after_a_difference(backend, reference):
    backend.reset()
    job, new = greedy(reference.prompt), reference.output.ids
    job.old_text = [*new[:4], *reference.prompt[:3], *new[5:]]
    require_same(generate(backend, job).tokens, reference.output.tokens, "with old text")
    if backend.info.speculation == "n-gram":
        assert len(new) // 2 < job.usage.accepted_tokens < job.usage.drafted_tokens


@pytest.mark.gpu
@pytest.mark.timeout(900)
@pytest.mark.parametrize("flags", ["", "--draft-model random", "--cache-type q8", "--gpu-split 2"])
@pytest.mark.parametrize("runtime", GPU_RUNTIMES)
def test_contract_on_a_gpu(runtime, flags):
    """Nothing is replaced, which takes a process that the tests above have not touched."""
    name, _, unpaged = runtime.partition(" ")
    if reason := obstacles(detect())[name]:
        pytest.skip(f"{name} cannot run: {reason}")
    command = [sys.executable, "-m", "copilot_server", "doctor", "--selftest", "--backend", name, "--model", "random"]
    environment = clean_environment(**({"EXLLAMA_NO_FLASH_ATTN": "1"} if unpaged else {}))
    done = subprocess.run([*command, *flags.split()], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
