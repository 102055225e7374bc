"""Real adapters with the real server: starting it, sharing it, and losing it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from copilot_server.local.local_server import LocalServer
from tests.editors.cases import BOX
from tests.lsp.editor import texts, wait_for
from tests.support.processes import command_of
from tests.support.server import Server, free_port

SURE = BOX.replace("▮", ".▮")
ANSWER = ["depth = depth"]
# Takes seconds, if the server has no prefetching and so computes the whole window at once.
SLOW = "".join(f"value_{number} = {number * 7919}\n" for number in range(900)) + "▮"


def servers_of(editors):
    children = [child for editor in editors for child in psutil.Process(editor.process.pid).children()]
    return [child for child in children if "serve" in command_of(child)]


@pytest.fixture
def local_editor(new_editor, standin):
    """Starts adapters that share one unused port, and afterwards ends the servers that they started."""
    port, editors = free_port(), []

    def start(**settings):
        settings = {"model": standin.gguf, "threads": 1, "confidence": 0, "idle_exit": 120} | settings
        env = {f"COPILOT_SERVER_{name.upper()}": str(value) for name, value in settings.items()}
        editors.append(new_editor(port, env=env))
        return editors[-1]

    yield start
    for server in servers_of(editors):
        with contextlib.suppress(psutil.NoSuchProcess):
            server.kill()


def wait_until_computing(process):
    before = process.cpu_times().user
    wait_for(lambda: process.cpu_times().user > before + 0.1)


def test_five_adapters_start_one_server_which_outlives_its_starter(local_editor):
    editors = [local_editor() for _ in range(5)]
    for editor in editors:
        editor.wait_for_capabilities()
    for editor in editors:
        editor.initialized()
    seen = set()

    def all_ready():
        seen.update(servers_of(editors))  # also catches one that starts, loses the port and exits
        return all(editor.state == "ready" for editor in editors)

    wait_for(all_ready, lambda: [editor.received for editor in editors])
    [server] = seen
    try:
        assert [editor.suggest(SURE) for editor in editors] == [ANSWER] * 5
        assert [editor.messages for editor in editors] == [[]] * 5
        [starter] = [editor for editor in editors if servers_of([editor])]
        assert [starter.progress[0]["kind"], starter.progress[-1]["kind"]] == ["begin", "end"]
        starter.process.kill()
        other = next(editor for editor in editors if editor is not starter)
        assert other.suggest(SURE) == ANSWER
        assert servers_of([other]) == []
    finally:
        server.kill()


def test_a_local_server_killed_in_mid_request_is_started_again(local_editor):
    editor = local_editor(prefetch=False).initialized()
    editor.wait_until("ready")
    [server] = servers_of([editor])
    reply = editor.ask(SLOW)
    wait_until_computing(server)
    server.kill()
    assert texts(reply) == []
    editor.wait_until("ready")
    assert editor.suggest(SURE) == ANSWER
    assert editor.messages == ["copilot-server: stopped; starting it again"]


def test_a_named_server_killed_in_mid_request_is_used_again_when_it_is_back(new_editor, standin):
    flags = ["--model", standin.gguf, "--threads", 1, "--confidence", 0, "--no-prefetch", "--api-key", "k3y"]
    with Server(*flags) as server:
        editor = new_editor(server.port, "--server", f"{server.url}/k/k3y").initialized()
        editor.wait_until("ready")
        reply = editor.ask(SLOW)
        wait_until_computing(psutil.Process(server.process.pid))
        server.process.kill()
        assert texts(reply) == editor.suggest(SURE) == editor.suggest(SURE) == []
    assert servers_of([editor]) == []
    with Server(*flags, port=server.port):
        assert editor.suggest(SURE) == ANSWER
    assert editor.messages == [f"copilot-server: no answer from 127.0.0.1:{server.port}"]


def test_an_idle_server_exits_and_comes_back_without_a_word(local_editor):
    editor = local_editor(idle_exit=3).initialized()
    editor.wait_until("ready")
    wait_for(lambda: not servers_of([editor]))
    wait_for(lambda: editor.suggest(SURE) == ANSWER)
    assert editor.messages == []


def test_a_model_that_cannot_load_is_explained_once_and_not_tried_on_every_key(local_editor):
    editor = local_editor(model="/no/such.gguf").initialized()
    editor.wait_until("error")
    assert [editor.suggest(SURE) for _ in range(10)] == [[]] * 10
    [message] = editor.messages
    assert "such.gguf" in message
    assert [step["kind"] for step in editor.progress].count("begin") <= 3


def test_a_burst_of_50_keys_ends_in_one_right_answer(new_editor, server):
    editor = new_editor(server.port, options={"confidence": 0}).initialized()
    editor.wait_until("ready")
    before, after = SURE.split("▮")
    with editor.at_once():
        replies = [editor.ask(before[:length] + "▮" + after) for length in range(len(before) - 49, len(before) + 1)]
    assert [texts(reply) for reply in replies] == [[]] * 49 + [ANSWER]


def test_the_restart_command_starts_the_same_server_anew(local_editor, tmp_path):
    editor = local_editor().initialized()
    editor.wait_until("ready")
    [record] = tmp_path.glob("state/copilot-server/servers/*.json")
    before = record.read_text()
    editor.command("restart")
    editor.wait_until("ready")
    assert record.read_text() != before
    assert editor.suggest(SURE) == ANSWER
    assert len(servers_of([editor])) == 1 and not any("stopped" in message for message in editor.messages)


def test_typing_through_a_restart_or_a_stop_is_told_of_no_fault(local_editor, tmp_path):
    editor = local_editor().initialized()
    editor.wait_until("ready")
    [file] = tmp_path.glob("state/copilot-server/servers/*.json")
    before = LocalServer.model_validate_json(file.read_text())
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(before.endpoint.call, "/admin/restart", {}, timeout=None)
        wait_for(lambda: editor.suggest(SURE) == ANSWER and before.key not in file.read_text())
    assert asked.result()[0] == 200
    psutil.Process(before.pid).terminate()
    wait_for(lambda: editor.suggest(SURE) == ANSWER and not psutil.pid_exists(before.pid))
    assert editor.messages == []
