"""Runs the network's forward pass in plain numpy, which a prepared graph is held to."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from copilot_server.backends.onnx.network import Floats, Matrix, Network


def forward(network: Network, tokens: Sequence[int], multiply: Callable[[Floats, Matrix], Floats]) -> Floats:
    """Returns every token's logits. `multiply` is called once for each matrix, and leaves out its bias."""

    def linear(x: Floats, matrix: Matrix) -> Floats:
        product = multiply(x, matrix)
        return product if matrix.bias is None else product + matrix.bias

    def norm(x: Floats, gains: Floats) -> Floats:
        return np.asarray(x / np.sqrt(np.square(x).mean(-1, keepdims=True) + network.epsilon) * gains)

    x = network.embed(tokens)
    for layer in network.layers:
        x = x + linear(_attention(network, linear(norm(x, layer.attention_norm), layer.qkv)), layer.attention_output)
        gate, up = np.split(linear(norm(x, layer.feed_forward_norm), layer.gate_and_up), 2, axis=-1)
        x = x + linear(gate * (1 + np.tanh(gate / 2)) / 2 * up, layer.down)
    return linear(norm(x, network.output_norm), network.output)


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _attention(network: Network, qkv: Floats) -> Floats:
    count, size = len(qkv), network.head_size
    cosines, sines = network.rotary(count)

    def rotated(heads: Floats) -> Floats:
        first, second = (heads[..., ::2], heads[..., 1::2]) if network.interleaved else np.split(heads, 2, axis=-1)
        return np.concatenate([first * cosines - second * sines, second * cosines + first * sines], axis=-1)

    heads = qkv.reshape(count, -1, size).swapaxes(0, 1)
    queries, keys, values = np.split(heads, [network.heads, network.heads + network.kv_heads])
    queries = rotated(queries).reshape(network.kv_heads, -1, count, size)
    scores = queries @ rotated(keys)[:, None].swapaxes(-1, -2) / math.sqrt(size)
    scores += np.triu(np.full((count, count), -np.inf, np.float32), 1)
    attended = np.exp(log_softmax(scores)) @ values[:, None]
    return np.asarray(attended.reshape(-1, count, size).swapaxes(0, 1).reshape(count, -1))
