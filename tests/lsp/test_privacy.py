"""The `ignore` option in every layout of workspace folders, seen from the server's side of the real adapter."""

import asyncio
import os
import threading

import pygls.uris
import pytest

from copilot_lsp.documents import EditorDocument, path_of
from copilot_lsp.options import Options
from copilot_lsp.privacy import Policy
from tests.analysis.retrieval.planted import ALLOWED, BAIT, MAIN, SECRET, write
from tests.lsp.editor import wait_for
from tests.lsp.scripted import READY

HIDDEN = "repo/src/private/settings.py"
# The workspace's folders, and the path by which the editor opens repo/src.
LAYOUTS = {
    "the repository": (["repo"], "repo/src"),
    "none": ([], "repo/src"),
    "another project": (["other"], "repo/src"),
    "nested": (["repo", "repo/src"], "repo/src"),
    "nested in the ignored folder": (["repo", "repo/src/private"], "repo/src"),
    "only the inner folder": (["repo/src"], "repo/src"),
    "above the repository": (["."], "repo/src"),
    "a link as the folder": (["link"], "link/src"),
    "a link as the folder, opened by the real path": (["link"], "repo/src"),
    "opened through a link": (["repo"], "link/src"),
    "a link into the repository": (["other"], "other/inner"),
}


@pytest.fixture
def disk(tmp_path):
    files = {HIDDEN: BAIT, "repo/.git/HEAD": "", "repo/src/tools.py": ALLOWED + " ...\n", "other/a.py": ""}
    root = write(tmp_path / "disk", files)
    (root / "link").symlink_to(root / "repo")
    (root / "other/inner").symlink_to(root / "repo/src")
    return root


def refusal(path, ignore, folders):
    root = max((folder for folder in folders if folder in path.parents), default=None)
    document = EditorDocument(path.as_uri(), "", "python", path, root, "utf-16", 1)
    return Policy(Options(ignore=ignore), tuple(folders)).refusal(document)


def test_no_ignored_text_is_in_any_request_in_any_layout(new_editor, scripted, disk):
    scripted.health = (200, READY | {"edit_model": "scripted"})
    options = {"ignore": ["src/private/"]}
    editor = new_editor(scripted.port, options=options, rootUri=None).initialized()
    held = []
    for layout, (folders, source) in LAYOUTS.items():
        named = [{"uri": (disk / folder).as_uri(), "name": folder} for folder in folders]
        editor.notify("workspace/didChangeWorkspaceFolders", event={"added": [], "removed": held})
        editor.notify("workspace/didChangeWorkspaceFolders", event={"added": named, "removed": []})
        held = named
        hidden, main = ((disk / source / name).as_uri() for name in ("private/settings.py", "main.py"))
        editor.write("", hidden)
        assert editor.suggest(BAIT + "▮", hidden) == editor.next_edits(hidden) == [], layout
        editor.notify("$/copilot-server/cursor", textDocument={"uri": hidden}, position={"line": 1, "character": 0})
        editor.write("", main)

        def has_context(main=main):
            return editor.suggest(MAIN, main) and ALLOWED in str(scripted.bodies[-1].get("files"))

        if layout == "a link into the repository":  # no link is followed for snippets
            assert editor.suggest(MAIN, main) == ["answer"]
        else:
            wait_for(has_context, lambda layout=layout: layout)
        asked = len(scripted.edit_bodies)
        editor.next_edits(main)
        assert len(scripted.edit_bodies) == asked + 1, layout
        assert SECRET not in scripted.everything, layout
        editor.close_document(hidden)
        editor.close_document(main)


@pytest.mark.parametrize("pattern", ["private/", "/src/private", "src/**/settings.py", "src/private/*.py"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_form_of_pattern_holds_and_spares_the_neighbours(disk, layout, pattern):
    folders, source = LAYOUTS[layout]
    folders = [disk / folder for folder in folders]
    assert refusal(disk / source / "private/settings.py", [pattern], folders) == "the ignore option names this file"
    assert refusal(disk / source / "tools.py", [pattern], folders) is None


def test_a_file_with_no_root_at_all_is_judged_from_every_folder_above(tmp_path):
    assert refusal(tmp_path / "notes/src/private/a.py", ["/src/private"], [])


def test_inside_the_workspace_a_pattern_means_what_it_does_to_git(disk):
    folders = [disk / "repo"]
    assert refusal(disk / "repo/lib/src/private/a.py", ["src/private/"], folders) is None
    assert refusal(disk / "repo/a.py", ["disk/"], folders) is None
    assert refusal(disk / "repo/keep.py", ["*.py", "!keep.py"], folders) is None


def test_an_ignore_file_holds_from_the_next_key(editor, scripted, tmp_path):
    uri = (tmp_path / "a.py").as_uri()
    assert editor.suggest("x▮", uri) == ["answer"]
    (tmp_path / ".copilotignore").write_text("a.py\n")
    assert editor.suggest("xy▮", uri) == []


def test_a_slow_disk_does_not_hold_up_the_event_loop(disk, monkeypatch):
    loop_ran, realpath = threading.Event(), os.path.realpath
    monkeypatch.setattr(os.path, "realpath", lambda path: realpath(path) if loop_ran.wait(5) else 1 / 0)
    path = disk / HIDDEN

    async def check():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return await Policy().check(EditorDocument(path.as_uri(), "", "python", path, None, "utf-16", 1))

    assert asyncio.run(check()).refusal is None


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file:///C:/My%20Code/a.py", r"c:\My Code\a.py"),
        ("file:///c%3A/code/a.py", r"c:\code\a.py"),
        ("file://localhost/C:/code/a.py", r"c:\code\a.py"),
        ("file://wsl.localhost/Debian/a.py", r"\\wsl.localhost\Debian\a.py"),
        ("vscode-notebook-cell:/c%3A/code/n.ipynb#W0", r"c:\code\n.ipynb"),
    ],
)
def test_windows_uris(monkeypatch, uri, path):
    monkeypatch.setattr(pygls.uris, "IS_WIN", True)
    assert str(path_of.__wrapped__(uri)) == path


CALL = "conn = connect(host='db', password='CHANGE_ME', port=5432)\n"


@pytest.mark.parametrize(
    ("source", "is_offered"),
    [("repo/a.py", True), ("repo/local.py", False), ("other/a.py", False), ("repo/link.py", False)],
)
@pytest.mark.parametrize("workspace", ["repo", ".", None])
def test_a_change_is_offered_only_where_its_file_may_serve(editor, disk, workspace, source, is_offered):
    write(disk, {"repo/.gitignore": "local.py\n"})
    (disk / "repo/link.py").symlink_to("local.py")
    folders = [{"uri": (disk / workspace).as_uri(), "name": "it"}] if workspace else []
    editor.notify("workspace/didChangeWorkspaceFolders", event={"added": folders, "removed": []})
    uri = editor.write(CALL * 2, (disk / source).as_uri())
    editor.write(CALL.replace("CHANGE_ME", "hunter2") + CALL, uri)
    elsewhere, in_itself = editor.next_edits(editor.write(CALL, (disk / "repo/b.py").as_uri())), editor.next_edits(uri)
    editor.notify("workspace/didChangeWorkspaceFolders", event={"added": [], "removed": folders})
    assert ("hunter2" in str(elsewhere), "hunter2" in str(in_itself)) == (is_offered, True)


@pytest.mark.parametrize("rule", [".copilotignore", ".gitignore", "option"])
def test_a_newly_ignored_file_is_gone_from_the_very_next_request(editor, scripted, disk, rule):
    main = (write(disk / "repo", {"db.py": f"def connect(host='{SECRET}'): ...\n"}) / "main.py").as_uri()
    text = "from db import connect\nx = connect(▮"
    wait_for(lambda: editor.suggest(text, main) and SECRET in str(scripted.bodies[-1]))
    session = scripted.bodies[-1]["session"]
    scripted.reset()
    scripted.choices = lambda body: ["other"]
    editor.configure({"ignore": ["db.py"]}) if rule == "option" else write(disk / "repo", {rule: "db.py\n"})
    assert editor.suggest(text.replace("▮", "a▮"), main, triggerKind=1) == ["other"]  # nor the rest of "answer"
    assert SECRET not in str(scripted.bodies)
    assert scripted.bodies[-1]["session"] != session  # the server keeps a session's snippets while the user types
    wait_for(lambda: any(body.get("document") == "closed" for body in scripted.warm_ups))


def test_a_suggestion_is_not_kept_for_another_file(editor, scripted):
    assert editor.suggest("x▮", "a.py") == ["answer"]
    scripted.choices = lambda body: ["other"]
    assert editor.suggest("x▮", "b.py", triggerKind=1) == ["other"]


def test_an_unreadable_ignore_file_is_told_of_once(editor, scripted, tmp_path):
    (tmp_path / ".copilotignore").mkdir()
    for options in ({"maxTokens": 5}, {"ignore": ["other/"]}):
        editor.configure(options)
        assert editor.suggest("x▮", (tmp_path / "a.py").as_uri()) == []
    assert ["Is a directory" in message for message in editor.messages] == [True]


def test_a_malformed_pattern_in_the_option_protects_more(editor):
    editor.configure({"ignore": ["private[0-9/"]})
    assert editor.suggest("x▮", "private1/a.py") == []
    assert editor.suggest("x▮") == ["answer"]
    assert "option ignore" in editor.messages[0]


def test_the_diff_below_a_commits_message_is_in_no_request(new_editor, scripted, disk):
    scripted.health = (200, READY | {"edit_model": "scripted"})
    editor = new_editor(scripted.port, rootUri=None).initialized()
    message = (disk / "repo/.git/COMMIT_EDITMSG").as_uri()
    below = f"\n# {'-' * 24} >8 {'-' * 24}\ndiff --git a/.env b/.env\n+KEY={SECRET}\n"
    editor.write(below, message, language="gitcommit")
    assert editor.suggest(f"Add ▮{below}", message) == ["answer"]
    editor.next_edits(message)
    editor.suggest(f"Add {below}▮", message)
    assert ">8" in str(scripted.bodies) and SECRET not in str(scripted.bodies)
