import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.errors import UserError
from copilot_server.selftest.random_model import write_random_model
from copilot_server.vocabulary import load_vocabulary
from tests.support.vocabularies import PAIRS, vocabulary

FILES = [file for _, file in PAIRS]


@pytest.mark.parametrize("file", FILES)
def test_every_control_spelling_stays_text(file):
    table = vocabulary(file)
    spellings = [spelling for spelling, token in table.ids.items() if token in table.control]
    assert len(spellings) >= 3
    for spelling in spellings:
        word = spelling.removeprefix("▁") if table.adds_space else spelling
        for text in (word, f" {word}", f"a = '{word}{word}' {word}\n"):
            tokens = table.encode(text)
            assert table.control.isdisjoint(tokens)
            assert table.decode(tokens).decode() == text


@pytest.mark.parametrize("file", FILES)
@settings(max_examples=40)
@given(st.lists(st.sampled_from([*" \t\n\r\0<>|_/[]aZ9é合😀", "  ", " <M", "PRE>", "<|", "fim_middle", "</s>"])))
def test_text_comes_back_exactly(file, parts):
    table, text = vocabulary(file), "".join(parts)
    assert table.decode(table.encode(text)).decode() == text


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("unit", [" ", "a", "=", "\n"])
def test_a_very_long_run_is_encoded(file, unit):
    table, text = vocabulary(file), unit * 40_000
    assert table.decode(table.encode(text)).decode() == text


@pytest.mark.parametrize("family", ["codellama", "qwen2.5-coder"])
def test_a_gguf_and_the_tokenizer_file_agree(family):
    first, second = (vocabulary(file) for name, file in PAIRS if name == family)
    assert first.first_difference(second) is None
    assert first.bos == second.bos


def test_added_tokens_that_the_weights_lack_are_left_out(tmp_path):
    assert "<fim_prefix>" in load_vocabulary(write_random_model(tmp_path)).ids
    (tmp_path / "config.json").write_text('{"vocab_size": 257}')
    table = load_vocabulary(tmp_path)
    assert (len(table.pieces), table.control, "<fim_prefix>" in table.ids) == (257, {256}, False)
    assert table.decode(table.encode("<fim_prefix>")) == b"<fim_prefix>"


def test_vocabularies_that_differ_are_told_apart():
    codellama = vocabulary("codellama-rebuilt.gguf")
    assert codellama.first_difference(vocabulary("ggml-vocab-llama-spm.gguf")) == 32000
    assert codellama.first_difference(vocabulary("ggml-vocab-starcoder.gguf")) < 10


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer.model", "model.gguf"])
def test_a_broken_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"GGUF\3\0\0\0" if name.endswith("gguf") else b"nonsense")
    with pytest.raises(UserError, match=name):
        load_vocabulary(tmp_path / name)
