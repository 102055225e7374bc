"""Finds the name under which a GGUF file knows a tokenizer.json's rules for splitting text."""

from collections.abc import Iterator
from typing import Any

from copilot_server.vocabulary.pre_tokenizers import DIGIT, GPT2, NAMES, Rules


def name_for(tokenizer: dict[str, Any]) -> str | None:
    """Returns the rules' name, or None if llama.cpp would split text differently from this tokenizer.json."""
    if any(step["type"] != "NFC" for step in steps(tokenizer.get("normalizer"))):
        return None
    patterns = tuple(pattern for step in steps(tokenizer.get("pre_tokenizer")) for pattern in _patterns(step))
    names = NAMES.get(Rules(patterns, bool(tokenizer["model"].get("ignore_merges"))))
    return names[0] if names else None


def steps(stage: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """Returns the steps of one stage of tokenizer.json, with its sequences flattened."""
    if stage and stage["type"] == "Sequence":
        for key in ("normalizers", "pretokenizers", "processors", "decoders"):
            for step in stage.get(key, ()):
                yield from steps(step)
    elif stage:
        yield stage


def _patterns(step: dict[str, Any]) -> list[str]:
    match step:
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return [GPT2] if step.get("use_regex", True) else []
        case {"type": "Digits", "individual_digits": True}:
            return [DIGIT]
        case {"type": "Split", "pattern": {"Regex": str(pattern)}} if _keeps_matches_apart(step):
            return [pattern.replace("\r", r"\r").replace("\n", r"\n")]
    return ["unknown"]


def _keeps_matches_apart(split: dict[str, Any]) -> bool:
    return (split.get("behavior"), split.get("invert", False)) in (("Isolated", False), ("Removed", True))
