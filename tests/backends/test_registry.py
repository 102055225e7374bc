import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from copilot_server.backends import registry
from copilot_server.backends.registry import is_remote, load_backend, obstacles, usable_backends
from copilot_server.errors import UserError
from copilot_server.machine.hardware import Gpu, Hardware
from copilot_server.models.description import ModelDescription
from copilot_server.settings import Settings

CPU = Hardware(4, 2**34)
GPU = replace(CPU, gpus=(Gpu("RTX 3090", 24 * 2**30, (8, 6)),))


@pytest.fixture
def reasons(monkeypatch):
    reasons = {}
    monkeypatch.setattr(registry, "llama_cpp_is_installed", lambda: True)
    monkeypatch.setattr(registry, "obstacle", lambda library, hardware: reasons.get(library.name))
    return reasons


def test_the_gpu_backends_come_first_when_they_can_run(reasons):
    assert usable_backends(GPU, None) == ["exllamav2", "exllamav3", "onnx", "llamacpp"]
    reasons["exllamav2"] = "it is not installed"
    assert usable_backends(GPU, None) == ["exllamav3", "onnx", "llamacpp"]


def test_a_named_backend_is_the_only_one_or_an_error(reasons):
    reasons["exllamav3"] = "it is not installed; install it"
    assert usable_backends(GPU, "llamacpp") == ["llamacpp"]
    with pytest.raises(UserError, match=r"^ExLlamaV3 cannot run: it is not installed; install it$"):
        usable_backends(GPU, "exllamav3")


def test_llama_cpp_comes_before_onnx_runtime_on_apple_silicon(reasons, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert usable_backends(CPU, None)[-2:] == ["llamacpp", "onnx"]


def test_without_llama_cpp_the_command_that_brings_it_is_named(monkeypatch):
    monkeypatch.setattr(registry, "llama_cpp_is_installed", lambda: False)
    assert usable_backends(CPU, None) == ["onnx"]
    with pytest.raises(UserError, match=r"llama.cpp cannot run: it is not installed; run `copilot-server install-gpu"):
        usable_backends(CPU, "llamacpp")


def test_remote_is_chosen_by_its_urls_unless_another_backend_is_named():
    urls = ["http://127.0.0.1:1"]
    assert is_remote(Settings(remote=urls))
    assert is_remote(Settings(remote=urls, backend="remote"))
    assert not is_remote(Settings(remote=urls, backend="llamacpp"))
    assert not is_remote(Settings())
    assert "remote" not in obstacles(CPU)


def test_a_draft_model_must_run_on_the_same_backend():
    model = ModelDescription("big", Path("big"), "exl2", "exllamav2", "llama", 4096, frozenset())
    with pytest.raises(UserError, match="choose a draft model in the same format"):
        load_backend(model, replace(model, name="small", backend="llamacpp"), Settings(), None)


def test_asking_imports_no_model_library():
    script = f"""
import sys
from copilot_server.backends.registry import usable_backends
from copilot_server.machine.hardware import Gpu, Hardware
assert "onnx" in usable_backends({GPU!r}, None)
print(*{{"torch", "exllamav2", "exllamav3", "llama_cpp", "onnxruntime", "numpy"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
