import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.textfile import decode

WESTERN = ["données", "größe", "€uro", "„alt“", "Übung", "*.csv", "secret/", "# ° § ©", '"josé" = "key"', "coding: gbk"]


def files(words):
    return st.builds(str.join, st.sampled_from(["\n", "\r\n"]), st.lists(st.sampled_from(words), min_size=1))


@settings(max_examples=300)
@given(files([*WESTERN, "价格", "цена", "😀"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_unicode_is_read(text, encoding):
    assert decode(text.encode(encoding)) == text


@settings(max_examples=300)
@given(files(WESTERN))
def test_windows_1252_is_read(text):
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_mark(encoding):
    text = "größe = '5 € – „groß“'\r\nprint(größe)\n"
    assert decode(text.encode(encoding)) == text


@given(files([*WESTERN, "价格", "цена"]), st.integers(0x80, 0xFF), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_a_stray_byte_affects_only_itself(text, stray, encoding):
    read = decode(text.encode(encoding) + bytes([stray]) + text.encode())
    assert (read[: len(text)], read[len(text) + 1 :]) == (text, text)


def test_a_lone_surrogate_in_utf16_affects_only_itself():
    read = decode("größe\n".encode("utf-16") + b"\x00\xd8" + "\nцена".encode("utf-16-le"))
    assert read.split("\n")[::2] == ["größe", "цена"]
