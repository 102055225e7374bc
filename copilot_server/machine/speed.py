"""Measures this processor in a fraction of a second, so that a model's size can be chosen before it is downloaded."""

import timeit
from functools import cache

_STREAMED, _SQUARE = (2**14, 2**12), (2**10, 2**10)  # the first has 256 MB, which is more than caches hold
_REPEATS = 6  # the quickest counts, since other programs only ever slow one down
_BYTE_SPEED_UP = 2  # of products of bytes over those of floats; it is more with VNNI
_OVERHEAD_TOKENS = 3  # attention and the small operators take about as long as the products of so many tokens


def passes_within(seconds: float, parameters: float, tokens: int, threads: int) -> bool:
    """Returns whether a pass over so many tokens should take at most that long, with a byte for each weight."""
    computing = (tokens + _OVERHEAD_TOKENS) * parameters / (_BYTE_SPEED_UP * products_a_second(threads))
    return computing < seconds and computing + parameters / bytes_a_second(threads) <= seconds


def products_a_second(threads: int) -> float:
    return _weights_a_second(_SQUARE, _SQUARE[0], threads) * _SQUARE[0]


def bytes_a_second(threads: int) -> float:
    return _weights_a_second(_STREAMED, 1, threads) * 4


@cache
def _weights_a_second(shape: tuple[int, int], inputs: int, threads: int) -> float:
    import numpy as np
    from threadpoolctl import threadpool_limits

    weights, x = np.ones(shape, np.float32), np.ones((shape[1], inputs), np.float32)
    with threadpool_limits(threads, "blas"):
        return weights.size / min(timeit.repeat(lambda: weights @ x, number=1, repeat=_REPEATS))
