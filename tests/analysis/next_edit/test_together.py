"""All rules at once, in places where an edit could change what a program does."""

import random
from pathlib import Path

import pytest

from tests.support.editing import MARK, Editor, cases, check, files_of

FILES = "together.txt", "behaviour.txt", "new_text.txt", "removals.txt", "extractions.txt"
CASES = [each for name in FILES for each in cases(Path(__file__).with_name(name))]


@pytest.mark.parametrize(("path", "marked"), CASES)
def test_accepting_all_offers_makes_the_marked_edits_and_no_others(path, marked):
    check(files_of(path, marked))
    check({name: text.replace("\n", "\r\n") for name, text in files_of(path, marked).items()}, by_key=True)


def test_offers_in_mangled_code_lie_in_the_text_and_come_to_an_end():
    draw, offered = random.Random(0), 0
    for case in CASES:
        path, marked = case.values
        marked = files_of(path, marked)[path]
        editor = Editor({path: MARK.sub(lambda m: m[1] or m[3] or "", marked)})
        editor.become(MARK.sub(lambda m: m[2] or m[3] or "", marked))
        at = draw.randrange(len(editor.text))
        editor.replace(at, min(at + draw.choice([0, 1, 5, 999]), len(editor.text)), draw.choice('(){},"\n😀.'))
        editor.cursor = 0
        if edit := editor.offer():
            offered += 1
            assert 0 <= edit.start <= edit.end <= len(editor.text)
        editor.accept_all()
    assert offered > 20


@pytest.mark.parametrize(
    ("text", "old", "new", "reason"),
    [
        ("function f(a, b) { return a + b; }", "(a", "(b", "`b` has another meaning"),
        ("function f(a, b) {}\nf(s.pop(), s.pop());", "a, b", "b, a", "side effects"),
        ("function f() { g(); }\nall.sort(f);", "g()", "await g()", "could not wait"),
    ],
)
def test_an_edit_that_is_withheld_is_explained(text, old, new, reason):
    editor = Editor({"a.js": text})
    editor.change(old, new)
    assert editor.offer() is None
    assert reason in editor.session.refusal
