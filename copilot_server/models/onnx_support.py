"""Tells which GGUF files the ONNX Runtime backend can run, told from a header, or from as much of one as there is."""

import re
from collections.abc import Mapping
from typing import Any

from copilot_server.models.gguf_file import Tensor
from copilot_server.vocabulary.pre_tokenizers import needs_llama_cpp

_ARCHITECTURES = ("llama", "qwen2")
_TENSOR = re.compile(
    r"(token_embd|output_norm|rope_freqs|blk\.\d+\.(attn|ffn)_norm)\.weight"
    r"|(output|blk\.\d+\.(attn_(q|k|v|qkv|output)|ffn_(gate|up|down)))\.(weight|bias)"
)
_READABLE_TYPES = {0, 1, 2, 3, 6, 7, 8, *range(10, 15), *range(16, 24), 29, 30, 34, 35, 39, 40}  # by `gguf.dequantize`
_HEAD_SIZES = ("attention.key_length", "attention.value_length", "rope.dimension_count")
_SIZES = (*_HEAD_SIZES, "embedding_length", "feed_forward_length", "attention.head_count", "attention.head_count_kv")
_HEAD_MULTIPLE = 16  # as its attention requires


def obstacle(values: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str | None:
    """Returns what the model has that the backend lacks, if anything."""
    architecture = values.get("general.architecture")
    if architecture is None:
        return None
    if architecture not in _ARCHITECTURES:
        return f"the {architecture} architecture"

    def setting(key: str, default: Any = None) -> Any:
        return values.get(f"{architecture}.{key}", default)

    if setting("expert_count"):
        return "a mixture of experts"
    if any(not isinstance(setting(key, 0), int) for key in _SIZES):
        return "layers of different sizes"
    head = _head_size(values)
    if head % _HEAD_MULTIPLE or any(setting(key, head) != head for key in _HEAD_SIZES):
        return "attention heads of an unusual size"
    scaling = setting("rope.scaling.type", "none")
    if scaling not in ("none", "linear", "yarn") or setting("rope.scaling.yarn_log_multiplier"):
        return f"an unusual rotary scaling ({scaling})"
    if "tokenizer.ggml.model" in values and needs_llama_cpp(values):
        return f"the {values.get('tokenizer.ggml.pre', values['tokenizer.ggml.model'])} tokenizer"
    for name, tensor in tensors.items():
        if not _TENSOR.fullmatch(name):
            return f"the tensor {name}"
        if tensor.kind not in _READABLE_TYPES:
            return f"weights of ggml's type {tensor.kind}"
    return None


def _head_size(values: Mapping[str, Any]) -> int:
    def size(key: str) -> int:
        return int(values.get(f"{values['general.architecture']}.{key}", 0))

    return size("attention.key_length") or size("embedding_length") // (size("attention.head_count") or 1)
