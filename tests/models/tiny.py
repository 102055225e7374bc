"""Tiny models with random weights, in the Hugging Face layout."""

import json
from functools import cache

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from copilot_server.machine.hardware import Hardware
from copilot_server.models.machine import Machine
from copilot_server.models.resolve import resolve_model
from copilot_server.settings import Settings

CPU = Hardware(threads=2, memory=16 * 2**30)
CONFIG = {
    "model_type": "llama",
    "vocab_size": 640,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
    "eos_token_id": 0,
}
TEXTS = [
    "def area(self, width=1024):\n    return width * 3.14159  # it's 20%\n\n\n",
    '\tif (x[10] >= y_2) {\r\n\t\tprintf("%d\\n", 1234567);\r\n\t}\r\n',
    " café, 漢字 and 🙂; WE'RE    done camelCase path/to/file\n",
    "        ",
]


class Recorder:
    def __init__(self):
        self.updates, self.notes, self.warnings = [], [], []
        self.note, self.warn = self.notes.append, self.warnings.append

    def update(self, stage, fraction=None):
        self.updates.append((stage, fraction))


def resolve(name, cache_dir, *, backends=("llamacpp",), hardware=CPU, llama_gpus=(), progress=None, **settings):
    machine = Machine(hardware, backends, llama_gpus, Settings(cache_dir=cache_dir, **settings))
    return resolve_model(name and str(name), machine, progress or Recorder())


@cache
def trained_tokenizer():
    """Trained on unsplit text, so that its merges cross any boundary that a wrong pre-tokenizer would miss."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=["<|end|>", "<|stop|>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer.to_str()


def random_weights(config):
    rng = np.random.default_rng(0)
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head = config.get("head_dim", width // heads)
    queries, keys = heads * head, (config["num_key_value_heads"] or heads) * head
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = shapes["model.embed_tokens"]
    layer = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes |= {f"model.layers.{n}.{k}": v for n in range(config["num_hidden_layers"]) for k, v in layer.items()}
    biased = ("q_proj", "k_proj", "v_proj") if config["model_type"] == "qwen2" else ()
    weights = {}
    for name, shape in shapes.items():
        noise = rng.standard_normal(shape, np.float32)
        weights[f"{name}.weight"] = 1 + noise / 5 if len(shape) == 1 else noise / shape[1] ** 0.5
        if name.endswith("_proj" if config.get("mlp_bias") else biased):
            weights[f"{name}.bias"] = rng.standard_normal(shape[0], np.float32) / 2
    return weights


def save_weights(path, weights, dtype="F32"):
    header, data = {}, bytearray()
    for name, values in weights.items():
        values = values.astype("<f2" if dtype == "F16" else "<f4")
        raw = ((values.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else values).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def make(path, *, dtype="F32", shards=1, edit=None, files=None, **settings):
    """`edit` changes the weights in place. `files` adds to the other files, and None there leaves one out."""
    path.mkdir(parents=True, exist_ok=True)
    config = CONFIG | settings
    weights = random_weights(config)
    if edit:
        edit(weights)
    names = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    places = {name: names[n % shards] if shards > 1 else "model.safetensors" for n, name in enumerate(weights)}
    for file in set(places.values()):
        save_weights(path / file, {name: weights[name] for name in weights if places[name] == file}, dtype)
    usual = {"config.json": config, "tokenizer.json": trained_tokenizer().encode()}
    if shards > 1:
        usual["model.safetensors.index.json"] = {"weight_map": places}
    for name, content in (usual | (files or {})).items():
        if content is not None:
            (path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path
