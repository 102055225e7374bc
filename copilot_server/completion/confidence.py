"""Where the model stops being sure of what it writes."""

import math
from collections.abc import Sequence

from copilot_server.request import ScoredToken

# The tokens just before a doubt have usually gone astray too, and part of a line saves few keys.
_LIKELIER_THAN_NOT = 0.5


def sure_length(tokens: Sequence[ScoredToken], threshold: float) -> int | None:
    """How many characters to keep once a line's chance of being right falls under `threshold`; None if none does.

    The lines above it are kept, and as much of it as is likelier right than wrong. Later tokens never change a
    length, so decoding can stop at the first one, and a line that has been streamed is never taken back.
    Each line starts afresh: a product over a whole block would fall under any threshold however good the block is.
    """
    chance, length = 1.0, 0
    for token in tokens:
        chance *= math.exp(token.logprob)
        if chance < threshold:
            return length
        if "\n" in token.text:
            chance = 1.0
        if chance >= _LIKELIER_THAN_NOT:
            length = token.offset + len(token.text)
    return None


def sureness(tokens: Sequence[ScoredToken], length: int) -> float:
    """The mean log-probability of the tokens in the first `length` characters, for ranking choices."""
    logprobs = [token.logprob for token in tokens if token.offset < length]
    return sum(logprobs) / len(logprobs) if logprobs else -math.inf
