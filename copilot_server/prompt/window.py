"""Cuts a text to a budget of tokens, at line ends where it has any."""

from collections.abc import Sequence

from copilot_server.vocabulary import Vocabulary

# Code runs at 3 to 5 characters a token. Looking no further keeps the cost independent of the file's size.
_CHARACTERS_PER_TOKEN = 8
_PADDING = "\0" * 2100  # CPython's search turns linear only while over 2,000 places are left to try


def last_lines(vocabulary: Vocabulary, text: str, budget: int) -> str:
    kept = text[max(0, len(text) - budget * _CHARACTERS_PER_TOKEN) :]
    tokens = vocabulary.encode(kept)
    if len(tokens) > budget:
        kept = kept[len(kept) - _characters(vocabulary, tokens[len(tokens) - budget :]) :]
    if len(kept) == len(text):
        return text
    partial_line = kept.find("\n", 0, len(kept) // 2) + 1
    return kept[partial_line:]


def first_lines(vocabulary: Vocabulary, text: str, budget: int) -> str:
    kept = text[: budget * _CHARACTERS_PER_TOKEN]
    tokens = vocabulary.encode(kept)
    if len(tokens) > budget:
        kept = kept[: _characters(vocabulary, tokens[:budget])]
    if len(kept) == len(text):
        return text
    return kept[: kept.rfind("\n", len(kept) // 2) + 1 or None]


def last_index(text: str, part: str) -> int:
    """Returns what `str.rfind` does, but in linear time even on text that repeats itself."""
    found = (text[::-1] + _PADDING).find(part[::-1])
    return max(len(text) - len(part) - found, -1) if found >= 0 else -1


def _characters(vocabulary: Vocabulary, tokens: Sequence[int]) -> int:
    return len(vocabulary.decode(tokens).decode(errors="ignore"))
