from dataclasses import replace

from benchmarks.old_text import CURRENT, ORIGINAL
from copilot_server.analysis.next_edit import changes_between
from copilot_server.completion.edit_model.layouts import choose_layout
from copilot_server.completion.edit_model.request import EditRequest
from standin.build import BASE


async def test_a_real_rewrite_is_drafted_stopped_at_the_rejoin_and_filtered(_load, standin, monkeypatch):
    """No model here was tuned for next edits. Shown only the earlier text, the stand-in's base model copies it, and so
    undoes the change. The stand-in itself stops after a line, and SmolLM2-360M invents other functions.
    """
    sweep = choose_layout("", "sweep")
    once = [(kind, text) for kind, text in sweep.sections if kind == "once"]
    layout = replace(sweep, sections=tuple((kind, text.replace("{head}{tail}", "{earlier}")) for kind, text in once))
    monkeypatch.setattr("copilot_server.serving.loader.choose_layout", lambda *_: layout)
    path, cursor = "shop0/orders.py", CURRENT.index("1 + ta\n") + 6
    changes = tuple(changes_between(path, ORIGINAL, CURRENT))
    request = EditRequest(CURRENT[:cursor], CURRENT[cursor:], path=path, changes=changes)
    suggestion = await _load(BASE, speculation="always").complete(request)
    (edit,), usage = suggestion.edits, suggestion.usage
    assert edit.untrimmed.rstrip().splitlines() == ORIGINAL.splitlines()[: changes[0].end_row + 3]
    assert 0.8 * usage.completion_tokens < usage.accepted_tokens
    assert (edit.text, edit.reasons) == ("", ("it undoes the user's edit",))
