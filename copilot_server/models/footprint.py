"""Estimates how much memory a model takes: its weights, its cache and the buffers of a pass."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from copilot_server.machine.gpus import GIB
from copilot_server.request import MAX_CHOICES
from copilot_server.settings import BackendName, Settings

# A hybrid model's sequences: one for each choice, and a few for saved states. Each takes tens of megabytes.
HYBRID_SEQUENCES = MAX_CHOICES + 4

# On each card. llama.cpp reports what its CUDA context has left free, while ExLlama's is still to be made.
_WORKING_BYTES: dict[BackendName, float] = {
    "onnx": 0.25 * GIB,
    "llamacpp": 0.75 * GIB,
    "exllamav2": 1.25 * GIB,
    "exllamav3": 1.25 * GIB,
}
_CACHE_BITS = {"f16": 16, "q8": 8.5, "q6": 6.5, "q4": 4.5}
# With each block's scales, and the tensors that are kept finer.
_WEIGHT_BITS = {"Q2": 3.2, "Q3": 4, "Q4": 4.9, "Q5": 5.7, "Q6": 6.6, "Q8": 8.5, "F16": 16, "BF16": 16, "F32": 32}


@dataclass(frozen=True)
class Footprint:
    """Holds a model's sizes in bytes. What is not known is 0."""

    weights: float = 0
    cache_per_token: float = 0  # at 16 bits
    state: float = 0  # of one sequence's recurrent layers
    active_share: float = 1  # of the weights, read for each token; less than all in a mixture of experts
    embeddings: float = 0  # the part of the weights that stays in main memory

    def cache(self, settings: Settings, sequences: int) -> float:
        tokens = settings.cache_tokens * sequences
        return tokens * self.cache_per_token * _CACHE_BITS[settings.cache_type] / 16 + self.state * HYBRID_SEQUENCES

    def total(self, settings: Settings, sequences: int) -> float:
        return self.weights + self.cache(settings, sequences)

    def on(self, backend: BackendName, bits: float) -> "Footprint":
        """Returns it for weights that are stored in so many bits. ONNX Runtime holds each as a byte."""
        return replace(self, weights=self.weights * 8 / bits) if backend == "onnx" else self


def working_bytes(backend: BackendName) -> float:
    return _WORKING_BYTES[backend]


def bits_a_weight(quant: str) -> float:
    label = quant.upper().removeprefix("I")
    return next((bits for start, bits in _WEIGHT_BITS.items() if label.startswith(start)), _WEIGHT_BITS["Q4"])


def gguf_footprint(values: Mapping[str, Any], weights: float) -> Footprint:
    """Returns the footprint that a GGUF header's values give."""

    def setting(key: str) -> Any:
        return values.get(f"{values.get('general.architecture')}.{key}")

    def number(key: str) -> int:
        value = setting(key)
        return _count(max(value, key=_count, default=0) if isinstance(value, list) else value)

    layers, heads = number("block_count"), setting("attention.head_count_kv")
    kv_heads = number("attention.head_count_kv") or number("attention.head_count")
    if isinstance(heads, list):  # 0 marks a recurrent layer
        attending = sum(map(bool, heads))
    else:
        attending = layers // (number("full_attention_interval") or 1) if kv_heads else 0
    head = number("embedding_length") // (number("attention.head_count") or 1)
    key_and_value = (number("attention.key_length") or head) + (number("attention.value_length") or head)
    inner, width = number("ssm.inner_size"), number("ssm.state_size")
    state = inner * width + number("ssm.conv_kernel") * (inner + 2 * number("ssm.group_count") * width)
    state = state or number("wkv.head_size") * number("embedding_length")
    # With no pattern, as in Falcon-H1, each layer does both.
    recurrent = layers - attending if isinstance(heads, list) or number("full_attention_interval") else layers
    return Footprint(
        weights,
        cache_per_token=2 * attending * kv_heads * key_and_value,
        state=4 * max(0, recurrent) * state,
        active_share=_active_share(number("expert_used_count"), number("expert_count")),
    )


def folder_footprint(config: Mapping[str, Any], weights: float) -> Footprint:
    """Returns the footprint that a config.json gives."""

    def number(*keys: str) -> int:
        return next(filter(None, (_count(config.get(key)) for key in keys)), 0)

    heads = number("num_attention_heads", "n_head")
    head = number("head_dim") or number("hidden_size", "n_embd") // (heads or 1)
    kv_heads = 1 if config.get("multi_query") else number("num_key_value_heads") or heads
    attending = number("num_hidden_layers", "n_layer") // (number("full_attention_interval") or 1)
    share = _active_share(number("num_experts_per_tok"), number("num_experts", "num_local_experts", "n_routed_experts"))
    return Footprint(weights, cache_per_token=4 * attending * kv_heads * head, active_share=share)


def _active_share(used: int, experts: int) -> float:
    """Returns the share of the weights that one token reads.

    Attention and the output layer, which every token reads, are about a twentieth of such a model.
    """
    return min(1, 0.05 + used / experts) if used and experts else 1


def _count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0
