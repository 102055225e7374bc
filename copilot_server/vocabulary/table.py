"""Gives one view of a tokenizer, whichever library reads it."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, zip_longest

# Nothing merges with this character. The makers of CodeLlama and Codestral use it the same way.
_GUARD = "☺"
# Some of llama.cpp's pre-tokenizers recurse once a character and overflow the stack on a long enough run.
_MAX_RUN = 512
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{_MAX_RUN},}}|(?<!\s)\s{{{_MAX_RUN},}}")

# CodeLlama's sentinels are ordinary pieces, so no tokenizer marks them as special.
_UNMARKED_CONTROL = re.compile(r"▁<(PRE|SUF|MID|EOT)>(<EOT>)*")
# The steps by which they are merged; a model has seen these little.
_UNMARKED_STEPS = ("▁<SU", "▁<SUF", "▁<PRE", "▁<M", "▁<MID", "▁<E", "▁<EOT")
_MARKER = re.compile(r"<.+>|\[.+\]")
# Gemma adds these as tokens, and was trained to read and write them as text.
_HTML_TAG = re.compile(r"</?(table|caption|t[rhd]|thead|tbody|tfoot|h[1-6]|blockquote|strong|em|[bius]|su[bp]|code)>")


def is_marker(spelling: str) -> bool:
    """Returns whether an added token that is not flagged as special is a control token all the same, as Qwen's are."""
    return bool(_MARKER.fullmatch(spelling)) and not _HTML_TAG.fullmatch(spelling)


class Vocabulary:
    """Holds a model's tokens.

    `pieces[id]` is a token's bytes, empty for a control token. `ids` finds bracketed tokens by spelling.
    """

    def __init__(
        self,
        pieces: Sequence[bytes],
        spellings: Mapping[int, str],
        tokenize: Callable[[str], list[int]],
        *,
        bos: int | None,
        pre_tokenizer: str = "",
    ) -> None:
        """Indexes the tokens.

        `spellings` must cover the control tokens and all with a `<`. `bos` is what opens a plain prompt.
        """
        self.ids = {spelling: token for token, spelling in spellings.items()}
        self.pieces = list(pieces)
        for spelling, token in self.ids.items():
            if _UNMARKED_CONTROL.fullmatch(spelling):
                self.pieces[token] = b""
        self.control = frozenset(token for token, piece in enumerate(self.pieces) if not piece)
        self.bos = bos
        self.pre_tokenizer = pre_tokenizer

        steps = {self.ids[step] for step in _UNMARKED_STEPS if step in self.ids} if "▁<PRE>" in self.ids else set()
        self._avoided = {token: spellings[token] for token in self.control | steps if token in spellings}
        self._tokenize = tokenize
        self.adds_space = self.decode(tokenize("a")).startswith(b" ")
        self._guard = _GUARD if self.adds_space else ""
        self._guard_length = len(tokenize(self._guard)) if self._guard else 0

    def encode(self, text: str) -> list[int]:
        """Returns the tokens of exactly this text: no BOS, no implicit leading space, and never a control token."""
        runs = (run.span() for run in _LONG_RUN.finditer(text))
        cuts = [0, *(at for start, end in runs for at in range(start + _MAX_RUN, end + 1, _MAX_RUN)), len(text)]
        return [token for start, end in pairwise(cuts) for token in self._encode_safely(text[start:end])]

    def decode(self, tokens: Sequence[int]) -> bytes:
        return b"".join(map(self.piece, tokens))

    def spell(self, tokens: Sequence[int]) -> str:
        """Returns the text for people to read, with control tokens by their spelling."""
        pieces = (self.piece(token) or self._avoided.get(token, "").encode() for token in tokens)
        return b"".join(pieces).decode(errors="replace")

    def piece(self, token: int) -> bytes:
        # A model's output layer may be padded beyond its tokenizer.
        return self.pieces[token] if token < len(self.pieces) else b""

    def _encode_safely(self, text: str) -> list[int]:
        if not text:
            return []
        tokens = self._tokenize(self._guard + text)[self._guard_length :]
        found = self._avoided.keys() & tokens
        if not found:
            return tokens
        # Cut each such spelling after its first character, so that no part can be matched as that token again.
        spellings = (self._avoided[token].removeprefix("▁") for token in found)
        parts = re.split("|".join(f"(?<={re.escape(s[0])})(?={re.escape(s[1:])})" for s in spellings if s[1:]), text)
        parts = [part for part in parts if part]
        if len(parts) == 1:  # the unknown token, for a character that the vocabulary lacks
            return [token for token in tokens if token not in found]
        return [token for part in parts for token in self._encode_safely(part)]

    def first_difference(self, other: "Vocabulary") -> int | None:
        """Returns the first id that means something else in `other`, ignoring padding at the end of either."""
        for token, (mine, theirs) in enumerate(zip_longest(self.pieces, other.pieces, fillvalue=b"")):
            if mine != theirs:
                return token
        sentinels = (token for spelling, token in self.ids.items() if other.ids.get(spelling, token) != token)
        return min(sentinels, default=None)
