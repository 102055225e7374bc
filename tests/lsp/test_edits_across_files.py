"""Next edits that see the whole project and the editor's language servers, through the real adapter."""

import time
from concurrent.futures import Future

import pytest

from copilot_lsp.documents import EditorDocument
from copilot_lsp.edit_tracker import EditTracker, TrackedChange
from copilot_lsp.privacy import Policy
from copilot_lsp.project_view import ProjectView
from tests.lsp.conftest import DEFAULTS
from tests.lsp.editor import PATIENCE, PATIENT, Editor, applied, private_environment, wait_for

ABILITIES = dict.fromkeys(["copilotInlineEdit", "editDetails", "editsInOtherDocuments", "languageServers"], True)
LIBRARY = "def total(items):\n    return sum(items)\n"
RENAMED = LIBRARY.replace("total", "amount")
USER = "from lib import total\r\n\r\nprint('😀', total([1]))\r\n"


@pytest.fixture(scope="module")
def _able(_scripted, tmp_path_factory):
    env, capabilities = (
        private_environment(tmp_path_factory.mktemp("home"), _scripted.port),
        {"experimental": ABILITIES},
    )
    editor = Editor(env=env, rootUri=None, capabilities=capabilities, **PATIENT).initialized()
    yield editor
    assert editor.close() == ""


@pytest.fixture
def project(tmp_path):
    def write(**files):
        (tmp_path / ".hg").mkdir(exist_ok=True)
        for name, text in ({"lib": LIBRARY} | files).items():
            (tmp_path / f"{name}.py").write_bytes(text.encode())

    return write


@pytest.fixture
def able(_able, scripted, tmp_path):
    _able.root, _able.answers = tmp_path, {}
    _able.configure(DEFAULTS)
    yield _able
    assert not [each for each in _able.told("window/logMessage") if "no next edit" in each["message"]]


def rename(editor, old=LIBRARY, new=RENAMED):
    editor.write(old, "lib.py")
    return editor.write(new, "lib.py")


def summaries(editor, uri, line=0):
    return [edit["summary"] for edit in editor.next_edits(uri, line)]


def span(line, start, end):
    return {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}


def report(editor, uri, *errors):
    editor.notify("$/copilot-server/errors", uri=uri, errors=[{"range": at, "message": text} for at, text in errors])


def test_an_edit_in_a_file_that_is_not_open_is_exact_and_counts_the_rest(able, project, tmp_path):
    project(a=USER, b=USER, c=USER, namesake="total = 1\n")
    [edit] = able.next_edits(rename(able))
    assert edit["textDocument"] == {"uri": (tmp_path / "a.py").as_uri(), "version": None}
    assert applied(USER, edit["range"], edit["text"]) == USER.replace("total", "amount", 1)
    assert edit["summary"] == "edit in a.py (2 more files)"


def test_a_client_that_does_not_declare_it_gets_no_edit_in_another_document(new_editor, scripted, project, tmp_path):
    project(a=USER)
    editor = new_editor(scripted.port, root=tmp_path).initialized()
    assert editor.next_edits(rename(editor)) == []
    [edit] = editor.next_edits(editor.write(USER, "a.py"))
    assert set(edit) == {"text", "range", "textDocument", "command"}


def test_a_buffer_counts_in_place_of_its_file(able, project):
    project(a=USER, b="")
    able.write("", "a.py")
    able.write(USER, "new.py")
    assert summaries(able, rename(able)) == ["edit in new.py (the last file)"]


def test_a_name_too_short_for_the_index_is_followed(able, project):
    project(lib="def go():\n    pass\n", a="from lib import go\n")
    assert summaries(able, rename(able, "def go():\n    pass\n", "def start():\n    pass\n"))[0].startswith(
        "edit in a.py"
    )


@pytest.mark.parametrize("is_saved", [True, False])
def test_closing_forgets_only_what_was_not_saved(able, project, is_saved):
    project(a=USER)
    uri = rename(able)
    project(lib=RENAMED if is_saved else LIBRARY)
    able.write(RENAMED + "unsaved = 1\n", "lib.py")
    able.close_document(uri)
    assert summaries(able, able.write(USER, "a.py")) == ["change `total` to `amount`"] * is_saved


