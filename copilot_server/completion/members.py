"""Counts a request's likely members as evidence. A model spreads its bets over names that the library lacks."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from copilot_server.request import CompletionRequest, ScoredToken

# How much of the model's doubt goes if a token picks among the members, and if it goes on with those already picked.
_PICKING_SHARE, _FOLLOWING_SHARE = 0.3, 0.8
_MAX_NAME_CHARS = 200


def backed_by_members(tokens: Sequence[ScoredToken], request: CompletionRequest) -> Sequence[ScoredToken]:
    """Returns an output's tokens, with a higher chance for those at its start that spell one of the members."""
    if not request.members:
        return tokens
    word, backed = re.split(r"[^\w$]", request.prefix[-_MAX_NAME_CHARS:])[-1], list(tokens)
    left: list[str] = []
    for index, token in enumerate(tokens):
        if token.text:  # one that only retypes has none
            word += token.text
            before, left = left, [name for name in request.members if name.startswith(word)]
            if not left:
                break
            share = _FOLLOWING_SHARE if left == before else _PICKING_SHARE
            backed[index] = replace(token, logprob=math.log(share + (1 - share) * math.exp(token.logprob)))
    return backed
