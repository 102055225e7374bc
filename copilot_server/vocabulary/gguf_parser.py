"""Parses a GGUF file's header. gguf.GGUFReader takes seconds over a large vocabulary."""

import mmap
import struct
from typing import Any, NamedTuple

DAMAGE = (struct.error, ValueError, KeyError, TypeError, ArithmeticError, RecursionError)  # what a bad header raises

_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_MAX_SHORT_ARRAY_ITEMS = 256
_LENGTH = struct.Struct("<Q")


class TensorEntry(NamedTuple):
    name: str
    shape: tuple[int, ...]  # in numpy's order: rows, then columns
    kind: int  # ggml's type
    offset: int  # from the start of the tensors' data


class Parser:
    """Reads the version, the values and the tensors' entries, in that order. `at` is how far it has come."""

    def __init__(self, data: mmap.mmap | bytes, *, long_arrays: bool = False) -> None:
        """Reads the file's header. Without `long_arrays`, such as the vocabulary, their values are None."""
        self._data = data
        self._long_arrays = long_arrays
        self.at = len(b"GGUF")
        self.version, self._tensor_count, self._value_count = self._unpack("IQQ")

    def read_values(self, values: dict[str, Any]) -> None:
        """Fills `values` as it goes, so that the start of a file gives what it holds."""
        for _ in range(self._value_count):
            key = self._string()
            values[key] = self._value(*self._unpack("I"))

    def read_tensors(self) -> list[TensorEntry]:
        return [self._tensor() for _ in range(self._tensor_count)]

    def _tensor(self) -> TensorEntry:
        name = self._string()
        (rank,) = self._unpack("I")
        *shape, kind, offset = self._unpack(f"{rank}QIQ")
        return TensorEntry(name, tuple(reversed(shape[:4])), kind, offset)

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._unpack(_NUMBERS[kind])[0]
        kind, count = self._unpack("IQ")
        if count <= _MAX_SHORT_ARRAY_ITEMS:
            return [self._value(kind) for _ in range(count)]
        if kind == _STRING:
            return self._many_strings(count)
        if self._long_arrays:
            return list(self._unpack(f"{count}{_NUMBERS[kind]}"))
        self.at += count * struct.calcsize(f"<{_NUMBERS[kind]}")
        return None

    def _many_strings(self, count: int) -> list[str] | None:
        # Runs 300,000 times for Qwen's tokens and merges, hence the locals.
        length_at, data, at, wanted = _LENGTH.unpack_from, self._data, self.at, self._long_arrays
        strings = []
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0]
            if wanted:
                strings.append(data[start:at].decode(errors="replace"))
        self.at = at
        return strings if wanted else None

    def _string(self) -> str:
        (length,) = self._unpack("Q")
        text: bytes = self._unpack(f"{length}s")[0]
        return text.decode(errors="replace")

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._data, self.at)
        self.at += struct.calcsize(f"<{layout}")
        return values