@pytest.mark.parametrize("ignore_file", [".gitignore", ".copilotignore"])
@pytest.mark.parametrize("ignored", ["a.py", "lib.py"])
def test_nothing_goes_to_or_from_a_file_that_is_ignored_after_the_scan(able, project, tmp_path, ignore_file, ignored):
    project(a=USER)
    uri = rename(able)
    assert summaries(able, uri)
    (tmp_path / ignore_file).write_text(ignored)
    assert able.next_edits(uri) == []


def test_a_dismissed_jump_can_be_recalled(able, project):
    project(a=USER)
    uri = rename(able)
    offered = summaries(able, uri)
    able.notify("$/copilot-server/dismiss", textDocument={"uri": uri})
    assert summaries(able, uri) == []
    assert (
        "dismissed"
        in able.command("explain", {"textDocument": {"uri": uri}, "position": span(0, 0, 0)["end"]})["message"]
    )
    assert [able.command("recall", uri) for _ in range(2)] == [True, False]
    assert summaries(able, uri) == offered != []


def test_all_certain_edits_come_as_one(able, project):
    project()
    rename(able)
    uri = able.write(USER, "a.py")
    assert able.next_edits(uri)[0]["hasMore"]
    [edit] = able.next_edits(uri, context={"allCertain": True})
    assert [(each["range"], each["text"]) for each in edit["spans"]] == [
        (span(0, 16, 21), "amount"),
        (span(2, 12, 17), "amount"),
    ]
    assert (applied(USER, edit["range"], edit["text"]), edit.get("cursor")) == (USER.replace("total", "amount"), None)
    for text in (USER.replace("total(", "amount("), USER.replace("total", "amount")):  # as Neovim reports it
        able.write(text, uri)
    place = {"textDocument": {"uri": uri}, "position": edit["start"]}
    assert "No next edit is left" in able.command("explain", place)["message"]


CODE = "limit = 1\nold = unknown\n\nprint(limit + 1)\n"
CHANGED = CODE.replace("= 1", "= None")


def test_only_errors_that_a_change_brought_are_visited_and_each_once(able, project):
    project()
    uri, old = able.write(CODE), (span(1, 6, 13), "unknown is not defined")
    report(able, uri, old)
    able.write(CHANGED)
    report(able, uri)
    report(able, uri, old, (span(3, 6, 15), "None + int"))
    able.write("import os\n" + CHANGED)
    [edit] = able.next_edits(uri)
    assert (edit["summary"], edit["start"], edit["spans"]) == (
        "error at line 5 of a.py: None + int",
        span(4, 6, 6)["end"],
        [],
    )
    assert summaries(able, uri, line=4) == summaries(able, uri) == []


def test_in_a_file_first_heard_of_after_a_change_an_error_must_name_what_changed(able, project, tmp_path):
    project(a="x = unknown\nthing().size\n", secret="thing().size\n")
    (tmp_path / ".copilotignore").write_text("secret.py")
    uri = rename(able, "class A:\n    size = 1\n", "class A:\n    pass\n")
    report(able, (tmp_path / "secret.py").as_uri(), (span(0, 8, 12), "no size"))
    assert summaries(able, uri) == []
    report(able, (tmp_path / "a.py").as_uri(), (span(0, 4, 11), "undefined"), (span(1, 8, 12), "no size"))
    assert summaries(able, uri) == ["error at line 2 of a.py: no size"]


def test_old_errors_that_come_late_in_a_file_just_opened_are_not_visited(able, project):
    project()
    rename(able)
    uri = able.write(CODE)
    report(able, uri)
    able.write(CODE + "print()\n")
    report(able, uri, (span(1, 6, 13), "unknown is not defined"))
    assert summaries(able, uri) == []


def test_why_names_the_files_in_which_a_renamed_word_is_left(able, project):
    project(a="def f(x):\n    x.total()\n", b="total = 1\n")
    uri = rename(able)
    assert summaries(able, uri) == []
    place = {"textDocument": {"uri": uri}, "position": span(0, 0, 0)["end"]}
    assert "`total` is left in a.py and 1 more" in able.command("explain", place)["message"]


