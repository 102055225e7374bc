"""Writes a folder's tokenizer as GGUF keys."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import gguf
from gguf import TokenType
from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from copilot_server.errors import UserError
from copilot_server.models.convert import pre_tokenizers
from copilot_server.models.convert.pre_tokenizers import steps
from copilot_server.models.folder import ModelFolder
from copilot_server.models.gguf_file import END_TOKENS_KEY

_BYTE = re.compile("<0x[0-9A-F]{2}>")
# Qwen and DeepSeek leave their FIM tokens unmarked, and llama.cpp would then find them in a user's text.
_LOOKS_LIKE_CONTROL = re.compile(r"<[|｜].+[|｜]>")
_NEVER_MERGED = -1e9


class _Token(NamedTuple):
    text: str
    score: float
    kind: int


def write_vocabulary(writer: gguf.GGUFWriter, folder: ModelFolder, size: int) -> None:
    """Writes the tokenizer into a GGUF file.

    `size` is the number of embedding rows, which often exceeds the tokenizer's by some padding.
    """
    try:
        _write(writer, folder, size)
    except (LookupError, TypeError, ValueError, AttributeError, DecodeError) as error:
        raise UserError(
            f"cannot convert {folder.name}: its tokenizer files are damaged; download them again"
        ) from error


def _write(writer: gguf.GGUFWriter, folder: ModelFolder, size: int) -> None:
    tokenizer = folder.json("tokenizer.json")
    byte_level = any(step["type"] == "ByteLevel" for step in steps(tokenizer.get("pre_tokenizer")))
    if byte_level:
        tokens = _byte_level(writer, folder)
    elif "tokenizer.model" in folder.files:
        tokens = _sentencepiece(writer, folder)
    else:
        tokens = _sentencepiece_from_json(writer, folder)
    if max(tokens) >= size:
        raise _refusal(folder, f"its tokenizer has {max(tokens) + 1} tokens but its weights have {size}")
    for number, text, special in _added_tokens(folder):
        old = tokens.get(number, _Token(text, _NEVER_MERGED, TokenType.USER_DEFINED))
        tokens[number] = _Token(text, old.score, _added_kind(old, text, special, byte_level))
    table = [tokens.get(number) or _Token(f"[PAD{number}]", _NEVER_MERGED, TokenType.UNUSED) for number in range(size)]
    if len({token.text for token in table}) < size:  # llama.cpp would abort
        raise _refusal(folder, "its tokenizer gives two ids the same text")
    writer.add_token_list([token.text for token in table])
    writer.add_token_types([int(token.kind) for token in table])
    if not byte_level:
        if sum(token.kind == TokenType.BYTE for token in table) < 256:
            raise _refusal(folder, "its tokenizer has no byte tokens, which llama.cpp needs")
        writer.add_token_scores([token.score for token in table])
    _write_special_tokens(writer, folder, size, byte_level)


def _byte_level(writer: gguf.GGUFWriter, folder: ModelFolder) -> dict[int, _Token]:
    tokenizer = folder.json("tokenizer.json")
    name = pre_tokenizers.name_for(tokenizer) if "merges" in tokenizer["model"] else None
    if not name:
        raise _refusal(folder, "the pre-tokenizer or normalizer in tokenizer.json is not one that is known here")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(name)
    # llama.cpp requires the key, and skips an entry without a space.
    writer.add_token_merges([" ".join(pair) for pair in _merges(tokenizer)] or ["none"])
    return {number: _Token(text, 0, TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}


def _sentencepiece(writer: gguf.GGUFWriter, folder: ModelFolder) -> dict[int, _Token]:
    model = ModelProto.FromString((folder.path / "tokenizer.model").read_bytes())
    if model.trainer_spec.model_type != TrainerSpec.BPE:
        raise _refusal(folder, "its SentencePiece model is not of the BPE type")
    writer.add_tokenizer_model("llama")
    writer.add_add_space_prefix(model.normalizer_spec.add_dummy_prefix)
    # GGUF numbers the types as SentencePiece does.
    return {number: _Token(each.piece, each.score, each.type) for number, each in enumerate(model.pieces)}


def _sentencepiece_from_json(writer: gguf.GGUFWriter, folder: ModelFolder) -> dict[int, _Token]:
    """Rebuilds a SentencePiece vocabulary.

    SentencePiece makes the piece of highest score first, so the order of the merges gives the scores.
    """
    tokenizer = folder.json("tokenizer.json")
    model = tokenizer["model"]
    if not model.get("byte_fallback") or "merges" not in model:
        raise _refusal(folder, "its tokenizer is neither byte-level BPE nor SentencePiece BPE")
    writer.add_tokenizer_model("llama")
    preparation = [*steps(tokenizer.get("normalizer")), *steps(tokenizer.get("pre_tokenizer"))]
    writer.add_add_space_prefix(any(map(_prepends_space, preparation)))
    scores: dict[str, float] = {}
    for rank, pair in enumerate(_merges(tokenizer)):
        scores.setdefault("".join(pair), -float(rank))

    def kind(text: str) -> TokenType:
        if text == model.get("unk_token"):
            return TokenType.UNKNOWN
        return TokenType.BYTE if _BYTE.fullmatch(text) else TokenType.NORMAL

    return {
        number: _Token(text, scores.get(text, _NEVER_MERGED), kind(text)) for text, number in model["vocab"].items()
    }


def _prepends_space(step: dict[str, Any]) -> bool:
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never" and bool(step.get("add_prefix_space", True))
    return bool(step["type"] == "Prepend")


def _merges(tokenizer: dict[str, Any]) -> Iterator[list[str]]:
    return (merge.split(" ") if isinstance(merge, str) else merge for merge in tokenizer["model"]["merges"])


def _added_tokens(folder: ModelFolder) -> Iterator[tuple[int, str, bool]]:
    """Returns each added token's id and text, and whether it is special.

    Three files may list them; the most reliable comes last.
    """
    for text, number in folder.json("added_tokens.json").items():
        yield number, text, False
    for number, token in (folder.json("tokenizer_config.json").get("added_tokens_decoder") or {}).items():
        yield int(number), token["content"], token.get("special", False)
    for token in folder.json("tokenizer.json").get("added_tokens") or []:
        yield token["id"], token["content"], token.get("special", False)


def _added_kind(old: _Token, text: str, special: bool, byte_level: bool) -> int:
    if old.kind in (TokenType.UNKNOWN, TokenType.BYTE, TokenType.CONTROL):
        return old.kind
    if special or _LOOKS_LIKE_CONTROL.fullmatch(text):
        return TokenType.CONTROL
    # A user-defined token is printed as it is spelled, which would leave SentencePiece's sign for a space in it.
    return TokenType.USER_DEFINED if byte_level or "▁" not in text else TokenType.NORMAL


def _write_special_tokens(writer: gguf.GGUFWriter, folder: ModelFolder, size: int, byte_level: bool) -> None:
    begins, ends = ([token for token in folder.special_tokens(role) if token < size] for role in ("bos", "eos"))
    if ends:
        writer.add_eos_token_id(ends[0])
        writer.add_array(END_TOKENS_KEY, ends)
    # Left unsaid, llama.cpp takes an arbitrary token of a byte-level vocabulary for the beginning.
    if first := begins or (ends if byte_level else []):
        writer.add_bos_token_id(first[0])
    writer.add_add_bos_token(_adds_bos(folder, byte_level))
    writer.add_add_eos_token(False)


def _adds_bos(folder: ModelFolder, byte_level: bool) -> bool:
    tokenizer = folder.json("tokenizer.json")
    templates = [step["single"] for step in steps(tokenizer.get("post_processor")) if "single" in step]
    if any("SpecialToken" in template[0] for template in templates):
        return True
    return bool(folder.json("tokenizer_config.json").get("add_bos_token", not byte_level))


def _refusal(folder: ModelFolder, cause: str) -> UserError:
    return UserError(f"cannot convert {folder.name}: {cause}; use a GGUF copy of the model")
