import gzip
import io
import json
from contextlib import closing
from pathlib import Path

import pytest
import sentencepiece
from tokenizers import Tokenizer

from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from tests.models import tiny
from tests.support import needs

TEXTS = [*tiny.TEXTS, Path(json.decoder.__file__).read_text()]
NARROW = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "tie_word_embeddings": True}
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
SEED = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+"
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DIGITS = {"type": "Digits", "individual_digits": True}


def splits(*patterns):
    return [{"type": "Split", "pattern": {"Regex": p}, "behavior": "Isolated", "invert": False} for p in patterns]


def tokenizer_with(steps, **model):
    tokenizer = json.loads(tiny.trained_tokenizer())
    tokenizer["model"] |= model
    return tokenizer | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def convert(tmp_path, files, **settings):
    return tiny.resolve(tiny.make(tmp_path / "model", files=files, **NARROW, **settings), tmp_path).path


def vocabulary(path):
    return closing(needs.llama_cpp().Llama(str(path), vocab_only=True, verbose=False))


def ids(model, text, special=False):
    return model.tokenize(text.encode(), add_bos=False, special=special)


@pytest.mark.parametrize(
    ("name", "steps", "whole_words"),
    [
        ("gpt-2", [BYTES | {"use_regex": True}], False),
        ("smollm", [DIGITS, BYTES | {"use_regex": True}], False),
        ("llama-bpe", [*splits(LLAMA3), BYTES], True),
        ("dbrx", [*splits(LLAMA3), BYTES], False),
        ("seed-coder", [*splits(SEED), BYTES], False),
        ("tekken", [*splits(TEKKEN), BYTES], True),
        (
            "deepseek-coder",
            [*splits("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-\ud7ff]+"), DIGITS, BYTES],
            False,
        ),
    ],
)
@pytest.mark.usefixtures("llama_cpp")
def test_the_pre_tokenizer_follows_from_tokenizer_json(tmp_path, name, steps, whole_words):
    tokenizer = tokenizer_with(steps, ignore_merges=whole_words)
    path, original = convert(tmp_path, {"tokenizer.json": tokenizer}), Tokenizer.from_str(json.dumps(tokenizer))
    assert gguf_file.read_header(path).values["tokenizer.ggml.pre"] == name
    with vocabulary(path) as model:
        assert [ids(model, text) for text in TEXTS] == [original.encode(text).ids for text in TEXTS]


@pytest.mark.usefixtures("llama_cpp")
def test_qwen_with_its_padded_embedding(tmp_path):
    tokenizer = gzip.decompress(needs.shared("tokenizers/qwen2.5-tokenizer.json.gz").read_bytes())
    path = convert(tmp_path, {"tokenizer.json": tokenizer}, model_type="qwen2", vocab_size=151936, eos_token_id=151643)
    original = Tokenizer.from_buffer(tokenizer)
    with vocabulary(path) as model:
        assert [ids(model, text) for text in TEXTS] == [original.encode(text).ids for text in TEXTS]
        assert model.n_vocab() == 151936
        assert ids(model, "<|fim_prefix|>", special=True) == [151659]
        assert 151659 not in ids(model, "<|fim_prefix|>")
        assert model.tokenize(b"x", add_bos=True) == ids(model, "x")


@pytest.mark.parametrize("file", ["codellama-rebuilt.model", "codestral-v3.model"])
@pytest.mark.usefixtures("llama_cpp")
def test_sentencepiece(tmp_path, file):
    source = needs.shared(f"tokenizers/{file}")
    original = sentencepiece.SentencePieceProcessor(model_file=str(source))
    files = {"tokenizer.json": None, "tokenizer.model": source.read_bytes()}
    with vocabulary(convert(tmp_path, files, vocab_size=32800, bos_token_id=1, eos_token_id=2)) as model:
        assert [ids(model, text) for text in TEXTS] == original.encode(TEXTS)
        assert model.tokenize(b"", add_bos=True) == [1]
        count = original.vocab_size()
        assert [model._model.token_get_text(n) for n in range(count)] == original.id_to_piece(list(range(count)))


@pytest.mark.usefixtures("llama_cpp")
def test_sentencepiece_given_only_as_tokenizer_json(tmp_path):
    original = sentencepiece.SentencePieceProcessor(model_file=str(needs.shared("tokenizers/codellama-rebuilt.model")))
    table = {original.id_to_piece(n): n for n in range(original.vocab_size())}
    by_score = sorted(table, key=lambda piece: -original.get_score(table[piece]))
    merges = [[p[:cut], p[cut:]] for p in by_score for cut in range(1, len(p)) if p[:cut] in table and p[cut:] in table]
    tokenizer = {
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}]},
        "model": {"type": "BPE", "byte_fallback": True, "unk_token": "<unk>", "vocab": table, "merges": merges},
    }
    with vocabulary(convert(tmp_path, {"tokenizer.json": tokenizer}, vocab_size=32016)) as model:
        assert [ids(model, text) for text in TEXTS] == original.encode(TEXTS)


@pytest.mark.usefixtures("llama_cpp")
def test_tokens_added_beyond_the_embedding_are_left_out(tmp_path):
    with vocabulary(convert(tmp_path, {"added_tokens.json": {"<last>": 639, "<pad>": 640}})) as model:
        assert model.n_vocab() == 640
        assert ids(model, "<last>", special=True) == [639]


def test_a_unigram_model_is_refused(tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[-1].split("\n")), model_writer=model, vocab_size=200, minloglevel=2, num_threads=1
    )
    with pytest.raises(UserError, match="not of the BPE type"):
        convert(tmp_path, {"tokenizer.json": None, "tokenizer.model": model.getvalue()})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"tokenizer.json": tokenizer_with([*splits(r"\w+"), BYTES])}, "pre-tokenizer"),
        ({"tokenizer.json": tokenizer_with([BYTES | {"use_regex": True, "add_prefix_space": True}])}, "pre-tokenizer"),
        ({"tokenizer.json": {"model": {"type": "WordPiece"}}}, "neither"),
        ({"tokenizer.json": {}}, "damaged"),
        ({"tokenizer.json": None, "tokenizer.model": b"not a model"}, "damaged"),
        ({"tokenizer.json": None}, "no tokenizer.json or tokenizer.model"),
        ({"added_tokens.json": {"a": 639}}, "same text"),
    ],
)
def test_a_tokenizer_that_would_give_other_ids_is_refused(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        convert(tmp_path, files)
