"""What one user sends reaches no other, and a secret file reaches no model."""

import json

import pytest

from copilot_server.backends import startup
from copilot_server.backends.base import BackendInfo
from copilot_server.engine.engine import Engine
from tests.support.bodies import HOLE, PREFIX, READY_PROMPTS, REQUESTS, SUFFIX
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX, table
from tests.support.team import REPEATABLE, as_user, complete, hosted, text_of, until

ANN, BOB = "key-of-ann", "key-of-bob"
BOX = {"prompt": BOX_PREFIX, "suffix": BOX_SUFFIX, "session": "same", "path": "box.py"}


def cached(reply):
    return reply["timings"]["cached_tokens"]


async def test_no_cache_serves_another_user(standin, keys_file):
    async with hosted(standin.gguf, keys_file=keys_file, **REPEATABLE) as client:
        assert text_of(await complete(client, ANN, **BOX)) == BOX_ANSWER
        assert cached(await complete(client, ANN, **BOX)) > 0
        reply = await complete(client, BOB, **BOX)
        assert (text_of(reply), cached(reply)) == (BOX_ANSWER, 0)
        await complete(client, ANN, prompt="password = 'hunter2'\n", max_tokens=1)
        assert cached(await complete(client, BOB, prompt="password = 'hunter", max_tokens=1)) == 0
        assert cached(await complete(client, ANN, prompt="password = 'hunter", max_tokens=1)) > 0


async def test_typing_on_keeps_ones_own_snippets_and_gets_nobody_elses(scripted_model, keys_file, gate, monkeypatch):
    prompts, submit = [], Engine.submit
    monkeypatch.setattr(Engine, "submit", lambda self, work: (prompts.append(work.job.prompt), submit(self, work)))
    async with hosted(scripted_model, keys_file=keys_file, **REPEATABLE) as client:
        await complete(client, ANN, files=[{"path": "plan.py", "text": "MERGER = 'soon'\n"}], **BOX)
        for key in (BOB, ANN):
            await complete(client, key, **BOX | {"prompt": BOX_PREFIX + "x"})
        spell = client.state.card().layout.vocabulary.spell
        assert ["MERGER" in spell(prompt) for prompt in prompts] == [True, False, True]


async def test_the_size_of_a_prompt_says_nothing_of_another_users(tiny, keys_file):
    file = {"prompt": table("rows", 40), "suffix": "\n", "max_tokens": 1, "path": "a.py"}
    quick = REPEATABLE | {"prefetch": True, "latency_budget": 1e-6}
    async with hosted(tiny.first, keys_file=keys_file, **quick) as client:
        whole = await complete(client, ANN, seed=0, **file)
        first_key = await complete(client, BOB, **file)
        assert first_key["usage"]["prompt_tokens"] < whole["usage"]["prompt_tokens"] / 2


async def test_a_cache_that_users_share_reports_no_hits(tiny, keys_file, monkeypatch):
    monkeypatch.setattr(startup, "BackendInfo", lambda isolates, **fields: BackendInfo(**fields))
    for settings, hidden in (({"keys_file": keys_file}, True), ({}, False)):
        async with hosted(tiny.first, **settings, **REPEATABLE) as client:
            replies = [await complete(client, ANN, prompt="the same text", max_tokens=1) for _ in range(2)]
            assert (cached(replies[1]) == 0) is hidden


async def test_a_batch_of_prompts_leaves_another_users_cache_alone(tiny, keys_file):
    async with hosted(tiny.first, keys_file=keys_file, **REPEATABLE) as client:
        await complete(client, ANN, prompt="what ann is writing", max_tokens=1)
        for number in range(40):
            await complete(client, BOB, prompt=chr(48 + number) * 9, max_tokens=1)
        assert cached(await complete(client, ANN, prompt="what ann is writing now", max_tokens=1)) > 10


async def test_a_session_of_the_same_name_ends_nobody_elses_request(tiny, keys_file, gate, spawn):
    ask = {"prompt": "a", "min_tokens": 3, "max_tokens": 3, "session": "same"}
    async with hosted(tiny.first, keys_file=keys_file, **REPEATABLE) as client:
        gate.shut()
        tasks = []
        for key in (ANN, BOB):
            tasks.append(spawn(complete(client, key, **ask)))
            await until(lambda: client.state.router.admission.running == len(tasks))
        gate.open()
        assert [(await task)["usage"]["completion_tokens"] for task in tasks] == [3, 3]


async def test_health_tells_only_the_user_of_their_last_request(tiny, keys_file):
    async with hosted(tiny.first, keys_file=keys_file, admin_key="root", **REPEATABLE) as client:
        await complete(client, ANN, prompt="a", max_tokens=1)
        told = {
            key: await (await client.get("/health", headers=as_user(key))).json() for key in (None, BOB, ANN, "root")
        }
        assert ["editor" in health for health in told.values()] == [False, False, True, True]


