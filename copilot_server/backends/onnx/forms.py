"""The forms in which a matrix can be stored and multiplied, from the fastest to the exact one."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from copilot_server.backends.onnx.builder import Builder
from copilot_server.backends.onnx.network import Floats, Matrix

Arrays = tuple[NDArray[Any], ...]

_LARGEST_BYTE = 127
_ZERO = np.uint8(128)  # of an unsigned byte that stands for a signed one
_ROTATED_COLUMNS = 64
_BLOCK_COLUMNS = 32


class Form(Protocol):
    name: str
    bytes_a_weight: float
    axis: int

    def suits(self, matrix: Matrix) -> bool:
        """Whether a matrix of this shape can take the form."""

    def encode(self, weights: Floats) -> Arrays:
        """Return the arrays to store for some rows. Those of further rows follow along `axis`."""

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        """Return `x @ weights.T` with the form's rounding."""

    def multiply(self, graph: Builder, x: str, matrix: Matrix, stored: Sequence[TensorProto]) -> str:
        """Add the product and the bias to a graph."""


class Rotated:
    """Bytes, with one scale for each row of weights and one for each token, so that a product is all in integers.

    Both sides are first rotated, some columns at a time, which spreads outliers and leaves the product as it was.
    """

    name, bytes_a_weight, axis = "rotated", 1.0, -1

    def __init__(self, bits: int) -> None:
        self._largest = 2 ** (bits - 1) - 1

    def suits(self, matrix: Matrix) -> bool:
        return True

    def encode(self, weights: Floats) -> Arrays:
        integers, scales = _quantised(_rotated(weights), self._largest)
        return integers.astype(np.int8).T, scales[:, 0] / _LARGEST_BYTE  # with the step of the input's bytes

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        return _rounded(_rotated(x), _LARGEST_BYTE) @ _rounded(_rotated(weights), self._largest).T

    def multiply(self, graph: Builder, x: str, matrix: Matrix, stored: Sequence[TensorProto]) -> str:
        rotation = _rotation(matrix.columns)
        x = graph.op("MatMul", graph.op("Reshape", x, [-1, len(rotation)]), rotation)
        x = graph.op("Reshape", x, [-1, matrix.columns])
        largest = graph.op("ReduceMax", graph.op("Abs", x), [-1])
        step = np.float32(1 / _LARGEST_BYTE)
        # A row of zeros divides to bytes that mean nothing, which its scale of zero then cancels.
        x = graph.op("QuantizeLinear", graph.op("Div", x, largest), step, _ZERO)
        return _biased(graph, graph.op("ms.MatMulIntegerToFloat", x, stored[0], largest, stored[1], _ZERO), matrix)


class Blocks:
    """Bytes, with a scale for each 32 columns on both sides: Q8_0's own weights, and llama.cpp's arithmetic."""

    name, bytes_a_weight, axis = "blocks", 1 + 4 / _BLOCK_COLUMNS, 0

    def suits(self, matrix: Matrix) -> bool:
        return matrix.columns % _BLOCK_COLUMNS == 0

    def encode(self, weights: Floats) -> Arrays:
        integers, scales = _quantised(weights.reshape(len(weights), -1, _BLOCK_COLUMNS), _LARGEST_BYTE)
        return (integers + _ZERO).astype(np.uint8), scales[..., 0]

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        x, weights = (
            _rounded(each.reshape(-1, _BLOCK_COLUMNS), _LARGEST_BYTE).reshape(each.shape) for each in (x, weights)
        )
        return x @ weights.T

    def multiply(self, graph: Builder, x: str, matrix: Matrix, stored: Sequence[TensorProto]) -> str:
        shape: dict[str, Any] = {"K": matrix.columns, "N": matrix.rows, "bits": 8, "block_size": _BLOCK_COLUMNS}
        return _biased(graph, graph.op("ms.MatMulNBits", x, *stored, accuracy_level=4, **shape), matrix)


class Exact:
    """The file's weights in 32 bits."""

    name, bytes_a_weight, axis = "exact", 4.0, -1

    def suits(self, matrix: Matrix) -> bool:
        return True

    def encode(self, weights: Floats) -> Arrays:
        return (weights.T,)

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        return x @ weights.T

    def multiply(self, graph: Builder, x: str, matrix: Matrix, stored: Sequence[TensorProto]) -> str:
        return _biased(graph, graph.op("MatMul", x, stored[0]), matrix)


def _biased(graph: Builder, product: str, matrix: Matrix) -> str:
    return product if matrix.bias is None else graph.op("Add", product, matrix.bias)


def _quantised(values: Floats, largest: int) -> tuple[Floats, Floats]:
    """Return whole numbers up to `largest`, and their scales along the last axis."""
    scales = np.maximum(np.abs(values).max(-1, keepdims=True) / largest, np.finfo(np.float32).tiny)
    return np.rint(values / scales), scales


def _rounded(values: Floats, largest: int) -> Floats:
    integers, scales = _quantised(values, largest)
    return integers * scales


def _rotated(values: Floats) -> Floats:
    rotation = _rotation(values.shape[1])
    return (values.reshape(-1, len(rotation)) @ rotation).reshape(values.shape)


@cache
def _rotation(columns: int) -> Floats:
    """Return a Hadamard matrix whose size divides `columns`. Its rows' signs are mixed, or it would gather a mean."""
    hadamard: NDArray[Any] = np.ones((1, 1))
    while len(hadamard) < math.gcd(columns, _ROTATED_COLUMNS):
        hadamard = np.kron(hadamard, [[1, 1], [1, -1]])
    signs = np.random.default_rng(0).choice([-1, 1], (len(hadamard), 1))
    return np.asarray(signs * hadamard / math.sqrt(len(hadamard)), np.float32)
