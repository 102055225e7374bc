import pytest


def explain(editor, name="a.py", language="python"):
    where = {"textDocument": {"uri": editor.write("x = ", name, language)}, "position": {"line": 0, "character": 4}}
    return editor.command("explain", where)["message"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"text": ""}, "nothing here: the model wrote nothing"),
        ({"text": "1", "untrimmed": "1"}, "suggests `1`, all that the model wrote"),
        ({"text": "", "untrimmed": "f(\x1b", "reasons": ["unsure"]}, "nothing here: unsure (the model wrote `f(`)"),
        (
            {"text": "1", "untrimmed": "1\n  y", "reasons": ["a", "b"]},
            "suggests `1`: a; b (the model went on with `y`)",
        ),
        ({"text": "1)", "untrimmed": "1\n  y", "reasons": ["a"]}, "suggests `1)`: a (the model wrote `1 ⏎ y`)"),
    ],
)
def test_the_servers_reasons_are_given(editor, scripted, choice, message):
    scripted.choices = lambda body: [choice] if body["explain"] and not body.get("explicit") else []
    assert (explain(editor), editor.messages) == (message, [])


@pytest.mark.parametrize(
    ("options", "name", "reason"),
    [
        ({"enabled": False}, "a.py", "suggestions are off"),
        ({"languages": {"python": False}}, "a.py", "the languages option leaves out python"),
        ({"ignore": ["a.py"]}, "a.py", "the ignore option names this file"),
        ({}, ".aws/a.py", "this file holds secrets"),
    ],
)
def test_the_adapters_own_reasons_are_given_and_nothing_is_sent(editor, scripted, options, name, reason):
    editor.configure(options)
    assert (explain(editor, name), scripted.bodies) == (f"nothing here: {reason}", [])


def test_a_failure_is_the_reason(editor, scripted):
    scripted.refusal = (500, {"error": {"message": "out of memory"}})
    assert explain(editor) == "nothing here: out of memory"


def test_with_no_argument_the_last_place_is_explained_in_a_message(menu_editor, scripted):
    menu_editor.suggest("ab▮c")
    message = menu_editor.command("explain")["message"]
    assert (menu_editor.messages, scripted.bodies[-1]["prompt"]) == ([f"copilot-server: {message}"], "ab")
