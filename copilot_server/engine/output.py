"""One choice's tokens as text: healed bytes dropped, characters whole, stop strings honoured."""

import codecs
from collections.abc import Callable, Sequence

from copilot_server.backends.base import Token
from copilot_server.request import Choice, Finish, ScoredToken


class Output:
    def __init__(
        self, index: int, piece: Callable[[int], bytes], *, limit: int, stop: Sequence[str] = (), healed: int = 0
    ) -> None:
        """The first `healed` bytes are text that the user typed. Tokens wholly within them count for nothing."""
        self.index = index
        self.text = ""
        self.tokens: list[ScoredToken] = []
        self.finish: Finish | None = None
        self.count = 0
        self._limit = limit
        self._piece = piece
        self._stop = stop
        self._to_skip = healed
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._sent_text = self._sent_tokens = 0

    def add(self, token: Token) -> None:
        """Take the next token. A stop string ends the choice and is cut off."""
        skip = self._to_skip
        piece = self._piece(token.id)
        self._to_skip = max(0, skip - len(piece))
        if skip and len(piece) <= skip:
            return
        self.count += 1
        start = len(self.text)
        self.text += self._decoder.decode(piece[skip:])
        alternatives = tuple((self._shown(other, skip), logprob) for other, logprob in token.alternatives)
        self.tokens.append(ScoredToken(self.text[start:], start, token.logprob, alternatives))

        found = (self.text.find(stop, max(0, start - len(stop) + 1)) for stop in self._stop)
        cut = min((position for position in found if position >= 0), default=None)
        if cut is not None:
            self.text = self.text[:cut]
            self.tokens = [scored for scored in self.tokens if scored.offset < cut]
            self.finish = "stop"
        elif self.count >= self._limit:
            self.finish = "length"

    def take(self) -> Choice | None:
        """What has become final since the last call. Text that may yet turn into a stop string is held back."""
        end = len(self.text) if self.finish else len(self.text) - self._held()
        if end == self._sent_text and not self.finish:
            return None
        tokens = tuple(scored for scored in self.tokens[self._sent_tokens :] if self.finish or scored.offset < end)
        part = Choice(self.index, self.text[self._sent_text : end], self.finish, tokens)
        self._sent_text = end
        self._sent_tokens += len(tokens)
        return part

    def _held(self) -> int:
        starts = (stop[:length] for stop in self._stop for length in range(1, len(stop)))
        return max((len(start) for start in starts if self.text.endswith(start)), default=0)

    def _shown(self, token: int, skip: int) -> str:
        return self._piece(token)[skip:].decode(errors="backslashreplace")
