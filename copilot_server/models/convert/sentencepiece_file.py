"""Reads tokenizer.model. The sentencepiece package shows piece types and settings only through protobuf."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# Field numbers of sentencepiece_model.proto
_PIECES, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _TYPE = 1, 2, 3
_MODEL_TYPE = _ADD_DUMMY_PREFIX = 3
_NORMAL, _BPE = 1, 2


@dataclass(frozen=True)
class SentencePieceModel:
    pieces: list[tuple[str, float, int]]  # text, score and type, which is numbered as in GGUF
    is_bpe: bool
    adds_space: bool


def parse(data: bytes) -> SentencePieceModel:
    pieces, settings = [], {}
    for number, value in _fields(data):
        fields = dict(_fields(value))
        if number == _PIECES:
            (score,) = struct.unpack("<f", fields.get(_SCORE, bytes(4)))
            pieces.append((fields[_TEXT].decode(), score, fields.get(_TYPE, _NORMAL)))
        else:
            settings[number] = fields
    return SentencePieceModel(
        pieces,
        is_bpe=settings[_TRAINER].get(_MODEL_TYPE) == _BPE,
        adds_space=bool(settings[_NORMALIZER].get(_ADD_DUMMY_PREFIX, True)),
    )


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        number, wire_type = divmod(key, 8)
        if wire_type == 0:
            value, at = _varint(data, at)
            yield number, value
        else:
            length, at = _varint(data, at) if wire_type == 2 else ({1: 8, 5: 4}[wire_type], at)
            yield number, data[at : at + length]
            at += length


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1
