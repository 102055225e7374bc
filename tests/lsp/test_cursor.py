import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lsprotocol.types import Position, Range, TextEdit

from copilot_lsp.cursor import PREFIX_CHARACTERS, SUFFIX_CHARACTERS, Cursor
from copilot_lsp.items import menu_item
from tests.lsp.editor import CURSOR, applied, edits

AWKWARD = st.sampled_from(["\n", "\r\n", "\r", "\f", "\v", "\x85", "\u2028", "\u2029", "\ufeff", "😀", "é", "語", "\t"])
TEXT = st.lists(AWKWARD | st.characters(exclude_characters=CURSOR, codec="utf-8"), max_size=25).map("".join)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("inline", [True, False], ids=["inline", "menu"])
def test_applying_the_edit_gives_prefix_suggestion_suffix(shared_editor, scripted, inline, encoding):
    editor = shared_editor(inline, encoding)
    assert editor.capabilities["positionEncoding"] == encoding
    editor.configure({"replaceClosers": True})

    @settings(max_examples=60)
    @given(TEXT, TEXT.filter(bool), TEXT, st.integers(0, 3))
    @example("a\fb\u2028c\r\n😀é", "x\r\ny", "😀\r\n", 1)
    @example("", "x", "", 0)
    @example("", "x", "x", 1)
    def check(prefix, suggestion, suffix, replaces):
        if prefix.endswith("\r"):
            suffix = suffix.lstrip("\n")  # no position lies inside a CRLF
        replaces = min(replaces, len(re.split("[\r\n]", suffix)[0]))
        scripted.choices = lambda body: [{"text": suggestion, "replaces": replaces * body["replace"]}]
        offered = edits(editor.ask(prefix + CURSOR + suffix))
        assert (scripted.bodies[-1]["prompt"], scripted.bodies[-1]["suffix"]) == (prefix, suffix)
        if suggestion == suffix[:replaces]:  # it would change nothing
            assert not offered
            return
        [edit] = offered
        expected = suggestion.replace("\r\n", "\n") if inline else suggestion
        assert (
            applied(prefix + suffix, edit["range"], edit["newText"], encoding) == prefix + expected + suffix[replaces:]
        )

    check()


@pytest.mark.parametrize(
    ("text", "line", "character", "encoding", "prefix"),
    [
        ("abc\r\nd", 0, 99, "utf-16", "abc"),
        ("é😀\nd", 0, 99, "utf-8", "é😀"),
        ("é😀\n", 1, 0, "utf-8", "é😀\n"),
        ("a\nb", 7, 0, "utf-16", "a\nb"),
        ("a\rb", 7, 0, "utf-16", "a\rb"),
        ("a😀b", 0, 2, "utf-16", "a"),
        ("a😀b", 0, 3, "utf-8", "a"),
        ("\ud800ab", 0, 2, "utf-16", "\ud800a"),
    ],
)
def test_odd_positions_go_to_the_nearest_place_before(text, line, character, encoding, prefix):
    assert Cursor.at(text, Position(line, character), encoding) == Cursor(prefix, text[len(prefix) :])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_menu_label_is_one_line(end):
    item = menu_item(TextEdit(Range(Position(0, 1), Position(0, 1)), f"b{end}c"), None, Cursor("a", ""), "c")
    assert item.label == "ab …"


def test_a_long_file_is_cut_between_lines():
    lines = "".join(f"line {number}\r\n" for number in range(20_000))
    before, after = Cursor(lines + "x", "y\r\n" + lines).nearby()
    assert re.fullmatch(r"(line \d+\r\n)+x", before) and PREFIX_CHARACTERS - 20 < len(before) <= PREFIX_CHARACTERS
    assert re.fullmatch(r"y\r\n(line \d+\r\n)+", after) and SUFFIX_CHARACTERS - 20 < len(after) <= SUFFIX_CHARACTERS


def test_a_very_long_line_is_cut_anywhere():
    before, after = Cursor("a" * 99_000 + "\nb", "c\n" + "d" * 99_000).nearby()
    assert (len(before), len(after)) == (PREFIX_CHARACTERS, SUFFIX_CHARACTERS)


def test_every_line_of_a_long_text_is_found():
    lines = [f"{'x' * (n % 7 * 3000 + n % 2)}\n" for n in range(40)]
    text = "".join(lines)
    for line in range(len(lines) + 2):
        assert Cursor.at(text, Position(line, 0), "utf-16").prefix == "".join(lines[:line])
