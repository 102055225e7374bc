"""Reads a Hugging Face `tokenizer.json`."""

import gzip
import json
import math
from pathlib import Path

from tokenizers import Tokenizer

from copilot_server.errors import UserError
from copilot_server.vocabulary.sentencepiece import piece_bytes
from copilot_server.vocabulary.table import Vocabulary, is_marker

# Byte-level BPE spells printable bytes as themselves and the others, in order, from U+0100 up.
_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_TO_LATIN_1 = dict(enumerate(sorted(set(range(256)) - _PRINTABLE), start=0x100))


def byte_level_piece(spelling: str) -> bytes:
    return spelling.translate(_TO_LATIN_1).encode("latin-1", "replace")


def read(path: Path) -> Vocabulary:
    try:
        data = path.read_bytes()
        description = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
        # CodeLlama-34B lists FIM tokens for which its weights have no rows.
        rows = _embedding_rows(path.with_name("config.json"))
        added = {token["id"]: token for token in description.get("added_tokens") or () if token["id"] < rows}
        control = {token for token, entry in added.items() if entry["special"] or is_marker(entry["content"])}
        changes = {"added_tokens": list(added.values()), "truncation": None, "padding": None}
        tokenizer = Tokenizer.from_str(json.dumps(description | changes))
        tokenizer.encode_special_tokens = True  # as text, in the pieces that the model met in training
    except Exception as error:  # the library raises nothing more specific
        raise UserError(f"{path} is not a usable tokenizer.json: {error}") from error

    byte_level = "ByteLevel" in json.dumps([description.get("decoder"), description.get("pre_tokenizer")])
    spellings = {token: spelling for spelling, token in tokenizer.get_vocab().items()}

    def piece(token: int) -> bytes:
        spelling: str = spellings.get(token, "")
        if token in control:
            return b""
        if not byte_level:
            return piece_bytes(spelling)
        return spelling.encode() if token in added else byte_level_piece(spelling)

    def tokenize(text: str) -> list[int]:
        return list(tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids)

    pieces = [piece(token) for token in range(max(spellings) + 1)]
    bracketed = {token: spelling for token, spelling in spellings.items() if "<" in spelling or token in control}
    opening = tokenizer.encode("a").ids[0]
    return Vocabulary(pieces, bracketed, tokenize, bos=opening if opening in control else None)


def _embedding_rows(config: Path) -> float:
    try:
        return int(json.loads(config.read_bytes())["vocab_size"])
    except (OSError, ValueError, TypeError, KeyError):
        return math.inf
