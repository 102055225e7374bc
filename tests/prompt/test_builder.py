from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.prompt.builder import PromptBuilder
from copilot_server.prompt.families import choose_family
from copilot_server.prompt.layout import Layout, Surroundings
from copilot_server.request import CompletionRequest, Sampling, Snippet
from copilot_server.tokens import common_length
from tests.support.vocabularies import vocabulary

QWEN, CODELLAMA, LLAMA = "qwen2.5-coder-rebuilt.gguf.gz", "codellama-rebuilt.gguf", "ggml-vocab-llama-spm.gguf"
ABOVE = "".join(f"def step_{n}(value):\n    return value * {n} + offset\n\n" for n in range(900))
BELOW = "".join(f"\nprint(step_{n}(3))" for n in range(300))


def builder(file=QWEN, order=None, **options):
    table = vocabulary(file)
    layout = Layout(table, choose_family(table, file), order)
    return PromptBuilder(layout, **{"context": 4096, "window": 1024, "heal": False} | options)


def spelled(prompts, request):
    return prompts.layout.vocabulary.spell(prompts.build(request).tokens)


def new_tokens(before, after):
    return len(after.tokens) - common_length(before.tokens, after.tokens)


@pytest.mark.parametrize(("file", "order"), [(QWEN, None), (CODELLAMA, "spm"), (CODELLAMA, "psm"), (LLAMA, None)])
@pytest.mark.parametrize("window", [1024, 30_000])
def test_typing_changes_only_the_tail_even_as_the_client_slides(file, order, window):
    prompts = builder(file, order, window=window, context=32_768, heal=True)
    typed = "def last(value):\n    if value:\n        return value\n    return None"
    built = [prompts.build(CompletionRequest((ABOVE + typed[:n])[-31_537:], BELOW)) for n in range(len(typed))]
    assert max(map(new_tokens, built, built[1:])) <= 4


def test_the_typed_line_follows_the_middle_token():
    request = CompletionRequest("a = 1\nb = a", "\nc = 3\n")
    assert spelled(builder(), request) == "<|fim_prefix|>a = 1\n<|fim_suffix|>\nc = 3\n<|fim_middle|>b = a"


@pytest.mark.parametrize(
    ("line", "tail"),
    [
        ("  b = np.", "  # np.ones, np.eye\n  b = np."),
        ("  b = np.on", "  # np.ones, np.eye\n  b = np.on"),
        ("  b = np.ones(", "  b = np.ones("),
    ],
)
def test_members_stand_above_the_line_after_a_dot_and_leave_the_cached_prompt_alone(line, tail):
    request = CompletionRequest(f"if a:\n{line}", "\nc = 3\n", language="python", members=("ones", "eye"))
    assert spelled(builder(), request) == f"<|fim_prefix|>if a:\n<|fim_suffix|>\nc = 3\n<|fim_middle|>{tail}"


def test_the_split_is_at_a_token_boundary_where_a_line_break_joins_the_indent():
    request = CompletionRequest("if a:\n\n    b", "\n")
    assert (
        spelled(builder("ggml-vocab-starcoder.gguf"), request) == "<fim_prefix>if a:<fim_suffix>\n<fim_middle>\n\n    b"
    )


@pytest.mark.parametrize("file", [QWEN, CODELLAMA])
def test_without_the_anchor_the_layout_is_plain(file):
    prompts = builder(file, anchor=False)
    for prefix in ("a = 1\nb", "a = 1\nb = a", ""):
        assert prompts.build(CompletionRequest(prefix, "\nc")).tokens == prompts.layout.plain(
            prefix, "\nc", Surroundings()
        )


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 6), st.sampled_from(["", "x", "\n", "a = b\n", " "]))))
def test_no_sequence_of_edits_leaves_stale_text_in_a_prompt(edits):
    prompts, text = builder(), "a = b\n" * 5
    for place, removed, inserted in edits:
        cursor = place % (len(text) + 1)
        prefix, suffix = text[:cursor] + inserted, text[cursor + removed :]
        text = prefix + suffix
        head, rest = spelled(prompts, CompletionRequest(prefix, suffix)).split("<|fim_suffix|>")
        seen_suffix, tail = rest.split("<|fim_middle|>")
        assert (head.removeprefix("<|fim_prefix|>") + tail, seen_suffix) == (prefix, suffix)


def test_the_window_keeps_its_start_when_the_cursor_moves_nearby():
    prompts = builder()
    cursors = [ABOVE.index(f"def step_{n}(") for n in (500, 503, 495)]
    first, *moved = (prompts.build(CompletionRequest(ABOVE[:at], ABOVE[at:])) for at in cursors)
    assert all(common_length(first.tokens, prompt.tokens) > 400 for prompt in moved)


def test_a_long_tail_asks_for_a_new_anchor_and_a_longer_one_gets_it():
    prompts = builder()
    requests = [CompletionRequest(ABOVE + "total = total + 1\n" * n, BELOW) for n in range(50)]
    built = [prompts.build(request) for request in requests]
    assert [prompt.needs_reanchor for prompt in built[:25:12]] == [False, False, True]
    assert sum(new_tokens(*pair) > 100 for pair in pairwise(built)) == 1


def test_new_snippets_wait_while_typing_but_not_when_they_are_the_only_change():
    prompts = builder()

    def request(typed, text):
        return CompletionRequest("a = 1\n" + typed, "\nb", session="s", snippets=(Snippet("other.py", text),))

    assert "OLD" in spelled(prompts, request("x", "OLD"))
    assert prompts.build(request("xy", "NEW")).needs_reanchor
    assert "OLD" in spelled(prompts, request("xyz", "NEW"))
    assert "OLD" in spelled(prompts, request("xyw", "NEW"))
    assert "NEW" in spelled(prompts, request("xyw", "NEW"))


@pytest.mark.parametrize("context", [64, 256, 4096])
@pytest.mark.parametrize(
    "text", [ABOVE, "x" * 10**6, "😀" * 10**4, "\n" * 10**5], ids=["code", "minified", "emoji", "blank"]
)
@pytest.mark.parametrize("suffix", [True, False])
def test_any_text_is_cut_to_leave_room_for_an_answer(context, text, suffix):
    prompts = builder(context=context, window=context, heal=True)
    request = CompletionRequest(
        text + " END", text if suffix else None, snippets=(Snippet("a.py", text),), sampling=Sampling(max_tokens=500)
    )
    prompt = prompts.build(request)
    assert len(prompt.tokens) <= context - min(500, context // 5)
    typed = prompt.healing.typed if prompt.healing else b""
    assert (prompts.layout.vocabulary.decode(prompt.tokens) + typed).endswith(b" END")


@pytest.mark.parametrize(("length", "max_tokens"), [(3900, 4), (1900, 2000)])
def test_a_plain_prompt_that_fits_is_kept_whole(length, max_tokens):
    request = CompletionRequest(" word" * length, sampling=Sampling(max_tokens=max_tokens))
    assert len(builder().build(request).tokens) == length
