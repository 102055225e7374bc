"""Which of ONNX Runtime and llama.cpp gets a model, and what is said when the one that it needs is missing."""

from dataclasses import replace

import pytest

from copilot_server.errors import UserError
from copilot_server.machine.gpus import GIB, Gpu
from copilot_server.models import backend_choice, gguf_file, onnx_support
from copilot_server.models.machine import Machine
from copilot_server.models.presets import PRESETS, default_preset
from copilot_server.settings import Settings
from tests.models import tiny

BOTH = ["onnx", "llamacpp"]
CARD = Gpu("RTX 3090", 24 * GIB, (8, 6))


@pytest.fixture
def without_llama_cpp(monkeypatch):
    monkeypatch.setattr(backend_choice, "llama_cpp_is_installed", lambda: False)
    monkeypatch.setattr("copilot_server.models.hub.HubSource", lambda *_: pytest.fail("it went to the hub"))


def test_a_cpu_gets_onnx_runtime_and_a_card_llama_cpp_from_one_conversion(tmp_path):
    folder = tiny.make(tmp_path / "model")
    on_card = tiny.resolve(folder, tmp_path, backends=BOTH, llama_gpus=(CARD,))
    progress = tiny.Recorder()
    on_cpu = tiny.resolve(folder, tmp_path, backends=BOTH, progress=progress)
    assert (on_card.backend, on_cpu.backend, on_cpu.path, progress.updates) == ("llamacpp", "onnx", on_card.path, [])
    assert tiny.resolve(on_cpu.path, tmp_path, backends=BOTH).backend == "onnx"


def test_what_onnx_runtime_lacks_goes_to_llama_cpp_or_names_the_command(tmp_path, without_llama_cpp):
    folder = tiny.make(tmp_path / "model", head_dim=24)
    assert tiny.resolve(folder, tmp_path, backends=BOTH).backend == "llamacpp"
    with pytest.raises(
        UserError, match=r"heads of an unusual size, which needs llama.cpp; run `copilot-server install"
    ):
        tiny.resolve(folder, tmp_path, backends=["onnx"])


@pytest.mark.parametrize("name", ["qwen3-coder-30b", "mellum2-12b:Q8_0"])
def test_a_preset_that_needs_llama_cpp_says_so_before_any_download(tmp_path, without_llama_cpp, name):
    with pytest.raises(UserError, match=r"architecture, which needs llama.cpp; run `copilot-server install-gpu"):
        tiny.resolve(name, tmp_path, backends=["onnx"])


def test_an_idle_card_is_told_of(tmp_path, without_llama_cpp):
    model = tiny.resolve(
        tiny.make(tmp_path / "m"), tmp_path, backends=["onnx"], hardware=replace(tiny.CPU, gpus=(CARD,))
    )
    assert "no installed backend can use the RTX 3090; `copilot-server install-gpu`" in model.warning


def test_the_default_model_is_the_same_file_on_both():
    def copy(backend):
        machine = Machine(tiny.CPU, [backend], (), Settings())
        return machine.choose(default_preset(machine)[1])[0].copy

    assert copy("onnx") == copy("llamacpp")


@pytest.mark.parametrize(("memory", "backend"), [(16, "onnx"), (7, "llamacpp")])
def test_four_bit_weights_stay_on_llama_cpp_where_bytes_would_not_fit(memory, backend):
    machine = Machine(replace(tiny.CPU, memory=memory * GIB), BOTH, (), Settings())
    assert machine.choose(PRESETS["codellama-7b"].candidates(None, machine))[0].backend == backend


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"general.architecture": "gemma3"}, "gemma3 architecture"),
        ({"llama.expert_count": 8}, "experts"),
        ({"llama.attention.head_count_kv": [2, 4]}, "different sizes"),
        ({"llama.rope.dimension_count": 8}, "heads"),
        ({"llama.rope.scaling.type": "longrope"}, "longrope"),
        ({"tokenizer.ggml.pre": "falcon"}, "falcon tokenizer"),
    ],
)
def test_each_obstacle_is_seen_in_the_header(tmp_path, changes, cause):
    header = gguf_file.read_model(tiny.resolve(tiny.make(tmp_path / "model"), tmp_path).path)
    assert onnx_support.obstacle(header.values, header.tensors) is None
    assert cause in onnx_support.obstacle(header.values | changes, {})
    assert "q_norm" in onnx_support.obstacle(
        header.values, {"blk.0.attn_q_norm.weight": header.tensors["output.weight"]}
    )
