import pytest

from copilot_server.textfile import Decoded, read

CODE = "größe = '5 € – „groß“'\r\nprint(größe)\n"


@pytest.fixture
def read_back(tmp_path):
    def saved_as(data):
        (tmp_path / "file").write_bytes(data)
        return read(tmp_path / "file")

    return saved_as


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_read_with_or_without_a_mark(read_back, encoding):
    assert read_back(CODE.encode(encoding)) == Decoded(CODE)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# -*- coding: cp1251 -*-\nx = 'цена'", "cp1251"),
        ("#!/usr/bin/ruby\n# encoding: Shift_JIS\nx = '価格表'", "shift_jis"),
        ('<?xml version="1.0" encoding="GBK"?><a>价格</a>', "gbk"),
        ('@charset "koi8-r";\n/* цена */', "koi8-r"),
        ("# coding: latin-1\nx = '€ é'", "cp1252"),
        ("# coding: cp1251\nx = 'цена'", "utf-8"),
    ],
)
def test_a_declaration_counts_unless_the_file_is_utf8(read_back, text, encoding):
    assert read_back(text.encode(encoding)) == Decoded(text)


@pytest.mark.parametrize("name", ["", "utf-8", "utf-16", "unheard-of", "hex", "rot13", "unicode_escape", "undefined"])
def test_without_a_usable_declaration_windows_1252_is_a_guess(read_back, name):
    text = f"# coding: {name}\n{CODE}"
    assert read_back(text.encode("cp1252")) == Decoded(text, guessed=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_one_stray_byte_leaves_the_rest_of_utf8_alone(read_back, encoding):
    assert read_back(CODE.encode(encoding) + b"\xe9").text == CODE + "\ufffd"


@pytest.mark.parametrize("text", ["", "\0", "a\0", "x = '\0'\n", "a" + "\0" * 99])
def test_nul_characters_are_not_taken_for_utf16(read_back, text):
    assert read_back(text.encode()) == Decoded(text)
