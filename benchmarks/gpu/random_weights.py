"""Random weights in a real model's shape and format: as slow and as large as the real one, and written in seconds.

python -m benchmarks.gpu.random_weights SHAPE FORMAT FOLDER
"""

import json
import shutil
import struct
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.lib.stride_tricks import sliding_window_view
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from copilot_server.models.convert.vocabulary import write_vocabulary
from copilot_server.models.folder import ModelFolder


@dataclass(frozen=True)
class Shape:
    width: int
    inner: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    architecture: str = "qwen2"  # llama.cpp's name; the others are written only as GGUF
    experts: int = 0

    @property
    def head(self) -> int:
        return self.width // self.heads


SHAPES = {
    "7b": Shape(3584, 18944, 28, 28, 4, 152064),
    "1.5b": Shape(1536, 8960, 28, 12, 2, 151936),
    "0.5b": Shape(896, 4864, 24, 14, 2, 151936),
    "small": Shape(256, 512, 2, 2, 1, 4096),
    "uneven": Shape(576, 1536, 2, 9, 3, 4096),  # SmolLM2-135M's layers, which some kernels must pad
    "hybrid": Shape(256, 512, 4, 4, 2, 4096, "qwen35"),
    "experts": Shape(1024, 1024, 12, 8, 2, 4096, "qwen3moe", experts=48),
}
_CONTROL = ("<|endoftext|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>", "<|repo_name|>", "<|file_sep|>")
_TRAINED_TOKENS = 16000
_STATE, _STATE_HEADS, _CONVOLUTION = 64, 4, 4  # of a recurrent layer; every fourth layer attends instead
# Attention is sharp enough that a wrong cache changes the output, and mild enough that rounding does not.
_GAINS = {"attn_q": 1.5, "attn_k": 1.5, "attn_output": 2, "ssm_out": 2, "ffn_down": 0.5, "output": 2.5}
_HUB_NAMES = {
    "token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head", "blk": "model.layers",
    "attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm", "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
    "ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
}  # fmt: skip
_TABLES = ("token_embd.weight", "output.weight")
_GPTQ_GROUP = 128
_EXL3_BITS, _EXL3_CODEBOOK = 4, 0x83DCD12D


def write(shape: Shape, format: str, folder: Path) -> Path:
    """`format` is Q8_0, Q4_K or F32 for a GGUF file in the folder, or F16, GPTQ or EXL3 for safetensors."""
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    _write_tokenizer(partial / "tokenizer.json", shape.vocabulary)
    (partial / "config.json").write_text(json.dumps(_config(shape, format)))
    if format in ("F16", "GPTQ", "EXL3"):
        _write_safetensors(partial / "model.safetensors", shape, format)
    else:
        _write_gguf(partial / f"{folder.name}.gguf", shape, Kind[format])
    return partial.replace(folder)


