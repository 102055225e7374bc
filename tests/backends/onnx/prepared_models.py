"""Preparing a model for ONNX Runtime, and reading its logits."""

from contextlib import closing
from itertools import pairwise

import numpy as np

from copilot_server.backends.onnx.network import Network
from copilot_server.backends.onnx.prepared import prepared
from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.backends.runner import TokenSpan
from copilot_server.backends.startup import Sizes
from copilot_server.models.gguf_file import describe
from tests.models import tiny


def converted(folder, quant="F32", **settings):
    return tiny.resolve(f"{tiny.make(folder / 'model', **settings)}:{quant}", folder, backends=["onnx"]).path


def prepare(path, cache_dir, progress=None, shared=False):
    """The graph's file and the report."""
    return prepared(describe(path), Network(path), cache_dir, 1, progress or tiny.Recorder(), shared)


def open_runner(path, cache_dir, context=256, slots=32):
    sizes = Sizes(context=context, cache=2 * context, slots=slots, chunk=128, draft=7, on_gpu=False)
    return closing(OnnxRunner(prepare(path, cache_dir)[0], Network(path), sizes, threads=1))


def onnx_logits(path, cache_dir, tokens):
    """From passes of each kind: a short one on an empty cache, a long one, a draft's and single tokens."""
    cuts = pairwise([0, *(cut for cut in (2, 36, 44, 45, 46) if cut < len(tokens)), len(tokens)])
    with open_runner(path, cache_dir) as runner:
        spans = (TokenSpan(0, start, tokens[start:end], end - start) for start, end in cuts)
        return np.concatenate([runner.decode([span])[0].copy() for span in spans])
