"""Next edits through the real adapter, by request and as hints."""

import itertools
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_lsp.documents import EditorDocument
from copilot_lsp.offers import Offer
from copilot_server.analysis.next_edit import NextEdit
from copilot_server.api.routes.edits import EditsBody
from tests.lsp.editor import PATIENCE, applied, wait_for
from tests.lsp.scripted import READY
from tests.support.server import free_port

CODE = "def f(items):\n    total = 0\n    print('😀', total)\n    return total\n"
RENAMED = CODE.replace("total", "amount")


def rename(editor, newline="\n"):
    """The first use, key by key. Returns the URI and the text."""
    for word in ("total", "", "a", "amo", "amount"):
        text = CODE.replace("total", word, 1).replace("\n", newline)
        uri = editor.write(text)
    return uri, text


def accept(editor, uri, text, edit):
    text = applied(text, edit["range"], edit["text"], editor.encoding)
    editor.write(text, uri)
    return text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_rename_is_offered_a_line_at_a_time_until_it_is_done(editor, newline):
    uri, text = rename(editor, newline)
    for _ in range(2):
        [edit] = editor.next_edits(uri, line=1)
        assert edit["textDocument"] == {"uri": uri, "version": editor.versions[uri]}
        assert edit["range"]["start"]["character"] == edit["range"]["end"]["character"] == 0
        assert edit["command"]["command"] in editor.capabilities["executeCommandProvider"]["commands"]
        text = accept(editor, uri, text, edit)
    assert (text, editor.next_edits(uri)) == (RENAMED.replace("\n", newline), [])


def test_a_name_that_may_be_unfinished_is_offered_only_after_a_pause(editor):
    for word in ("total", "", "a", "am"):
        began, uri = time.monotonic(), editor.write(CODE.replace("total", word, 1))
    [edit] = editor.next_edits(uri, line=1, character=6)
    assert edit["text"] == "    print('😀', am)\n"
    assert time.monotonic() - began > 0.95


def test_rules_need_no_server_and_neovim_gets_no_carriage_return(new_editor):
    port = free_port()
    editor = new_editor(port, "--server", f"127.0.0.1:{port}", clientInfo={"name": "Neovim"}).initialized()
    uri, _ = rename(editor, "\r\n")
    assert [edit["text"] for edit in editor.next_edits(uri, line=1)] == ["    print('😀', amount)\n"]


def test_what_was_dismissed_or_undone_is_not_offered_again(editor):
    uri, text = rename(editor)
    [first] = editor.next_edits(uri, line=1)
    editor.notify("$/copilot-server/dismiss", textDocument={"uri": uri})
    [second] = editor.next_edits(uri, line=1)
    assert second["range"] != first["range"]
    accept(editor, uri, text, second)
    editor.write(text, uri)
    assert editor.next_edits(uri, line=1) == []


@pytest.mark.parametrize("options", [{"nextEdit": False}, {"enabled": False}, {"ignore": ["*.py"]}])
def test_nothing_is_offered_or_remembered_while_it_is_switched_off(editor, options):
    editor.configure(options)
    uri, _ = rename(editor)
    assert editor.next_edits(uri) == []
    editor.configure(dict.fromkeys(options))
    assert editor.next_edits(uri) == []


def test_a_request_about_another_version_gets_nothing(editor):
    uri, _ = rename(editor)
    editor.versions[uri] -= 1
    assert editor.next_edits(uri) == []


@pytest.fixture
def with_model(editor, scripted):
    scripted.health = (200, READY | {"edit_model": "scripted"})
    editor.command("status")
    return editor


