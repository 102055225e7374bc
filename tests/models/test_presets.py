import socket

import pytest
from huggingface_hub import constants

from copilot_server.errors import UserError
from copilot_server.models import resolve
from copilot_server.models.machine import Machine
from copilot_server.models.presets import FALLBACK, PRESETS, instruct_warning
from copilot_server.settings import Settings
from tests.models import tiny
from tests.support.needs import ROOT

SMALLEST = "ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"


@pytest.mark.parametrize(
    ("name", "quant", "backends", "expected"),
    [
        ("codellama-7b", None, ["exllamav3"], "codellama/CodeLlama-7b-hf"),
        ("codellama-7b", "Q5_K_M", ["llamacpp"], "TheBloke/CodeLlama-7B-GGUF:Q5_K_M"),
        ("qwen2.5-coder-0.5b", "q8_0", ["exllamav2", "llamacpp"], f"{SMALLEST}:Q8_0"),
        ("qwen2.5-coder-0.5b", "Q4_0", ["llamacpp"], "Qwen/Qwen2.5-Coder-0.5B:Q4_0"),
        ("mellum2-12b", "Q8_0", ["llamacpp"], "mradermacher/Mellum2-12B-A2.5B-Base-GGUF:Q8_0"),
    ],
)
def test_a_named_quantisation_or_backend_decides_the_copy(name, quant, backends, expected):
    (candidate,) = PRESETS[name].candidates(quant, Machine(tiny.CPU, backends, (), Settings()))
    assert str(candidate.copy) == expected


def test_the_manual_names_every_download_and_licence():
    rows = (ROOT / "docs/models.md").read_text().partition("## Next-edit models")[0].splitlines()
    for name, preset in PRESETS.items():
        (row,) = (row for row in rows if row.startswith(f"| `{name}` |"))
        for copy in filter(None, (preset.original, preset.gptq, *preset.ggufs)):
            assert f"`{copy}`" in row
        assert preset.licence in row


def test_the_default_is_explained(hub, gguf_bytes, tmp_path):
    hub.add(SMALLEST, {"qwen2.5-coder-0.5b-q8_0.gguf": gguf_bytes})
    model = tiny.resolve(None, tmp_path, progress=(progress := tiny.Recorder()))
    assert (model.name, model.warning, progress.warnings) == (f"{SMALLEST}:Q8_0", None, [])
    assert "2 CPU cores" in progress.notes[0]
    assert "Apache-2.0" in progress.notes[1]


def test_only_the_default_falls_back_and_only_while_it_must(hub, gguf_bytes, tmp_path):
    hub.add(FALLBACK.repository, tiny.make(tmp_path / "source"))
    model = tiny.resolve(None, tmp_path, progress=(progress := tiny.Recorder()))
    assert (model.name, [model.warning]) == (FALLBACK.repository, progress.warnings)
    assert SMALLEST in model.warning
    assert "--model" in model.warning
    for name in ("Qwen2.5-Coder-0.5B", SMALLEST):
        with pytest.raises(UserError, match="cannot download"):
            tiny.resolve(name, tmp_path)
    hub.add(SMALLEST, {"q8_0.gguf": gguf_bytes})
    assert tiny.resolve(None, tmp_path).warning is None


def test_a_silent_hub_does_not_hold_up_a_cached_fallback(hub, tmp_path, monkeypatch):
    hub.add(FALLBACK.repository, tiny.make(tmp_path / "source"))
    tiny.resolve(FALLBACK.repository, tmp_path)
    monkeypatch.setattr(resolve, "_HUB_TIMEOUT_WITH_FALLBACK_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "did not answer in time" in tiny.resolve(None, tmp_path).warning


def test_with_no_model_to_be_had_the_error_names_the_way_out(hub, tmp_path):
    hub.status = 403
    with pytest.raises(UserError, match=r"403.*Qwen2\.5-Coder.*--model"):
        tiny.resolve(None, tmp_path)


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("qwen2.5-coder-0.5b-instruct-q4_k_m", "qwen2.5-coder-0.5b"),
        ("TheBloke/CodeLlama-7B-Instruct-GGUF:Q4_K_M", "codellama-7b"),
        ("google/codegemma-7b-it", "codegemma-7b"),
        ("deepseek-coder-6.7b-instruct.Q4_K_M", "deepseek-coder-6.7b-base"),
        ("codellama:instruct", "codellama-7b"),
        ("unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M", None),
        ("instruct-lab/coder-italian", None),
    ],
)
def test_an_instruct_model_is_told_its_base_model(name, base):
    warning = instruct_warning(name)
    assert warning.endswith(f": {base}.") if base else warning is None
