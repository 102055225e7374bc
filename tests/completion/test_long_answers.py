"""Trimming takes work in proportion to the answer's length. Work is counted in function calls."""

import cProfile
import pstats
import re
from contextlib import suppress

import pytest

from copilot_server.completion.trimming import Trimmer
from copilot_server.engine.generation import Output
from copilot_server.request import Chunk, CompletionRequest, ScoredToken

CALL = "some_function_with_a_long_name(first_argument, second_argument, {0})"


def streamed(language, document, answer):
    """Asks after each token as the engine does, and streams. The model doubts its last token."""

    async def ignore(chunk):
        pass

    trimmer = Trimmer(CompletionRequest(*document.split("▮"), language=language, can_replace=True), (), 0.05)
    output, receive = Output(0, bytes, limit=10**6), trimmer.by_lines(ignore)
    for piece in re.finditer(r" ?\w+|\s+|\W", answer):
        output.tokens.append(ScoredToken(piece[0], piece.start(), -9.0 * (piece.end() == len(answer))))
        output.text += piece[0]
        with suppress(StopIteration):
            receive(Chunk(0, piece[0], tokens=(output.tokens[-1],))).send(None)
        if trimmer.enough(output):
            break
    return trimmer.fit(Chunk(0, output.text, "length", tuple(output.tokens))).text


@pytest.mark.parametrize(
    ("language", "document", "start", "part"),
    [
        ("python", "def f():\n    ▮\n", "", f"value = {CALL}\n    "),
        ("python", "x = 1\n▮\n", "class A:\n", f"    def m{{0}}(self):\n        return {CALL}\n\n"),
        ("python", "def f():\n    ▮\n", "try:\n", f"        {CALL}\n"),
        ("go", "func f() {\n\t▮\n}\n", "", f"if {CALL} {{{{\n\t\t{CALL}\n\t}}}}\n\t"),
        ("javascript", "a();\n▮\nb();\n", "const table = [\n", f"  {CALL},\n"),
        ("javascript", "const table = f(▮);\n", "\n", f"  {CALL},\n"),
        ("markdown", "# List\n\n▮\n", "", "- The item with the number {0}\n"),
    ],
    ids=["body", "class", "try", "blocks", "open list", "before closers", "prose"],
)
def test_twice_the_lines_take_twice_the_work(language, document, start, part):
    calls = []
    for lines in (150, 300):
        answer = start + "".join(map(part.format, range(1, lines // part.count("\n")))) + "unsure"
        with cProfile.Profile() as profile:
            text = streamed(language, document, answer)
        assert text.count("\n") > 0.9 * lines
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[1] < 2.2 * calls[0]
