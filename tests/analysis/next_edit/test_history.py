import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.analysis.next_edit import (
    Change,
    Document,
    EditHistory,
    NextEdit,
    changes_between,
    located,
    text_before,
)
from copilot_server.analysis.next_edit.history import MAX_CHANGES
from tests.support.editing import Editor

TEXT = "def f(total):\n    g(total)\n    h(total)\n    return total\n"
PIECES = st.lists(st.sampled_from(["a", "b", "f(", ")", " ", "\n", "\r\n", "😀", '"', " = "]), max_size=12).map("".join)


def summary(editor):
    return [(change.row, change.before, change.after) for change in editor.history.changes()]


def test_keys_on_one_line_are_one_change():
    editor = Editor({"a.py": TEXT})
    editor.type_over(6, 11, "amount")
    assert editor.history.changes() == [Change("a.py", 0, "def f(total):\n", "def f(amount):\n", "", TEXT[14:])]


def test_typed_lines_are_one_change_and_move_the_ones_below():
    editor = Editor({"a.py": TEXT})
    editor.change("return", "yield")
    editor.type_over(13, 13, "\n    a = 1\n    b = 2")
    assert summary(editor) == [(5, "    return total\n", "    yield total\n"), (1, "", "    a = 1\n    b = 2\n")]


def test_a_line_that_is_deleted_and_typed_again_is_one_change():
    editor = Editor({"a.py": TEXT})
    editor.change("def f(total):\n", "")
    editor.replace(0, 0, "\n")
    editor.type_over(0, 0, "def f(n):")
    assert summary(editor) == [(0, "def f(total):\n", "def f(n):\n")]


def test_several_cursors_make_one_change_each():
    editor = Editor({"a.py": "f(a)\nx\nf(b)\n"})
    for word in ("", "g", "go"):
        editor.become(f"{word}(a)\nx\n{word}(b)\n")
    assert summary(editor) == [(0, "f(a)\n", "go(a)\n"), (2, "f(b)\n", "go(b)\n")]


def test_undo_takes_changes_out_and_redo_brings_them_back():
    editor = Editor({"a.py": TEXT})
    editor.change("total", "n")
    renamed = editor.text
    editor.accept()
    editor.become(renamed)
    assert len(summary(editor)) == 1
    assert editor.offer().start == editor.text.index("h(total") + 2  # not the one that was undone
    editor.become(TEXT)
    assert summary(editor) == [] and editor.offer() is None
    editor.become(renamed)
    editor.accept_all()
    assert editor.text == TEXT.replace("total", "n")


def test_a_dismissed_edit_stays_dismissed_when_its_line_moves_and_two_end_the_rename():
    editor = Editor({"a.py": TEXT})
    editor.change("total", "n")
    editor.history.dismiss(editor.document, editor.offer())
    editor.replace(0, 0, "import os\n")
    assert editor.offer().start == editor.text.index("h(total") + 2
    editor.history.dismiss(editor.document, editor.offer())
    assert editor.offer() is None


@pytest.mark.parametrize(
    ("old", "new"), [("g(total)", "g(total, 1)"), ("    h(total)\n", ""), ("    g(", "    a\n    g(")]
)
def test_an_edit_that_takes_a_change_back_is_not_allowed(old, new):
    editor = Editor({"a.py": TEXT})
    editor.change(old, new)
    start = TEXT.index(old)
    assert not editor.history.allows(editor.document, NextEdit(start, start + len(new), old))
    assert editor.history.allows(editor.document, NextEdit(0, 3, "async def"))


def test_it_is_bounded_and_forgets_a_file():
    history = EditHistory()
    for n in range(MAX_CHANGES + 10):
        history.record(f"{n}.py", "a\n", "b\n")
    history.record("large.py", "", "a\n" * 10_000)
    history.forget("20.py")
    assert [change.path for change in history.changes()] == [f"{n}.py" for n in range(10, MAX_CHANGES + 10) if n != 20]


def test_a_reformatted_file_is_forgotten():
    history, text = EditHistory(), "".join(f"a={n}\n# {n}\n" for n in range(100))
    history.record("a.py", "x\n" + text, text)
    history.record("a.py", text, text.replace("=", " = "))
    assert history.changes() == []


def test_a_change_is_found_where_it_stands():
    change = Change("a.py", 0, "b\n", "    h(total)\n")
    assert located(change, Document("a.py", TEXT)).row == 2


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(PIECES, PIECES)
def test_changes_lead_back_to_the_old_text(old, new):
    text = new
    for change in reversed(changes_between("a.py", old, new)):
        text = text_before(change, Document("a.py", text))
    assert text == old


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["a.py", "a.jsx", "a.swift"]), st.lists(st.tuples(st.integers(0, 70), st.integers(0, 6), PIECES))
)
def test_whatever_is_typed_the_latest_change_is_in_the_text_and_offers_lie_inside_it(path, keys):
    editor = Editor({path: TEXT})
    for start, length, typed in keys:
        before = editor.history.changes()
        editor.replace(min(start, len(editor.text)), start + length, typed)
        changes = editor.history.changes()
        if len(changes) > len(before):
            assert editor.document.lines(changes[-1].row, changes[-1].end_row) == changes[-1].after
        if edit := editor.offer():
            assert 0 <= edit.start <= edit.end <= len(editor.text) and edit.applied(editor.text) != editor.text


@pytest.mark.parametrize(("step", "is_typing"), [("items", True), ("items(a, b)\nf()", False)])
def test_a_word_that_the_editor_completes_is_typing_too(step, is_typing):
    editor = Editor({"a.py": "x = \n"})
    editor.type_over(4, 4, "it")
    editor.replace(4, 6, step)
    assert editor.history.changes()[-1].is_typed_at(editor.cursor) == is_typing
