"""How well a model predicts each token of a given text, after the first."""

from contextlib import closing
from pathlib import Path

import numpy as np

from copilot_server.backends.onnx import reference
from copilot_server.backends.onnx.network import Floats, Matrix, Network
from copilot_server.backends.onnx.prepared import prepared
from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.backends.runner import TokenSpan
from copilot_server.backends.startup import Sizes
from copilot_server.cli.console import TerminalProgress
from copilot_server.models.gguf_file import describe
from copilot_server.settings import Settings

_CHUNK = 128


def exact_scores(model: Path, tokens: list[int]) -> Floats:
    """Return the true tokens' log-probabilities, from the file's weights in 32 bits."""

    def multiply(x: Floats, matrix: Matrix) -> Floats:
        return np.concatenate([x @ weights.T for _, weights in matrix.blocks()], axis=1)

    scores = reference.log_softmax(reference.forward(Network(model), tokens[:-1], multiply))
    return scores[range(len(scores)), tokens[1:]]


def served_scores(model: Path, tokens: list[int], threads: int) -> tuple[Floats, Floats]:
    """Return the true tokens' log-probabilities and the likeliest tokens', as the server computes them."""
    network, true, best = Network(model), [], []
    with TerminalProgress() as progress:
        graph, _ = prepared(describe(model), network, Settings().cache_dir, threads, progress)
    sizes = Sizes(context=len(tokens), cache=len(tokens), slots=1, chunk=_CHUNK, draft=0, on_gpu=False)
    with closing(OnnxRunner(graph, network, sizes, threads)) as runner:
        for start in range(0, len(tokens) - 1, _CHUNK):
            chunk = tokens[:-1][start : start + _CHUNK]
            scores = reference.log_softmax(runner.decode([TokenSpan(0, start, chunk, len(chunk))])[0])
            true += list(scores[range(len(chunk)), tokens[start + 1 :][: len(chunk)]])
            best += list(scores.max(-1))
    return np.array(true), np.array(best)
