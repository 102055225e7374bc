"""Real Neovim, with the config that `copilot-server setup neovim` prints."""

import re
from dataclasses import replace

import pytest

from copilot_server.local.editors import EDITORS, config_for
from tests.editors.cases import (
    CASES,
    THROUGH_CLOSERS,
    TWO_PARTS,
    every_case,
    through_closers,
    two_parts,
    write_through_closers,
    write_two_parts,
)
from tests.editors.neovim import Neovim
from tests.lsp.editor import CURSOR, wait_for
from tests.lsp.scripted import READY, ScriptedServer
from tests.support.needs import ROOT
from tests.support.server import free_port


@pytest.fixture(scope="module")
def neovim(printed_config, eager_server, tmp_path_factory):
    with Neovim(printed_config("neovim"), tmp_path_factory.mktemp("neovim"), eager_server.port) as editor:
        yield editor


@every_case
def test_accepting_saves_the_right_bytes(neovim, name):
    case = CASES[name]
    neovim.append(name, case.before, case.line, case.typed)
    neovim.wait_until(case.is_suggested_on)
    neovim.type(case.then_typed + "\t")
    assert neovim.saved() == case.after


@pytest.fixture(scope="module")
def _scripted_neovim(tmp_path_factory):
    """The server is on a port that only the config names, and wants its key."""
    with ScriptedServer() as server:
        server.key = "k3y"
        config = config_for(EDITORS["neovim"], lambda: f"{server.url}/k/k3y", pinned=True)
        with Neovim(config, tmp_path_factory.mktemp("neovim"), free_port()) as editor:
            yield editor, server


@pytest.fixture
def offered(_scripted_neovim, request):
    """Neovim in insert mode after `x = `, showing a known suggestion, so that the keys can be checked exactly."""

    def choices(body):
        if body["prompt"] != "x = ":
            return [""]
        return ["another"] if body.get("n", 1) > 1 else ["héllo(wide, world)\n\tsecond\nthird"]

    editor, server = _scripted_neovim
    server.choices = choices
    editor.append(f"offer{id(request)}", b"x = \n")
    editor.expect("x = héllo(wide, world)")
    return editor


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        (["M-Right"], "héllo"),
        (["M-Right"] * 3, "héllo(wide"),
        (["M-Down"], "héllo(wide, world)"),
        (["h", "M-Down", "M-Down"], "héllo(wide, world)\n\tsecond"),
        (["M-Down", "M-Right", "Tab"], "héllo(wide, world)\n\tsecond\nthird"),
        (["Z", "Tab"], "Zmy-tab"),
        (["M-Right", "(", "Tab"], "héllo(my-tab)"),
        (["C-]", "Tab"], "my-tab"),
    ],
    ids=["word", "words", "line", "lines", "the-rest", "typed-away", "closed-by-the-editor", "dismissed"],
)
def test_keys(offered, keys, result):
    offered.press(*keys)
    assert offered.saved().decode() == f"x = {result}\n"


def test_dot_repeats_what_was_accepted(offered):
    offered.press("h", "M-Right", "Tab", "!")
    offered.leave_insert_mode()
    offered.type(".")
    assert offered.saved().decode() == "x = " + "héllo(wide, world)\n\tsecond\nthird!" * 2 + "\n"


def test_next_choice(offered):
    for shown in ("another (2/2)", "third (1/2)", "another (2/2)"):
        offered.press("M-]")
        offered.expect(shown)
    offered.press("Tab")
    assert offered.saved() == b"x = another\n"


def test_accepting_while_the_completion_menu_is_open(offered):
    offered.press("C-o")
    offered.type(":set completeopt=menuone,noselect | call append(1, 'hat')\r")
    offered.expect("third\nhat")
    offered.press("h", "C-n")
    offered.expect("Back at original")
    offered.press("M-Down", "!")
    assert offered.saved().decode() == "x = héllo(wide, world)!\nhat\n"


def test_a_suggestion_at_the_foot_of_the_window_is_seen_whole(_scripted_neovim):
    editor, server = _scripted_neovim
    server.choices = lambda body: ["one\ntwo\nthree" if body["prompt"].endswith("x = ") else ""]
    editor.append("foot", b"pass\n")
    editor.type("\r" * 40 + "x = ")
    editor.expect("x = one\ntwo\nthree")


