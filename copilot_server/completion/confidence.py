"""Where the model stops being sure of what it writes."""

import math
from collections.abc import Sequence

from copilot_server.request import ScoredToken


def first_doubt(tokens: Sequence[ScoredToken], threshold: float) -> int | None:
    """The offset of the token at which the chance that its line is right so far falls under `threshold`.

    Each line starts afresh: a product over a whole block would fall under any threshold however good the block is.
    """
    if not threshold:
        return None
    floor, line = math.log(threshold), 0.0
    for token in tokens:
        line += token.logprob
        if line < floor:
            return token.offset
        if "\n" in token.text:
            line = 0.0
    return None


def sureness(tokens: Sequence[ScoredToken], length: int) -> float:
    """The mean log-probability of the tokens in the first `length` characters, for ranking choices."""
    logprobs = [token.logprob for token in tokens if token.offset < length]
    return sum(logprobs) / len(logprobs) if logprobs else -math.inf
