"""Gives the settings and tensors of the Llama, Mistral and Qwen2 networks llama.cpp's names."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import gguf
import numpy as np
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from copilot_server.errors import UserError
from copilot_server.models.convert.weights import Floats
from copilot_server.models.folder import ModelFolder
from copilot_server.models.safetensors_file import StoredTensor

_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"


class _Config(BaseModel):
    """Holds config.json's settings.

    A literal marks a setting that llama.cpp cannot vary, so that another value is refused by name.
    """

    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    rms_norm_eps: PositiveFloat = 1e-6
    tie_word_embeddings: bool | None = None
    sliding_window: PositiveInt | None = None
    use_sliding_window: bool = False
    hidden_act: Literal["silu", "swish"] = "silu"
    rope_interleaved: Literal[False] = False
    partial_rotary_factor: Literal[1] = 1


class _Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3", "yarn"]
    rope_theta: PositiveFloat
    factor: PositiveFloat = 1
    original_max_position_embeddings: PositiveInt | None = None
    low_freq_factor: PositiveFloat = 1
    high_freq_factor: PositiveFloat = 4
    partial_rotary_factor: Literal[1] = 1
    beta_fast: Literal[32] = 32
    beta_slow: Literal[1] = 1
    truncate: Literal[True] = True
    attention_factor: None = None
    mscale: None = None
    mscale_all_dim: None = None


@dataclass(frozen=True)
class MappedTensor:
    name: str  # in the GGUF file
    stored: StoredTensor
    rotary_head: int = 0  # rows in a head whose rotary pairs must be moved next to each other


class Architecture:
    def __init__(self, folder: ModelFolder) -> None:
        self._folder = folder
        try:
            self._config = config = _Config(**_tidy(folder.config))
            self._rope = _Rope(**_tidy(folder.rope))
        except ValidationError as error:
            problem = error.errors()[0]
            found = "missing" if problem["type"] == "missing" else f"{problem['input']!r}"
            raise self._refusal(f"{problem['loc'][0]} in config.json is {found}") from None
        self.architecture = "qwen2" if folder.architecture == "qwen2" else "llama"
        self._kv_heads = config.num_key_value_heads or config.num_attention_heads
        self._head = config.head_dim or config.hidden_size // config.num_attention_heads
        if self.architecture == "qwen2" and self._rope.rope_type == "llama3":
            raise self._refusal("llama.cpp has no llama3 rope scaling for Qwen2")
        if self.architecture == "qwen2" and self._head * config.num_attention_heads != config.hidden_size:
            raise self._refusal("llama.cpp has no separate head_dim for Qwen2")
        self.tensors = list(self._tensors())
        self.vocabulary_size = self.tensors[0].stored.shape[0]

    def write_settings(self, writer: gguf.GGUFWriter) -> None:
        config, rope = self._config, self._rope
        writer.add_context_length(self._context_limit())
        writer.add_vocab_size(self.vocabulary_size)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(self._kv_heads)
        writer.add_key_length(self._head)
        writer.add_value_length(self._head)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_dimension_count(self._head)
        writer.add_rope_freq_base(rope.rope_theta)
        if rope.rope_type in ("linear", "yarn"):
            writer.add_rope_scaling_type(gguf.RopeScalingType(rope.rope_type))
            writer.add_rope_scaling_factor(rope.factor)
        if rope.rope_type == "yarn":
            writer.add_rope_scaling_orig_ctx_len(self._original_context())

    def rope_divisors(self) -> Floats | None:
        """Returns llama 3's scaling, which llama.cpp takes as one divisor for each rotary frequency."""
        rope = self._rope
        if rope.rope_type != "llama3":
            return None
        frequencies = rope.rope_theta ** (-np.arange(0, self._head, 2) / self._head)
        turns = self._original_context() * frequencies / (2 * math.pi)
        kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / rope.factor), dtype=np.float32)

    def _original_context(self) -> int:
        stated = self._rope.original_max_position_embeddings or self._folder.config.get("max_position_embeddings")
        return int(stated or self._folder.context_limit)

    def _context_limit(self) -> int:
        """Returns the longest context.

        llama.cpp gives these networks full attention, which equals the original only within a sliding window.
        """
        slides = self._folder.architecture == "mistral" or self._config.use_sliding_window
        window = self._config.sliding_window if slides else None
        return min(self._folder.context_limit, window or 2**31 - 1)

    def _tensors(self) -> Iterator[MappedTensor]:
        left = {name: tensor for name, tensor in self._folder.tensors.items() if not name.endswith(".inv_freq")}
        tied = self._config.tie_word_embeddings
        if tied and _HEAD in left:  # either name may be the one that was saved
            left.setdefault(_EMBEDDING, left.pop(_HEAD))
        width = self._config.hidden_size
        table = (*left[_EMBEDDING].shape[:1], width) if _EMBEDDING in left else ()
        yield MappedTensor("token_embd.weight", self._take(left, _EMBEDDING, table))
        for layer in range(self._config.num_hidden_layers):
            yield from self._layer(left, layer)
        yield MappedTensor("output_norm.weight", self._take(left, "model.norm.weight", (width,)))
        if _HEAD in left or tied is False:
            yield MappedTensor("output.weight", self._take(left, _HEAD, table))
        if left:
            raise self._refusal(f"the tensor {min(left)} has no place in a {self.architecture} network")

    def _layer(self, left: dict[str, StoredTensor], layer: int) -> Iterator[MappedTensor]:
        width, inner = self._config.hidden_size, self._config.intermediate_size
        queries, keys = self._config.num_attention_heads * self._head, self._kv_heads * self._head
        is_llama = self.architecture == "llama"
        rotary = self._head if is_llama else 0  # llama.cpp rotates Qwen2 as transformers does
        for ours, theirs, shape, head, may_have_bias in (
            ("attn_norm", "input_layernorm", (width,), 0, False),
            ("attn_q", "self_attn.q_proj", (queries, width), rotary, True),
            ("attn_k", "self_attn.k_proj", (keys, width), rotary, True),
            ("attn_v", "self_attn.v_proj", (keys, width), 0, True),
            ("attn_output", "self_attn.o_proj", (width, queries), 0, is_llama),
            ("ffn_norm", "post_attention_layernorm", (width,), 0, False),
            ("ffn_gate", "mlp.gate_proj", (inner, width), 0, is_llama),
            ("ffn_up", "mlp.up_proj", (inner, width), 0, is_llama),
            ("ffn_down", "mlp.down_proj", (width, inner), 0, is_llama),
        ):
            source, target = f"model.layers.{layer}.{theirs}", f"blk.{layer}.{ours}"
            yield MappedTensor(f"{target}.weight", self._take(left, f"{source}.weight", shape), head)
            if may_have_bias and f"{source}.bias" in left:
                yield MappedTensor(f"{target}.bias", self._take(left, f"{source}.bias", shape[:1]), head)

    def _take(self, left: dict[str, StoredTensor], name: str, shape: tuple[int, ...]) -> StoredTensor:
        if name not in left:
            raise self._refusal(f"the tensor {name} is missing")
        if left[name].shape != shape:
            raise self._refusal(f"the tensor {name} has shape {left[name].shape} where config.json implies {shape}")
        return left.pop(name)

    def _refusal(self, cause: str) -> UserError:
        return UserError(f"cannot convert {self._folder.name}: {cause}; use a GGUF copy of the model")


def _tidy(settings: dict[str, Any]) -> dict[str, Any]:
    """Tidies the settings. In config.json, null means the default, and 32.0 means 32."""
    stated = {key: value for key, value in settings.items() if value is not None}
    return stated | {
        key: int(value) for key, value in stated.items() if isinstance(value, float) and value.is_integer()
    }
