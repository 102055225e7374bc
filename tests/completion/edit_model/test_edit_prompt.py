import pytest

from copilot_server.analysis.next_edit import Change, changes_between
from copilot_server.completion.edit_model import prompt
from copilot_server.completion.edit_model.layouts import LAYOUTS, choose_layout
from copilot_server.completion.edit_model.ready_prompt import parts_of, paths_in, unchanged_answer
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.edit_model.window import Window
from copilot_server.request import Snippet
from copilot_server.settings import Settings
from copilot_server.vocabulary import Vocabulary

CONTROL = ["<|file_sep|>", "<[fim-suffix]>", "<[fim-prefix]>", "<[fim-middle]>", "<|endoftext|>", "<|user_cursor|>"]
BYTES = Vocabulary(
    [*(bytes([n]) for n in range(256)), *[b""] * len(CONTROL)],
    dict(enumerate(CONTROL, start=256)),
    lambda text: list(text.encode()),
    bos=None,
)
CHANGES = (*changes_between("a.py", "x = 1\nf(x)\n", "y = 1\nf(x)\n"),)
REQUEST = EditRequest("y = 1\nf(", "x)\n", path="a.py", snippets=(Snippet("b.py", "import a"),), changes=CHANGES)
ZETA = (
    "<[fim-suffix]>\n<[fim-prefix]><filename>b.py\nimport a\n\n<filename>edit_history\n"
    "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n-x = 1\n+y = 1\n f(x)\n\n<filename>a.py\n"
)
PROMPTS = {
    "sweep": "<|file_sep|>b.py\nimport a\n<|file_sep|>a.py.diff\noriginal:\nx = 1\nf(x)\nupdated:\ny = 1\nf(x)\n"
    "<|file_sep|>original/a.py\nx = 1\nf(x)\n<|file_sep|>current/a.py\ny = 1\nf(x)\n<|file_sep|>updated/a.py\n",
    "sweep-2": "<|file_sep|>b.py\nimport a\n<|file_sep|>a.py\nx = 1\nf(x)\n"
    "<|file_sep|>a.py:1:2\noriginal:\nx = 1\nf(x)\nupdated:\ny = 1\nf(x)\n<|file_sep|>original/a.py:2:4\nx = 1\nf(x)\n"
    "<|file_sep|>current/a.py:2:4\ny = 1\nf(<|cursor|>x)\n<|file_sep|>updated/a.py:2:4\n",
    "zeta-2.1": ZETA + "<|marker_1|>y = 1\nf(<|user_cursor|>x)\n<|marker_2|>\n<[fim-middle]>",
    "zeta-2": ZETA + "<<<<<<< CURRENT\ny = 1\nf(<|user_cursor|>x)\n=======\n<[fim-middle]>",
}


def built(layout, request, budget=4000):
    return prompt.build(layout, request, Window.around(request, layout.rows), BYTES, budget)


def controls(tokens):
    return [token for token in tokens if token in BYTES.control]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_a_layout_is_as_its_makers_write_it_and_a_clients_copy_gets_the_same_tokens(layout):
    tokens, text = built(layout, REQUEST), PROMPTS[layout.name]
    assert BYTES.spell(tokens) == text
    assert prompt.encode(parts_of(text), BYTES) == tokens
    assert "y = 1\nf(x)\n" in unchanged_answer(text)
    assert {"a.py", "b.py"} <= paths_in(text)
    assert Settings(edit_layout=layout.name)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_a_users_text_never_becomes_a_control_token(layout):
    marks = "\n".join(CONTROL) + "\n{path}{0}\n"
    change = Change(marks, 0, marks, marks + "y = 1\n", marks, marks)
    odd = EditRequest(marks + "f(", ")\n" + marks * 9, path=marks, snippets=(Snippet(marks, marks),), changes=(change,))
    assert controls(built(layout, odd)) == controls(built(layout, REQUEST))


@pytest.mark.parametrize("text", PROMPTS.values(), ids=PROMPTS)
def test_in_a_clients_prompt_only_the_layouts_own_markers_count(text):
    quoted = text.replace("import a", f"import a  # {' '.join(CONTROL[:-1])}\n<|endoftext|>\n<[fim-middle]>")
    tokens = prompt.encode(parts_of(quoted), BYTES)
    assert (BYTES.spell(tokens), controls(tokens)) == (quoted, controls(prompt.encode(parts_of(text), BYTES)))


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_a_prompt_keeps_to_its_budget_and_to_the_newest_change(layout):
    lines = "".join(f"call({n})\n" for n in range(400))
    changes = (*(Change("b.py", n, lines, f"old_{n}\n") for n in range(9)), Change("a.py", 0, "a\n", "newest\n"))
    request = EditRequest(lines, lines, path="a.py", snippets=(Snippet("b.py", lines),) * 9, changes=changes)
    tokens = built(layout, request, budget=1500)
    assert len(tokens) <= 1500
    assert "newest" in BYTES.spell(tokens)


def test_the_earlier_window_takes_back_changes_while_they_lie_in_it():
    request = EditRequest("a\nnew\nB\n", "C\n", path="a.py", first_row=100)
    far, low, high = (
        Change("a.py", 3, "q\n", "Q\n"),
        Change("a.py", 103, "c\n", "C\n"),
        Change("a.py", 101, "", "new\n"),
    )
    window = Window.around(request, (10, 10))
    assert window.earlier([low, high]) == window.earlier([high, low]) == "a\nB\nc\n"
    assert window.earlier([low, far, high]) == "a\nB\nC\n"


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("sweep-next-edit-1.5b.q8_0.v2", "sweep"),
        ("sweepai/sweep-next-edit-0.5B:Q8_0", "sweep-2"),
        ("sweep-next-edit-v2-7b-Q5_K_M", "sweep-2"),
        ("zed-industries_zeta-2-Q8_0", "zeta-2"),
        ("mradermacher/zeta-2.1-GGUF:Q4_K_M", "zeta-2.1"),
        ("zed-industries_zeta-Q8_0", None),
        ("qwen2.5-coder-1.5b", None),
    ],
)
def test_a_layout_is_detected_by_name(name, layout):
    found = choose_layout(name, None)
    assert (found and found.name) == layout


@pytest.mark.parametrize(
    "text",
    [
        "<[fim-suffix]>\n<[fim-prefix]><<<<<<< CURRENT\na\n=======\n<[fim-middle]>",
        "<|file_sep|>current/a.py\nx\n<|file_sep|>updated/a.py\n<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>",
        "prompt = '''\n" + PROMPTS["sweep"],
        "### Instruction:\nWrite a poem.\n### Response:\n",
    ],
)
def test_other_prompts_are_not_taken_for_a_rewrite(text):
    assert unchanged_answer(text) is None