def test_text_after_the_cursor_is_drawn_where_it_will_be(_scripted_neovim):
    editor, server = _scripted_neovim
    server.choices = lambda body: ["1,\n  2" if body["prompt"] == "f(" else ""]
    editor.append("moved", b"f(), more\n")
    editor.press(*["Left"] * len("), more"))
    editor.expect("f(1,\n  2), more")
    editor.press("Tab")
    assert editor.saved() == b"f(1,\n  2), more\n"


def test_leaving_insert_mode_clears_the_ghost_text(offered):
    offered.press("C-c")
    offered.expect_no("héllo")


def test_the_server_is_told_where_the_cursor_rests(_scripted_neovim):
    editor, server = _scripted_neovim
    editor.leave_insert_mode()
    (editor.home / "rest.go").write_text("one\ntwo\nthree\n")
    editor.type(":edit! rest.go\r")
    wait_for(lambda: any(body["path"] == "rest.go" for body in server.warm_ups))
    editor.type("jj")
    wait_for(lambda: (server.warm_ups[-1]["document"], server.warm_ups[-1]["prompt"]) == ("cursor", "one\ntwo\n"))


def start_inside_closers(scripted_neovim, name, case):
    editor, server = scripted_neovim
    server.choices = write_through_closers
    editor.append(name, case.before, case.line)
    editor.press(*["Left"] * len(case.closers))
    editor.type(case.typed)
    first_line = case.after.decode().splitlines()[case.line - 1]
    editor.wait_until(lambda screen: first_line in map(str.rstrip, screen.splitlines()))  # no closer shows twice
    return editor


@through_closers
def test_writing_through_closers(_scripted_neovim, name):
    case = THROUGH_CLOSERS[name]
    editor = start_inside_closers(_scripted_neovim, name, case)
    editor.type(case.then_typed + "\t")
    assert editor.saved() == case.after


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        (["M-Right"], 'saved")'),
        (["M-Right"] * 4, 'saved %s",)'),
        (["M-Right"] * 4 + ["Tab"], 'saved %s", path)'),
        (["M-Right"] * 3 + ['"', "Tab"], 'saved %s", path)'),
        (["M-Right"] * 3 + ["Right", "Tab"], 'saved %s", path)'),
        (["Right", "Tab"], 'sa"my-tab)'),
    ],
    ids=["word", "past-the-quote", "the-rest", "quote-typed", "quote-stepped-over", "stepped-out-early"],
)
def test_no_closer_is_doubled_or_lost_part_way(_scripted_neovim, request, keys, result):
    case = replace(THROUGH_CLOSERS["closers"], result=result)
    editor = start_inside_closers(_scripted_neovim, request.node.callspec.id, THROUGH_CLOSERS["closers"])
    editor.press(*keys)
    assert editor.saved() == case.after


def start_two_parts(scripted_neovim, name, case):
    editor, server = scripted_neovim
    server.choices = write_two_parts
    editor.append(name, case.file(case.marked), line=2)
    if case.closers:
        editor.press(*["Left"] * len(case.closers))
    editor.type(case.typed)
    editor.expect(case.whole.replace(CURSOR, "") + "\n")  # no closer shows twice
    return editor


@two_parts
@pytest.mark.parametrize("tabs", [1, 2])
def test_one_tab_takes_the_sure_part_and_the_next_the_rest(_scripted_neovim, name, tabs):
    case = TWO_PARTS[name]
    editor = start_two_parts(_scripted_neovim, f"{name}{tabs}", case)
    editor.type(f"{case.along_sure}\t" + f"{case.along_rest}\t" * (tabs - 1) + "!")
    assert editor.saved() == case.file((case.sure, case.whole)[tabs - 1].replace(CURSOR, "!"))


def test_the_rest_is_fainter_and_gives_way_to_what_the_model_gets_sure_of(_scripted_neovim):
    case = TWO_PARTS["parts"]
    editor = start_two_parts(_scripted_neovim, "faint", case)
    assert re.search(r"ze\.wîdth\x1b\[2;3m \* 合計", editor.coloured_screen)
    _scripted_neovim[1].choices = lambda body: ["* 2" if body["prompt"].endswith("wîdth ") else ""]
    editor.type("ze.wîdth ")
    editor.expect("é = size.wîdth * 2")
    editor.press("Tab")
    assert editor.saved() == case.file("é = size.wîdth * 2")


def test_an_accept_in_parts_is_reported_once(offered, _scripted_neovim):
    _, server = _scripted_neovim
    server.events.clear()
    offered.press("M-Right", "M-Right", "!")
    offered.command("CopilotServer status")
    offered.expect("scripted on CPU")
    assert len(wait_for(lambda: [event for event in server.events if event["type"] == "select"])) == 1


