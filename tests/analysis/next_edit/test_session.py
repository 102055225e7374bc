import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.analysis.next_edit import Document, NextEdit, spans_of
from tests.support.editing import Editor

LIBRARY = "def total(items):\n    return sum(items)\n"
USER = "from lib import total\n\nprint(total([1]))\n"
PIECES = st.lists(st.sampled_from(["a", "bc", "(", " ", "\n", "\r\n", "😀"]), max_size=10).map("".join)


def elsewhere(editor):
    return editor.session.elsewhere(editor.document, editor.sources)


def test_a_rename_outlasts_many_accepted_edits_in_many_files():
    editor = Editor({"lib.py": LIBRARY, **{f"u{n}.py": USER + "total([2])\n" * 30 for n in range(5)}})
    editor.change("total", "amount")
    remaining = []
    while found := elsewhere(editor):
        remaining.append((found.document.path, found.files, found.is_exact))
        editor.open(found.document.path)
        editor.accept_all()
    assert remaining == [(f"u{n}.py", 5 - n, True) for n in range(5)]
    assert not any("total" in text for text in editor.files.values())


def test_a_namesake_is_not_visited_and_a_dismissed_jump_leaves_the_edit():
    editor = Editor({"lib.py": LIBRARY, "other.py": "total = 1\n", "user.py": USER})
    editor.change("total", "amount")
    assert (elsewhere(editor).document.path, elsewhere(editor).files) == ("user.py", 1)
    editor.session.dismiss_jump(elsewhere(editor).edit)
    assert elsewhere(editor) is None
    editor.open("user.py")
    assert editor.offer().start == USER.index("total")


def test_a_file_that_needed_nothing_is_looked_at_again_after_another_cause():
    editor = Editor({"lib.py": LIBRARY + "LIMIT = 1\n", "user.py": "from lib import LIMIT\ntotal = LIMIT\n"})
    editor.change("total", "amount")
    assert elsewhere(editor) is None
    editor.change("LIMIT", "MAX_LIMIT")
    assert elsewhere(editor).document.path == "user.py"


def test_among_very_many_files_the_count_says_that_it_is_not_exact():
    editor = Editor({"lib.py": LIBRARY, **{f"u{n}.py": USER for n in range(20)}})
    editor.change("total", "amount")
    assert not elsewhere(editor).is_exact
    assert elsewhere(editor)[2:] == (20, True)


def test_all_certain_edits_at_once_keep_their_cause():
    editor = Editor({"lib.py": LIBRARY + "total([])\n\n" * 80, "user.py": USER})
    editor.change("total", "amount")
    text = editor.text
    for edit in reversed(editor.session.certain(editor.document, 0, editor.sources)):
        text = edit.applied(text)
    editor.become(text, is_accepted=True)
    assert "total" not in text and elsewhere(editor).document.path == "user.py"


def test_a_dismissed_guess_stays_dismissed_below_new_lines_until_it_is_recalled():
    editor = Editor({"a.py": "".join(f"send({name})\n" for name in "abcde")})
    editor.change("send(a)", "send(ctx, a)")
    editor.change("send(b)", "send(ctx, b)")
    editor.session.dismiss(editor.document, editor.offer())
    editor.replace(0, 0, "# one\n# two\n")
    assert editor.offer() is None
    assert editor.session.recall() and not editor.session.recall()
    assert "send(ctx, c)" in editor.offer().applied(editor.text)


def test_only_the_changes_that_were_saved_are_kept():
    editor = Editor({"lib.py": LIBRARY})
    editor.change("total", "amount")
    saved = editor.document
    editor.change("sum(items)", "unsaved")
    editor.change("amount(items)", "amount(items) ")
    editor.history.keep_standing(saved)
    assert [(change.after, change.below) for change in editor.history.changes()] == [
        ("def amount(items):\n", "    return sum(items)\n")
    ]


@pytest.mark.parametrize(
    ("old", "new", "spans"),
    [
        ("f(total, total)\n", "f(sum, sum)\n", [(2, 7, "sum"), (9, 14, "sum")]),
        ("f(a, b)\r\n", "f(a, b, a)\r\n", [(6, 6, ", a")]),
        ("a\nc\n", "a\nb\nc\n", [(2, 2, "b\n")]),
        ("a\nb\nc\nd\n", "a\nc\ne\n", [(2, 4, ""), (6, 7, "e")]),
    ],
)
def test_spans_are_words_or_whole_lines(old, new, spans):
    assert spans_of(Document("a.py", old), NextEdit(0, len(old), new)) == spans


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(PIECES, PIECES, PIECES, PIECES)
def test_spans_make_the_same_text_as_their_edit(above, old, new, below):
    text = above + old + below
    for span in reversed(spans_of(Document("a.py", text), NextEdit(len(above), len(above + old), new))):
        text = text[: span.start] + span.text + text[span.end :]
    assert text == above + new + below
