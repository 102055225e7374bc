"""The main job from end to end, with default settings, on each trained model."""

import pytest

from tests.api.test_copilot_client import CASES as COPILOT_CASES
from tests.api.test_copilot_client import accept_each
from tests.editors.cases import CASES
from tests.editors.neovim import Neovim
from tests.support.samples import BOX, BOX_SUFFIX, table
from tests.support.server import Server

GREEDY = {"temperature": 0, "language": "python"}


@pytest.fixture(scope="module")
def server(code_model):
    with Server("--model", code_model, "--deadline", 0) as running:
        yield running


def text_of(reply):
    return reply["choices"][0]["text"]


def test_a_half_typed_word_is_finished(server):
    for typed in range(1, 6):
        reply = server.complete(prompt=BOX + "        self." + "depth"[:typed], suffix=BOX_SUFFIX, **GREEDY)
        assert "depth"[:typed] + text_of(reply) == "depth = depth"


def test_keys_in_an_opened_file_reuse_the_cache(server):
    lines = table("opened", 24).splitlines(keepends=True)
    file = {"path": "opened.py", "session": "s", **GREEDY}
    server.complete(prompt="", suffix="".join(lines), document="opened", **file)
    for row, typed in [(20, "o"), (20, "op"), (15, "x")]:
        prompt, suffix = "".join(lines[:row]) + typed, "\n" + "".join(lines[row:])
        usage = server.complete(prompt=prompt, suffix=suffix, max_tokens=4, explicit=True, **file)["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] > 250


def test_speculation_changes_no_text(code_model):
    replies = {}
    for mode in ("off", "always"):
        with Server("--model", code_model, "--speculation", mode) as server:
            prompts = table("rows", 8), BOX + "        self.depth = depth\n\n\nclass Crate:\n"
            replies[mode] = [server.complete(prompt=prompt, max_tokens=32, **GREEDY) for prompt in prompts]
    assert list(map(text_of, replies["always"])) == list(map(text_of, replies["off"]))
    assert replies["always"][0]["timings"]["accepted_tokens"] > 8


def test_neovim_shows_and_accepts_a_suggestion(server, printed_config, tmp_path):
    with Neovim(printed_config("neovim"), tmp_path, server.port) as neovim:
        for name in ("mid-word", "auto-closed-bracket"):
            case = CASES[name]
            neovim.append(name, case.before, case.line, case.typed)
            neovim.wait_until(case.is_suggested_on)
            neovim.type("\t")
            assert neovim.saved().startswith(case.after.rstrip())


def test_copilots_client_accepts_a_suggestion(code_model):
    cases = {name: COPILOT_CASES[name] for name in ("mid_word.py", "closers.py", "block.rs")}
    before, after = cases["closers.py"]
    cases["closers.py"] = (
        before.replace("▮))", "str(t▮)))"),
        after,
    )  # without the `t`, the stand-in is torn between names
    expected = {name: after for name, (_, after) in cases.items()}
    assert accept_each(cases, code_model) == {"classic": expected, "shared core": expected}
