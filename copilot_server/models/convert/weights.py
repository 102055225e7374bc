"""Reads stored weights a few rows at a time, so that memory use does not grow with the model."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from copilot_server.errors import UserError
from copilot_server.models.safetensors_file import StoredTensor

Floats = NDArray[np.float32]

_STORAGE = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_BLOCK_WEIGHTS = 2**17  # small enough that quantising stays in the processor's cache


def row_blocks(tensor: StoredTensor, multiple: int = 1) -> Iterator[Floats]:
    """Yields consecutive blocks of the tensor, each of a multiple of `multiple` rows."""
    if tensor.dtype not in _STORAGE:
        raise UserError(f"{tensor.file} holds {tensor.dtype} weights; only {', '.join(_STORAGE)} can be converted")
    storage, (rows, *rest) = np.dtype(_STORAGE[tensor.dtype]), tensor.shape
    width = math.prod(rest)
    if rows * width * storage.itemsize != tensor.end - tensor.start:
        raise UserError(f"{tensor.file} is damaged; download it again")
    step = max(1, _BLOCK_WEIGHTS // (width * multiple)) * multiple
    with tensor.file.open("rb") as file:
        file.seek(tensor.start)
        for first in range(0, rows, step):
            block = np.frombuffer(file.read(min(step, rows - first) * width * storage.itemsize), storage)
            if tensor.dtype == "BF16":  # the upper half of a float32
                block = (block.astype(np.uint32) << 16).view(np.float32)
            yield block.astype(np.float32, copy=False).reshape(-1, *rest)


def interleave_rotary(block: Floats, head: int) -> Floats:
    """Reorders a head's rows.

    transformers keeps the two rows of a rotary pair half a head apart; llama.cpp's Llama keeps them adjacent.
    """
    return block.reshape(-1, 2, head // 2, *block.shape[1:]).swapaxes(1, 2).reshape(block.shape)
