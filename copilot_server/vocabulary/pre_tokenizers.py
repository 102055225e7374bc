"""Lists the rules that split text before byte-level BPE.

A GGUF file only names them, as llama.cpp has them built in.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
DIGIT = r"\p{N}"
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = rf"{_WORDS}|\p{{N}}{{1,3}}|{_SIGNS}|{_SPACES}"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|{DIGIT}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
# Beyond ASCII, llama.cpp's regular expressions know no case, and find no space in a range of characters.
_APPROXIMATIONS = {
    _UPPER: r"[\p{L}\p{M}&&[^a-z]]",
    _LOWER: r"[\p{L}\p{M}&&[^A-Z]]",
    _CJK: rf"[{_CJK[:-1]}&&\S]+",
    "(?i:'s|": "'[sS]|(?i:",
}


class Rules(NamedTuple):
    patterns: tuple[str, ...]  # applied in turn
    whole_words: bool = False  # a word that is in the vocabulary skips the merges, as with `ignore_merges`

    @property
    def as_llama_cpp_has_them(self) -> list[str]:
        patterns = list(self.patterns)
        for exact, approximate in _APPROXIMATIONS.items():
            patterns = [pattern.replace(exact, approximate) for pattern in patterns]
        return patterns


# The converter writes the first of the names.
NAMES: dict[Rules, tuple[str, ...]] = {
    Rules((GPT2,)): ("gpt-2", "phi-2", "mellum", "olmo"),
    # Not StarCoder's name first: under it, llama.cpp drops spaces when it decodes.
    Rules((DIGIT, GPT2)): ("smollm", "starcoder", "refact", "codeshell"),
    Rules((f"{_WORDS}|{DIGIT}|{_SIGNS}|{_SPACES}",)): ("qwen2", "deepseek-r1-qwen", "stablelm2"),
    Rules((_LLAMA3,)): ("dbrx", "smaug-bpe"),
    Rules((rf"{_WORDS}|{DIGIT}{{1}}| ?[^\s\p{{L}}\p{{N}}\r\n]+|{_SPACES}",)): ("seed-coder",),
    Rules((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _CJK, DIGIT)): ("deepseek-coder",),
    Rules((_LLAMA3,), whole_words=True): ("llama-bpe", "llama3", "llama-v3", "falcon3"),
    Rules((_TEKKEN,), whole_words=True): ("tekken",),
    # For files from before the rules had names.
    Rules((r"[\p{P}\$\+<=>\^~\|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]")): ("default",),
}
_BY_NAME = {name: rules for rules, names in NAMES.items() for name in names}


def rules_of(values: Mapping[str, Any]) -> Rules | None:
    """Returns the rules that a GGUF header names, if they are known here."""
    return _BY_NAME.get(str(values.get("tokenizer.ggml.pre") or "default"))


def needs_llama_cpp(values: Mapping[str, Any]) -> bool:
    """Returns whether a GGUF header describes a tokenizer that only llama.cpp can apply."""
    if any(value for key, value in values.items() if key.startswith("tokenizer.ggml.normalizer")):
        return True
    kind = values.get("tokenizer.ggml.model")
    return not (kind == "llama" or (kind == "gpt2" and rules_of(values)))
