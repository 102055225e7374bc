from pathlib import Path

import pytest

from tests.support.editing import Editor, cases, check


@pytest.mark.parametrize(("path", "marked"), cases(Path(__file__).with_name("rewrites.txt")))
def test_a_rewrite_is_offered_where_it_fits_and_nowhere_else(path, marked):
    check({path: marked})
    check({path: marked.replace("\n", "\r\n")}, by_key=True)


def test_a_rewrite_goes_on_in_another_file():
    check({"a.py": "«print→log»(1)\n«print→log»(2)\n", "b.py": "import x\n‹print→log›(3)\n"})


def test_a_dismissal_ends_a_rewrite_until_there_is_another_example():
    editor = Editor({"a.py": "".join(f"print({n})\n" for n in range(5))})
    editor.change("print(0", "log(0")
    editor.change("print(1", "log(1")
    editor.history.dismiss(editor.document, editor.offer())
    assert editor.offer() is None
    editor.change("print(3", "log(3")
    editor.accept_all()
    assert editor.text == "log(0)\nlog(1)\nprint(2)\nlog(3)\nlog(4)\n"
