"""The graph computes what llama.cpp and the original weights do, for every network that it takes."""

import gguf
import numpy as np
import pytest

from copilot_server.backends.onnx import network as network_module
from copilot_server.backends.onnx import preparation, reference
from copilot_server.backends.onnx.network import Network
from copilot_server.errors import UserError
from copilot_server.models import gguf_file, onnx_support
from tests.backends.onnx.prepared_models import converted, onnx_logits, prepare
from tests.models.convert.test_architecture import NETWORKS, TOKENS
from tests.models.forward import folder_logits, gguf_logits, relative_error

ODD_WIDTHS = {
    "widths that 64 does not divide": {"hidden_size": 96, "num_attention_heads": 6, "intermediate_size": 200},
    "an odd inner width": {"intermediate_size": 101},
}
SHAPES = {name: settings for name, settings in NETWORKS.items() if "sharded" not in name} | ODD_WIDTHS
QWEN = {
    "model_type": "qwen2",
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "rope_theta": 1e6,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
}


def exact_logits(path):
    def multiply(x, matrix):
        return np.concatenate([x @ weights.T for _, weights in matrix.blocks()], axis=1)

    return reference.forward(Network(path), TOKENS, multiply)


@pytest.mark.parametrize("settings", SHAPES.values(), ids=SHAPES)
def test_logits_agree_with_the_original(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(network_module, "_BLOCK_WEIGHTS", 1500)  # several blocks a tensor, as in a real model
    path = converted(tmp_path, **settings)
    expected = folder_logits(tmp_path / "model", TOKENS)
    assert relative_error(exact_logits(path), expected) < 1e-4
    assert list(prepare(path, tmp_path)[1].forms) == ["rotated"]
    assert relative_error(onnx_logits(path, tmp_path, TOKENS), expected) < 0.06


def test_with_every_matrix_exact_only_the_cache_rounds(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "MAX_DIVERGENCE", 0)
    path = converted(tmp_path, attention_bias=True, mlp_bias=True)
    assert list(prepare(path, tmp_path)[1].forms) == ["exact"]
    assert relative_error(onnx_logits(path, tmp_path, TOKENS), folder_logits(tmp_path / "model", TOKENS)) < 0.002


@pytest.mark.usefixtures("llama_cpp")
def test_two_layers_of_qwens_shape_agree_with_llama_cpp(tmp_path):
    def large_key_biases(weights):
        weights["model.layers.0.self_attn.k_proj.bias"][::16] *= 100

    path = converted(tmp_path, "Q8_0", edit=large_key_biases, **QWEN)
    assert list(prepare(path, tmp_path)[1].forms) == ["rotated"]
    assert relative_error(onnx_logits(path, tmp_path, TOKENS), gguf_logits(path, TOKENS)) < 0.06


@pytest.mark.parametrize("quant", ["Q4_K_M", "Q6_K", "Q4_0", "IQ4_NL", "BF16"])
def test_a_file_that_llama_cpp_has_quantised_is_read(tmp_path, quant, llama_cpp):
    original, path = converted(tmp_path, hidden_size=256, intermediate_size=256), tmp_path / "quantised.gguf"
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype, params.nthread = gguf.LlamaFileType[f"MOSTLY_{quant}"], 1
    assert llama_cpp.llama_model_quantize(bytes(original), bytes(path), params) == 0
    assert relative_error(onnx_logits(path, tmp_path, TOKENS), gguf_logits(path, TOKENS)) < 0.06


def test_the_types_that_are_promised_are_those_that_can_be_read():
    def readable(kind):
        try:
            gguf.dequantize(np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind)
        except NotImplementedError:
            return False
        return True

    assert {kind for kind in gguf.GGMLQuantizationType if readable(kind)} >= onnx_support._READABLE_TYPES
    assert gguf_file.BLOCKS.keys() >= onnx_support._READABLE_TYPES


def test_a_missing_tensor_is_named(tmp_path):
    path = converted(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"blk.1.ffn_up.", b"blk.7.ffn_up."))
    with pytest.raises(UserError, match=r"blk\.1\.ffn_up\.weight is missing"):
        Network(path)
