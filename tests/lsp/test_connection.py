import asyncio
import socket
import subprocess
import threading
from unittest.mock import Mock

import pytest
from lsprotocol.types import TextDocumentItem
from pygls.workspace import Workspace

from copilot_lsp.address import Address
from copilot_lsp.completions import Completions
from copilot_lsp.connection import Connection
from copilot_lsp.documents import open_document
from tests.lsp.editor import ADAPTER, PATIENCE, private_environment, texts, wait_for
from tests.lsp.scripted import OWN_KEY, READY
from tests.support.server import free_port

OVERLOADED = (503, {"error": {"message": "too many requests are waiting"}}, b"Retry-After: 1\r\n")


def test_loading_shows_as_progress_and_a_waiting_request_is_then_answered(new_editor, scripted):
    loading = {"service": "copilot-server", "status": "loading"}
    scripted.health = (503, loading | {"stage": "Downloading x", "progress": 0.42})
    editor = new_editor(scripted.port).initialized()
    reply = editor.ask("x▮")
    wait_for(lambda: editor.progress)
    scripted.health = (503, loading | {"stage": "Loading x", "progress": None})
    wait_for(lambda: editor.progress[1:])
    scripted.health = (200, READY | {"warnings": ["this model is slow " * 9]})
    assert texts(reply) == ["answer"]
    assert editor.progress == [
        {"kind": "begin", "title": "copilot-server", "message": "Downloading x", "percentage": 42},
        {"kind": "report", "message": "Loading x"},
        {"kind": "end"},
    ]
    [warning] = editor.messages
    assert warning.startswith("copilot-server: this model is slow") and len(warning) < 80


def test_no_code_goes_to_another_program_at_a_named_address(new_editor, scripted):
    scripted.health = (200, {})
    editor = new_editor(scripted.port, "--server", scripted.url).initialized()
    for scripted.health in [(200, {"status": "ok"}), (403, ""), (200, [])]:
        assert editor.suggest("private▮") == []
    assert scripted.bodies == scripted.warm_ups == []
    assert editor.messages == [f"copilot-server: 127.0.0.1:{scripted.port} is another program; use another port"]


def test_a_listener_that_does_not_speak_http_is_another_program(new_editor):
    def greet():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"SSH-2.0-x\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        port = listener.getsockname()[1]
        editor = new_editor(port, "--server", f"127.0.0.1:{port}").initialized()
        assert "is another program" in wait_for(lambda: editor.messages)[0]


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((401, {}), "missing or wrong key; set COPILOT_SERVER_API_KEY"),
        ((500, {"error": {"message": "out of memory"}}), "out of memory"),
        ((503, {"error": {"message": "the model failed"}}), "the model failed"),
        ((200, {"choices": 1}), "gave an unreadable answer (HTTP 200)"),
    ],
)
def test_a_refusal_is_told_once(editor, scripted, refusal, message):
    scripted.refusal = refusal
    assert editor.suggest("a▮") == editor.suggest("ab▮") == []
    assert editor.command("toggle") and editor.command("toggle")
    scripted.refusal = None
    assert editor.suggest("abc▮") == ["answer"]
    assert [told.endswith(message) for told in editor.messages] == [True, False, False]


def test_overload_is_told_once_and_after_that_only_by_the_status(new_editor, scripted):
    editor = new_editor(scripted.port, "--server", scripted.url).initialized()
    for _ in range(3):
        scripted.refusal = OVERLOADED
        assert (editor.suggest("a▮"), editor.state) == ([], "error")
        scripted.refusal = None
        assert (editor.suggest("ab▮"), editor.state) == (["answer"], "ready")
    assert editor.messages == ["copilot-server: the server is busy, so some keys get no suggestion"]


def test_a_warm_up_that_is_shed_is_no_problem(new_editor, scripted, tmp_path):
    scripted.warm_up_refusal = OVERLOADED
    editor = new_editor(scripted.port, root=tmp_path).initialized()
    editor.write("x = 1\n")
    wait_for(lambda: scripted.warm_ups)
    assert editor.suggest("x = ▮") == ["answer"]  # by now the refusal has been read
    assert not any("busy" in message for message in editor.messages)


