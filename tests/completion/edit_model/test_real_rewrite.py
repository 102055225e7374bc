from dataclasses import replace

from benchmarks.old_text import CURRENT, ORIGINAL
from copilot_server.completion.edit_model.layouts import choose_layout
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.next_edit import changes_between


async def test_a_real_rewrite_is_drafted_stopped_at_the_rejoin_and_filtered(_load, real_model, monkeypatch):
    """This model was not tuned for next edits. It restores a line that was cut short, if it is not shown the cut."""
    sweep = choose_layout("", "sweep")
    windows_only = replace(sweep, sections=tuple(section for section in sweep.sections if section[0] == "once"))
    monkeypatch.setattr("copilot_server.serving.loader.choose_layout", lambda *_: windows_only)
    path, cursor = "shop0/orders.py", CURRENT.index("1 + ta\n") + 6
    changes = tuple(changes_between(path, ORIGINAL, CURRENT))
    request = EditRequest(CURRENT[:cursor], CURRENT[cursor:], path=path, changes=changes)
    suggestion = await _load(real_model, speculation="always").complete(request)
    (edit,), usage = suggestion.edits, suggestion.usage
    assert edit.untrimmed.splitlines() == ORIGINAL.splitlines()[: changes[0].end_row + 3]
    assert 0.8 * usage.completion_tokens < usage.accepted_tokens
    assert (edit.text, edit.reasons) == ("", ("it undoes the user's edit",))