def test_the_edit_model_is_asked_only_if_there_is_one_and_the_rules_have_nothing(editor, scripted):
    editor.write("a = 1\nb = 2\n", "model.py")
    uri = editor.write("a = [1]\nb = 2\n", "model.py")
    scripted.edits = [{"start": 12, "end": 99, "text": "outside"}, {"start": 12, "end": 13, "text": "[2]"}]
    assert editor.next_edits(uri) == scripted.edit_bodies == []
    scripted.health = (200, READY | {"edit_model": "scripted"})
    editor.command("status")
    assert [edit["text"] for edit in editor.next_edits(uri, line=1)] == ["b = [2]\n"]
    [body] = scripted.edit_bodies
    assert (body["text"], body["cursor"], body["path"], body["rules"]) == ("a = [1]\nb = 2\n", 8, "model.py", False)
    assert [(each["path"], each["before"], each["after"]) for each in body["history"]] == [
        ("model.py", "a = 1\n", "a = [1]\n")
    ]
    question = EditsBody.model_validate(body).plan().question
    assert [(change.row, change.after) for change in question.changes] == [(0, "a = [1]\n")]
    editor.notify("$/copilot-server/dismiss", textDocument={"uri": uri})
    assert editor.next_edits(uri) == []
    assert editor.next_edits(rename(editor)[0]) and len(scripted.edit_bodies) == 2


def test_the_history_holds_nothing_secret_ignored_or_closed(new_editor, scripted, tmp_path):
    scripted.health = (200, READY | {"edit_model": "scripted"})
    editor = new_editor(scripted.port, root=tmp_path).initialized()
    editor.wait_until("ready")
    (tmp_path / ".gitignore").write_text("local.py\n")
    key = "-----BEGIN PRIVATE KEY-----\n" + "hunter2" * 9 + "\n"
    for name in (".env", "local.py", "later.py", "closed.py", "key.py", "kept.py", "main.py"):
        editor.write(key if name == "key.py" else "", name)
        uri = editor.write("x = 1\n" if name in ("key.py", "kept.py", "main.py") else "hunter2 = 1\n", name)
    editor.next_edits((tmp_path / ".env").as_uri())
    (tmp_path / ".copilotignore").write_text("later.py\n")
    editor.close_document((tmp_path / "closed.py").as_uri())
    editor.next_edits(uri)
    [body] = scripted.edit_bodies
    assert [change["path"] for change in body["history"]] == ["kept.py", "main.py"]


def test_a_stale_offer_is_never_applied_to_changed_text(with_model, scripted):
    """The client is as careless as copilot-lsp.nvim: it applies whatever comes, whatever version that names."""
    editor, applied_count = with_model, itertools.count()
    above = st.sampled_from(["", "\n", "# é😀\n", "import os\n\n"])

    @settings(max_examples=25, deadline=None)
    @given(st.lists(above, max_size=3), st.booleans())
    def check(typed_meanwhile, from_model):
        if from_model:
            editor.write("total = 0\nb = 2\n")
            uri = editor.write(text := "total = 1\nb = 2\n")
            scripted.edits, right = [{"start": 14, "end": 15, "text": "3"}], "total = 1\nb = 3\n"
        else:
            (uri, text), scripted.edits = rename(editor), []
            right = CODE.replace("total", "amount", 2)
        scripted.answering.clear()
        reply, version, added = editor.ask_edit(uri, line=1), editor.versions[uri], ""
        for line in typed_meanwhile:
            added = line + added
            editor.write(added + text, uri)
        changes_seen = editor.request("workspace/executeCommand", command="copilot-server.accepted")
        changes_seen.result(PATIENCE)
        scripted.answering.set()
        edits = reply.result(PATIENCE)["result"]["edits"]
        order = [message.get("id") for message in editor.received if "method" not in message]
        if edits and order.index(reply.id) > order.index(changes_seen.id):
            assert applied(added + text, edits[0]["range"], edits[0]["text"]) == added + right
            next(applied_count)
        assert all(edit["textDocument"]["version"] == version for edit in edits)  # for one that crossed a change
        editor.close_document(uri)

    check()
    assert next(applied_count) > 0


PIECES = st.lists(st.sampled_from(["a", "é😀", "\n", "\r\n", "\r", "\f"]), max_size=8).map("".join)


