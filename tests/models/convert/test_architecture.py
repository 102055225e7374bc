import numpy as np
import pytest

from copilot_server.errors import UserError
from copilot_server.models.convert import weights
from tests.models import tiny
from tests.models.forward import folder_logits, gguf_logits, load_weights, relative_error

TOKENS = np.random.default_rng(1).integers(0, 300, 48).tolist()
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
NETWORKS = {
    "llama with grouped queries": {},
    "llama with full attention": {"num_key_value_heads": None},
    "llama tied": {"tie_word_embeddings": True},
    "llama with biases": {"attention_bias": True, "mlp_bias": True},
    "llama with wide heads": {"head_dim": 32},
    "mistral": {"model_type": "mistral", "sliding_window": 64},
    "qwen2 untied": {"model_type": "qwen2"},
    "qwen2 tied": {"model_type": "qwen2", "tie_word_embeddings": True},
    "sharded bf16": {"dtype": "BF16", "shards": 3},
    "sharded f16": {"dtype": "F16", "shards": 2, "model_type": "qwen2"},
    "sharded f32": {"shards": 4},
    "linear rope": {"rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama3 rope": {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
    "yarn on llama": {"rope_scaling": YARN},
    "yarn on qwen2": {"rope_scaling": YARN, "model_type": "qwen2"},
    "transformers 5": {"rope_theta": None, "rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 90}},
}


def conversion_error(folder, quant):
    converted = tiny.resolve(f"{folder}:{quant}", folder.parent)
    return relative_error(gguf_logits(converted.path, TOKENS), folder_logits(folder, TOKENS))


@pytest.mark.parametrize("settings", NETWORKS.values(), ids=NETWORKS)
@pytest.mark.usefixtures("llama_cpp")
def test_logits_agree_with_the_original(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(weights, "_BLOCK_WEIGHTS", 1500)  # several blocks a tensor, as in a real model
    assert conversion_error(tiny.make(tmp_path / "model", **settings), "F32") < 0.002


@pytest.mark.parametrize(
    ("quant", "most"),
    {"F16": 0.003, "bf16": 0.02, "q8_0": 0.04, "Q5_1": 0.15, "Q5_0": 0.17, "Q4_1": 0.3, "Q4_0": 0.33}.items(),
)
@pytest.mark.usefixtures("llama_cpp")
def test_each_quantisation_loses_only_its_precision(tmp_path, quant, most):
    assert most / 10 < conversion_error(tiny.make(tmp_path / "model"), quant) < most


@pytest.mark.usefixtures("llama_cpp")
def test_rows_that_do_not_fill_a_block_stay_in_half_precision(tmp_path):
    assert conversion_error(tiny.make(tmp_path / "model", intermediate_size=80), "Q8_0") < 0.04


@pytest.mark.parametrize("saved", [("lm_head",), ("lm_head", "model.embed_tokens")])
@pytest.mark.usefixtures("llama_cpp")
def test_a_tied_table_may_be_saved_under_either_name(tmp_path, saved):
    folder = tiny.make(tmp_path / "model", tie_word_embeddings=True)
    expected, stored = folder_logits(folder, TOKENS), load_weights(folder)
    table = stored.pop("model.embed_tokens.weight")
    tiny.save_weights(folder / "model.safetensors", stored | {f"{name}.weight": table for name in saved})
    assert relative_error(gguf_logits(tiny.resolve(f"{folder}:F32", tmp_path).path, TOKENS), expected) < 0.002


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"rope_scaling": YARN}, 1024),
        ({"model_type": "mistral", "sliding_window": 64}, 64),
        ({"model_type": "qwen2", "sliding_window": 64, "use_sliding_window": False}, 256),
        ({"model_type": "qwen2", "sliding_window": 64, "use_sliding_window": True}, 64),
    ],
)
def test_context_limit(tmp_path, settings, limit):
    assert tiny.resolve(tiny.make(tmp_path / "model", **settings), tmp_path).context_limit == limit


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "rope_type .* 'dynamic'"),
        ({"rope_scaling": YARN | {"beta_fast": 16.0}}, "beta_fast"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_scaling"),
        ({"rope_scaling": LLAMA3, "model_type": "qwen2"}, "llama3"),
        ({"hidden_act": "gelu"}, "hidden_act .* 'gelu'"),
        ({"model_type": "gpt2"}, "gpt2 architecture"),
        ({"dtype": "F8_E4M3"}, "F8_E4M3"),
        ({"vocab_size": 200}, "weights have 200"),
        ({"files": {"config.json": {"model_type": "llama"}}}, "hidden_size .* missing"),
        ({"files": {"config.json": tiny.CONFIG | {"num_key_value_heads": 4}}}, "k_proj.weight has shape"),
        ({"edit": lambda weights: weights.pop("lm_head.weight")}, "lm_head.weight is missing"),
        ({"edit": lambda weights: weights.update({"model.extra": np.ones(2)})}, "model.extra has no place"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        tiny.resolve(tiny.make(tmp_path / "model", **settings), tmp_path)
    assert "\n" not in str(refusal.value)
    assert not list(tmp_path.rglob("*.gguf*"))
