"""Builds the decoder's graph.

The tokens of all sequences are rows of one matrix, so they share each product. Only attention tells them apart, by
the inputs that `Layout` makes.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike
from onnx import GraphProto, TensorProto

from copilot_server.backends.onnx.builder import Builder, type_of
from copilot_server.backends.onnx.forms import MatrixForm
from copilot_server.backends.onnx.network import Floats, Matrix, Network

Stored = Mapping[Matrix, tuple[MatrixForm, Sequence[TensorProto]]]


def decoder_graph(network: Network, stored: Stored, cache_type: DTypeLike) -> bytes:
    graph = Builder()
    residual = graph.input("embeddings", np.float32, "tokens", network.width)
    graph.input("output_rows", np.int64, "outputs")  # the tokens whose logits are wanted
    graph.input("folded", np.bool_)
    graph.input("head_sources", np.int64, "entries", "rows", "heads")  # for each head in the batch, a token's head
    graph.input("head_results", np.int64, "tokens", network.heads)  # the reverse
    graph.input("positions", np.int64, "entries", "rows")
    graph.input("mask", cache_type, "masked entries", 1, "masked rows", "keys")
    graph.input("new_lengths", np.int32, "entries")
    graph.input("last_positions", np.int32, "entries")
    graph.input("longest_total", np.int32)
    for wave in ("cosines", "sines"):
        graph.input(wave, cache_type, "capacity", network.head_size // 2)

    def linear(x: str, matrix: Matrix, norm: Floats | None = None) -> str:
        form, tensors = stored[matrix]
        if norm is not None:
            gains = norm if form.input_gains is None else norm * form.input_gains
            x = graph.op("SimplifiedLayerNormalization", x, gains, epsilon=network.epsilon, axis=-1)
        elif form.input_gains is not None:
            x = graph.op("Mul", x, form.input_gains)
        return form.multiply(graph, x, matrix, tensors)

    for index, layer in enumerate(network.layers):
        qkv = linear(residual, layer.qkv, layer.attention_norm)
        attended = _attention(graph, network, index, qkv, cache_type)
        if layer is network.layers[-1]:  # the other tokens have left their keys and values, and are done
            residual, attended = (graph.op("Gather", each, "output_rows") for each in (residual, attended))
        residual = graph.op("Add", residual, linear(attended, layer.attention_output))
        both = linear(residual, layer.gate_and_up, layer.feed_forward_norm)
        gate, up = graph.fresh_name("gate"), graph.fresh_name("up")
        graph.op("Split", both, outputs=[gate, up], axis=-1, num_outputs=2)
        hidden = graph.op("Mul", graph.op("ms.QuickGelu", gate, alpha=1.0), up)  # with that factor, it is SiLU
        residual = graph.op("Add", residual, linear(hidden, layer.down))
    logits = linear(residual, network.output, network.output_norm)
    graph.op("Identity", logits, outputs=[graph.output("logits", np.float32)])
    return graph.serialised()


def _attention(graph: Builder, network: Network, layer: int, qkv: str, cache_type: DTypeLike) -> str:
    shape = "entries", network.kv_heads, "capacity", network.head_size
    caches = (2 * layer, 2 * layer + 1)  # its keys and its values
    past = [graph.input(f"past_{cache}", cache_type, *shape) for cache in caches]
    present = [graph.output(f"present_{cache}", cache_type) for cache in caches]
    batch = _gather_heads(graph, network, graph.op("Cast", qkv, to=type_of(cache_type)), "head_sources", [0, 0, -1])

    def attend(graph: Builder, outputs: list[str], folded: bool) -> None:
        lengths, optional = ("last_positions", "longest_total"), ["positions", "mask"] if folded else ["", ""]
        graph.op(
            "ms.GroupQueryAttention",
            *(batch, "", "", *past, *lengths, "cosines", "sines", *optional, "", "", "", "", "", "new_lengths"),
            outputs=outputs,
            num_heads=network.kv_heads if folded else network.heads,
            kv_num_heads=network.kv_heads,
            do_rotary=1,
            rotary_interleaved=int(network.interleaved),
        )

    def branch(folded: bool) -> GraphProto:
        inner = Builder()
        attend(inner, [inner.output(f"{name} if {folded}", cache_type) for name in outputs], folded)
        return inner.graph()

    outputs = [graph.fresh_name(), *present]
    if network.heads == network.kv_heads:
        attend(graph, outputs, folded=False)
    else:
        graph.op("If", "folded", outputs=outputs, then_branch=branch(True), else_branch=branch(False))
    return graph.op("Cast", _gather_heads(graph, network, outputs[0], "head_results", [0, -1]), to=type_of(np.float32))


def _gather_heads(graph: Builder, network: Network, x: str, indices: str, shape: list[int]) -> str:
    return graph.op("Reshape", graph.op("Gather", graph.op("Reshape", x, [-1, network.head_size]), indices), shape)
