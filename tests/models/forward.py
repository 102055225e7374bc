"""Logits two ways: from a folder in plain numpy, sharing no code with the converter, and from a GGUF in llama.cpp."""

import json
from contextlib import closing

import numpy as np

from tests.support import needs


def gguf_logits(path, tokens):
    options = {"n_ctx": 128, "n_batch": 128, "n_threads": 1, "n_threads_batch": 1, "logits_all": True}
    with closing(needs.llama_cpp().Llama(str(path), verbose=False, **options)) as model:
        model.eval(tokens)
        return model.scores[: len(tokens)].copy()


def folder_logits(folder, tokens):
    config, weights = json.loads((folder / "config.json").read_text()), load_weights(folder)
    heads = config["num_attention_heads"]
    size = config.get("head_dim", config["hidden_size"] // heads)
    frequencies, gain = _rotary(config, size)
    angles = np.tile(np.outer(np.arange(len(tokens)), frequencies), 2).astype(np.float32)
    future = np.triu(np.full((len(tokens), len(tokens)), -np.inf, np.float32), 1)

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]

    def by_head(x):
        x = x.reshape(len(tokens), -1, size).swapaxes(0, 1)
        return np.repeat(x, heads // len(x), axis=0)

    def rotate(x):
        turned = np.concatenate([-x[..., size // 2 :], x[..., : size // 2]], -1)
        return (x * np.cos(angles) + turned * np.sin(angles)) * gain

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(linear(h, f"{layer}.self_attn.{part}_proj")) for part in "qkv")
        scores = rotate(q) @ rotate(k).swapaxes(1, 2) / size**0.5 + future
        attended = (softmax(scores) @ v).swapaxes(0, 1).reshape(len(tokens), -1)
        x = x + linear(attended, f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(h, f"{layer}.mlp.gate_proj")
        x = x + linear(gate * (1 + np.tanh(gate / 2)) / 2 * linear(h, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj")
    return linear(norm(x, "model.norm"), "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head")


def softmax(scores):
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def relative_error(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def load_weights(folder):
    weights = {}
    for file in folder.glob("*.safetensors"):
        data = np.fromfile(file, np.uint8)
        start = 8 + int(data[:8].view("<u8")[0])
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__":
                raw = data[start:][slice(*entry["data_offsets"])]
                if entry["dtype"] == "BF16":
                    raw = np.pad(raw.reshape(-1, 2), ((0, 0), (2, 0)))
                values = raw.view("<f2" if entry["dtype"] == "F16" else "<f4")
                weights[name] = values.astype(np.float32).reshape(entry["shape"])
    return weights


def _rotary(config, size):
    """Each pair's frequency, and the gain that YaRN puts on queries and keys."""
    scaling = config.get("rope_parameters") or config.get("rope_scaling") or {}
    base = scaling.get("rope_theta", config["rope_theta"])
    plain = base ** (-np.arange(0, size, 2) / size)
    kind, slowed = scaling.get("rope_type", scaling.get("type")), plain / scaling.get("factor", 1)
    trained = scaling.get("original_max_position_embeddings")
    if kind == "llama3":
        low, high, wavelength = scaling["low_freq_factor"], scaling["high_freq_factor"], 2 * np.pi / plain
        share = (trained / wavelength - low) / (high - low)
        cases = [wavelength < trained / high, wavelength > trained / low]
        return np.select(cases, [plain, slowed], share * plain + (1 - share) * slowed), 1
    if kind == "yarn":
        fast, slow = (size * np.log(trained / (turns * 2 * np.pi)) / (2 * np.log(base)) for turns in (32, 1))
        first, last = max(np.floor(fast), 0), min(np.ceil(slow), size - 1)
        share = np.clip((np.arange(size // 2) - first) / (last - first), 0, 1)
        return share * slowed + (1 - share) * plain, float(1 + 0.1 * np.log(scaling["factor"]))
    return slowed, 1