def test_a_refused_rename_is_explained_once(able, project):
    project()
    uri = rename(able, new=LIBRARY.replace("(items):", "(sum):"))
    assert summaries(able, uri) == summaries(able, uri) == []
    assert able.messages.count("copilot-server: `items` is not renamed: `sum` has another meaning.") == 1


def test_a_new_error_gets_the_language_servers_fix(able, project):
    project()
    uri = able.write("x = 1\r\n")
    report(able, uri)
    able.write(text := "x = zzyzx.a\r\n")
    report(able, uri, (span(0, 4, 9), "zzyzx is not defined"))
    fix = {"title": "Import it", "edits": [{"range": span(0, 0, 0), "newText": "import zzyzx\n"}]}
    able.answers["$/copilot-server/quickFixes"] = {"fixes": [fix]}
    [edit] = able.next_edits(uri)
    assert (applied(text, edit["range"], edit["text"]), edit.get("cursor")) == ("import zzyzx\r\n" + text, None)
    assert able.told("$/copilot-server/quickFixes")[-1] == {"textDocument": {"uri": uri}, "range": span(0, 4, 9)}


BOX = "class Box:\n    def scale(self, by, around):\n        pass\n"


@pytest.fixture
def references(project, tmp_path):
    """A language server's answer, without which the calls of `Box.scale` cannot be told from those of `Bar.scale`."""
    user = "def grow(each):\n    each.scale(1, 2)\n"
    project(lib=BOX, bar=BOX.replace("Box", "Bar"), a=user, b=user)
    return {"locations": [{"uri": (tmp_path / "b.py").as_uri(), "range": span(1, 9, 14)}]}


def asked_at(editor, uri):
    asked = editor.told("$/copilot-server/references")
    return [each["position"] for each in asked if each["textDocument"]["uri"] == uri]


def test_the_references_of_a_changed_method_are_asked_for_once(able, references):
    able.answers["$/copilot-server/references"] = references
    uri = rename(able, BOX, BOX.replace(", around", ""))
    assert summaries(able, uri) == summaries(able, uri) == ["edit in b.py (the last file)"]
    assert asked_at(able, uri) == [{"line": 1, "character": 8}]


@pytest.mark.parametrize("trigger", [1, 2], ids=["invoked", "automatic"])
@pytest.mark.parametrize("seconds", [0, 0.003, 0.01, 0.1])
def test_references_serve_a_later_request_whenever_they_come(able, references, trigger, seconds):
    able.answers["$/copilot-server/references"] = answer = Future()
    uri = rename(able, BOX, BOX.replace(", around", ""))
    first = able.ask_edit(uri)
    wait_for(lambda: asked_at(able, uri))
    able.notify("$/cancelRequest", id=first.id)
    second = able.ask_edit(uri, context={"triggerKind": trigger})
    time.sleep(seconds)
    answer.set_result(references)
    assert [edit["summary"] for edit in second.result(PATIENCE)["result"]["edits"]] == ["edit in b.py (the last file)"]


def test_a_property_is_followed_through_the_paths_of_a_tsconfig(able, project, tmp_path):
    project()
    (tmp_path / "tsconfig.json").write_text('{"compilerOptions": {"paths": {"@/*": ["./*"]}}}')
    user = "import type { Retry } from '@/types';\nconst retry: Retry = { limit: event.limit };\n"
    (tmp_path / "use.ts").write_text(user)
    able.write("export type Retry = { limit: number };\n", "types.ts", "typescript")
    [edit] = able.next_edits(able.write("export type Retry = { most: number };\n", "types.ts", "typescript"))
    assert applied(user, edit["range"], edit["text"]) == user.replace("{ limit", "{ most")


def test_a_model_is_not_asked_about_a_file_that_was_ignored_since_its_offer(project, tmp_path):
    project()
    policy, file = Policy(folders=(tmp_path,)), tmp_path / "lib.py"
    document, tracker = (
        EditorDocument(file.as_uri(), RENAMED, "python", file, tmp_path, "utf-16", 1),
        EditTracker(policy),
    )
    tracker.record([TrackedChange(LIBRARY, document)])
    assert tracker.history_to_send(ProjectView(policy, document))
    (tmp_path / ".copilotignore").write_text("lib.py")
    assert tracker.history_to_send(ProjectView(policy, document)) is None
