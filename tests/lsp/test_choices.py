import pytest

from copilot_lsp.choices import Choice
from copilot_lsp.cursor import Cursor
from tests.lsp.editor import applied, edits, wait_for

THEN = Cursor('log.info("', '")  # note\n')
THROUGH = Choice('saved %s", name(path))', 2)


def at(marked):
    return Cursor(*marked.split("▮"))


@pytest.mark.parametrize(
    "now",
    [
        'log.info("▮")',
        'log.info("sav▮")',
        'log.info("saved %s"▮)',
        'log.info("saved %s", name(▮))',
        'log.info("saved %s", name(▮)',
        'log.info("saved %s", name(pa▮))',
    ],
)
def test_typing_along_leads_to_the_same_document(now):
    now = at(now + "  # note\n")
    assert THROUGH.rest(THEN, now, can_replace=True).applied_at(now) == THROUGH.applied_at(THEN)
    assert THROUGH.is_typed_along_in(THEN, now.prefix + now.suffix)


@pytest.mark.parametrize(
    "now",
    [
        'log.info("x▮")  # note\n',
        'log.info("sa▮x")  # note\n',
        'log.info("sa▮")  # other\n',
        'log.info("sa▮\n")  # note\n',
        'log.info("▮)  # note\n',
        'log.info(▮"")  # note\n',
        'log.info("saved %s", name(path))▮  # note\n',
    ],
)
def test_any_other_change_ends_a_choice(now):
    assert THROUGH.rest(THEN, at(now), can_replace=True) is None


def test_an_editor_that_only_inserts_keeps_a_choice_only_if_its_closer_fits():
    then, now = at("x = ▮\n"), at("x = f(▮)\n")
    assert Choice("f(a)").rest(then, now, can_replace=False) == Choice("a")
    assert Choice("f(a) + 1").rest(then, now, can_replace=False) is None
    assert Choice("f(a) + 1").rest(then, now, can_replace=True) == Choice("a) + 1", 1)


def test_another_choice_is_offered_beside_one_that_was_typed_past_a_closer(editor, scripted):
    editor.configure({"replaceClosers": True})
    scripted.choices = lambda body: ["b"] if body.get("n") else ["f(a) + 1"]
    editor.suggest("x = ▮")
    offered = edits(editor.ask("x = f(▮)", triggerKind=1))
    assert [applied("x = f()", each["range"], each["newText"]) for each in offered] == ["x = f(a) + 1", "x = f(b)"]


def test_a_late_menu_item_survives_an_inserted_closer_and_keeps_its_first_range(menu_editor, scripted):
    menu_editor.configure({"replaceClosers": True})
    scripted.choices = lambda body: [{"text": "f(a), b)", "replaces": 1}]
    scripted.answering.clear()
    reply = menu_editor.ask("g(▮)")
    wait_for(lambda: scripted.bodies)
    menu_editor.write("g(f())")
    menu_editor.command("status")  # once this is answered, the edit has arrived
    scripted.answering.set()
    [edit] = edits(reply)
    assert applied("g()", edit["range"], edit["newText"]) == "g(f(a), b)"


def test_a_range_never_leaves_the_line(editor, scripted):
    editor.configure({"replaceClosers": True})
    scripted.choices = lambda body: [{"text": "a)", "replaces": 2}]
    assert editor.suggest("f(▮)\nx") == []


def test_the_editors_own_menu_allows_no_range(editor, scripted):
    editor.configure({"replaceClosers": True})
    word = {"start": {"line": 0, "character": 2}, "end": {"line": 0, "character": 3}}
    editor.suggest("f(w▮)", selectedCompletionInfo={"range": word, "text": "width"})
    assert "replace" not in scripted.bodies[0]
