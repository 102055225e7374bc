"""The next-edit prompts that Zed builds itself."""

import asyncio
import json
import threading

import pytest

from copilot_server.completion.edit_model import provider
from tests.support.scripted_backend import ScriptedBackend
from tests.support.server import events
from tests.support.team import complete, hosted, text_of, until

OLD = "def main():\n    recieve(inbox)\n\n\n    done()  \n"
NEW = OLD.replace("recieve", "receive")
SWEEP = f"<|file_sep|>original/a.py\n{OLD}<|file_sep|>current/a.py\n{OLD}<|file_sep|>updated/a.py\n"
ZETA_2 = "<[fim-suffix]>\n<[fim-prefix]><filename>a.py\n{}\n<[fim-middle]>"
REGION = "<|editable_region_start|>\n{}<|editable_region_end|>"
ZETA = "### Instruction:\nEdit.\n\n### User Excerpt:\n\n```a.py\n{}\n```\n\n### Response:\n"
ANSWERS = {
    SWEEP: NEW,
    SWEEP + "def main():\n": NEW.partition("\n")[2],
    ZETA_2.format(f"<<<<<<< CURRENT\n<|user_cursor|>{OLD}======="): NEW + ">>>>>>> UPDATED\n",
    ZETA_2.format(f"<|marker_1|><|user_cursor|>{OLD}<|marker_2|>"): f"<|marker_1|>{NEW}<|marker_2|>",
    ZETA.format(REGION.format(OLD)): REGION.format(NEW),
}
each_layout = pytest.mark.parametrize("prompt", ANSWERS, ids=["sweep", "begun", "zeta 2", "zeta 2.1", "zeta"])


@each_layout
def test_the_prompt_and_the_answer_are_untouched(server, prompt):
    reply = server.complete(prompt=prompt, max_tokens=200, explain=True)
    assert (reply["prompt"], text_of(reply)) == (prompt, ANSWERS[prompt])


def test_it_streams_and_is_known_on_other_routes(server):
    stream = events(server.send("/v1/completions", {"prompt": SWEEP, "stream": True})[1])
    assert "".join(map(text_of, stream)) == NEW
    assert (
        json.loads(server.send("/api/generate", {"prompt": SWEEP, "raw": True, "stream": False})[1])["response"] == NEW
    )
    assert json.loads(server.send("/completion", {"prompt": SWEEP})[1])["content"] == NEW


@each_layout
def test_a_secret_file_comes_back_as_it_was(server, prompt):
    reply = server.complete(prompt=prompt.replace("a.py", "prod/.env"))
    assert (text_of(reply), reply["usage"]["prompt_tokens"]) == (ANSWERS[prompt].replace("receive", "recieve"), 0)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({"prompt": SWEEP.replace("inbox", "x" * 3000)}, "--context-size"),
        ({"prompt": SWEEP.replace("inbox", "x" * 300_000)}, "cannot be cut"),
        ({"prompt": "".join(f"<|file_sep|>{n}\n" for n in range(300)) + SWEEP}, "256 files"),
        ({"prompt": SWEEP, "n": 2}, "n: should be 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_passed_on_whole_is_refused(server, body, problem):
    status, reply = server.send("/v1/completions", body)
    assert status == 400
    assert problem in reply


async def test_a_prompt_is_read_off_the_event_loop_and_can_be_superseded_meanwhile(scripted_model, monkeypatch):
    reading, going, parts_of = threading.Event(), threading.Event(), provider.parts_of

    def held(prompt):
        if not reading.is_set():
            reading.set()
            assert going.wait(20)
        return parts_of(prompt)

    monkeypatch.setattr(provider, "parts_of", held)
    async with hosted(scripted_model) as client:
        older = asyncio.create_task(complete(client, prompt=SWEEP, session="one"))
        await until(reading.is_set)
        assert text_of(await complete(client, prompt=SWEEP, session="one")) == NEW
        going.set()
        assert text_of(await older) == ""


@pytest.mark.parametrize("second_model", [False, True])
async def test_a_completion_goes_first_and_a_newer_question_ends_the_older(scripted_model, monkeypatch, second_model):
    """The model's rewrite is held until a completion has come, and from then on must make no step before it ends."""
    log, typed, logits = [], threading.Event(), ScriptedBackend._logits

    def logged(self, job, generated):
        log.append("edit" if job.old_text else "completion")
        typed.set() if log[-1] == "completion" else typed.wait(0.05)
        return logits(self, job, generated)

    monkeypatch.setattr(ScriptedBackend, "_logits", logged)
    given = {"edit_model": str(scripted_model)} if second_model else {}
    history = [{"before": "", "after": "import box\n"}]
    body = {
        "text": "import box\n" + OLD + "step(1)\nstep(2)\n",
        "cursor": 11,
        "history": history,
        "rules": False,
        "session": "one",
    }
    async with hosted(scripted_model, edit_layout="sweep", prefetch=False, **given) as client:
        older = asyncio.create_task(client.post("/v1/edits", json=body))
        await until(lambda: log)
        newer = asyncio.create_task(client.post("/v1/edits", json=body))
        assert (await (await older).json())["edits"] == []
        await complete(client, prompt="a = ", max_tokens=30, session="one")
        assert [edit["text"] for edit in (await (await newer).json())["edits"]] == ["receive"]
    first = log.index("completion")
    assert log[first : first + 30].count("edit") <= 1  # a pass that had begun
    assert log[-1] == "edit"