def test_a_server_that_refuses_the_host_name_says_why(new_editor, scripted):
    scripted.health = (403, {"error": {"message": "unknown host name"}})
    editor = new_editor(scripted.port, "--server", scripted.url).initialized()
    assert editor.suggest("a▮") == editor.suggest("ab▮") == []
    assert (editor.messages, scripted.bodies) == (["copilot-server: unknown host name"], [])


def test_the_local_key_goes_to_the_local_server_only(new_editor, scripted, tmp_path):
    (tmp_path / "config.toml").write_text('api_key = "local"')
    env = {"COPILOT_SERVER_CONFIG": str(tmp_path / "config.toml")}
    local = new_editor(scripted.port, env=env)
    named = new_editor(scripted.port, "--server", scripted.url, env=env)
    keyed = new_editor(scripted.port, "--server", scripted.url, env={"COPILOT_SERVER_API_KEY": "given"})
    assert [editor.initialized().suggest("x▮") for editor in (local, named, keyed)] == [["answer"]] * 3
    assert scripted.keys == [f"Bearer {OWN_KEY}", None, "Bearer given"]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("box:81", Address("http://box:81")),
        ("https://box/ai/v1/", Address("https://box/ai")),
        ("http://[::1]:81/k/s3cret/v1", Address("http://[::1]:81", "s3cret")),
    ],
)
def test_server_urls(url, address):
    assert Address.parse(url) == address


@pytest.mark.parametrize("url", ["", "ftp://localhost", "http://localhost:x", "http://[", "http://a:b@localhost"])
def test_a_bad_url_is_one_line_on_stderr(url, tmp_path):
    env = private_environment(tmp_path, free_port())
    run = subprocess.run([ADAPTER, "--server", url], input="", capture_output=True, text=True, env=env)
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.startswith("error: --server needs a URL") and run.stderr.count("\n") == 1


def test_shutdown_with_a_request_open_exits_cleanly(new_editor, scripted):
    editor = new_editor(scripted.port).initialized()
    scripted.answering.clear()
    editor.ask("x▮")
    wait_for(lambda: scripted.bodies)
    assert editor.request("shutdown").result(PATIENCE)["result"] is None
    editor.notify("exit")
    assert editor.process.wait(PATIENCE) == 0


def test_a_client_that_takes_long_messages_gets_all_warnings_in_one(new_editor, scripted):
    warnings = ["The download failed, " + "and so on " * 9 + "to the end.", "So this model is poor."]
    scripted.health = (200, READY | {"warnings": warnings})
    editor = new_editor(scripted.port, capabilities={"experimental": {"longMessages": True}}).initialized()
    assert wait_for(lambda: editor.messages) == [f"copilot-server: {' '.join(warnings)}"]
    assert editor.command("status")["warnings"] == warnings


@pytest.mark.usefixtures("new_editor")  # for a server of its own
async def test_an_opened_file_is_sent_however_long_the_model_loads(scripted, monkeypatch, tmp_path):
    monkeypatch.setattr("copilot_lsp.connection._MAX_WAIT_SECONDS", 0)
    monkeypatch.setattr("copilot_lsp.completions.AFTER_OPEN_SECONDS", 0)
    scripted.health = (503, READY | {"status": "loading"})
    workspace, notices = Workspace(tmp_path.as_uri()), Mock(status={"detail": ""})
    workspace.put_text_document(TextDocumentItem(uri := (tmp_path / "a.py").as_uri(), "python", 1, "x = 1"))
    connection = Connection(Address(scripted.url, None), notices, None)
    connection.connect()
    Completions(workspace, connection, notices).opened(open_document(workspace, uri))
    await asyncio.to_thread(wait_for, lambda: notices.loading.call_count > 2)
    scripted.health = (200, READY)
    [sent] = await asyncio.to_thread(wait_for, lambda: scripted.warm_ups)
    assert (sent["document"], sent["suffix"]) == ("opened", "x = 1")


def test_a_warning_that_comes_later_is_shown(editor, scripted):
    scripted.health = (200, READY | {"model": "other", "warnings": ["the settings file has a mistake"]})
    assert editor.command("status")["detail"].startswith("other on CPU")
    assert editor.messages[0] == "copilot-server: the settings file has a mistake"
