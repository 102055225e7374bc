"""Keeps a key-value cache on a model's weights, and runs the passes that fill it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from copilot_server.backends.base import Logits
from copilot_server.backends.llamacpp.threads import ThreadGovernor
from copilot_server.backends.llamacpp.weights import Offload, Weights
from copilot_server.backends.runner import CacheFullError, InterruptedPassError, TokenSpan, rows_by_span
from copilot_server.errors import UserError
from copilot_server.machine.llama_library import api, last_error

_CACHE_TYPES = {"f16": api.GGML_TYPE_F16, "q8": api.GGML_TYPE_Q8_0, "q4": api.GGML_TYPE_Q4_0}
_CACHE_FULL, _ABORTED = 1, 2


@dataclass(frozen=True)
class Shape:
    cells: int  # cached tokens, over all sequences
    sequences: int
    batch: int  # tokens in one pass
    outputs: int  # rows of logits from one pass
    threads: int
    offload: Offload
    cache_type: str = "f16"
    yields_cores: bool = False  # use fewer threads while other programs want the cores


class LlamaContext:
    """Implements `Runner` on llama.cpp."""

    token_budget: int | None = None  # sequences share cells, and llama.cpp says when they run out

    def __init__(self, path: Path, shape: Shape, on_progress: Callable[[float], None] = lambda _: None) -> None:
        if shape.cache_type not in _CACHE_TYPES:
            raise UserError(f"llama.cpp has no {shape.cache_type} cache; use --cache-type f16, q8 or q4")
        self.shape = shape
        self.sequences, self.batch = shape.sequences, shape.batch
        self._weights = Weights.acquire(path, shape.offload, on_progress)
        context = api.llama_init_from_model(self._weights.model, _context_params(shape))
        if not context:
            self._weights.release()
            raise UserError(
                f"llama.cpp cannot make a {shape.cache_type} cache of {shape.cells} tokens ({last_error()}); "
                "try a smaller --cache-size or fewer --sequences"
            )
        self._context = context
        self._memory = api.llama_get_memory(context)
        self._governor = ThreadGovernor(shape.threads) if shape.yields_cores else None
        self._batch = api.llama_batch_init(shape.batch, 0, 1)
        # A recurrent layer keeps only the state after its last token, so such a sequence cannot be cut short.
        model = self._weights.model
        self.rewinds = not (api.llama_model_is_recurrent(model) or api.llama_model_is_hybrid(model))
        self.vocabulary_size: int = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def decode(self, spans: Sequence[TokenSpan], interrupted: Callable[[], bool] | None = None) -> list[Logits]:
        """Runs one pass. On a CPU, `interrupted` is asked after every operation, which slows the pass a little."""
        batch, count = self._batch, 0
        for span in spans:
            first_output = len(span.tokens) - span.outputs
            if count + len(span.tokens) > self.shape.batch:
                raise ValueError("more tokens than a batch holds")
            for offset, token in enumerate(span.tokens):
                batch.token[count] = token
                batch.pos[count] = span.position + offset
                batch.n_seq_id[count] = 1
                batch.seq_id[count][0] = span.sequence
                batch.logits[count] = offset >= first_output
                count += 1
        batch.n_tokens = count
        status = self._run(interrupted if self.rewinds else None)
        if status == _ABORTED:
            for span in spans:
                self.truncate(span.sequence, span.position)
            raise InterruptedPassError
        if status == _CACHE_FULL:
            raise CacheFullError
        if status:
            raise RuntimeError(f"llama_decode returned {status}")

        total = sum(span.outputs for span in spans)
        if not total:
            api.llama_synchronize(self._context)  # a GPU pass returns before it is done
            return [np.empty((0, self.vocabulary_size), np.float32) for _ in spans]
        rows = np.ctypeslib.as_array(api.llama_get_logits(self._context), (total, self.vocabulary_size))
        return rows_by_span(rows, spans)

    def _run(self, interrupted: Callable[[], bool] | None) -> int:
        callback = api.ggml_abort_callback(lambda _: interrupted()) if interrupted else api.ggml_abort_callback()
        api.llama_set_abort_callback(self._context, callback, None)
        started, cpu = time.perf_counter(), time.process_time()
        if self._governor:
            threads = self._governor.threads(started)
            api.llama_set_n_threads(self._context, threads, threads)
        status: int = api.llama_decode(self._context, self._batch)
        if self._governor:
            now = time.perf_counter()
            self._governor.record(now, now - started, time.process_time() - cpu)
        return status

    def truncate(self, sequence: int, length: int) -> None:
        if not api.llama_memory_seq_rm(self._memory, sequence, length, -1):
            raise RuntimeError("llama.cpp cannot cut this model's cache short")

    def share(self, source: int, target: int, length: int) -> None:
        api.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def clear(self) -> None:
        api.llama_memory_clear(self._memory, True)

    def close(self) -> None:
        api.llama_batch_free(self._batch)
        api.llama_free(self._context)
        self._weights.release()


def _context_params(shape: Shape) -> api.llama_context_params:
    params: api.llama_context_params = api.llama_context_default_params()
    params.n_ctx = shape.cells
    params.n_seq_max = shape.sequences
    params.n_batch = params.n_ubatch = shape.batch
    params.n_outputs_max = shape.outputs
    params.n_threads = params.n_threads_batch = shape.threads
    params.type_k = params.type_v = _CACHE_TYPES[shape.cache_type]
    params.kv_unified = True  # one pool, in which sequences share cells
    params.swa_full = True  # a sliding-window cache could not be rewound
    params.no_perf = True
    return params
