"""A small Llama with random weights, for testing a backend on a machine that has no model."""

import json
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

Weights = dict[str, NDArray[np.float64]]

_CONTROL_TOKENS = ("<|endoftext|>", "<fim_prefix>", "<fim_middle>", "<fim_suffix>")
# Sizes that every GPU kernel accepts: heads of 64, and everything else in multiples of 128.
_WIDTH, _INNER, _HEADS, _KV_HEADS, _LAYERS, _ROWS = 256, 512, 4, 2, 2, 384
_LOOP = 8
# The gain of queries and keys. Sharp attention shows up any fault in a cache, but also a quantised cache's rounding.
SHARP, MILD = 3.0, 2.0


def write_random_model(folder: Path, seed: int = 0, attention: float = SHARP) -> Path:
    """Models of any seed share their vocabulary and their habits, so one can draft for another."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = _tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    end = tokenizer.token_to_id(_CONTROL_TOKENS[0])
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_act": "silu",
        "hidden_size": _WIDTH,
        "intermediate_size": _INNER,
        "num_attention_heads": _HEADS,
        "num_key_value_heads": _KV_HEADS,
        "num_hidden_layers": _LAYERS,
        "vocab_size": _ROWS,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "torch_dtype": "float16",
        "bos_token_id": end,
        "eos_token_id": end,
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    _write_safetensors(folder / "model.safetensors", _weights(np.random.default_rng(seed), attention))
    return folder


def _tokenizer() -> Tokenizer:
    """Returns a tokenizer with one token for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({sign: number for number, sign in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(_CONTROL_TOKENS))
    return tokenizer


def _weights(random: np.random.Generator, attention: float) -> Weights:
    """Returns random weights. The head favours a fixed successor of each byte, and attention often overrules it.

    So the output repeats enough for drafts to be accepted, and changes if anything in the cache is wrong.
    """

    def matrix(rows: int, columns: int, gain: float) -> NDArray[np.float64]:
        return random.normal(0, gain / columns**0.5, (rows, columns))

    embedding = random.normal(0, 1, (_ROWS, _WIDTH))
    head = np.zeros_like(embedding)
    head[:256] = np.roll(embedding[:256].reshape(-1, _LOOP, _WIDTH), 1, axis=1).reshape(256, _WIDTH) * 3 / _WIDTH**0.5
    weights = {"model.embed_tokens.weight": embedding, "model.norm.weight": np.ones(_WIDTH), "lm_head.weight": head}
    keys = _WIDTH // _HEADS * _KV_HEADS
    for layer in range(_LAYERS):
        parts = {
            "input_layernorm": np.ones(_WIDTH),
            "self_attn.q_proj": matrix(_WIDTH, _WIDTH, attention),
            "self_attn.k_proj": matrix(keys, _WIDTH, attention),
            "self_attn.v_proj": matrix(keys, _WIDTH, 1),
            "self_attn.o_proj": matrix(_WIDTH, _WIDTH, 4.8),
            "post_attention_layernorm": np.ones(_WIDTH),
            "mlp.gate_proj": matrix(_INNER, _WIDTH, 1),
            "mlp.up_proj": matrix(_INNER, _WIDTH, 1),
            "mlp.down_proj": matrix(_WIDTH, _INNER, 1),
        }
        weights |= {f"model.layers.{layer}.{name}.weight": values for name, values in parts.items()}
    return weights


def _write_safetensors(path: Path, weights: Weights) -> None:
    """Writes a safetensors file directly, since the default install has no safetensors package."""
    header, data = {}, bytearray()
    for name, values in weights.items():
        start = len(data)
        data += values.astype("<f2").tobytes()
        header[name] = {"dtype": "F16", "shape": values.shape, "data_offsets": (start, len(data))}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
