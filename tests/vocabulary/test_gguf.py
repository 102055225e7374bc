"""A GGUF's vocabulary, applied without llama.cpp, against llama.cpp itself."""

import gzip
import random
import subprocess
import sys
from pathlib import Path

import gguf
import pytest

from copilot_server.vocabulary import load_vocabulary, pre_tokenizers
from tests.models.tiny import TEXTS
from tests.support.needs import shared
from tests.support.vocabularies import PAIRS

PARTS = [
    *" \t\n\r\0\x04\x0b\x1c\x7f\x85\xa0\u2003\u2028\u200d\ufeff\ud800<>|_/[]'\"$+=^~`.,;:-aZsé\u0301É9٣²½合あ한😀▁",
    *(
        "  ",
        "    ",
        "\n\n",
        "\r\n",
        "'s",
        "'LL",
        "'ſ",
        "12345",
        "camelCase",
        " def",
        "</s>",
        "<s>",
        " <M",
        " <PRE>",
        "<|",
    ),
]


def odd_texts(table):
    draw = random.Random(0)
    parts = PARTS + draw.sample(sorted(table.ids), 2) + [table.spell([token]) for token in sorted(table.control)[:30]]
    parts += [table.spell([token]) for token in range(len(table.pieces))[-30:]]
    return ["".join(draw.choices(parts, k=draw.randrange(1, 20))) for _ in range(400)]


def assert_same_as_llama_cpp(path):
    from copilot_server.vocabulary import llama_cpp

    ours, theirs = load_vocabulary(path), llama_cpp.read(path)
    assert ours.pieces == theirs.pieces
    assert (ours.bos, ours.pre_tokenizer, ours.adds_space) == (theirs.bos, theirs.pre_tokenizer, theirs.adds_space)
    assert ours.ids == theirs.ids
    for text in (*TEXTS, Path(random.__file__).read_text()[:8000], *odd_texts(theirs)):
        assert ours.encode(text) == theirs.encode(text), ascii(text)


@pytest.mark.parametrize("file", [file for _, file in PAIRS if ".gguf" in file])
@pytest.mark.usefixtures("llama_cpp")
def test_real_vocabularies(file, tmp_path):
    path = shared(f"tokenizers/{file}")
    if path.suffix == ".gz":
        (tmp_path / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        path = tmp_path / path.stem
    assert_same_as_llama_cpp(path)


@pytest.mark.usefixtures("llama_cpp")
def test_the_stand_ins_vocabulary(standin):
    assert_same_as_llama_cpp(standin.gguf)


def write_vocabulary(path, pre):
    """Every pair of the odd texts' bytes merges, so that any boundary between words shows in the tokens."""
    from tokenizers.pre_tokenizers import ByteLevel

    data = "".join(PARTS).encode(errors="replace").decode()
    signs = sorted(set(ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(data)[0][0]))
    pairs = [(left, right) for left in signs for right in signs]
    random.Random(0).shuffle(pairs)
    tokens = [*sorted(ByteLevel.alphabet()), *map("".join, pairs), "Ġdef"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([*tokens, "<tool>", "<|fim_prefix|>", "   ", "a b"])
    writer.add_token_types([1] * len(tokens) + [4] * 4)
    writer.add_token_merges([" ".join(pair) for pair in pairs])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("pre", [name for names in pre_tokenizers.NAMES.values() for name in names])
@pytest.mark.usefixtures("llama_cpp")
def test_every_known_pre_tokenizer(pre, tmp_path):
    assert_same_as_llama_cpp(write_vocabulary(tmp_path / "vocabulary.gguf", pre))


@pytest.mark.parametrize(("pre", "imported"), [("qwen2", False), ("falcon", True)])
@pytest.mark.usefixtures("llama_cpp")
def test_llama_cpp_is_loaded_only_for_rules_that_are_not_known(pre, imported, tmp_path):
    path = write_vocabulary(tmp_path / "vocabulary.gguf", pre)
    code = (
        "import pathlib, sys; from copilot_server.vocabulary import load_vocabulary;"
        "table = load_vocabulary(pathlib.Path(sys.argv[1]));"
        "print(table.decode(table.encode('x=1')).decode(), 'llama_cpp' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == ["x=1", str(imported)]
