"""Reads a SentencePiece `tokenizer.model`."""

import re
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from copilot_server.errors import UserError
from copilot_server.vocabulary.table import Vocabulary

# The library does not say which pieces are user-defined, so these are known by their spelling.
_USER_DEFINED_MARKER = re.compile(r"<\|\w+\|>|<(start|end)_of_turn>|\[REFERENCE_DOC_\d+\]|\[(PREFIX|SUFFIX|MIDDLE)\]")
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


def piece_bytes(spelling: str) -> bytes:
    byte = _BYTE.fullmatch(spelling)
    return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()


def read(path: Path) -> Vocabulary:
    try:
        processor = SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError) as error:
        raise UserError(f"{path} is not a GGUF, a tokenizer.json or a SentencePiece model") from error

    def is_text(token: int, spelling: str) -> bool:
        flagged = processor.is_control(token) or processor.is_unknown(token) or processor.is_unused(token)
        return not (flagged or _USER_DEFINED_MARKER.fullmatch(spelling))

    def tokenize(text: str) -> list[int]:
        return list(processor.encode(text.encode(errors="replace").decode()))

    spellings = {token: processor.id_to_piece(token) for token in range(processor.get_piece_size())}
    pieces = [piece_bytes(spelling) if is_text(token, spelling) else b"" for token, spelling in spellings.items()]
    bracketed = {token: spelling for token, spelling in spellings.items() if "<" in spelling or not pieces[token]}
    return Vocabulary(pieces, bracketed, tokenize, bos=processor.bos_id() if processor.bos_id() >= 0 else None)
