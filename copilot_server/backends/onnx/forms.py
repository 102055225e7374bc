"""Defines the forms in which a matrix can be stored and multiplied, from the fastest to the exact one."""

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
_TINY = np.float32(1e-30)
_QUIET_SHARE = 0.3  # of the median column's effect, added to each: one that is quiet in the sample may not always be


class MatrixForm(Protocol):
    name: str
    bytes_a_weight: float
    axis: int

    @property
    def input_gains(self) -> Floats | None:
        """Returns what the columns must be multiplied by before `multiply` gets them, if anything."""

    def suits(self, matrix: Matrix) -> bool:
        """Returns whether a matrix of this shape can take the form."""

    def encode(self, weights: Floats) -> Arrays:
        """Returns the arrays to store for some rows. Those of further rows follow along `axis`."""

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        """Returns `x @ weights.T` with the form's rounding."""

    def multiply(self, graph: Builder, x: str, matrix: Matrix, stored: Sequence[TensorProto]) -> str:
        """Adds the product and the bias to a graph."""


class Rotated:
    """Holds bytes with one scale a row, for inputs with one scale a token, so that a product is all in integers.

    Two steps tame outliers and leave the product as it was. Each column is scaled until inputs and weights share its
    size, as in SmoothQuant, and then both sides are rotated, some columns at a time.
    """

    name, bytes_a_weight, axis = "rotated", 1.0, -1

    def __init__(self, x: Floats, column_squares: Floats, pairs_overflow: bool) -> None:
        """Fits the form to a matrix.

        `x` is a sample of inputs, and `column_squares` is the sum of each column's squared weights.
        """
        self._pairs_overflow = pairs_overflow
        weights = column_squares / (column_squares.mean() + _TINY) + 1e-12
        effects = np.square(x) * weights
        shares = (effects / (effects.sum(1, keepdims=True) + _TINY)).mean(0)  # each token counts alike
        shares += _QUIET_SHARE * np.median(shares) + 1e-12
        self.input_gains: Floats = np.sqrt(weights / np.sqrt(shares / shares.mean()))

    def suits(self, matrix: Matrix) -> bool:
        return True

    def encode(self, weights: Floats) -> Arrays:
        integers, scales = self._quantised(weights)
        return integers.astype(np.int8).T, scales[:, 0] / _LARGEST_BYTE  # with the step of the input's bytes

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        integers, scales = self._quantised(weights)
        return _rounded(_rotated(x * self.input_gains)) @ (integers * scales).T

    def _quantised(self, weights: Floats) -> tuple[Floats, Floats]:
        """Returns bytes and each row's scale.

        Where two products are added in 16 bits, two neighbouring weights may not add up to more than a byte.
        """
        weights = _rotated(weights / self.input_gains)
        pairs = weights[:, :-1:2] + weights[:, 1::2]
        return _quantised(weights, _largest(pairs) if self._pairs_overflow else _TINY)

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
    """Holds a matrix of bytes with a scale for each 32 columns, as its inputs have, which is Q8_0's own arithmetic."""

    name, bytes_a_weight, axis, input_gains = "blocks", 1 + 4 / _BLOCK_COLUMNS, 0, None

    def suits(self, matrix: Matrix) -> bool:
        return matrix.columns % _BLOCK_COLUMNS == 0

    def encode(self, weights: Floats) -> Arrays:
        integers, scales = _quantised(weights.reshape(len(weights), -1, _BLOCK_COLUMNS))
        return (integers + _ZERO).astype(np.uint8), scales[..., 0]

    def simulate(self, x: Floats, weights: Floats) -> Floats:
        x, weights = (_rounded(each.reshape(-1, _BLOCK_COLUMNS)).reshape(each.shape) for each in (x, weights))
        return x @ weights.T

    def multiply(self, graph: Builder, x: str, matrix: Matrix, stored: Sequence[TensorProto]) -> str:
        shape: dict[str, Any] = {"K": matrix.columns, "N": matrix.rows, "bits": 8, "block_size": _BLOCK_COLUMNS}
        return _biased(graph, graph.op("ms.MatMulNBits", x, *stored, accuracy_level=4, **shape), matrix)


class Exact:
    """Holds a matrix of the file's own weights in 32 bits."""

    name, bytes_a_weight, axis, input_gains = "exact", 4.0, -1, None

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


def _largest(values: Floats) -> Floats:
    return np.asarray(np.abs(values).max(-1, keepdims=True, initial=_TINY))


def _quantised(values: Floats, at_least: Floats | np.float32 = _TINY) -> tuple[Floats, Floats]:
    """Returns signed bytes, and their scales along the last axis. The largest byte stands for `at_least` or more."""
    scales = np.asarray(np.maximum(_largest(values), at_least) / _LARGEST_BYTE, np.float32)
    return np.rint(values / scales), scales


def _rounded(values: Floats) -> Floats:
    integers, scales = _quantised(values)
    return integers * scales


def _rotated(values: Floats) -> Floats:
    rotation = _rotation(values.shape[1])
    return (values.reshape(-1, len(rotation)) @ rotation).reshape(values.shape)


@cache
def _rotation(columns: int) -> Floats:
    """Returns a Hadamard matrix whose size divides `columns`. Its rows' signs are mixed, or it would gather a mean."""
    hadamard: NDArray[Any] = np.ones((1, 1))
    while len(hadamard) < math.gcd(columns, _ROTATED_COLUMNS):
        hadamard = np.kron(hadamard, [[1, 1], [1, -1]])
    signs = np.random.default_rng(0).choice([-1, 1], (len(hadamard), 1))
    return np.asarray(signs * hadamard / math.sqrt(len(hadamard)), np.float32)
