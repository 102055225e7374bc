"""Counts a request's likely members as evidence. A model spreads its bets over names that the library lacks."""

import math
import re
from dataclasses import replace

from copilot_server.request import CompletionRequest, ScoredToken

# How much of the model's doubt goes if a token picks among the members, and if it goes on with those already picked.
_PICKING_SHARE, _FOLLOWING_SHARE = 0.3, 0.8
_MAX_NAME_CHARS = 200


class MemberEvidence:
    """Follows the name that one output starts with, for as long as it spells one of the members."""

    def __init__(self, request: CompletionRequest) -> None:
        self._word = re.split(r"[^\w$]", request.prefix[-_MAX_NAME_CHARS:])[-1]
        self._left = request.members
        self._has_picked = False

    def backed(self, token: ScoredToken) -> ScoredToken:
        """Returns the output's next token, with a higher chance if it goes on spelling a member."""
        if not (self._left and token.text):  # one that only retypes has no text
            return token
        self._word += token.text
        left = tuple(name for name in self._left if name.startswith(self._word))
        share = _FOLLOWING_SHARE if self._has_picked and left == self._left else _PICKING_SHARE
        self._left, self._has_picked = left, True
        return replace(token, logprob=math.log(share + (1 - share) * math.exp(token.logprob))) if left else token
