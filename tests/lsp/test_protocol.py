import pytest
from lsprotocol import types

from copilot_lsp.protocol import wants_hints, wants_menu
from copilot_lsp.server import create_server
from tests.lsp.editor import PATIENCE, wait_for


def capabilities(declared):
    message = {"jsonrpc": "2.0", "id": 1, "method": types.INITIALIZE, "params": {"capabilities": declared}}
    return create_server(None).protocol.structure_message(message).params.capabilities


def test_an_empty_table_declares_ghost_text_however_it_is_written():
    for written, menu in [({}, False), (None, False), ([], False), (False, True)]:
        assert wants_menu(capabilities({"textDocument": {"inlineCompletion": written}})) is menu


def test_hints_go_to_clients_that_do_not_ask_for_next_edits():
    abilities = {"textDocument": {"inlineCompletion": {}, "codeAction": {}}}
    assert wants_hints(capabilities(abilities))
    assert not wants_hints(capabilities(abilities | {"experimental": {"copilotInlineEdit": True}}))


@pytest.mark.parametrize("position", [{"line": -1, "character": 0}, {"line": 0, "character": 2**32 - 1}, {}, None])
def test_a_bad_position_gets_an_empty_list(editor, menu_editor, position):
    for client, method, nothing in [
        (editor, "inlineCompletion", {"items": []}),
        (editor, "copilotInlineEdit", {"edits": []}),
        (menu_editor, "completion", {"isIncomplete": False, "items": []}),
    ]:
        where = {"textDocument": {"uri": client.write("x")}, "position": position, "context": {"triggerKind": 1}}
        assert client.request(f"textDocument/{method}", **where).result(PATIENCE)["result"] == nothing


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("textDocument/hover", {"position": 1}, -32602),
        ("workspace/executeCommand", {}, -32602),
        ("workspace/executeCommand", {"command": "none"}, -32602),
        ("workspace/executeCommand", {"command": "copilot-server.explain", "arguments": [5]}, -32602),
        ("no/such", {"a": 1}, -32601),
    ],
)
def test_any_other_bad_request_gets_an_error(editor, method, params, code):
    assert editor.request(method, **params).result(PATIENCE)["error"]["code"] == code


def test_requests_around_shutdown_are_answered(new_editor, scripted):
    editor = new_editor(scripted.port).initialized()
    editor.suggest("x▮")
    scripted.answering.clear()
    command = editor.request("workspace/executeCommand", command="copilot-server.explain")
    wait_for(lambda: scripted.bodies[1:])
    assert editor.request("shutdown").result(PATIENCE)["result"] is None
    assert command.result(PATIENCE)["error"]["code"] == -32800
    assert editor.ask("x▮").result(PATIENCE)["error"]["code"] == -32600
