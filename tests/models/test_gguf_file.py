import gguf
import numpy as np
import pytest
from hypothesis import given, strategies

from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from copilot_server.models.description import ModelDescription
from tests.models import tiny
from tests.support import needs


def write_split(folder):
    """Three parts, of which the first holds no tensor."""
    writer = gguf.GGUFWriter(folder / "coder.gguf", "llama", split_max_tensors=1, small_first_shard=True)
    writer.add_context_length(99)
    writer.add_tokenizer_model("llama")
    writer.add_eot_token_id(7)
    for name in "ab":
        writer.add_tensor(name, np.ones((8, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(folder.glob("*.gguf"))


def test_description(tmp_path, gguf_bytes):
    path = tmp_path / "Mellum-4b.Q8_0.gguf"
    path.write_bytes(gguf_bytes)
    expected = ModelDescription("Mellum-4b.Q8_0", path, "gguf", "llamacpp", "llama", 256, frozenset({0}))
    assert tiny.resolve(path, tmp_path) == expected


def test_any_part_or_their_folder_names_a_split_model(tmp_path):
    parts = write_split(tmp_path)
    expected = ModelDescription("coder", parts[0], "gguf", "llamacpp", "llama", 99, frozenset({2, 7}))
    assert [tiny.resolve(name, tmp_path) for name in (*parts, tmp_path)] == [expected] * 4


def test_a_short_missing_or_renamed_part_is_named(tmp_path):
    first, _, last = write_split(tmp_path)
    last.write_bytes(last.read_bytes()[:-1])
    with pytest.raises(UserError, match=r"00003-of-00003\.gguf is truncated"):
        gguf_file.describe(first)
    last.unlink()
    with pytest.raises(UserError, match=r"00003-of-00003\.gguf is missing"):
        gguf_file.describe(first)
    with pytest.raises(UserError, match="one of 3 parts"):
        gguf_file.describe(first.rename(tmp_path / "renamed.gguf"))


def test_truncation_anywhere_is_found(tmp_path, gguf_bytes):
    path = tmp_path / "model.gguf"
    for length in (*range(40), *range(40, 20_000, 97), len(gguf_bytes) // 2, len(gguf_bytes) - 1):
        path.write_bytes(gguf_bytes[:length])
        with pytest.raises(UserError, match="truncated"):
            gguf_file.describe(path)


@given(at=strategies.integers(4, 1200), junk=strategies.binary(min_size=1, max_size=8))
def test_a_damaged_header_gives_no_traceback(tmp_path_factory, gguf_bytes, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.gguf"
    path.write_bytes(gguf_bytes[:at] + junk + gguf_bytes[at + len(junk) :])
    try:
        assert gguf_file.describe(path).context_limit > 0
    except UserError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!doctype html>", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"GGUF\x01" + bytes(40), "version 1"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        gguf_file.describe(tmp_path / "model.gguf")


def test_a_vocabulary_is_not_a_model():
    with pytest.raises(UserError, match="no weights"):
        gguf_file.describe(needs.shared("tokenizers/ggml-vocab-starcoder.gguf"))


def test_block_sizes_are_the_librarys():
    assert gguf_file.BLOCKS.items() <= gguf.GGML_QUANT_SIZES.items()


def test_quantisations_are_read_from_file_names():
    expected = {
        "Q8_0": "Q8_0/m-Q8_0-00001-of-00002.gguf",
        "Q4_K_M": "qwen2.5-coder-q4_k_m.gguf",
        "F16": "m-fp16.gguf",
        "BF16": "m-bf16.gguf",
        "IQ4_XS": "m.IQ4_XS.gguf",
        "Q4_K": "m_q4_k_final.gguf",
    }
    others = ["Q8_0/m-Q8_0-00002-of-00002.gguf", "mmproj-Q6_K.gguf", "README.md"]
    assert list(gguf_file.by_quantisation([*others, *expected.values()]).items()) == list(expected.items())
