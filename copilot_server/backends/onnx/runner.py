"""Runs the passes of a prepared graph over its key-value cache."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from copilot_server.backends.base import Logits
from copilot_server.backends.onnx import runtime
from copilot_server.backends.onnx.kv_cache import KvCache
from copilot_server.backends.onnx.layout import BatchLayout, entries_of
from copilot_server.backends.onnx.network import Network
from copilot_server.backends.onnx.runtime import ort
from copilot_server.backends.runner import TokenSpan, rows_by_span
from copilot_server.backends.startup import Sizes
from copilot_server.errors import UserError

_CACHE_TYPES = {"tensor(float16)": np.float16, "tensor(float)": np.float32}
_MAX_PADDED_ROWS = 512  # laying out more for attention costs about as much as reading the weights again
_MAX_BINDINGS = 64
# Sequences that start alike each hold a copy, so a cache that is smaller than this may hold up to twice its tokens.
_SMALL_CACHE_BYTES = 2**28


class OnnxRunner:
    """Implements `Runner` on ONNX Runtime."""

    rewinds = True

    def __init__(self, graph: Path, network: Network, sizes: Sizes, threads: int) -> None:
        self.sequences, self.batch, self.vocabulary_size = sizes.slots, sizes.batch, network.vocabulary_size
        self._network = network
        self._session = runtime.open_session(graph, threads)
        cache_type = next(_CACHE_TYPES[each.type] for each in self._session.get_inputs() if each.name == "past_0")
        self._layout = BatchLayout(network, threads, cache_type)
        capacity = sizes.context + max(sizes.batch, self._layout.most_invented)  # a span's padding must fit too
        try:
            self._cache = KvCache(network, sizes.slots, capacity, cache_type)
        except OSError as error:
            del self._session
            raise UserError(
                f"cannot reserve a cache for {sizes.context} tokens ({error.strerror}); try a smaller --context-size"
            ) from None
        cheap_tokens = _SMALL_CACHE_BYTES // self._cache.token_bytes
        self.token_budget: int | None = max(sizes.cache, min(2 * sizes.cache, cheap_tokens))
        self._rotary = [wave.astype(cache_type) for wave in network.rotary(capacity)]
        self._logits = np.empty((sizes.outputs, self.vocabulary_size), np.float32)
        self._bindings: dict[range, ort.IOBinding] = {}

    @property
    def is_open(self) -> bool:
        return hasattr(self, "_session")

    def decode(self, spans: Sequence[TokenSpan], interrupted: Callable[[], bool] | None = None) -> list[Logits]:
        if sum(len(span.tokens) for span in spans) > self.batch:
            raise ValueError("more tokens than a batch holds")
        if (outputs := sum(span.outputs for span in spans)) > len(self._logits):
            self._logits = np.empty((outputs, self.vocabulary_size), np.float32)
        rows: dict[int, Logits] = {}
        used = 0
        for group in _groups(spans):
            self._run(group, self._logits[used:], interrupted)
            rows |= zip((span.sequence for span in group), rows_by_span(self._logits[used:], group), strict=True)
            used += sum(span.outputs for span in group)
        for span in spans:
            self._cache.resize(span.sequence, span.position + len(span.tokens))
        return [rows[span.sequence] for span in spans]

    def truncate(self, sequence: int, length: int) -> None:
        self._cache.resize(sequence, length)

    def share(self, source: int, target: int, length: int) -> None:
        self._cache.copy(source, target, length)

    def clear(self) -> None:
        for sequence in range(self.sequences):
            self._cache.resize(sequence, 0)

    def close(self) -> None:
        self._bindings.clear()
        del self._session, self._cache, self._network, self._logits

    def _run(self, spans: Sequence[TokenSpan], logits: Logits, interrupted: Callable[[], bool] | None) -> None:
        tokens, output_rows = list[int](), list[int]()
        for span in spans:
            tokens += span.tokens
            output_rows += range(len(tokens) - span.outputs, len(tokens))
        inputs = self._layout.inputs(spans, self._cache.lengths)
        inputs["embeddings"] = self._network.embed(tokens)
        inputs["output_rows"] = np.array(output_rows, np.int64)
        binding = self._binding(entries_of(spans))
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        _bind(binding.bind_output, "logits", logits[: len(inputs["output_rows"])])
        runtime.run(self._session, binding, interrupted)

    def _binding(self, entries: range) -> ort.IOBinding:
        """Returns a binding with those sequences' caches as both inputs and outputs, so that nothing is copied."""
        if entries not in self._bindings:
            if len(self._bindings) == _MAX_BINDINGS:
                self._bindings.clear()
            binding = self._bindings[entries] = self._session.io_binding()
            for name, wave in zip(("cosines", "sines"), self._rotary, strict=True):
                _bind(binding.bind_input, name, wave)
            for index, array in enumerate(self._cache.arrays):
                part = array[entries.start : entries.stop]
                _bind(binding.bind_input, f"past_{index}", part)
                _bind(binding.bind_output, f"present_{index}", part)
        return self._bindings[entries]


def _bind(bind: Callable[..., None], name: str, array: NDArray[Any]) -> None:
    bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


def _groups(spans: Sequence[TokenSpan]) -> Iterator[list[TokenSpan]]:
    """Yields the spans that run together: all, but for any that is so long that the others' padding would not pay."""
    left = sorted(spans, key=lambda span: len(span.tokens))
    while len(left) > 1 and len(entries_of(left)) * len(left[-1].tokens) > _MAX_PADDED_ROWS:
        yield [left.pop()]
    yield left
