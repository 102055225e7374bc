"""llama.cpp has the rules that split text before byte-level BPE built in; a GGUF file only names them."""

from collections.abc import Iterator
from typing import Any

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_DIGIT = r"\p{N}"
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = rf"{_WORDS}|\p{{N}}{{1,3}}|{_SIGNS}|{_SPACES}"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|{_DIGIT}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"

# The patterns applied in turn: llama.cpp's name for them.
_NAMES: dict[tuple[str, ...], str] = {
    (_GPT2,): "gpt-2",
    (_DIGIT, _GPT2): "smollm",  # also StarCoder's; under that name llama.cpp drops spaces when it decodes
    (f"{_WORDS}|{_DIGIT}|{_SIGNS}|{_SPACES}",): "qwen2",
    (_LLAMA3,): "dbrx",
    (rf"{_WORDS}|{_DIGIT}{{1}}| ?[^\s\p{{L}}\p{{N}}\r\n]+|{_SPACES}",): "seed-coder",
    (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", _DIGIT): "deepseek-coder",
}
# Under these names a word that is in the vocabulary skips the merges, as with `ignore_merges`.
_WHOLE_WORD_NAMES: dict[tuple[str, ...], str] = {(_LLAMA3,): "llama-bpe", (_TEKKEN,): "tekken"}


def name_for(tokenizer: dict[str, Any]) -> str | None:
    """None if llama.cpp would split text differently from this tokenizer.json."""
    if any(step["type"] != "NFC" for step in steps(tokenizer.get("normalizer"))):
        return None
    patterns = tuple(pattern for step in steps(tokenizer.get("pre_tokenizer")) for pattern in _patterns(step))
    return (_WHOLE_WORD_NAMES if tokenizer["model"].get("ignore_merges") else _NAMES).get(patterns)


def steps(stage: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """The steps of one stage of tokenizer.json, with its sequences flattened."""
    if stage and stage["type"] == "Sequence":
        for key in ("normalizers", "pretokenizers", "processors", "decoders"):
            for step in stage.get(key, ()):
                yield from steps(step)
    elif stage:
        yield stage


def _patterns(step: dict[str, Any]) -> list[str]:
    match step:
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return [_GPT2] if step.get("use_regex", True) else []
        case {"type": "Digits", "individual_digits": True}:
            return [_DIGIT]
        case {"type": "Split", "pattern": {"Regex": str(pattern)}} if _keeps_matches_apart(step):
            return [pattern.replace("\r", r"\r").replace("\n", r"\n")]
    return ["unknown"]


def _keeps_matches_apart(split: dict[str, Any]) -> bool:
    return (split.get("behavior"), split.get("invert", False)) in (("Isolated", False), ("Removed", True))
