import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_server.prompt.builder import PromptBuilder
from copilot_server.prompt.families import choose_family
from copilot_server.prompt.layout import Layout
from copilot_server.prompt.snippets import fitting_snippets
from copilot_server.request import CompletionRequest, Snippet
from copilot_server.tokens import common_length
from tests.support.vocabularies import vocabulary

QWEN, CODELLAMA = "qwen2.5-coder-rebuilt.gguf.gz", "codellama-rebuilt.gguf"
LONG = "".join(f"def step_{n}(value):\n    scaled_{n} = value * {n}\n    return scaled_{n}\n\n" for n in range(60))


def fit(snippets, budget=256, **window):
    return fitting_snippets(vocabulary(QWEN), snippets, budget, **window)


def builder(file):
    table = vocabulary(file)
    return PromptBuilder(Layout(table, choose_family(table, file)), context=4096, window=1024, heal=False)


def test_declarations_go_before_the_passages_that_resemble_the_cursor():
    kept = fit([Snippet("long.py", LONG), Snippet("short.py", "def tiny():\n")], 60, above="x = step_41(")
    assert [snippet.path for snippet in kept] == ["short.py", "long.py"]
    assert "def step_41(value):\n    scaled_41 = value * 41\n    return scaled_41\n" in kept[1].text


def test_nothing_is_said_twice():
    body = "def one(value):\n    return value\n"
    offered = [Snippet("a.py", "def one(value):\n"), Snippet("a.py", body), Snippet("copy.py", "  " + body)]
    assert fit(offered) == (Snippet("a.py", body),)
    assert fit(offered, above=body) == fit(offered, below=body) == ()
    own = Snippet("me.py", "class Far:\n    def near(self):\n")
    assert fit([own], path="me.py", above="    def near(self):\n") == (Snippet("me.py", "class Far:\n"),)


@given(
    st.lists(st.builds(Snippet, st.sampled_from(["a.py", ""]), st.text("abc é\n", max_size=200))), st.integers(0, 99)
)
def test_the_budget_holds(snippets, budget):
    assert sum(len(vocabulary(QWEN).encode(each.path + each.text)) for each in fit(snippets, budget)) <= budget


@pytest.mark.parametrize("file", [QWEN, CODELLAMA])
@pytest.mark.parametrize(("rows", "least", "most"), [(0, 1024 / 3, 1024 / 2), (110, 250, 1024 / 3)])
def test_the_best_snippet_is_nearest_and_only_a_short_file_lends_them_room(file, rows, least, most):
    prompts, snippets = builder(file), (Snippet("best.py", "def best():\n"), Snippet("long.py", LONG))
    prefix = "y = 1\n" * rows + "x = "
    bare, full = (prompts.build(CompletionRequest(prefix, "\n", "a.py", snippets=each)) for each in ((), snippets))
    text = prompts.layout.vocabulary.spell(full.tokens)
    assert text.index("long.py") < text.index("def best") < text.index("x = ")
    assert least < len(full.tokens) - len(bare.tokens) <= most


def test_a_growing_file_takes_its_room_back_once_and_is_whole_up_to_two_thirds_of_the_window():
    prompts, offered, before, recomputed = builder(QWEN), (Snippet("long.py", LONG),), [], 0
    for rows in range(1, 130, 4):
        prompt = prompts.build(CompletionRequest("y = 1\n" * rows + "x = ", "\n", "a.py", snippets=offered))
        assert prompt.anchor.head_is_whole
        recomputed += common_length(before, prompt.tokens) < len(before) - 10
        before = prompt.tokens
    assert recomputed == 1


def test_a_piece_that_only_closes_a_definition_stays():
    pieces = [Snippet("a.ts", "class Slow {\n  wait() {\n"), Snippet("a.ts", "  }\n}\n")]
    assert fit(pieces) == (Snippet("a.ts", "class Slow {\n  wait() {\n  }\n}\n"),)


def test_a_moved_anchor_keeps_its_snippets_and_so_its_cache():
    prompts, offered = builder(QWEN), (Snippet("long.py", LONG),)
    above = "".join(f"total_{n} = 0\n" for n in range(400)) + "step_7(1)\n"
    first = prompts.build(CompletionRequest(above, "\nend", snippets=offered))
    moved = prompts.build(CompletionRequest(above + "step_50(step_51(step_52(1)))\n", "\nchanged", snippets=offered))
    assert len(moved.tokens) - common_length(first.tokens, moved.tokens) < 40