def naming(path):
    """A request for this file in every way that a client can name one."""
    copilot = "/v1/engines/x/completions"
    yield "/v1/completions", {"prompt": "KEY=", "suffix": "", "path": path}
    yield "/v1/completions", {"prompt": "KEY=", "path": path, "stream": True, "n": 2}
    yield "/beta/completions", {"prompt": [1, 2], "path": path}
    yield "/v1/completions", {"segments": {"prefix": "KEY=", "filepath": path}}
    yield "/v1/completions", {"prompt": f"# Path: {path}\nKEY="}
    yield copilot, {"prompt": f"# Path: {path}\nKEY="}
    yield copilot, {"prompt": "KEY=", "extra": {"context": [f"Path: {path}"]}}
    yield "/v1/fim/completions", {"prompt": f"+++++ a.py\nx\n\n+++++ {path}\nKEY=", "suffix": ""}
    template = f"<|repo_name|>r\n<|file_sep|>{path}\n<|fim_prefix|>KEY=<|fim_suffix|><|fim_middle|>"
    yield "/api/generate", {"prompt": template, "raw": True}
    yield "/completion", {"prompt": template}
    yield "/infill", {"input_prefix": f"# Path: {path}\n", "prompt": "KEY=", "input_suffix": ""}
    yield "/playground/suggest", {"prefix": "KEY=", "suffix": "", "language": "sh", "session": "s", "path": path}


@pytest.mark.parametrize(
    ("path", "secret"),
    [
        (".env", True),
        ("deploy/.ENV.production", True),
        ("C:\\Users\\ann\\.ssh\\config", True),
        ("file:///home/ann/server%2Epem", True),
        ("src/secrets.py", False),
    ],
)
async def test_a_secret_file_gets_no_suggestion_on_any_route(tiny, gate, path, secret):
    async with hosted(tiny.first, **REPEATABLE) as client:
        for number, (route, body) in enumerate(naming(path)):
            passes = gate.passes
            unseen = json.dumps(body | {"max_tokens": 2}).replace("KEY=", f"KEY{number}=")  # or a cache would answer
            reply = await client.post(route, data=unseen)
            await reply.read()
            assert (reply.status, gate.passes == passes) == (200, secret), (route, body)


async def test_a_secret_file_is_no_context_either(scripted_model):
    key = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64
    files = [{"path": ".env", "text": "TOKEN=1\n"}, {"path": "a.txt", "text": key}, {"path": "b.py", "text": "b = 1\n"}]
    async with hosted(scripted_model, **REPEATABLE) as client:
        asked = [await complete(client, **BOX | {"files": each, "session": None}) for each in (files, files[2:], [])]
        all_three, harmless, none = (reply["usage"]["prompt_tokens"] for reply in asked)
        assert all_three == harmless > none


KEY = "-----BEGIN PRIVATE KEY-----\n" + "Ab+/" * 16 + "\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def jobs(monkeypatch):
    submitted, submit = [], Engine.submit
    monkeypatch.setattr(Engine, "submit", lambda self, work: (submitted.append(work), submit(self, work)))
    return submitted


async def test_a_buffer_with_a_private_key_gets_nothing_on_any_route(scripted_model, jobs):
    splits = [(KEY[:at], KEY[at:]) for at in (0, 9, 60, len(KEY))]
    splits += [(KEY + "x = 1\n" * 5000, ""), (KEY.partition("\n")[2], "")]  # far above; a window that starts in it
    async with hosted(scripted_model, **REPEATABLE) as client:
        for name, (route, body) in REQUESTS.items():
            for before, after in [*splits, harmless := (f"# {name}\n{PREFIX}", SUFFIX)]:
                sides = (before, after) if json.dumps(SUFFIX) in json.dumps(body) else (before + after, "")
                text = json.dumps(body).replace(json.dumps(SUFFIX), json.dumps(sides[1]))
                jobs.clear()
                reply = await client.post(
                    route, json=json.loads(text.replace(json.dumps(PREFIX), json.dumps(sides[0])))
                )
                assert (reply.status, bool(jobs)) == (200, (before, after) == harmless), (name, before[:70])
        jobs.clear()
        await complete(client, prompt=client.state.card().layout.vocabulary.encode(KEY), max_tokens=1)
        for prompt in READY_PROMPTS.values():
            await complete(client, prompt=prompt.replace(HOLE, KEY[:60] + "<|user_cursor|>" + KEY[60:]))
        assert jobs == []


async def test_the_servers_keys_file_is_secret_whatever_its_name(scripted_model, keys_file, jobs):
    people = keys_file.rename(keys_file.with_name("people.toml"))
    async with hosted(scripted_model, keys_file=people, **REPEATABLE) as client:
        await complete(client, ANN, **BOX | {"path": "etc/people.toml"})
        assert jobs == []
        files = [{"path": "people.toml", "text": "hidden = 1\n"}, {"path": "other.toml", "text": "shown = 1\n"}]
        prompt = (await complete(client, ANN, files=files, explain=True, **BOX))["prompt"]
        assert ("hidden" in prompt, "shown" in prompt) == (False, True)
