import asyncio
import itertools
from functools import partial
from types import SimpleNamespace

import pytest

from copilot_lsp import debounce
from tests.lsp.editor import PATIENCE, edits, items, texts, wait_for


def span(start, end):
    return {"start": {"line": 0, "character": start}, "end": {"line": 0, "character": end}}


def test_the_menu_is_offered_only_to_clients_without_ghost_text(editor, menu_editor):
    assert "inlineCompletionProvider" in editor.capabilities
    assert "completionProvider" not in editor.capabilities
    assert " " in menu_editor.capabilities["completionProvider"]["triggerCharacters"]


def test_the_server_gets_the_text_the_path_in_the_project_and_the_language(editor, scripted):
    assert editor.suggest("fn ▮()\n", "src/my file.rs", "rust") == ["answer"]
    [body] = scripted.bodies
    assert body.pop("session")
    assert body == {
        "prompt": "fn ",
        "suffix": "()\n",
        "path": "src/my file.rs",
        "language": "rust",
        "explicit": False,
        "max_tokens": 128,
        "temperature": 0,
    }


@pytest.mark.parametrize(
    ("uri", "path"), [("file:///home/someone/b.py", "b.py"), ("untitled:Untitled-1", "Untitled-1")]
)
def test_a_document_outside_the_project_is_known_by_its_name_alone(editor, scripted, uri, path):
    assert editor.suggest("x▮", uri) == ["answer"]
    assert scripted.bodies[0]["path"] == path


def test_a_file_that_is_not_open_is_not_read(editor, scripted, tmp_path):
    (tmp_path / "closed.py").write_text("x = 1\n")
    document = {"uri": (tmp_path / "closed.py").as_uri()}
    method, position = "textDocument/inlineCompletion", span(0, 0)["end"]
    assert items(editor.request(method, textDocument=document, position=position, context={"triggerKind": 2})) == []
    assert scripted.bodies == []


def test_nothing_is_an_empty_list(editor, scripted):
    scripted.choices = lambda body: [""]
    assert editor.ask("x▮").result(PATIENCE)["result"] == {"items": []}


def test_a_menu_item_matches_the_word_being_typed(menu_editor, scripted):
    scripted.choices = lambda body: ["urn a\r\n    ```"]
    result = menu_editor.ask("    ret▮\r\n").result(PATIENCE)["result"]
    [item] = result["items"]
    assert result["isIncomplete"] is False
    assert (item["label"], item["filterText"]) == ("return a …", "return a")
    assert item["documentation"]["value"] == "````python\nreturn a\n    ```\n````"
    assert item["textEdit"] == {"range": span(7, 7), "newText": "urn a\r\n    ```"}


def test_a_newer_request_ends_the_older_at_once(editor, scripted):
    scripted.answering.clear()
    older = editor.ask("a▮")
    wait_for(lambda: scripted.bodies)
    newer = editor.ask("ab▮")
    assert texts(older) == []
    wait_for(lambda: scripted.abandoned)
    scripted.answering.set()
    assert texts(newer) == ["answer"]


def test_cancelling_closes_the_request_to_the_server(editor, scripted):
    scripted.answering.clear()
    reply = editor.ask("a▮")
    wait_for(lambda: scripted.bodies)
    editor.notify("$/cancelRequest", id=reply.id)
    assert reply.result(PATIENCE)["error"]["code"] == -32800
    wait_for(lambda: scripted.abandoned)


def test_a_burst_is_debounced(editor, scripted):
    scripted.choices = lambda body: [body["prompt"]]
    scripted.answering.clear()
    with editor.at_once():
        replies = [editor.ask("k" * count + "▮") for count in range(1, 51)]
    assert [texts(reply) for reply in replies[:-1]] == [[]] * 49
    scripted.answering.set()
    assert texts(replies[-1]) == ["k" * 50]
    assert len(scripted.bodies) <= 2


@pytest.mark.parametrize(("gap", "started"), [(0.03, [0, 4]), (0.05, [0, 1, 2, 3, 4])], ids=["held", "typed"])
async def test_of_a_held_key_only_the_first_and_the_last_are_looked_up(monkeypatch, gap, started):
    clock, is_over, seen = itertools.count(0, gap), asyncio.Event(), []
    monkeypatch.setattr(debounce, "time", SimpleNamespace(monotonic=clock.__next__))
    monkeypatch.setattr(debounce, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": lambda _: is_over.wait()}))

    async def look_up(key):
        seen.append(key)
        await is_over.wait()
        return key

    debouncer, asked = debounce.Debouncer(), []
    for key in range(5):
        asked.append(asyncio.create_task(debouncer.run(partial(look_up, key))))
        for _ in range(3):
            await asyncio.sleep(0)
    is_over.set()
    assert (await asyncio.gather(*asked), seen) == ([None] * 4 + [4], started)


def answer_after_an_edit(editor, scripted, edited):
    scripted.answering.clear()
    reply = editor.ask("x = ▮)")
    wait_for(lambda: scripted.bodies)
    editor.write(edited)
    editor.command("status")  # once this is answered, the edit has arrived
    scripted.answering.set()
    return edits(reply)


@pytest.mark.parametrize("edited", ["x = Z)", "x = anZ)", "x = answer)", "x =)", "y = )", "x = an)\n"])
def test_a_late_menu_item_that_would_undo_an_edit_is_withheld(menu_editor, scripted, edited):
    assert answer_after_an_edit(menu_editor, scripted, edited) == []


def test_a_late_menu_item_survives_typing_along_it(menu_editor, scripted):
    assert answer_after_an_edit(menu_editor, scripted, "x = an)") == [{"range": span(4, 4), "newText": "answer"}]


def test_a_request_is_about_the_text_before_an_edit_that_follows_it_at_once(menu_editor):
    with menu_editor.at_once():
        reply = menu_editor.ask("x = ▮)")
        menu_editor.write("x = Z)")
    assert texts(reply) == []


def test_late_ghost_text_is_withheld(editor, scripted):
    assert answer_after_an_edit(editor, scripted, "x = an)") == []


@pytest.mark.parametrize("invoked", [0, 1])
def test_asking_by_key_is_explicit_and_asking_again_gives_other_choices(editor, scripted, invoked):
    scripted.choices = lambda body: ["ther", "ne"] if body.get("n", 1) > 1 and body["temperature"] else ["one"]
    assert editor.suggest("x = ▮", triggerKind=invoked) == ["one"]
    assert editor.suggest("x = o▮", triggerKind=invoked) == ["ne", "ther"]
    assert [body["explicit"] for body in scripted.bodies] == [True, True]


def test_a_menu_is_explicit_only_where_typing_cannot_have_opened_it(menu_editor, scripted):
    menu_editor.suggest("  ab▮")
    menu_editor.suggest("  ▮", triggerKind=2, triggerCharacter=" ")
    menu_editor.suggest("ab\n  ▮")
    assert [body["explicit"] for body in scripted.bodies] == [False, False, True]


def test_ghost_text_continues_the_entry_selected_in_the_editors_menu(editor, scripted):
    reply = editor.ask("a.wi▮", selectedCompletionInfo={"range": span(2, 4), "text": "width"})
    assert edits(reply) == [{"range": span(2, 4), "newText": "widthanswer"}]
    assert scripted.bodies[0]["prompt"] == "a.width"


def test_a_selected_entry_that_would_replace_typed_text_is_not_followed(editor):
    reply = editor.ask("a.wd▮", selectedCompletionInfo={"range": span(2, 4), "text": "width"})
    assert edits(reply) == [{"range": span(4, 4), "newText": "answer"}]
