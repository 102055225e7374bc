"""Which prompt a first key gets, with a cache that holds whatever it was given."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.prompt.file_windows import file_windows
from copilot_server.prompt.planner import Pace
from copilot_server.request import CompletionRequest, Mode, Sampling, Snippet
from copilot_server.tokens import common_length
from tests.prompt.test_builder import CODELLAMA, LLAMA, QWEN, builder
from tests.support.vocabularies import vocabulary

QUICK = 256
SNIPPETS = (Snippet("other.py", "def helper(value): ...\n"),)


def lines(count):
    return [f"total_{n} = step({n * n}, offset)\n" for n in range(count)]


class Editor:
    def __init__(self, count, file=QWEN, order=None):
        self.lines, self.cache = lines(count), []
        self.prompts = builder(file, order, window=1536, pace=Pace(self.cached, QUICK, 512, 7168, widens=True))

    def cached(self, owner, tokens):
        return max((common_length(list(tokens), held) for held in self.cache), default=0)

    def compute(self, prompt):
        cost = len(prompt.tokens) - self.cached("", prompt.tokens)
        self.cache.append(prompt.tokens)
        return cost

    def at(self, row, typed="t", **more):
        below = "\n" * bool(typed) + "".join(self.lines[row:])
        return CompletionRequest("".join(self.lines[:row]) + typed, below, **{"path": "a.py"} | more)

    def tell(self, event, row=0, **more):
        request = self.at(row, "", document=event, **more | {"mode": Mode.PREFETCH})
        return sum(map(self.compute, self.prompts.for_document(request)))

    def key(self, row, **more):
        """The tokens that it computes, and its prompt."""
        prompt = self.prompts.build(self.at(row, **more))
        return self.compute(prompt), self.prompts.layout.vocabulary.spell(prompt.tokens)

    def pause(self, row, **more):
        """The cost of each step by which the prompt improves."""
        costs, request = [], self.at(row, mode=Mode.PREFETCH, **more)
        while (present := self.prompts.build(request)).needs_reanchor:
            assert len(costs) < 5
            costs.append(self.compute(better := self.prompts.successor(request, present, None)))
            self.prompts.adopt(better)
        return costs


@pytest.mark.parametrize(("file", "order"), [(QWEN, None), (CODELLAMA, "psm"), (CODELLAMA, "spm")])
@pytest.mark.parametrize("row", [0, 1, 40, 130, 290, 300])
def test_the_first_key_at_any_line_of_an_opened_file_goes_on_from_the_cache(file, order, row):
    editor = Editor(300, file, order)
    editor.tell("opened")
    cost, text = editor.key(row)
    assert cost <= QUICK / 4
    assert "".join(editor.lines[max(0, row - 25) : row]).rstrip() in text
    assert editor.tell("opened") == 0


def test_a_pause_adds_the_suffix_and_the_snippets_and_keeps_the_text_above():
    editor = Editor(300)
    editor.tell("opened")
    assert "helper" not in editor.key(100, snippets=SNIPPETS)[1]
    assert sum(editor.pause(100, snippets=SNIPPETS)) < 400
    cost, text = editor.key(100, snippets=SNIPPETS)
    assert cost == 0
    assert text.index(editor.lines[0]) < text.index(editor.lines[110]) < text.index("def helper")


@pytest.mark.parametrize(("file", "order"), [(QWEN, None), (CODELLAMA, "spm")])
@pytest.mark.parametrize("is_opened", [True, False])
def test_a_short_file_gets_more_snippets_in_a_pause_and_computes_them_once(file, order, is_opened):
    editor = Editor(20, file, order)
    snippets = tuple(Snippet("other.py", f"def helper_{n}(value, scale={n}): ...\n") for n in range(35))
    if is_opened:
        editor.tell("opened")
    assert editor.key(10, snippets=snippets)[0] <= QUICK
    editor.pause(10, snippets=snippets)
    cost, text = editor.key(10, snippets=snippets)
    assert (cost, text.count("def helper")) == (0, 35)
    assert editor.key(15, snippets=snippets)[0] <= QUICK * 1.5
    assert sum(editor.pause(15, snippets=snippets)) <= (QUICK if order is None else 1536)
    assert editor.key(15, snippets=snippets)[1].count("def helper") == 35


def test_a_long_file_is_computed_around_the_cursor_and_then_where_it_rests():
    editor = Editor(5000)
    assert 6000 < editor.tell("opened", 2500) <= 7168
    assert editor.key(2450)[0] < 64
    assert editor.tell("cursor", 4000) <= 1024
    cost, text = editor.key(4000)
    assert cost < 64
    assert editor.lines[3970] in text


def test_an_edit_far_above_costs_the_next_key_nothing_and_is_seen_after_a_pause():
    editor = Editor(150)
    editor.tell("opened")
    editor.lines[70] = "edited = True\n"
    cost, text = editor.key(140)
    assert cost < 64
    assert editor.lines[139] in text
    editor.pause(140)
    assert "edited = True" in editor.key(140)[1]


@pytest.mark.parametrize(("row", "more"), [(130, {}), (70, {"mode": Mode.EXPLICIT}), (70, {"path": None})])
def test_outdated_text_is_not_shown_near_the_cursor_on_request_or_without_a_path(row, more):
    editor = Editor(150)
    editor.lines[row] = "removed = True\n"
    editor.tell("opened", **more)
    editor.lines[row] = "edited = True\n"
    assert "removed" not in editor.key(140, **more)[1]


def test_a_model_without_fim_gets_its_snippets_after_a_pause():
    editor = Editor(100, LLAMA)
    editor.tell("opened")
    editor.key(50, snippets=SNIPPETS)
    editor.pause(50, snippets=SNIPPETS)
    assert "helper" in editor.key(50, snippets=SNIPPETS)[1]


def test_without_warning_the_window_grows_by_steps():
    editor = Editor(3000)
    assert editor.key(2000)[0] <= QUICK
    first, second = editor.pause(2000)
    assert QUICK < first <= 512 < second


def test_what_the_backend_has_lost_is_not_counted_on():
    editor = Editor(300)
    editor.tell("opened")
    editor.key(200)
    editor.pause(200)
    editor.cache.clear()
    assert editor.key(200)[0] <= QUICK


def test_a_seeded_request_gets_the_whole_window():
    assert Editor(300).key(200, sampling=Sampling(seed=0))[0] > 1000


def test_another_editor_learns_nothing_of_the_text_before_an_edit():
    editor = Editor(150)
    editor.lines[70] = "removed = True\n"
    editor.tell("opened")
    editor.lines[70] = "edited = True\n"
    assert "removed" not in editor.key(140, user="other")[1]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 120), st.sampled_from(["", "x = 1\n", "\n", "y\n" * 30])), max_size=5))
def test_after_a_pause_no_prompt_holds_outdated_text(edits):
    editor = Editor(120)
    editor.tell("opened")
    for row, text in edits:
        editor.lines[row : row + 1] = [text]
        editor.key(100)
    editor.pause(100)
    request = editor.at(100)
    above, rest = editor.key(100)[1].split("<|fim_prefix|>")[1].split("<|fim_suffix|>")
    below, tail = rest.split("<|fim_middle|>")
    assert request.prefix.endswith(above + tail)
    assert request.suffix.startswith(below)


@pytest.mark.parametrize("text", ["", "\n" * 9000, "x" * 90_000, "".join(lines(900))], ids=len)
@pytest.mark.parametrize("total", [500, 1000, 2400])
def test_a_files_windows_stay_within_their_share_of_the_cache(text, total):
    sizes = [len(vocabulary(QWEN).encode(window)) for window in file_windows(vocabulary(QWEN), "", text, 500, total)]
    assert max(sizes, default=0) <= 500
    assert sum(sizes) <= total * 1.1
    assert bool(sizes) == bool(text)


def test_closing_a_file_forgets_its_anchors():
    editor = Editor(150)
    editor.lines[70] = "removed = True\n"
    editor.tell("opened")
    editor.prompts.forget(replace(editor.at(0), document="closed"))
    editor.lines[70] = "edited = True\n"
    assert "removed" not in editor.key(140)[1]
