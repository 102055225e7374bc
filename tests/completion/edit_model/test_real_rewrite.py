from dataclasses import replace

from benchmarks.old_text import CURRENT, ORIGINAL
from copilot_server.completion.edit_model.layouts import choose_layout
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.next_edit import changes_between
from standin.build import BASE


async def test_a_real_rewrite_is_drafted_stopped_at_the_rejoin_and_filtered(_load, code_model, standin, monkeypatch):
    """No model here was tuned for next edits. A code model restores a line that was cut short, if it is not shown the
    cut. The stand-in stops after a line, so its base model is used, which only copies and is shown no current text.
    """
    sweep = choose_layout("", "sweep")
    sections = tuple(section for section in sweep.sections if section[0] == "once")
    if code_model == standin.gguf:
        code_model, sections = BASE, tuple((each, text.replace("{head}{tail}", "{earlier}")) for each, text in sections)
    layout = replace(sweep, sections=sections)
    monkeypatch.setattr("copilot_server.serving.loader.choose_layout", lambda *_: layout)
    path, cursor = "shop0/orders.py", CURRENT.index("1 + ta\n") + 6
    changes = tuple(changes_between(path, ORIGINAL, CURRENT))
    request = EditRequest(CURRENT[:cursor], CURRENT[cursor:], path=path, changes=changes)
    suggestion = await _load(code_model, speculation="always").complete(request)
    (edit,), usage = suggestion.edits, suggestion.usage
    assert edit.untrimmed.rstrip().splitlines() == ORIGINAL.splitlines()[: changes[0].end_row + 3]
    assert 0.8 * usage.completion_tokens < usage.accepted_tokens
    assert (edit.text, edit.reasons) == ("", ("it undoes the user's edit",))
