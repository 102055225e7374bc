"""A suggestion in two parts: the sure start of a line, and the unsure rest that a client may ask for."""

import pytest

from tests.lsp.editor import CURSOR, PATIENCE, applied, edits, position_after, texts, wait_for


def two_parts(body):
    if body.get("rest"):
        return [{"text": '", pâth)', "replaces": 2}]
    return [{"text": "vé %s", "has_rest": True} if body["prompt"].endswith('"sa') else ""]


def ask_rest(editor, marked):
    prefix, suffix = marked.split(CURSOR)
    place = {"textDocument": {"uri": editor.write(prefix + suffix)}}
    return editor.request("$/copilot-server/rest", **place, position=position_after(prefix, editor.encoding))


def rest(editor, marked):
    return ask_rest(editor, marked).result(PATIENCE)["result"]


@pytest.fixture
def shown(editor, scripted):
    editor.configure({"replaceClosers": True})
    scripted.choices = two_parts
    assert editor.suggest('😀("sa▮")\n') == ["vé %s"]
    return editor


def test_the_server_writes_the_rest_only_when_it_is_asked_for_and_only_once(shown, scripted):
    assert len(scripted.bodies) == 1
    for marked in ('😀("sa▮")\n', '😀("savé▮")\n'):
        [edit] = rest(shown, marked)
        text = marked.replace(CURSOR, "")
        assert applied(text, edit["range"], edit["newText"]) == text.replace('")', '", pâth)')
    assert [(body["prompt"], body["suffix"]) for body in scripted.bodies[1:]] == [('😀("savé %s', '")\n')]


def test_the_rest_is_there_at_once_and_stays_until_the_model_is_sure_of_something(shown, scripted):
    rest(shown, '😀("sa▮")\n')
    scripted.bodies.clear()
    [edit] = edits(shown.ask('😀("savé %s▮")\n'))
    assert applied('😀("savé %s")\n', edit["range"], edit["newText"]) == '😀("savé %s", pâth)\n'
    assert not scripted.bodies
    assert shown.suggest('😀("savé %s",▮)\n') == [" pâth)"]
    assert shown.suggest('😀("savé %s",x▮)\n') == []
    scripted.choices = lambda body: ["name"]
    assert shown.suggest('😀("savé %s", ▮)\n') == ["name"]


def test_the_rest_starts_after_the_closers_that_the_sure_part_replaces(shown, scripted):
    scripted.choices = lambda body: [".b()" if body.get("rest") else {"text": "é).a", "replaces": 1, "has_rest": True}]
    shown.suggest("f(▮)\n")
    place = {"line": 0, "character": 3}
    assert rest(shown, "f(▮)\n") == [{"range": {"start": place, "end": place}, "newText": ".b()"}]


def test_a_client_that_replaces_no_closers_gets_the_rest_too(editor, scripted):
    scripted.choices = lambda body: [" + 1" if body.get("rest") else {"text": "total", "has_rest": True}]
    editor.suggest("x = ▮\n")
    assert [edit["newText"] for edit in rest(editor, "x = ▮\n")] == [" + 1"]


def test_no_rest_is_written_where_no_sure_start_shows(shown, scripted):
    assert rest(shown, '😀("sax▮")\n') == []
    scripted.choices = lambda body: ["whole"]
    assert shown.suggest("x = ▮") == ["whole"]
    assert rest(shown, "x = ▮") == []
    assert not any(body.get("rest") for body in scripted.bodies)


@pytest.mark.parametrize("change", [{"unsureRest": False}, {"ignore": ["a.py"]}, {"enabled": False}])
def test_the_options_hold_for_the_rest(shown, scripted, change):
    shown.configure(change)
    shown.suggest('😀("sa▮")\n')
    assert rest(shown, '😀("sa▮")\n') == []
    assert not any(body.get("rest") for body in scripted.bodies)


def test_a_key_ends_the_rest_and_does_not_wait_for_it(shown, scripted):
    scripted.answering.clear()
    slow = ask_rest(shown, '😀("sa▮")\n')
    wait_for(lambda: scripted.bodies[-1].get("rest"))
    key = shown.ask('😀("sx▮")\n')
    assert slow.result(PATIENCE)["result"] == []
    scripted.answering.set()
    assert texts(key) == []
