"""Keeps keys and values for many sequences, in address space that takes memory only where it has been written."""

import math
import mmap
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from copilot_server.backends.onnx.network import Network

_KEPT_TOKENS = 32  # past a sequence's end, since typing will fill them again


class KvCache:
    """Holds the key-value cache.

    `arrays` has each layer's keys and then its values, by sequence, head, position and channel.
    """

    def __init__(self, network: Network, sequences: int, capacity: int, dtype: DTypeLike) -> None:
        shape = sequences, network.kv_heads, capacity, network.head_size
        self._maps = [_reserve(math.prod(shape) * np.dtype(dtype).itemsize) for _ in range(2 * len(network.layers))]
        self.arrays = [np.frombuffer(each, dtype).reshape(shape) for each in self._maps]
        self.token_bytes = sum(array[0, :, 0].nbytes for array in self.arrays)
        self.lengths = np.zeros(sequences, np.int32)
        self._written = [0] * sequences

    def resize(self, sequence: int, length: int) -> None:
        """Sets a sequence's length. If that leaves much of its memory unused, the system gets it back."""
        self.lengths[sequence] = length
        written = self._written[sequence] = max(self._written[sequence], length)
        if written > (length + _KEPT_TOKENS if length else 0):
            self._release(sequence, length)
            self._written[sequence] = length

    def copy(self, source: int, target: int, length: int) -> None:
        for array in self.arrays:
            array[target, :, :length] = array[source, :, :length]
        self.resize(target, length)

    def _release(self, sequence: int, length: int) -> None:
        if sys.platform == "win32":  # it has no such call, and pages out what is not used
            return
        sequence_bytes, head_bytes, position_bytes, _ = self.arrays[0].strides
        for head in range(sequence * sequence_bytes, (sequence + 1) * sequence_bytes, head_bytes):
            start, end = head + length * position_bytes, head + head_bytes
            start, end = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
            for each in self._maps if start < end else ():
                each.madvise(mmap.MADV_DONTNEED, start, end - start)


def _reserve(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":  # one token would take a huge page for each head
        with suppress(OSError):  # from a kernel that has none
            memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory
