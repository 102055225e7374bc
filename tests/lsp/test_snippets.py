"""Context and warm-ups, seen from the server's side of the real adapter."""

import json
import subprocess
import time

import pytest

from tests.analysis.retrieval.planted import ALLOWED, BAIT, HIDDEN, LINKED, MAIN, SECRET, plant, write
from tests.lsp.editor import wait_for

TOOLS = {"tools.py": ALLOWED + " ...\n", "mail.py": "def send_letter(address): ...\n"}
USER = "from tools import open_session\n\nsession = ▮\n"


@pytest.fixture
def start(new_editor, scripted):
    def start(root, **options):
        editor = new_editor(scripted.port, "--server", scripted.url, root=root, options=options).initialized()
        editor.wait_until("ready")
        return editor

    return start


def sent(editor, scripted, marked, name="main.py"):
    editor.suggest(marked, name)
    return "".join(file["text"] for file in scripted.bodies[-1].get("files", ()))


def once_indexed(editor):
    wait_for(lambda: "indexed" in str(editor.told("window/logMessage")))
    return editor


def test_a_planted_secret_reaches_no_request(start, scripted, tmp_path):
    editor = start(plant(tmp_path), ignore=["by_option.py"])
    for name in HIDDEN + LINKED:
        editor.write(BAIT, name)
        uri = editor.write(BAIT + "x", name)
        editor.notify("$/copilot-server/cursor", textDocument={"uri": uri}, position={"line": 99, "character": 0})
        time.sleep(0.05)  # a warm-up would have gone out by now
    assert editor.suggest(BAIT + "▮", "private/settings.py") == []
    wait_for(lambda: ALLOWED in sent(editor, scripted, MAIN))
    assert SECRET not in json.dumps(scripted.bodies + scripted.warm_ups)

    editor.write(BAIT, "plain.py")
    editor.write(BAIT + "x", "plain.py")
    wait_for(lambda: SECRET in sent(editor, scripted, MAIN))
    editor.configure({"ignore": ["by_option.py", "plain.py"]})
    assert SECRET not in sent(editor, scripted, MAIN)


def test_the_context_stays_while_typing_and_changes_at_a_pause(start, scripted, tmp_path):
    editor = start(write(tmp_path / "project", TOOLS))
    editor.write(USER.replace("▮", ""), "main.py")
    first = sent(once_indexed(editor), scripted, USER)
    scripted.bodies.clear()
    assert ALLOWED in first
    assert "send_letter" not in first
    line = "send_letter("
    with editor.at_once():
        keys = [editor.ask(USER.replace("▮", line[:end] + "▮"), "main.py") for end in range(len(line) + 1)]
    keys[-1].result(30)
    assert {"".join(file["text"] for file in body["files"]) for body in scripted.bodies} == {first}

    def after_a_pause():
        time.sleep(0.6)
        return sent(editor, scripted, USER.replace("▮", line + "▮"))

    wait_for(lambda: "def send_letter(address):" in after_a_pause())

    uri = editor.write("def open_session(saved): ...\n", "tools.py")
    editor.write("def open_session(unsaved): ...\n", "tools.py")
    wait_for(lambda: "(unsaved)" in sent(editor, scripted, USER))
    editor.write("def open_session(committed): ...\n", uri.replace("file:", "git:"))
    assert "(unsaved)" in sent(editor, scripted, "\n" * 200 + USER)
    editor.close_document(uri)
    assert "(unsaved)" not in sent(editor, scripted, USER)

    editor.configure({"projectContext": False})
    assert sent(editor, scripted, USER) == ""


def test_opening_and_editing_warm_the_server_up(start, scripted, tmp_path):
    editor = start(write(tmp_path / "project", TOOLS))
    editor.write(USER.replace("▮", ""), "main.py")
    (opening,) = wait_for(lambda: scripted.warm_ups)
    assert (opening["document"], opening["prompt"], opening["suffix"]) == ("opened", "", USER.replace("▮", ""))

    once_indexed(editor).write(USER.replace("▮", "o"), "main.py")
    (edit,) = wait_for(lambda: [body for body in scripted.warm_ups if body.get("prefetch")])
    editor.suggest(USER.replace("▮", "o▮"), "main.py")
    assert edit | {"prefetch": False, "explicit": False} == scripted.bodies[-1] | {"prefetch": False}


def test_an_interrupted_pass_over_a_file_resumes_around_the_cursor(start, scripted, tmp_path):
    editor = start(write(tmp_path / "project", TOOLS))
    editor.suggest("a = 1\nb▮\n", "main.py")
    (opening,) = wait_for(lambda: [body for body in scripted.warm_ups if body.get("document")])
    assert (opening["document"], opening["prompt"]) == ("opened", "a = 1\nb")


def test_the_server_hears_where_the_cursor_rests_and_that_the_file_is_closed(start, scripted, tmp_path):
    editor = start(write(tmp_path / "project", TOOLS))
    document = {"uri": editor.write("a = 1\nb = 2\nc = 3\n", "main.py")}
    wait_for(lambda: scripted.warm_ups)
    editor.notify("$/copilot-server/cursor", textDocument=document, position={"line": 1, "character": 2})
    wait_for(lambda: scripted.warm_ups[1:])
    editor.notify("textDocument/didClose", textDocument=document)
    wait_for(lambda: scripted.warm_ups[2:])
    news = [(body["document"], body["path"], body["prompt"]) for body in scripted.warm_ups[1:]]
    assert news == [("cursor", "main.py", "a = 1\nb "), ("closed", "main.py", "")]


def test_going_round_many_folders_indexes_each_once(new_editor, scripted, tmp_path):
    roots = [write(tmp_path / f"project{number}", TOOLS) for number in range(6)]
    folders = [{"uri": root.as_uri(), "name": root.name} for root in roots]
    editor = new_editor(scripted.port, workspaceFolders=folders).initialized()
    for root in roots * 2:
        wait_for(lambda root=root: ALLOWED in sent(editor, scripted, USER, (root / "main.py").as_uri()))
    scans = [told for told in editor.told("window/logMessage") if "indexed" in told["message"]]
    assert len(scans) <= len(roots)


def test_a_name_that_the_module_lacks_is_not_shown_and_cells_get_snippets(start, scripted, tmp_path):
    editor = start(write(tmp_path / "project", TOOLS))
    scripted.choices = lambda body: ["close_session", "open_session"]
    wait_for(lambda: editor.suggest("from tools import ▮\n", "main.py") == ["open_session"])
    cell = (editor.root / "n.ipynb").as_uri().replace("file://", "vscode-notebook-cell:") + "#"
    editor.write("from tools import open_session", cell + "1")
    wait_for(lambda: ALLOWED in sent(editor, scripted, "session = ▮", cell + "2"))


def test_a_commit_message_is_sent_with_the_staged_changes_and_no_signatures(start, scripted, tmp_path):
    root = write(tmp_path / "project", TOOLS | {"staged.py": "tax = 1\n"})
    for arguments in (["init", "-q"], ["add", "staged.py"]):
        subprocess.run(["git", "-C", root, *arguments], check=True)
    editor = start(root)
    files = wait_for(lambda: sent(editor, scripted, "Add ▮\n", ".git/COMMIT_EDITMSG"))
    assert files == "new file: staged.py\n@@ -0,0 +1 @@\n+tax = 1\n"
