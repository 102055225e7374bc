from dataclasses import replace

import numpy as np
import pytest

from copilot_server.errors import UserError
from copilot_server.machine.gpus import Gpu
from copilot_server.models.description import ModelDescription
from tests.models import tiny

ALL = ["exllamav2", "exllamav3", "llamacpp"]
GPU = replace(tiny.CPU, gpus=(Gpu("card", 24 * 2**30, (8, 6)),))
pytestmark = pytest.mark.usefixtures("hub")


def method(name, **more):
    return {"quantization_config": {"quant_method": name, **more}}


def tensor(ending):
    return {"edit": lambda weights: weights.update({f"model.layers.0.mlp.up_proj.{ending}": np.ones(2)})}


@pytest.mark.parametrize(
    ("settings", "backends", "expected"),
    [
        ({}, ALL, ("safetensors", "exllamav2")),
        ({}, ALL[1:], ("safetensors", "exllamav3")),
        ({}, ALL[2:], ("gguf", "llamacpp")),
        ({"model_type": "starcoder2"}, ["exllamav3", "exllamav2"], ("safetensors", "exllamav2")),
        ({"model_type": "deepseek_v3"}, ALL, ("safetensors", "exllamav3")),
        (method("exl2"), ALL, ("exl2", "exllamav2")),
        (method("exl3"), ALL, ("exl3", "exllamav3")),
        (method("gptq", bits=4), ALL, ("gptq", "exllamav2")),
        ({"files": {"quantize_config.json": {"bits": 4}}}, ALL, ("gptq", "exllamav2")),
        (tensor("q_weight"), ALL, ("exl2", "exllamav2")),
        (tensor("qweight"), ALL, ("gptq", "exllamav2")),
        (tensor("trellis"), ALL, ("exl3", "exllamav3")),
    ],
)
def test_the_backend_follows_from_the_format(tmp_path, settings, backends, expected):
    model = tiny.resolve(tiny.make(tmp_path / "model", **settings), tmp_path, backends=backends, hardware=GPU)
    assert (model.format, model.backend) == expected


@pytest.mark.parametrize(
    ("settings", "backends", "cause"),
    [
        (method("exl2"), ["llamacpp"], "EXL2 format.*`copilot-server install-gpu`"),
        (tensor("trellis"), ["exllamav2", "llamacpp"], "EXL3 format.*--v3"),
        (method("awq") | tensor("qweight"), ALL, "quantised with awq"),
        (method("gptq", bits=8), ALL, "only 4-bit"),
        ({"model_type": "starcoder2"}, ALL[1:], "starcoder2 architecture, which ExLlamaV3 or llama.cpp"),
        ({"files": {"config.json": b"{"}}, ALL, "config.json is not a JSON object"),
        ({"files": {"config.json": None}}, ALL, "no config.json"),
        ({"files": {"model.safetensors": b"\0"}}, ALL, "not a safetensors file"),
    ],
)
def test_a_folder_that_cannot_run_is_refused_with_the_cause(tmp_path, settings, backends, cause):
    with pytest.raises(UserError, match=cause):
        tiny.resolve(tiny.make(tmp_path / "model", **settings), tmp_path, backends=backends, hardware=GPU)


def test_a_gguf_is_not_for_exllama(tmp_path, gguf_bytes):
    (path := tmp_path / "model.gguf").write_bytes(gguf_bytes)
    assert tiny.resolve(path, tmp_path, backends=ALL, hardware=GPU).backend == "llamacpp"
    with pytest.raises(UserError, match=r"only ONNX Runtime and llama\.cpp read; leave out --backend"):
        tiny.resolve(path, tmp_path, backends=ALL[:1], hardware=GPU)


def test_safetensors_go_to_llama_cpp_when_quantised_by_name_or_too_large_for_the_card(tmp_path):
    folder, small = tiny.make(tmp_path / "model"), replace(GPU, gpus=(Gpu("card", 2**30, (8, 6)),))
    assert tiny.resolve(f"{folder}:Q4_0", tmp_path, backends=ALL, hardware=GPU).backend == "llamacpp"
    assert tiny.resolve(folder, tmp_path, backends=ALL, hardware=small).backend == "llamacpp"
    with pytest.raises(UserError, match="take :Q4_0"):
        tiny.resolve(f"{folder}:Q4_0", tmp_path, backends=ALL[:1], hardware=GPU)


def test_one_description_merges_the_files(tmp_path):
    files = {"generation_config.json": {"eos_token_id": [5, 6]}, "tokenizer_config.json": {"eos_token": "<|stop|>"}}
    folder, ends = tiny.make(tmp_path / "coder", files=files, model_type="qwen2"), frozenset({0, 1, 5, 6})
    expected = ModelDescription("coder", folder, "safetensors", "exllamav2", "qwen2", 256, ends)
    assert tiny.resolve(folder, tmp_path, backends=ALL, hardware=GPU) == expected
    converted = tiny.resolve(folder / "model.safetensors", tmp_path)
    assert converted == replace(expected, path=converted.path, format="gguf", backend="llamacpp")


def test_exl2_output_is_found_despite_the_originals_index(tmp_path):
    stale = {"model.safetensors.index.json": {"weight_map": {"a": "model-00001-of-00002.safetensors"}}}
    folder = tiny.make(tmp_path / "model", files=stale, **tensor("q_weight"))
    (folder / "model.safetensors").rename(folder / "output.safetensors")
    assert tiny.resolve(folder, tmp_path, backends=ALL, hardware=GPU).format == "exl2"


def test_a_short_or_missing_shard_is_named(tmp_path):
    shard = tiny.make(tmp_path / "model", shards=2) / "model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(UserError, match=f"{shard.name} is truncated"):
        tiny.resolve(shard.parent, tmp_path)
    shard.unlink()
    with pytest.raises(UserError, match=f"lacks {shard.name}"):
        tiny.resolve(shard.parent, tmp_path)


def test_a_snapshot_folder_is_named_after_its_repository(tmp_path):
    folder = tiny.make(tmp_path / "models--JetBrains--Mellum-4b-base" / "snapshots" / ("a" * 40))
    assert tiny.resolve(folder, tmp_path).name == "JetBrains/Mellum-4b-base"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("models/missing.gguf", "does not exist"),
        ("/no/such/folder", "does not exist"),
        ("~nobody-at-all/model", "does not exist"),
        ("acme/coder@../../main", "does not exist"),
        ("codelama-7b", "did you mean codellama-7b"),
        ("two\nlines", "the presets are codellama-7b"),
        ("x" * 5000, "too long"),
        (".", "no GGUF or safetensors weights"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_name_gives_one_line_without_asking_the_hub(hub, tmp_path, monkeypatch, name, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=cause) as refusal:
        tiny.resolve(name, tmp_path)
    assert "\n" not in str(refusal.value)
    assert not hub.requests


def test_a_mistyped_relative_path_is_not_blamed_on_the_hub_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(UserError, match="models/coder does not exist, and the hub has no such"):
        tiny.resolve("models/coder", tmp_path)