def test_waiting_and_nothing_are_shown(_scripted_neovim):
    editor, server = _scripted_neovim
    server.choices = lambda body: [""]
    editor.append("quiet", b"y = \n")
    editor.expect("copilot: nothing")
    assert "no suggestion" not in editor.screen
    server.answering.clear()
    editor.press("M-]")
    editor.wait_until(lambda screen: "y =  …" in screen and "copilot: waiting" in screen)
    server.answering.set()
    editor.expect("y =  no suggestion")
    editor.leave_insert_mode()
    editor.wait_until(lambda screen: "copilot: ready" in screen and "no suggestion" not in screen)


def test_why_asks_about_the_place_where_typing_stopped(offered, _scripted_neovim):
    _, server = _scripted_neovim
    server.choices = lambda body: [{"text": "", "untrimmed": "1", "reasons": [f"unsure after [{body['prompt']}]"]}]
    offered.command("CopilotServer why")
    offered.expect("unsure after [x = ]")


def test_commands(offered):
    for command, shown in [
        ("toggle", "copilot: off"),
        ("", "are off"),
        ("toggle", "are on"),
        ("status", "scripted on CPU"),
        ("nonsense", "[recall|restart|status|toggle|why]"),
    ]:
        offered.command(f"CopilotServer {command}")
        offered.expect(shown)


def test_a_warning_is_seen_while_typing_and_can_be_read_whole(offered, _scripted_neovim):
    _, server = _scripted_neovim
    server.health = (200, READY | {"warnings": ["The download failed" + ", and so on" * 10 + ".", "Try another."]})
    offered.press("C-o")
    offered.type(":CopilotServer restart\r")  # which only asks for its health
    offered.expect("copilot-server: The download failed")
    assert "-- INSERT --" in offered.screen
    offered.leave_insert_mode()
    offered.expect("… see :CopilotServer")
    assert "Press ENTER" not in offered.screen
    offered.command("CopilotServer")
    offered.expect("Try another.")
    offered.press("Enter")
    offered.command("checkhealth copilot_server")
    offered.expect("WARNING Try another.")
    offered.command("quit")
    server.health = (200, READY)


def test_a_trouble_leaves_the_text_once_it_is_over(offered, _scripted_neovim):
    _, server = _scripted_neovim
    server.refusal = (500, {"error": {"message": "out of memory"}})
    offered.type("1")
    offered.expect("x = 1 copilot-server: out of memory")
    server.refusal = None
    offered.type("2")
    offered.expect_no("out of memory")


def test_a_download_shows_its_progress_while_typing(offered, _scripted_neovim):
    _, server = _scripted_neovim
    server.health = (503, READY | {"status": "loading", "stage": "Downloading x", "progress": 0.42})
    offered.press("C-]", "C-o")
    offered.type(":CopilotServer restart\r")
    offered.expect("copilot: loading")
    offered.press("M-]")
    offered.expect("x =  Downloading x 42%")
    server.health = (200, READY)
    offered.expect("x = héllo")


def test_a_place_that_got_nothing_is_asked_about_again_after_a_load(_scripted_neovim):
    editor, server = _scripted_neovim
    server.choices = lambda body: [""]
    editor.append("early", b"z = \n")
    editor.command("inoremap <F2> <Cmd>CopilotServer restart<CR>")
    editor.type("A")
    editor.expect("copilot: nothing")
    server.health = (503, READY | {"status": "loading"})
    editor.press("F2")
    editor.expect("copilot: loading")
    server.choices, server.health = lambda body: ["late"], (200, READY)
    editor.expect("z = late")


def test_restart_brings_back_an_adapter_that_has_ended(offered):
    offered.command("lua vim.lsp.get_clients()[1]:stop()")
    offered.expect_no("copilot: ")
    offered.command("CopilotServer restart")
    offered.expect("copilot: ready")


@pytest.mark.parametrize(
    ("command", "shown"),
    [("checkhealth copilot_server", "OK ready: scripted on CPU"), ("help :CopilotServer", ":CopilotServer why")],
)
def test_health_and_help(offered, command, shown):
    offered.command(command)
    offered.expect(shown)
    offered.command("quit")


def test_the_help_tags_are_up_to_date():
    doc = ROOT / "editor-configs/neovim/doc"
    marked = re.findall(r"\*([^\s*]+)\*", (doc / "copilot-server.txt").read_text())
    assert [line.split()[0] for line in (doc / "tags").read_text().splitlines()] == sorted(marked)
