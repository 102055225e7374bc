import socket
from dataclasses import replace

import pytest
from huggingface_hub import constants

from copilot_server.errors import UserError
from copilot_server.hardware import Gpu, Hardware
from copilot_server.models import resolve
from copilot_server.models.presets import FALLBACK, PRESETS, default_preset
from tests.models import tiny
from tests.support.needs import ROOT

GIB = 2**30
SMALLEST = "ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"


def card(gibibytes):
    return replace(tiny.CPU, gpus=(Gpu("card", gibibytes * GIB, (8, 6)),))


@pytest.mark.parametrize(
    ("backend", "hardware", "llama_on_gpu", "size"),
    [
        ("llamacpp", tiny.CPU, False, "0.5b"),
        ("llamacpp", Hardware(16, 64 * GIB), False, "1.5b"),
        ("llamacpp", Hardware(16, 2 * GIB), False, "0.5b"),
        ("llamacpp", card(24), False, "0.5b"),
        ("llamacpp", card(12), True, "7b"),
        ("llamacpp", card(8), True, "1.5b"),
        ("llamacpp", Hardware(4, 16 * GIB, apple_silicon=True), True, "1.5b"),
        ("llamacpp", Hardware(8, 32 * GIB, apple_silicon=True), True, "7b"),
        ("exllamav2", card(4), False, "0.5b"),
        ("exllamav2", card(12), False, "1.5b"),
        ("exllamav3", card(80), False, "7b"),
    ],
)
def test_the_default_suits_the_hardware(backend, hardware, llama_on_gpu, size):
    assert default_preset(backend, hardware, llama_on_gpu)[0] == f"qwen2.5-coder-{size}"


@pytest.mark.parametrize(
    ("name", "quant", "backends", "gibibytes", "expected"),
    [
        ("codellama-7b", None, ["exllamav2", "llamacpp"], 8, "TheBloke/CodeLlama-7B-GPTQ@gptq-4bit-32g-actorder_True"),
        ("codellama-7b", None, ["exllamav3", "llamacpp"], 24, "codellama/CodeLlama-7b-hf"),
        ("codellama-7b", None, ["exllamav3", "llamacpp"], 8, "TheBloke/CodeLlama-7B-GGUF:Q4_K_M"),
        ("codellama-7b", None, ["exllamav3"], 8, "codellama/CodeLlama-7b-hf"),
        ("qwen2.5-coder-0.5b", "q8_0", ["exllamav2", "llamacpp"], 8, f"{SMALLEST}:Q8_0"),
        ("qwen2.5-coder-0.5b", "Q4_0", ["llamacpp"], 8, "Qwen/Qwen2.5-Coder-0.5B:Q4_0"),
    ],
)
def test_a_preset_follows_the_backend_and_its_memory(name, quant, backends, gibibytes, expected):
    assert str(PRESETS[name].choose(quant, backends, card(gibibytes)).hub_name) == expected


def test_the_manual_names_every_download_and_licence():
    rows = (ROOT / "docs/models.md").read_text().splitlines()
    for name, preset in PRESETS.items():
        (row,) = (row for row in rows if row.startswith(f"| `{name}` |"))
        for download in (preset.original, *preset.quantised.values()):
            assert f"`{download.hub_name}`" in row
            assert download.licence in row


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
    monkeypatch.setattr(resolve, "_PATIENCE_WITH_FALLBACK", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "ReadTimeout" in tiny.resolve(None, tmp_path).warning


def test_with_no_model_to_be_had_the_error_names_the_way_out(hub, tmp_path):
    hub.status = 403
    with pytest.raises(UserError, match=r"Qwen2\.5-Coder.*403.*--model"):
        tiny.resolve(None, tmp_path)