@given(PIECES, PIECES, PIECES, PIECES, st.sampled_from(["utf-8", "utf-16"]))
def test_whole_lines_make_the_same_change(above, old, below, new, encoding):
    text = above + old + below
    offer = Offer(EditorDocument("", text, "", None, None, encoding, 1), NextEdit(len(above), len(above + old), new))
    edit = offer.whole_lines()
    start, end = ({"line": at.line, "character": at.character} for at in (edit.range.start, edit.range.end))
    assert applied(text, {"start": start, "end": end}, edit.new_text, encoding) == above + new + below
    assert start["character"] == 0
    assert end["character"] == 0 or applied(text, {"start": end, "end": end}, "▮", encoding).endswith("▮")


def hints(editor, uri):
    told = [each for each in editor.told("textDocument/publishDiagnostics") if each["uri"] == uri]
    return told[-1]["diagnostics"] if told else []


def fixes(editor, uri, span, **context):
    where = {"textDocument": {"uri": uri}, "range": span, "context": {"diagnostics": [], **context}}
    return editor.request("textDocument/codeAction", **where).result(PATIENCE)["result"]


def test_an_editor_that_cannot_ask_gets_a_hint_with_a_quick_fix(menu_editor):
    editor = menu_editor
    uri, text = rename(editor, "\r\n")
    for _ in range(2):
        [hint] = wait_for(lambda: hints(editor, uri))
        assert (hint["message"], hint["severity"]) == ("Next edit: change `total` to `amount`", 4)
        top = {"line": 0, "character": 0}
        assert (
            fixes(editor, uri, {"start": top, "end": top}) == fixes(editor, uri, hint["range"], only=["source"]) == []
        )
        [edit] = fixes(editor, uri, hint["range"])[0]["edit"]["changes"][uri]
        text = accept(editor, uri, text, {"range": edit["range"], "text": edit["newText"]})
        assert fixes(editor, uri, hint["range"]) == []
    assert (text, hints(editor, uri)) == (RENAMED.replace("\n", "\r\n"), [])


def test_a_hint_can_apply_all_certain_edits(menu_editor):
    uri, text = rename(menu_editor)
    [hint] = wait_for(lambda: hints(menu_editor, uri))
    action = fixes(menu_editor, uri, hint["range"])[2]
    [edit] = action["edit"]["changes"][uri]
    assert action["title"] == "Apply all 2 certain next edits"
    assert applied(text, edit["range"], edit["newText"], menu_editor.encoding) == RENAMED


def test_a_hint_can_be_dismissed(menu_editor):
    uri, _ = rename(menu_editor)
    [hint] = wait_for(lambda: hints(menu_editor, uri))
    command = fixes(menu_editor, uri, hint["range"])[1]["command"]
    menu_editor.command(command["command"].removeprefix("copilot-server."), *command["arguments"])
    assert hints(menu_editor, uri) == fixes(menu_editor, uri, hint["range"]) == []


def test_a_rename_is_followed_into_a_file_that_imports_it(editor, menu_editor):
    user = "from tools import load\n\nload()\n"
    for each in (editor, menu_editor):
        uri = each.write(user, "main.py")
        each.write("def load():\n    pass\n", "tools.py")
        each.write("def fetch():\n    pass\n", "tools.py")
    assert [edit["text"] for edit in editor.next_edits(uri)] == ["from tools import fetch\n"]
    [hint] = wait_for(lambda: hints(menu_editor, uri))
    assert hint["message"] == "Next edit: change `load` to `fetch`"


def test_a_quick_fix_is_withdrawn_once_its_source_is_ignored(new_editor, scripted, tmp_path):
    editor = new_editor(scripted.port, root=tmp_path, inline=False).initialized()
    uri = editor.write("from tools import load\n\nload()\n", "main.py")
    editor.write("def load():\n    pass\n", "tools.py")
    editor.write("def fetch():\n    pass\n", "tools.py")
    [hint] = wait_for(lambda: hints(editor, uri))
    assert fixes(editor, uri, hint["range"])
    (tmp_path / ".gitignore").write_text("tools.py\n")
    assert fixes(editor, uri, hint["range"]) == hints(editor, uri) == []