def _tensors(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    """By llama.cpp's names, with rows first."""
    width, keys, hybrid = shape.width, shape.kv_heads * shape.head, shape.architecture == "qwen35"
    yield from ((name, (shape.vocabulary, width)) for name in _TABLES)
    yield "output_norm.weight", (width,)
    for layer in range(shape.layers):
        parts = {"attn_norm.weight": (width,), f"{'post_attention' if hybrid else 'ffn'}_norm.weight": (width,)}
        if hybrid and (layer + 1) % 4:
            values = _STATE * _STATE_HEADS
            parts |= {"attn_qkv.weight": (3 * values, width), "attn_gate.weight": (values, width)}
            parts |= {"ssm_conv1d.weight": (3 * values, _CONVOLUTION), "ssm_out.weight": (width, values)}
            parts |= {"ssm_dt.bias": (_STATE_HEADS,), "ssm_a": (_STATE_HEADS,), "ssm_norm.weight": (_STATE,)}
            parts |= dict.fromkeys(("ssm_alpha.weight", "ssm_beta.weight"), (_STATE_HEADS, width))
        else:
            parts |= {"attn_q.weight": (width * (1 + hybrid), width), "attn_output.weight": (width, width)}
            parts |= dict.fromkeys(("attn_k.weight", "attn_v.weight"), (keys, width))
            if shape.architecture == "qwen2":
                parts |= {"attn_q.bias": (width,), "attn_k.bias": (keys,), "attn_v.bias": (keys,)}
            else:
                parts |= dict.fromkeys(("attn_q_norm.weight", "attn_k_norm.weight"), (shape.head,))
        each, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
        parts |= {f"ffn_{part}{suffix}.weight": (*each, shape.inner, width) for part in ("gate", "up")}
        parts |= {f"ffn_down{suffix}.weight": (*each, width, shape.inner)}
        parts |= {"ffn_gate_inp.weight": (shape.experts, width)} if shape.experts else {}
        yield from ((f"blk.{layer}.{name}", size) for name, size in parts.items())


class _Random:
    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)
        self._pool = np.empty(0, np.uint8)

    def bytes(self, *size: int) -> np.ndarray:
        """A stretch of one pool, since drawing gigabytes would take most of the time."""
        count = int(np.prod(size))
        if len(self._pool) < count + 2**20:
            self._pool = np.frombuffer(self._generator.bytes(count + 2**20), np.uint8)
        start = 8 * self._generator.integers(2**17)
        return self._pool[start : start + count].reshape(size)

    def signs(self, *size: int) -> np.ndarray:
        return np.where(self.bytes(*size) & 1, np.float16(1), np.float16(-1))

    def floats(self, name: str, size: tuple[int, ...]) -> np.ndarray:
        if "norm" in name:
            return np.ones(size, np.float32)
        if name.endswith("ssm_a"):  # a slow decay, so that the state remembers the whole prompt
            return np.full(size, -0.01, np.float32)
        return self._generator.standard_normal(size, np.float32) * _deviation(name, size)

    def table(self, name: str, size: tuple[int, ...], kind: Kind) -> np.ndarray:
        """Each row is the last, moved on by one block."""
        rows, width = size
        line = self._generator.standard_normal((rows - 1) * 32 + width, np.float32) * _deviation(name, size)
        encoded = gguf.quantize(line, kind)
        step = len(encoded) * 32 // len(line)
        return sliding_window_view(encoded, step * width // 32)[::step]

    def blocks(self, name: str, size: tuple[int, ...], kind: Kind) -> np.ndarray:
        weights, length = gguf.GGML_QUANT_SIZES[kind]
        blocks = self.bytes(int(np.prod(size)) // weights, length).copy()
        scales = blocks.view(np.float16)
        if kind == Kind.Q8_0:
            # Of either sign, because the mean of a random byte is not quite 0, and would add up over the layers.
            scales[:, 0] = self.signs(len(blocks)) * np.float16(_deviation(name, size) / 73.9)
        else:  # Q4_K: a step, an offset that centres four bits, and 1 for each part's own scale
            scales[:, :2] = np.array([1, 7.5]) * _deviation(name, size) / 4.61
            blocks[:, 4:16] = [1] * 8 + [0x11] * 4
        return blocks


def _deviation(name: str, size: tuple[int, ...]) -> float:
    if len(size) == 1 or name == "token_embd.weight":
        return 0.1 if len(size) == 1 else 1
    return _GAINS.get(name.split(".")[-2].removesuffix("_exps"), 1) / size[-1] ** 0.5


def _write_gguf(path: Path, shape: Shape, wanted: Kind) -> None:
    def kind_of(name: str, size: tuple[int, ...]) -> Kind:
        if wanted == Kind.F32 or min(size[-2:]) < 64 or len(size) == 1:
            return Kind.F32
        return Kind.Q8_0 if name in _TABLES else wanted

    writer, random = gguf.GGUFWriter(path, shape.architecture), _Random()
    _write_settings(writer, shape)
    write_vocabulary(writer, ModelFolder(path.parent, path.stem, ["config.json", "tokenizer.json"]), shape.vocabulary)
    plan = [(name, size, kind_of(name, size)) for name, size in _tensors(shape)]
    for name, size, kind in plan:
        weights, length = gguf.GGML_QUANT_SIZES[kind]
        writer.add_tensor_info(name, size, np.dtype(np.float32), int(np.prod(size)) // weights * length, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        for name, size, kind in plan:
            file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
            make = random.table if name in _TABLES else random.blocks
            file.write(np.ascontiguousarray(random.floats(name, size) if kind == Kind.F32 else make(name, size, kind)))


def _write_settings(writer: gguf.GGUFWriter, shape: Shape) -> None:
    numbers = {
        "context_length": 32768,
        "embedding_length": shape.width,
        "feed_forward_length": shape.inner,
        "block_count": shape.layers,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
    }
    if shape.experts:
        numbers |= {"expert_count": shape.experts, "expert_used_count": 4, "expert_feed_forward_length": shape.inner}
    if shape.architecture == "qwen35":
        numbers |= {"ssm.conv_kernel": _CONVOLUTION, "ssm.state_size": _STATE, "ssm.inner_size": _STATE * _STATE_HEADS}
        numbers |= {"ssm.time_step_rank": _STATE_HEADS, "ssm.group_count": _STATE_HEADS, "full_attention_interval": 4}
        writer.add_array(f"{shape.architecture}.rope.dimension_sections", [11, 11, 10, 0])
    for key, number in numbers.items():
        writer.add_uint32(f"{shape.architecture}.{key}", number)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)


def _stored(shape: Shape, format: str) -> Iterator[tuple[str, np.ndarray]]:
    """Safetensors' arrays. The embeddings stay at 16 bits, and so does GPTQ's output layer."""
    random = _Random()
    for name, size in _tensors(shape):
        key = ".".join(_HUB_NAMES.get(part, part) for part in name.split("."))
        stem, (rows, columns) = key.removesuffix(".weight"), (size[0], size[-1])
        if name in _TABLES and (name, format) != ("output.weight", "EXL3"):
            yield key, random.table(name, size, Kind.F16)
        elif len(size) == 1 or format == "F16":
            yield key, random.floats(name, size).astype(np.float16)
        elif format == "GPTQ":
            groups = columns // _GPTQ_GROUP
            yield f"{stem}.qweight", random.bytes(columns // 8, rows * 4).view(np.int32)
            yield f"{stem}.qzeros", np.full((groups, rows // 8), 0x77777777, np.int32)
            yield f"{stem}.scales", random.signs(groups, rows) * np.float16(_deviation(name, size) / 4.61)
            yield f"{stem}.g_idx", np.arange(columns, dtype=np.int32) // _GPTQ_GROUP
        else:
            yield f"{stem}.trellis", random.bytes(columns // 16, rows // 16, 32 * _EXL3_BITS).view(np.int16)
            yield f"{stem}.suh", random.signs(columns) * np.float16(_deviation(name, size))
            yield f"{stem}.svh", random.signs(rows)
            yield f"{stem}.mul1", np.array(_EXL3_CODEBOOK, np.uint32).view(np.int32)


def _write_safetensors(path: Path, shape: Shape, format: str) -> None:
    arrays, header, offset = dict(_stored(shape, format)), {}, 0
    for key, array in arrays.items():
        kind = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[key] = {"dtype": kind, "shape": array.shape, "data_offsets": (offset, offset := offset + array.nbytes)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for array in arrays.values():
            file.write(np.ascontiguousarray(array))


def _config(shape: Shape, format: str) -> dict[str, object]:
    methods = {"GPTQ": {"quant_method": "gptq", "bits": 4}, "EXL3": {"quant_method": "exl3", "bits": _EXL3_BITS}}
    return {
        "architectures": ["Qwen2ForCausalLM"],
        "model_type": "qwen2",
        "hidden_act": "silu",
        "hidden_size": shape.width,
        "intermediate_size": shape.inner,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocabulary,
        "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "tie_word_embeddings": False,
        "bos_token_id": 0,
        "eos_token_id": 0,
    } | ({"quantization_config": methods[format]} if format in methods else {})


def _write_tokenizer(path: Path, size: int) -> None:
    """Trained on Python's own library, so that code takes about as many tokens as it should. The rest are words."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trained = min(_TRAINED_TOKENS, size // 4)
    trainer = trainers.BpeTrainer(
        vocab_size=trained,
        special_tokens=list(_CONTROL),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[: trained // 100]
    tokenizer.train_from_iterator((file.read_text(errors="replace") for file in files), trainer)
    content = json.loads(tokenizer.to_str())
    vocabulary = content["model"]["vocab"]
    vocabulary |= {f"w{token}": token for token in range(len(vocabulary), size)}
    path.write_text(json.dumps(content))


if __name__ == "__main__":
    write(SHAPES[sys.argv[1]], sys.argv[2], Path(sys.argv[3]))
