"""Applies a GGUF's vocabulary as llama.cpp does, with the tokenizers and sentencepiece libraries."""

import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from copilot_server.errors import UserError
from copilot_server.vocabulary.gguf_parser import DAMAGE, Parser
from copilot_server.vocabulary.huggingface import byte_level_piece
from copilot_server.vocabulary.pre_tokenizers import Rules, needs_llama_cpp, rules_of
from copilot_server.vocabulary.sentencepiece import piece_bytes
from copilot_server.vocabulary.table import Vocabulary, is_marker

Tokenize = Callable[[str], list[int]]

# GGUF numbers the types of tokens as SentencePiece does.
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _BYTE = 1, 2, 3, 4, 6
# Many files leave these unmarked, and llama.cpp knows them by their spelling.
_KNOWN_CONTROL = re.compile(
    r"<\|(eot_id|eom_id|im_end|end|endoftext|end_of_text|fim_(prefix|suffix|middle|pad|repo)|repo_name|file_sep)\|>"
    r"|<fim[-_](prefix|suffix|middle|pad)>|<(fim-repo|reponame|end_of_turn|eos|PRE|SUF|MID|EOT|PAD|REPO)>"
    r"|▁<(PRE|SUF|MID)>|<｜(fim▁(begin|hole|end)|end▁of▁sentence)｜>|\[(EOT|EOS|PAD)\]"
)


def read(path: Path) -> Vocabulary:
    values: dict[str, Any] = {}
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            Parser(data, long_arrays=True).read_values(values)
        if not values.get("tokenizer.ggml.tokens"):
            raise UserError(f"{path} has no vocabulary, so it is not a language model")
        if not needs_llama_cpp(values):
            return _vocabulary(values)
    except (*DAMAGE, RuntimeError) as error:
        raise UserError(f"{path} is truncated or damaged; download it again") from error
    from copilot_server.vocabulary import llama_cpp

    return llama_cpp.read(path)


def _vocabulary(values: dict[str, Any]) -> Vocabulary:
    def value(name: str, default: Any = None) -> Any:
        return values.get(f"tokenizer.ggml.{name}", default)

    spellings = [spelling or f"[EMPTY_{token}]" for token, spelling in enumerate(value("tokens"))]
    rules = rules_of(values) if value("model") == "gpt2" else None
    kinds = value("token_type", [_NORMAL] * len(spellings))[: len(spellings)]
    for token, spelling in enumerate(spellings):
        # In Qwen's vocabulary, the usual end token is an HTML tag.
        ends = spelling == "</s>" and (not rules or token == value("eos_token_id"))
        if ends or _KNOWN_CONTROL.fullmatch(spelling):
            kinds[token] = _CONTROL
    if rules:
        tokenize = _byte_level(spellings, value("merges"), rules)
    else:
        scores = value("scores", [0.0] * len(spellings))
        tokenize = _sentencepiece(spellings, scores, kinds, value("add_space_prefix", True))
    pieces = [_piece(spelling, kind, bool(rules)) for spelling, kind in zip(spellings, kinds, strict=True)]
    user_defined = {spellings[token]: token for token, kind in enumerate(kinds) if kind == _USER_DEFINED}
    adds_bos = value("add_bos_token", not rules or rules.whole_words)
    return Vocabulary(
        pieces,
        {token: spellings[token] for token, piece in enumerate(pieces) if not piece or b"<" in piece or b"[" in piece},
        _around(user_defined, tokenize),
        bos=value("bos_token_id", 11 if rules else 1) if adds_bos else None,  # llama.cpp's defaults
        pre_tokenizer=value("pre", ""),
    )


def _piece(spelling: str, kind: int, byte_level: bool) -> bytes:
    if kind == _NORMAL and byte_level:
        return byte_level_piece(spelling)
    if kind in (_NORMAL, _BYTE):
        return piece_bytes(spelling)
    return spelling.encode() if kind == _USER_DEFINED and not is_marker(spelling) else b""


def _byte_level(spellings: Sequence[str], merges: Sequence[str], rules: Rules) -> Tokenize:
    ids = {spelling: token for token, spelling in enumerate(spellings)}
    # A byte that has no token is dropped, but still keeps its neighbours from merging.
    lacking = [sign for sign in pre_tokenizers.ByteLevel.alphabet() if sign not in ids]
    count = len(spellings)
    ids |= {sign: token for token, sign in enumerate(lacking, count)}
    halves = (merge.partition(" ") for merge in dict.fromkeys(merges))
    pairs = [(left, right) for left, _, right in halves if left in ids and right in ids and left + right in ids]
    tokenizer = Tokenizer(models.BPE(ids, pairs, ignore_merges=rules.whole_words))
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in rules.as_llama_cpp_has_them]
    to_signs = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_signs])
    return lambda text: [token for token in tokenizer.encode(text).ids if token < count]


def _sentencepiece(spellings: Sequence[str], scores: Sequence[float], kinds: Sequence[int], space: bool) -> Tokenize:
    from sentencepiece import SentencePieceProcessor
    from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

    model = ModelProto()
    model.trainer_spec.model_type = TrainerSpec.BPE
    model.trainer_spec.byte_fallback = True
    model.normalizer_spec.add_dummy_prefix = space
    model.normalizer_spec.remove_extra_whitespaces = False
    for spelling, score, kind in zip(spellings, scores, kinds, strict=False):
        # llama.cpp merges its way to any token, whatever its type.
        model.pieces.add(piece=spelling, score=score, type=_BYTE if kind == _BYTE else _NORMAL)
    model.pieces.add(piece="<required, and never used>", type=_UNKNOWN)
    processor = SentencePieceProcessor(model_proto=model.SerializeToString())
    return lambda text: list(processor.encode(text))


def _around(user_defined: dict[str, int], tokenize: Tokenize) -> Tokenize:
    """Returns a tokenizer that finds the user-defined tokens first, longest first, and tokenises the rest apart."""
    longest_first = sorted(user_defined, key=lambda spelling: -len(spelling.encode()))

    def tokens(text: str, spellings: list[str]) -> Iterator[int]:
        found = [spelling for spelling in spellings if spelling in text]
        if not found:
            yield from tokenize(text)
            return
        for index, part in enumerate(text.split(found[0])):
            if index:
                yield user_defined[found[0]]
            yield from tokens(part, found[1:])

    return lambda text: list(tokens(text.encode(errors="replace").decode(), longest_first))
