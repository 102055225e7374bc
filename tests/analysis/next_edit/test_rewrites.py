from pathlib import Path

import pytest

from copilot_server.analysis.next_edit import Document
from copilot_server.analysis.next_edit.repeats.generalise import generalise
from copilot_server.analysis.next_edit.repeats.sites import sites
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


TWINS = "def f(c):\n    print(c.error_text())\n    c.stop()\ndef g(c):\n    print(c.error_text())\n    c.stop()\n"


def test_one_example_is_enough_for_its_twin_once_the_typing_is_over():
    editor = Editor({"a.py": TWINS})
    start = TWINS.index("print")
    editor.type_over(start, start + len("print"), "eprint")
    assert editor.offer() is None
    editor.cursor -= 1  # as on leaving insert mode
    editor.accept_all()
    assert editor.text == TWINS.replace("print", "eprint")


@pytest.mark.parametrize("examples", [1, 2])
def test_changes_to_pasted_lines_do_not_reach_their_originals(examples):
    original = "show(box.width, 1)\nshow(box.width, 2)\nshow(box.width, 3)\n"
    editor = Editor({"a.py": "start()\n" + original})
    editor.replace(0, 0, original)
    editor.history.close()
    for _ in range(examples):
        editor.change("width", "height")
    editor.accept_all()
    assert editor.text.endswith("start()\n" + original)
    assert editor.text.count("height") == (1 if examples == 1 else 3)


def test_an_example_that_was_changed_again_no_longer_counts():
    editor = Editor({"a.py": "".join(f"print({n})\n" for n in range(3))})
    editor.change("print(0", "log(0")
    editor.change("print(1", "log(1")
    editor.change("log(0)", "stop()")
    assert editor.offer() is None


def test_new_lines_that_start_as_the_next_one_does_are_added_whole():
    rule = generalise(*[("from x import C\n", "from x import B\nfrom x import C\n")] * 2)
    assert [edit.start for edit in sites(rule, Document("a.py", "f()\nfrom y import C\n"), 0, 2)] == [len("f()\n")]


@pytest.mark.parametrize("made", [(0,), (0, 1), (2, 3)])
def test_a_run_does_not_skip_a_line_that_equals_its_examples(made):
    filler = "".join(f"  step{n}(a, b);\n" for n in range(150))
    places = ["if (late) {\n  {}\n}\n"] * 3 + ["try {\n  wait();\n  {}\n} finally {}\n", "if (late) {\n  {}\n}\n"]
    marks = ["«→, this.limit»" if at in made else "‹→, this.limit›" for at in range(5)]
    lines = (f"throw new Late(this.request{mark});" for mark in marks)
    check({"a.ts": filler.join(place.replace("{}", line, 1) for place, line in zip(places, lines, strict=True))})


def test_a_rewrite_leads_to_a_file_that_was_not_opened_and_says_why():
    editor = Editor({"a.py": "print(1)\nprint(2)\n", "b.py": "import x\nprint(3)\n", "c.py": "show(4)\n"})
    editor.change("print(1", "log(1")
    editor.change("print(2", "log(2")
    found = editor.session.elsewhere(editor.document, editor.sources)
    assert (found.document.path, found.files) == ("b.py", 1)
    assert found.edit.why == "You made this change in 2 similar places."


def test_offers_of_another_rule_teach_no_rewrite():
    editor = Editor({"a.py": "".join(f"print({n})\n" for n in range(4))})
    for start in (0, len("log(0)\n")):
        editor.replace(start, start + len("print"), "log", is_accepted=True)
    assert editor.offer() is None


def test_a_run_outlasts_the_history():
    check({"a.py": "fetch(a«→, 5»)\nfetch(b«→, 5»)\n" + "".join(f"fetch(c{n}‹→, 5›)\n" for n in range(70))})
