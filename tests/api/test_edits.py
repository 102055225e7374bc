import json
from dataclasses import asdict

import pytest

from copilot_server.analysis.next_edit import EditHistory
from copilot_server.completion.pipeline import Pipeline
from tests.support.scripted_backend import ScriptedBackend
from tests.support.team import hosted

OLD = "def area(w, h):\n    total = w * h  # 😀\n    print(total)\n    return total\n"
NEW = OLD.replace("total", "size", 1)
TYPO = "def receive(box):\n    return box.pop()\n\n\ndef main():\n    recieve(inbox)\n    done()\n"
TYPO_FIXED = [{"before": "def recieve(box):\n", "after": "def receive(box):\n"}]
KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64 + "\n"


def applied(text, edits):
    for edit in sorted(edits, key=lambda edit: -edit["start"]):
        text = text[: edit["start"]] + edit["text"] + text[edit["end"] :]
    return text


def ask(server, text=NEW, **body):
    status, reply = server.send("/v1/edits", {"text": text, "cursor": 24, "path": "a.py", **body})
    assert status == 200, reply
    return json.loads(reply)


def typed(old, new):
    history = EditHistory()
    history.record("a.py", old, new)
    return [asdict(change) for change in history.changes()]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", ["whole texts", "lines", "the adapter's"])
def test_a_rename_is_offered_with_no_edit_model(server, newline, form):
    old, new = OLD.replace("\n", newline), NEW.replace("\n", newline)
    history = {
        "whole texts": [{"before": old, "after": new}],
        "lines": [{"before": old.splitlines(True)[1], "after": new.splitlines(True)[1]}],
        "the adapter's": typed(old, new),
    }[form]
    reply = ask(server, new, history=history)
    assert applied(new, reply["edits"]) == old.replace("total", "size")
    assert (reply["model"], {edit["source"] for edit in reply["edits"]}) == (None, {"rules"})


