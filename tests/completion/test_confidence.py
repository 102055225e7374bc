"""In these tables ▮ is the cursor, and each token has the chance that follows it."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_server.completion.trimming import Trimmer
from copilot_server.request import Chunk, CompletionRequest, ScoredToken

LINE = "import os\n\n\ndef area(box):\n    size = 1\n    total = ▮\n"
BLOCK = "def area(box):\n    size = 1\n    ▮\n"
BODY = 'def area(box):\n    """The area."""\n    ▮\n'
COMMENT = "# ▮\nsize = 1\n"


def shown(document, pieces, confidence=0.05):
    """The text, and the number of tokens that were decoded."""
    trimmer = Trimmer(CompletionRequest(*document.split("▮"), language="python"), (), confidence)
    written = Chunk(0, "", "stop")
    for text, chance, *others in pieces:
        alternatives = tuple((other, math.log(p)) for other, p in [(text, chance), *others])
        token = ScoredToken(text, len(written.text), math.log(chance), alternatives)
        written = Chunk(0, written.text + text, "stop", (*written.tokens, token))
        if trimmer.enough(written):
            break
    return trimmer.fit(written).text, len(written.tokens)


def each(chance, *texts):
    return [(text, chance) for text in texts]


@pytest.mark.parametrize(
    ("document", "pieces", "text"),
    [
        (LINE, each(0.95, "box", ".width", " *", " size", "\n"), "box.width * size"),
        (LINE, [*each(0.95, "box", ".width", " *"), (" size", 0.5), ("\n", 1)], "box.width *"),
        (LINE, [*each(0.95, "box", ".measure", "("), ("size", 0.1), (")\n", 1)], "box.measure("),
        (LINE, [("box", 0.3), (".width", 1), ("\n", 1)], ""),
        (LINE, [("box", 0.95), (".wi", 0.95), ("dth", 0.1)], "box"),
        (LINE, [*each(0.95, "box", ".width"), ("\n\n", 0.2)], "box.width"),
        (LINE, [*each(0.95, "max", "(size"), (")\n\n", 0.3, (")\n", 0.3), (")", 0.3))], "max(size)"),
        (LINE, [*each(0.95, "max", "(size"), (")\n\n", 0.3, (",", 0.3), ("))", 0.3))], "max(size"),
        (LINE, [*each(0.99, "box", ".width", " *", " size", " +"), (" 1", 0.7), ("\n", 1)], "box.width * size +"),
        (LINE, [*each(0.99, "max", "(size", ",", " box", "."), ("width", 0.5), (")\n", 1)], "max(size, box."),
        (LINE, [*each(1, "max", "(size", ",", ' "', "a"), (" b", 0.1)], "max(size,"),
        ("x = f(▮)\n", [*each(0.99, "box", ".width", ","), (" 1", 0.1)], "box.width,"),
        ("x = f(▮)\n", [*each(0.99, "max", "(size", ","), (" 1", 0.1)], "max"),
        ("x = ▮ + 1\n", [*each(0.99, "box", ".width", " *"), (" 2", 0.1)], "box.width"),
        (BODY, [*each(0.99, "return", " box", ".width", " *"), (" 2", 0.2), ("\n", 1)], "return box.width *"),
        (
            "x = { 1, ▮\n",
            [*each(1, "reasoning", "_effort"), ("_level", 1), (" }", 0.85), ("\n", 1)],
            "reasoning_effort_level }",
        ),
        ("# The ▮\n", each(0.4, "size", " in", " metres", ".\n"), ""),
        (BLOCK, [*each(0.95, "if", " size", ":\n", "       "), (" return", 0.1)], "if size:"),
        (BLOCK, [*each(0.95, "size", " += 1", "\n   ", " return"), (" box", 0.1), ("\n", 1)], "size += 1"),
        (BODY, each(0.4, "w", " =", " box", "[0]", "\n    ") + each(0.01, "return", " w"), "w = box[0]\n    return w"),
        (BODY, [("return", 0.99), *each(0.02, " box", "[0]", " *", " 2", "\n")], ""),
        (BODY, [("pass", 0.4), ("\n", 1)], ""),
        (COMMENT, each(0.4, "The", " size", " in", " metres", ".\n"), "The size in metres."),
        (COMMENT, [("Return", 0.99), *each(0.02, " the", " odd", " thing", "\n")], ""),
        (COMMENT, [("Size", 0.4), ("\n", 1)], ""),
        ("def ▮\n", [*each(0.95, "test", "_empty", "_"), ("box", 0.1)], "test_empty_"),
        ("def ▮\n", [*each(0.95, "test", "_empty"), ("_box", 0.3, ("_list", 0.3), ("_file", 0.35))], "test_empty_"),
        (LINE, [*each(0.95, "box", ".read", "Inner"), ("Width", 0.1)], "box.readInner"),
        ("x = f(a, ▮\n", [*each(0.99, "reasoning", "_effort", "_level"), (")\n", 0.85)], "reasoning_effort_level)"),
        ("x = f(a, ▮\n", [*each(0.99, "reasoning", "_effort", "_level"), (")\n", 0.5)], "reasoning_effort_level"),
        ("x = f(a, ▮\n", [("size", 0.99), (").", 0.4, (")\n", 0.3), (")[", 0.28)), ("real", 0.1)], "size)"),
        (LINE, [("bo", 0.99), (" +", 0.1)], ""),
        (BLOCK, [("return", 0.95), (" box", 0.1)], "return"),
        ("def area(box):\n    re▮\n", [("turn", 0.99), *each(0.02, " box", "[0]", " *", " 2", "\n")], "turn"),
        ("# The si▮\n", [("ze", 0.99), (" limit", 0.95), *each(0.1, " of", " it", ".\n")], "ze limit"),
        ("# The si▮\n", each(0.4, "ze", " in", " metres", ".\n"), ""),
        ("# The si▮\n", each(0.95, "ze", " in", " metres", ".\n"), "ze in metres."),
    ],
)
def test_what_is_shown(document, pieces, text):
    assert shown(document, pieces)[0] == text


@pytest.mark.parametrize(("document", "most"), [(LINE, 1), (BODY, 5)])
def test_decoding_ends_once_nothing_more_can_be_worth_showing(document, most):
    pieces = [(f"a{n} + ", 0.03) for n in range(30)]
    assert shown(document, pieces)[1] <= most
    assert shown(document, [*pieces, ("b", 1e-200)], confidence=0) == ("".join(t for t, _ in pieces) + "b", 31)


WORDS = st.sampled_from(["size", " + box", ".width", " * 2", "\n    size = "])
PIECES = st.lists(st.tuples(WORDS, st.sampled_from([1, 0.95, 0.8, 0.5, 0.2, 0.01])), max_size=8)


@given(st.sampled_from([LINE, BLOCK, BODY, COMMENT]), PIECES, st.floats(0, 1), st.floats(0, 1))
def test_a_higher_confidence_never_shows_more(document, pieces, one, other):
    more, less = (shown(document, [("size", 0.9), *pieces], level)[0] for level in sorted([one, other]))
    assert more.startswith(less)
