"""Arithmetic on lists of token ids."""

from collections.abc import Sequence

_MAX_EDIT_TOKENS = 64


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Returns the length of the common start of two lists, tuples or strings.

    It halves, since slices compare at C speed.
    """
    low, high = 0, min(len(first), len(second))
    if first[:high] == second[:high]:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle)
    return low


def is_same_edit(old_length: int, common: int) -> bool:
    """Returns whether a prompt that shares `common` tokens with an older one is that one a few keys on, and can replace
    it.
    """
    return old_length - common <= min(_MAX_EDIT_TOKENS, common)
