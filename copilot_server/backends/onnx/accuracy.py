"""Measures how far a form of a matrix, and a whole graph, stray from the file's exact weights on a built-in sample."""

from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from copilot_server.backends.onnx.network import Floats, Network
from copilot_server.backends.onnx.reference import log_softmax
from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.backends.runner import TokenSpan
from copilot_server.backends.startup import Sizes
from copilot_server.vocabulary import load_vocabulary

_SAMPLE_TOKENS = 256
_CHUNK_TOKENS, _SHORT_TOKENS = 32, 8  # each chunk ends with a short pass, which is laid out in another way
_SAMPLE = '''\
# ledger/report.py
import csv
from collections import defaultdict


def totals_by_month(path, currency="EUR"):
    """Add up the paid invoices, skipping refunds."""
    totals = defaultdict(float)
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            if row["status"] != "paid" or row["currency"] != currency:
                continue
            totals[row["date"][:7]] += float(row["amount"])
    return sorted(totals.items())

// web/retry.ts
export async function retry<T>(task: () => Promise<T>, attempts = 3): Promise<T> {
  for (let delay = 250; ; delay *= 2) {
    try {
      return await task();
    } catch (error) {
      if (--attempts === 0) throw error;
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
  }
}

// queue/ring.go
func (r *Ring) Push(item []byte) error {
\tif r.count == len(r.items) {
\t\treturn fmt.Errorf("ring is full: %d items", r.count)
\t}
\tr.items[(r.head+r.count)%len(r.items)] = item
\tr.count++
\treturn nil
}
'''


def sample_tokens(path: Path) -> list[int]:
    vocabulary = load_vocabulary(path)
    opening = [] if vocabulary.bos is None else [vocabulary.bos]
    return (opening + vocabulary.encode(_SAMPLE))[:_SAMPLE_TOKENS]


def relative_error(found: Floats, exact: Floats) -> float:
    """Returns a product's error as a share of what varies from token to token.

    Each column and each token counts alike, since a few of either can be a thousand times the size of the rest.
    """
    signal = exact - np.median(exact, axis=0)
    spread = np.median(np.abs(signal), axis=0) + 1e-6 * np.abs(exact).max() + 1e-20
    errors, signals = (np.square(each / spread).sum(axis=1) for each in (found - exact, signal))
    return float(np.sqrt(np.mean(errors / np.maximum(signals, np.median(signals) + 1e-20))))


def divergence(graph: Path, network: Network, tokens: Sequence[int], exact: Floats, threads: int) -> float:
    """Returns the mean Kullback-Leibler divergence from the `exact` logits, which is about what the loss rises by."""
    sizes = Sizes(context=len(tokens), cache=len(tokens), slots=1, chunk=_CHUNK_TOKENS, draft=0, on_gpu=False)
    starts = [at for at in range(len(tokens)) if at % _CHUNK_TOKENS in (0, _CHUNK_TOKENS - _SHORT_TOKENS)]
    total = 0.0
    with closing(OnnxRunner(graph, network, sizes, threads)) as runner, np.errstate(invalid="ignore"):
        for start, end in pairwise([*starts, len(tokens)]):
            (found,) = runner.decode([TokenSpan(0, start, tokens[start:end], end - start)])
            wanted = log_softmax(exact[start:end])
            total += float(np.sum(np.exp(wanted) * (wanted - log_softmax(found))))
    return total / len(tokens) if np.isfinite(total) else np.inf
