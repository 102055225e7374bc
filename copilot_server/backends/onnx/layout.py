"""Lays a pass's tokens out for attention, as a padded batch with an entry for each of a run of the cache's sequences.

The runtime reads a key head's cache again for each query head that shares it, and for a few tokens that reading is
most of the cost. So a short pass is *folded*: those query heads pose as further tokens of one head. The keys of the
tokens that this invents are written past the sequence's end, and masked.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from copilot_server.backends.onnx.network import Network
from copilot_server.backends.runner import TokenSpan

_MAX_FOLDED_TOKENS = 16  # of one span; beyond that, the invented keys cost more than folding saves
_THREADS_A_HEAD = 2  # the runtime gives a head to one thread, and folding makes it about this much quicker


def entries_of(spans: Sequence[TokenSpan]) -> range:
    """Returns the sequences that a batch must cover. Those without a span are idle, and cost nothing."""
    return range(min(span.sequence for span in spans), max(span.sequence for span in spans) + 1)


class BatchLayout:
    def __init__(self, network: Network, threads: int, dtype: DTypeLike) -> None:
        self._heads, self._kv_heads, self._threads, self._dtype = network.heads, network.kv_heads, threads, dtype
        self._group = network.heads // network.kv_heads
        self.most_invented = _MAX_FOLDED_TOKENS * self._group

    def inputs(self, spans: Sequence[TokenSpan], cached: NDArray[np.int32]) -> dict[str, NDArray[Any]]:
        """Returns the graph's inputs for attention. `cached` is every sequence's length."""
        entries, longest = entries_of(spans), max(len(span.tokens) for span in spans)
        pays = longest <= _MAX_FOLDED_TOKENS and self._threads <= _THREADS_A_HEAD * self._kv_heads * len(spans)
        fold = self._group if pays else 1
        queries, rows = self._heads // fold, longest * fold  # the heads and the rows of an entry
        heads_in = self._heads + 2 * self._kv_heads

        new_lengths = np.zeros(len(entries), np.int32)
        lengths = np.maximum(cached[entries.start : entries.stop], 1)  # even an idle entry needs one
        for span in spans:
            entry, count = span.sequence - entries.start, len(span.tokens) * fold
            new_lengths[entry], lengths[entry] = count, span.position + count
        total = max(int(lengths.max()), rows)

        sources = np.zeros((len(entries), rows, queries + 2 * self._kv_heads), np.int64)
        positions = np.zeros((len(entries), rows), np.int64)
        mask = np.zeros((len(entries), 1, rows, total) if fold > 1 else (1, 1, 1, 1), self._dtype)
        results, first_token = [], 0
        for span in spans:
            entry, count = span.sequence - entries.start, len(span.tokens)
            member, token = np.divmod(np.arange(count * fold), count)  # for each row; a member is a head of a group
            start = (first_token + token[:, None]) * heads_in
            sources[entry, : len(token), :queries] = start + np.arange(queries) * fold + member[:, None]
            sources[entry, : len(token), queries:] = start + np.arange(self._heads, heads_in)
            positions[entry, : len(token)] = span.position + token
            if fold > 1:
                hidden = np.arange(len(token)) > token[:, None]
                mask[entry, 0, : len(token), span.position : lengths[entry]][hidden] = np.finfo(mask.dtype).min
            query, member = np.divmod(np.arange(self._heads), fold)
            results.append((entry * rows + member * count + np.arange(count)[:, None]) * queries + query)
            first_token += count
        return {
            "folded": np.array(fold > 1),
            "head_sources": sources,
            "head_results": np.concatenate(results),
            "positions": positions,
            "mask": mask,
            "new_lengths": new_lengths,
            "last_positions": lengths - 1,
            "longest_total": np.array(total, np.int32),
        }
