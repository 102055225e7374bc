"""Imports, typos and small consequences. `--- path` starts another file, and `→→` the first file's final text."""

from pathlib import Path

import pytest

from copilot_server.analysis.next_edit.findings import Diagnostic, Findings
from tests.support.editing import MARK, Editor, cases, files_of

HERE = Path(__file__).parent
CASES = [*cases(HERE / "imports.txt"), *cases(HERE / "consequences.txt")]


@pytest.mark.parametrize("manner", ["at once", "by key", "with CRLF"])
@pytest.mark.parametrize(("path", "marked"), CASES)
def test_accepting_all_offers_finishes_the_change(path, marked, manner):
    others = files_of(path, marked)
    marked, _, wanted = others.pop(path).replace("\n", "\r\n" if manner == "with CRLF" else "\n").partition("→→")
    files = {path: MARK.sub(lambda m: m[1] or m[3] or "", marked), **others}
    editor = Editor(files)
    for mark in MARK.finditer(marked):
        if mark[0].startswith("«"):
            start = len(MARK.sub(lambda m: m[2] or m[3] or "", marked[: mark.start()]))
            (editor.type_over if manner == "by key" else editor.replace)(start, start + len(mark[1]), mark[2])
    editor.history.close()
    editor.accept_all()
    assert editor.text == (wanted or MARK.sub(lambda m: m[2] or m[4] or "", marked))


def flagged(path, text, word, message=""):
    editor, start = Editor({path: text}), text.rindex(word)
    editor.become(text + "\n")
    findings = Findings((Diagnostic(path, start, start + len(word), message or f'"{word}" is not defined'),))
    return next(editor.session.offers(editor.document, 0, editor.sources, findings), None)


@pytest.mark.parametrize(
    ("path", "text", "word", "message", "wanted"),
    [
        ("a.py", "def f(items):\n    return item\n", "item", "", "items"),
        ("a.py", "def f(threshold):\n    return treshhold\n", "treshhold", "", "threshold"),
        ("a.py", "def f(row1, row2):\n    return row3\n", "row3", "", None),
        ("a.py", "x = Path()\n", "Path", "", "from pathlib import Path\n\n"),
        (
            "a.ts",
            "const n = s.lenght;\n",
            "lenght",
            "Property 'lenght' does not exist. Did you mean 'length'?",
            "length",
        ),
        ("a.rs", "fn f(count: u8) -> u8 { cuont }\n", "cuont", "", "count"),
        ("a.go", "package a\n\nfunc F(size int) int { return size }\n", "size", "cannot use size as int", None),
    ],
)
def test_a_flagged_name_gets_its_fix_in_a_line_that_did_not_change(path, text, word, message, wanted):
    edit = flagged(path, text, word, message)
    assert (edit and edit.text) == wanted


def test_an_import_waits_for_the_end_of_its_name_and_keeps_the_cursor():
    editor = Editor({"a.py": "x = \n"})
    editor.type_over(4, 4, "Path")
    assert editor.offer().needs_pause
    editor.type_over(8, 8, "(a)")
    edit = editor.offer()
    assert (edit.needs_pause, edit.keeps_cursor, edit.is_certain) == (False, True, True)


def test_no_import_is_offered_while_one_is_typed_by_hand():
    editor = Editor({"a.py": "\nx = 1\n"})
    editor.change("1", "Path()")
    assert editor.offer()
    editor.type_over(0, 0, "from pathlib")
    assert editor.offer() is None


def test_a_word_is_not_corrected_while_it_is_typed():
    editor = Editor({"a.py": "def f(balance):\n    return \n"})
    editor.type_over(27, 27, "balanc")
    assert editor.offer() is None


def test_names_of_one_statement_change_in_one_edit():
    editor = Editor({"a.py": "from typing import Any\n\nx: Any\n"})
    editor.change("x: Any", "x: Optional[Literal[1]]")
    editor.history.close()
    assert editor.accept()
    assert editor.text.startswith("from typing import Literal, Optional\n")


def test_importers_follow_a_definition_that_moved():
    definition = "def tidy(text):\n    return text\n"
    importer = "from old import keep, tidy\n\nprint(keep, tidy(1))\n"
    editor = Editor({"old.py": f"keep = 1\n{definition}", "new.py": "", "a.py": importer, "b.py": importer})
    editor.change(definition, "")
    editor.open("new.py")
    editor.become(definition)
    assert editor.session.elsewhere(editor.document, editor.sources).files == 2
    editor.open("a.py")
    editor.accept_all()
    assert editor.text == "from new import tidy\nfrom old import keep\n\nprint(keep, tidy(1))\n"


def test_an_unused_import_does_not_interrupt_typing_elsewhere():
    editor = Editor({"a.py": "import time\n\nwait = time.time()\n\n\nname = 1\n"})
    editor.change("time.time()", "1000")
    assert editor.offer().kind == "unused import"
    editor.type_over(len(editor.text) - 1, len(editor.text) - 1, "23")
    assert editor.offer() is None
    editor.cursor = 0
    assert editor.offer().kind == "unused import"


def test_an_unused_import_is_not_brought_up_again_after_other_work():
    editor = Editor({"a.py": "import os\n\nos.sync()\nb = 1\n\nc = 2\n"})
    for old, new, is_offered in [("os.sync()", "pass", True), ("1", "3", True), ("2", "4", False)]:
        editor.change(old, new)
        editor.cursor = 0
        assert bool(editor.offer()) == is_offered


def test_a_dismissed_import_does_not_come_back_beside_another():
    editor = Editor({"a.py": "import os\n\nfirst = os.sep\nsecond = os.sep\nthird = os.sep\n"})
    editor.change("first = os.sep", "first = sys.argv")
    editor.session.dismiss(editor.document, editor.offer())
    editor.change("second = os.sep", "second = time.time()")
    editor.accept_all()
    assert editor.text.startswith("import os\nimport time\n\n")
