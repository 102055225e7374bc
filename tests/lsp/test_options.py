import pytest

from copilot_lsp.options import Options
from tests.lsp.editor import texts, wait_for

PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64


def test_initialization_options_apply_from_the_first_request(new_editor, scripted):
    options = {"maxTokens": 7, "confidence": 0, "ignore": ["vendor/"], "languages": {"markdown": False}}
    editor = new_editor(scripted.port, options=options).initialized()
    assert editor.suggest("x▮", "vendor/a.py") == editor.suggest("x▮", "a.md", "markdown") == []
    assert editor.suggest("x▮") == ["answer"]
    assert [(body["max_tokens"], body["confidence"]) for body in scripted.bodies] == [(7, 0)]


def test_changes_apply_bare_or_in_a_section_and_leave_the_rest(editor):
    editor.configure({"copilotServer": {"languages": {"*": False, "go": True}}, "pylsp": {}})
    editor.configure({"ignore": ["*_gen.go"]})
    editor.configure({"someOtherServer": {"enabled": False}})
    editor.configure(None)
    assert editor.suggest("x▮") == editor.suggest("x▮", "a_gen.go", "go") == []
    assert editor.suggest("x▮", "a.go", "go") == ["answer"]
    assert editor.messages == []


def test_a_bad_option_is_named_and_the_good_ones_apply(editor):
    editor.configure({"confidence": 2, "ignore": ["a.py"]})
    assert editor.suggest("x▮") == []
    assert editor.messages == ["copilot-server: option confidence: Input should be less than or equal to 1"]


@pytest.mark.parametrize(
    "given", [{"maxTokens": 0}, {"maxTokens": True}, {"ignore": 5}, {"ignore": ["!"]}, {"ignored": []}, "text", [1]]
)
def test_bad_options_change_nothing(given):
    options, problems = Options().updated(given)
    assert (options, len(problems)) == (Options(), 1)


@pytest.mark.parametrize("given", [None, [], {"languages": []}])
def test_lua_may_send_an_empty_table_as_a_list(given):
    assert Options().updated(given) == (Options(), [])


def test_toggle_and_status(editor, scripted):
    assert editor.command("toggle")["state"] == editor.command("status")["state"] == "off"
    assert editor.suggest("x▮") == scripted.bodies == []
    editor.command("toggle")
    assert editor.suggest("x▮") == ["answer"]
    editor.command("status")
    assert editor.messages[-2:] == [
        "copilot-server: suggestions are on",
        f"copilot-server: scripted on CPU at 127.0.0.1:{scripted.port}",
    ]


def test_switching_off_ends_an_open_request(editor, scripted):
    scripted.answering.clear()
    reply = editor.ask("x▮")
    wait_for(lambda: scripted.bodies)
    editor.command("toggle")
    assert texts(reply) == []


@pytest.mark.parametrize(
    ("name", "language", "text"),
    [
        (".env", "sh", ""),
        ("file:///elsewhere/%2Eenv.production", "sh", ""),
        ("vscode-remote://host/home/me/.aws/config", "ini", ""),
        ("settings", "dotenv", ""),
        ("untitled:Untitled-2", "plaintext", PRIVATE_KEY),
    ],
)
def test_secrets_are_never_sent(editor, menu_editor, scripted, name, language, text):
    for each in (editor, menu_editor):
        each.configure({"ignore": ["!*"]})
        assert each.suggest(text + "\nTOKEN=▮", name, language, triggerKind=1) == []
    assert scripted.bodies == []


@pytest.mark.parametrize(("given", "complaints"), [("private/", 0), (["private/", "!"], 1), ([5, "private/"], 1)])
def test_a_slip_in_the_ignore_list_keeps_its_good_patterns(given, complaints):
    options, problems = Options().updated({"ignore": given})
    assert (options.ignore, len(problems)) == (["private/"], complaints)
