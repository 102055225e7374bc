"""Describes a Llama or Qwen2 network as a GGUF file holds it: its sizes, its tensors and its rotary angles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from copilot_server.models.gguf_file import Tensor

Floats = NDArray[np.float32]

_BLOCK_WEIGHTS = 2**20  # read at a time, so that no matrix is ever whole in 32 bits
_YARN_FAST_TURNS, _YARN_SLOW_TURNS = 32, 1


@dataclass(frozen=True, eq=False)
class Matrix:
    """Holds tensors that multiply the same input, stacked row on row."""

    name: str
    tensors: Sequence[Tensor]
    bias: Floats | None

    @property
    def rows(self) -> int:
        return sum(tensor.shape[0] for tensor in self.tensors)

    @property
    def columns(self) -> int:
        return self.tensors[0].shape[1]

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yields the exact weights some rows at a time, with their place among all the rows."""
        step, done = max(1, _BLOCK_WEIGHTS // self.columns), 0
        for tensor in self.tensors:
            row_bytes = tensor.size // tensor.shape[0]
            for first in range(0, tensor.shape[0], step):
                count = min(step, tensor.shape[0] - first)
                data = np.fromfile(tensor.path, np.uint8, count * row_bytes, offset=tensor.offset + first * row_bytes)
                yield slice(done, done + count), _dequantised(data.reshape(count, row_bytes), tensor)
                done += count


class Layer(NamedTuple):
    attention_norm: Floats
    qkv: Matrix
    attention_output: Matrix
    feed_forward_norm: Floats
    gate_and_up: Matrix
    down: Matrix


class Network:
    def __init__(self, path: Path) -> None:
        header = gguf_file.read_model(path)
        self._path, self._values, self._tensors = path, header.values, header.tensors
        self._architecture = header.values["general.architecture"]
        self.width: int = self._setting("embedding_length")
        self.heads: int = self._setting("attention.head_count")
        self.kv_heads: int = self._setting("attention.head_count_kv", self.heads)
        self.head_size: int = self._setting("attention.key_length", self.width // self.heads)
        self.epsilon: float = self._setting("attention.layer_norm_rms_epsilon")
        # Llama's files have each rotary pair side by side. In Qwen2's, the two are half a head apart.
        self.interleaved = self._architecture == "llama"
        self.vocabulary_size = self._tensor("token_embd.weight").shape[0]
        self._table = table = self._tensor("token_embd.weight", self.vocabulary_size, self.width)
        self._embeddings = np.memmap(table.path, np.uint8, "r", table.offset, table.size).reshape(table.shape[0], -1)
        self.layers = [self._layer(f"blk.{index}.") for index in range(self._setting("block_count"))]
        self.output_norm = self._vector("output_norm.weight", self.width)
        head = "output" if "output.weight" in self._tensors else "token_embd"
        self.output = self._matrix(self.width, {head: self.vocabulary_size})

    @property
    def matrices(self) -> list[Matrix]:
        return [*(part for layer in self.layers for part in layer if isinstance(part, Matrix)), self.output]

    def embed(self, tokens: Sequence[int]) -> Floats:
        return _dequantised(np.asarray(self._embeddings)[list(tokens)], self._table)

    def rotary(self, positions: int) -> tuple[Floats, Floats]:
        """Returns the cosines and sines, with a row for each position and a column for each pair."""
        base, pairs = self._setting("rope.freq_base", 10000.0), np.arange(self.head_size // 2)
        frequencies = base ** (-2 * pairs / self.head_size)
        if "rope_freqs.weight" in self._tensors:  # Llama 3's scaling
            frequencies /= self._vector("rope_freqs.weight", len(pairs))
        scaling = self._setting("rope.scaling.type", "linear")
        factor = self._setting("rope.scaling.factor", self._setting("rope.scale_linear", 0)) or 1
        slowed, gain = np.full(len(pairs), float(scaling != "none")), self._setting("rope.scaling.attn_factor", 1)
        if scaling == "yarn":
            trained = self._setting("rope.scaling.original_context_length", self._setting("context_length"))
            fast, slow = (
                len(pairs) * math.log(trained / (2 * math.pi * turns), base)
                for turns in (_YARN_FAST_TURNS, _YARN_SLOW_TURNS)
            )
            first, last = max(math.floor(fast), 0), min(math.ceil(slow), self.head_size - 1)
            slowed = np.clip((pairs - first) / max(last - first, 0.001), 0, 1)
            gain *= 1 + 0.1 * math.log(factor)
        angles = np.outer(np.arange(positions), frequencies * (1 - slowed + slowed / factor))
        return (gain * np.cos(angles)).astype(np.float32), (gain * np.sin(angles)).astype(np.float32)

    def _layer(self, prefix: str) -> Layer:
        def matrix(columns: int, **rows: int) -> Matrix:
            return self._matrix(columns, {prefix + name: count for name, count in rows.items()})

        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        width, inner = self.width, self._setting("feed_forward_length")
        joined = f"{prefix}attn_qkv.weight" in self._tensors
        qkv = {"attn_qkv": queries + 2 * keys} if joined else {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        return Layer(
            self._vector(f"{prefix}attn_norm.weight", width),
            matrix(width, **qkv),
            matrix(queries, attn_output=width),
            self._vector(f"{prefix}ffn_norm.weight", width),
            matrix(width, ffn_gate=inner, ffn_up=inner),
            matrix(inner, ffn_down=width),
        )

    def _matrix(self, columns: int, rows: dict[str, int]) -> Matrix:
        tensors = [self._tensor(f"{name}.weight", count, columns) for name, count in rows.items()]
        biases = {name: self._vector(f"{name}.bias", rows[name]) for name in rows if f"{name}.bias" in self._tensors}
        bias = np.concatenate([biases.get(name, np.zeros(count, np.float32)) for name, count in rows.items()])
        return Matrix(next(iter(rows)), tensors, bias if biases else None)

    def _vector(self, name: str, length: int) -> Floats:
        tensor = self._tensor(name, length)
        return _dequantised(np.fromfile(tensor.path, np.uint8, tensor.size, offset=tensor.offset), tensor)

    def _tensor(self, name: str, *shape: int) -> Tensor:
        tensor = self._tensors.get(name)
        if not tensor or not tensor.size or (shape and tensor.shape != shape):
            raise self._damage(f"the tensor {name} is missing or has the wrong shape")
        return tensor

    def _setting(self, name: str, default: Any = None) -> Any:
        value = self._values.get(f"{self._architecture}.{name}", default)
        if value is None or (default is None and not value):
            raise self._damage(f"it gives no {name}")
        return value

    def _damage(self, cause: str) -> UserError:
        return UserError(f"cannot load {self._path}: {cause}; download it again")


def _dequantised(data: NDArray[np.uint8], tensor: Tensor) -> Floats:
    return np.asarray(gguf.dequantize(data, gguf.GGMLQuantizationType(tensor.kind)), np.float32)
