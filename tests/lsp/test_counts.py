import re

from tests.lsp.editor import applied, items, wait_for
from tests.lsp.test_next_edits import accept, rename


def events(editor, scripted, item):
    """Those about one item. The editor's events go out in order, so a last one shows that all have come."""
    [last] = items(editor.ask(f"{item['command']['arguments']}▮", "last.py"))
    wait_for(lambda: any([event["completion_id"]] == last["command"]["arguments"] for event in scripted.events))
    return [event["type"] for event in scripted.events if [event["completion_id"]] == item["command"]["arguments"]]


def test_a_suggestion_counts_once_though_it_is_typed_along_and_accepted_in_two_ways(editor, scripted):
    [item] = items(editor.ask("counted = ▮"))
    scripted.choices = lambda body: ["swer"]
    assert items(editor.ask("counted = an▮"))[0]["command"] == item["command"]
    editor.write("counted = answer")
    editor.command("accepted", *item["command"]["arguments"])
    assert events(editor, scripted, item) == ["view", "select"]
    assert {event["session"] for event in scripted.events if "session" in event} >= {scripted.bodies[0]["session"]}


def test_an_accept_is_seen_without_the_command_but_typing_it_all_is_none(menu_editor, scripted):
    [taken] = items(menu_editor.ask("taken = ▮"))
    menu_editor.write("taken = answer")
    [typed] = items(menu_editor.ask("typed = ▮"))
    menu_editor.write("typed = answe")
    menu_editor.write("typed = answer")
    assert events(menu_editor, scripted, taken) == ["view", "select"]
    assert events(menu_editor, scripted, typed) == ["view"]


def test_a_next_edit_counts_too(editor, scripted):
    uri, text = rename(editor)
    [edit] = editor.next_edits(uri)
    accept(editor, uri, text, edit)
    assert events(editor, scripted, edit) == ["view", "select"]


def test_the_editors_name_is_a_header_whatever_it_holds(new_editor, scripted):
    editor = new_editor(scripted.port, clientInfo={"name": "Émacs\r\nX: y", "version": "30.1"}).initialized()
    editor.suggest("x▮")
    assert "?macs??X: y/30.1" in scripted.editors


def test_the_real_server_counts_each_once_and_explains(new_editor, server):
    def counts():
        pattern = r"(?m)^copilot_server_suggestions_(?:shown|accepted)_total (\S+)"
        return [float(count) for count in re.findall(pattern, server.send("/metrics")[1])]

    editor = new_editor(server.port, "--server", server.url, options={"replaceClosers": True}).initialized()
    shown, accepted = counts()
    [item] = items(editor.ask("print(min(wi▮))\n"))
    text = applied("print(min(wi))\n", item["range"], item["insertText"])
    assert text == "print(min(width, height))\n"
    where = {"textDocument": {"uri": (editor.root / "a.py").as_uri()}, "position": item["range"]["start"]}
    assert editor.command("explain", where)["message"].startswith("suggests `dth, height")
    editor.write(text)
    editor.command("accepted", *item["command"]["arguments"])
    wait_for(lambda: counts()[1] > accepted)
    assert counts() == [shown + 1, accepted + 1]
