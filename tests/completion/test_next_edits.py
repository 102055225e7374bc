import math

import pytest

from copilot_server.analysis.next_edit import Change, Document, NextEdit
from copilot_server.completion.next_edits import filled, hole_question
from copilot_server.request import Edit, ScoredToken, Suggestion


def asked(marked, changes=()):
    at = marked.index("█")
    edit = NextEdit(at, at, "", hole=0)
    return edit, hole_question(Document("a.py", marked.replace("█", "")), edit, changes, "editor")


@pytest.mark.parametrize(
    ("marked", "pieces", "chance", "text"),
    [
        ("f(a, █)\n", ["g(1", ", 2", "))", "\n"], 0.9, "g(1, 2)"),
        ("f(█, b)\n", ["[1", ", 2]", ", b"], 0.9, "[1, 2]"),
        ("f(a, █)\n", ["b", ", c", ")"], 0.9, "b"),
        ('f("█")\n', ["a", ", b", '")'], 0.9, "a, b"),
        ("x = █\n", ["1", "\n", "y"], 0.9, "1"),
        ("f(a, █)\n", ["b", ")"], 0.7, None),
        ("f(a, █)\n", ["g(", "\n"], 0.9, None),
        ("f(a, █)\n", ["long", "_name"], 0.9, None),
        ("f(a, █)\n", [")"], 0.9, None),
    ],
)
def test_a_hole_is_written_only_whole_and_if_the_model_is_sure(marked, pieces, chance, text):
    edit, question = asked(marked)
    tokens = tuple(ScoredToken(piece, len("".join(pieces[:n])), math.log(chance)) for n, piece in enumerate(pieces))
    result = filled(edit, question, Suggestion((Edit(0, "".join(pieces), "length", tokens),)))
    assert (result.text, result.hole) == ((text, None) if text else ("", 0))


def test_the_model_sees_the_latest_changes_and_ends_no_keystroke():
    _, question = asked("f(a, █)\n", [Change("b.py", 0, "def f(a):\n", "def f(a, size):\n")])
    assert [snippet.text for snippet in question.snippets] == ["def f(a, size):\n"]
    assert question.prefetch and question.session != "editor"
