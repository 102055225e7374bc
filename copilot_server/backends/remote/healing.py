"""The model's opinion of the tokens that a constraint allows, from servers that never send all their logits."""

import math

from copilot_server.backends.base import TokenIds
from copilot_server.backends.remote.server_api import RemoteRequest, Scores, ServerApi

# What the top of the distribution leaves out may be this much beside the allowed tokens in it. A renormalised
# log-probability is then too high by at most 0.22.
_NEGLIGIBLE = 0.25


async def score_allowed(server: ServerApi, ask: RemoteRequest, allowed: TokenIds) -> Scores:
    """Returns the scores of the allowed tokens, renormalised over them."""
    tokens = set(allowed.tolist())
    if len(tokens) == 1:
        return Scores(dict.fromkeys(tokens, 0.0))
    scores = await (
        server.among(ask, sorted(tokens)) if len(tokens) <= server.max_scored_tokens else _many(server, ask, tokens)
    )
    found = Scores({token: logprob for token, logprob in scores.logprobs.items() if token in tokens}).logprobs
    peak = max(found.values())
    total = peak + math.log(sum(math.exp(logprob - peak) for logprob in found.values()))
    return Scores({token: logprob - total for token, logprob in found.items()}, scores.cached)


async def _many(server: ServerApi, ask: RemoteRequest, tokens: set[int]) -> Scores:
    """Returns the scores where many tokens are allowed.

    After a space, a third of the vocabulary is allowed, and the likeliest tokens nearly always settle it.
    """
    top = await server.likeliest(ask)
    chances = {token: math.exp(logprob) for token, logprob in top.logprobs.items()}
    hits = tokens & chances.keys()
    if hits and 1 - sum(chances.values()) <= _NEGLIGIBLE * sum(chances[token] for token in hits):
        return top
    # Tokenizers number their commonest tokens first.
    return Scores((await server.among(ask, [*hits, *sorted(tokens - hits)])).logprobs, top.cached)