@pytest.mark.parametrize(
    "body",
    [
        {"history": []},
        {"rules": False},
        {"path": "deploy/.ssh/a.py"},
        {"language": "dotenv"},
        {"text": f'{NEW}"""{KEY}"""\n'},
    ],
    ids=["no history", "no rules", "secret path", "secret language", "private key"],
)
def test_nothing_is_offered(server, body):
    assert ask(server, **{"history": [{"before": OLD, "after": NEW}], **body})["edits"] == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"cursor": 1000}, "cursor"),
        ({"cursor": -1}, "cursor"),
        ({"text": None}, "text"),
        ({"text": "a" * 1_000_001}, "text"),
        ({"fill": {"start": 0, "end": 1000, "text": "", "hole": 0}}, "fill"),
        ({"fill": {"start": 0, "end": 0, "text": "a", "hole": 2}}, "fill"),
        ({"history": [{"before": "a"}]}, "history.0.after"),
        ({"history": [{"before": "a", "after": "b"}] * 65}, "history"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_field_is_named(server, body, field):
    status, reply = server.send("/v1/edits", {"text": NEW, "cursor": 0, **body})
    assert (status, json.loads(reply)["error"]["param"]) == (400, field)


def test_the_completion_model_writes_a_hole_up_to_what_follows_it(server):
    fill = {"start": 15, "end": 15, "text": ", ", "hole": 2}
    [edit] = ask(server, "print(min(width))\n", cursor=0, fill=fill)["edits"]
    assert (edit["text"], edit["hole"], edit["certain"]) == (", height", None, False)


def test_a_hole_that_stays_open_goes_only_to_a_client_that_asks_for_it(server):
    old = "struct P { a: u8, b: u8 }\nfn f() -> P { P { a: 1, b: 2 } }\n"
    new = old.replace("b: u8", "b: u8, c: u8")
    body = {"path": "a.rs", "history": [{"before": old, "after": new}]}
    assert ask(server, new, **body)["edits"] == []
    assert [(edit["text"], edit["hole"]) for edit in ask(server, new, **body, holes=True)["edits"]] == [(", c: ", 5)]


def test_a_refused_rename_is_explained(server):
    new = OLD.replace("total", "print", 1)
    reply = ask(server, new, history=[{"before": OLD, "after": new}])
    assert (reply["edits"], reply["note"]) == ([], "`total` is not renamed: `print` has another meaning.")


def test_a_change_counts_though_its_file_is_not_sent(server):
    history = [{"path": "b.py", "before": f"send({n})\n", "after": f"send(ctx, {n})\n", "row": n} for n in (1, 2)]
    assert applied("send(3)\n", ask(server, "send(3)\n", cursor=0, history=history)["edits"]) == "send(ctx, 3)\n"


@pytest.mark.parametrize(("owner", "method"), [(ScriptedBackend, "forward"), (Pipeline, "complete")])
async def test_the_rules_edits_outlive_a_failure_of_the_model(scripted_model, monkeypatch, owner, method):
    old = "def f(a): ...\ndef g(b):\n    f(b)\nf(1)\n"
    new = old.replace("(a)", "(a, b)")
    body = {"text": new, "cursor": len(new) - 1, "path": "a.py", "history": [{"before": old, "after": new}]}
    async with hosted(scripted_model) as client:
        monkeypatch.setattr(owner, method, lambda *_: 1 / 0)
        reply = await (await client.post("/v1/edits", json=body | {"holes": True})).json()
    assert [(edit["text"], edit["hole"]) for edit in reply["edits"]] == [(", ", 2), (", b", None)]


async def test_the_rules_answer_while_the_model_loads():
    async with hosted() as client:
        body = {"text": NEW, "cursor": 24, "path": "a.py", "history": [{"before": OLD, "after": NEW}]}
        assert len((await (await client.post("/v1/edits", json=body)).json())["edits"]) == 2


@pytest.mark.parametrize("layout", ["sweep", "sweep-2", "zeta-2", "zeta-2.1"])
async def test_a_model_makes_a_small_edit_in_each_layout(scripted_model, layout):
    async with hosted(scripted_model, edit_layout=layout) as client:
        assert (await (await client.get("/health")).json())["edit_model"] == "first"
        for text in (TYPO, "# 😀\n" * 5000 + TYPO, TYPO.replace("\n", "\r\n"), TYPO.partition("\n    done")[0]):
            start = text.index("recieve")
            body = {"text": text, "cursor": start + 3, "history": TYPO_FIXED, "rules": False}
            reply = await (await client.post("/v1/edits", json=body)).json()
            edit = {"start": start, "end": start + 7, "text": "receive", "source": "model"}
            assert reply["edits"] == [edit | {"kind": "model", "why": "", "hole": None, "certain": False}]


async def test_an_edit_model_is_known_by_its_name_and_sees_no_secret(scripted_model, tmp_path, monkeypatch):
    named = tmp_path / "Zeta-2-Q8_0.gguf"
    named.symlink_to(scripted_model)
    prompts, submit = [], ScriptedBackend.submit
    monkeypatch.setattr(
        ScriptedBackend,
        "submit",
        lambda self, job: (prompts.append(self._vocabulary.spell(job.prompt)), submit(self, job)),
    )
    history = [
        {"path": ".env", "before": "A=1\n", "after": "A=hunter2\n"},
        {"path": "notes.txt", "before": "", "after": KEY + "hunter2\n"},
        *TYPO_FIXED,
    ]
    files = [{"path": "secrets.yaml", "text": "a: hunter2\n"}, {"path": "box.py", "text": "inbox = []\n"}]
    async with hosted(scripted_model, edit_model=str(named), window=2000) as client:
        health = await (await client.get("/health")).json()
        assert (health["model"], health["edit_model"], health["warnings"]) == ("first", "Zeta-2-Q8_0", [])
        body = {"text": TYPO, "cursor": 0, "history": history, "files": files, "rules": False}
        reply = await (await client.post("/v1/edits", json=body)).json()
    assert (reply["model"], applied(TYPO, reply["edits"])) == ("Zeta-2-Q8_0", TYPO.replace("recieve", "receive"))
    (prompt,) = prompts
    assert "<<<<<<< CURRENT" in prompt
    assert "inbox = []" in prompt
    assert "hunter2" not in prompt


async def test_an_edit_model_of_an_unknown_name_gets_a_warning(scripted_model):
    async with hosted(scripted_model, edit_model=str(scripted_model)) as client:
        (warning,) = (await (await client.get("/health")).json())["warnings"]
    assert "--edit-layout" in warning
