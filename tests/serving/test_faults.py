"""A fault in one request's path, at each stage in turn, while another user's request is in the backend."""

import asyncio
import importlib
import inspect
import threading

import pytest

from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX
from tests.support.scripted_backend import ScriptedBackend
from tests.support.team import REPEATABLE, as_user, complete, hosted, samples, text_of, until

STAGES = [
    "completion.pipeline:holds_secret",
    "completion.pipeline:screened",
    "completion.cache:SuggestionCache.recall",
    "completion.fim_provider:FimProvider.propose",
    "completion.trimming:Trimmer.for_model",
    "prompt.builder:PromptBuilder.build",
    "engine.generation:Output.add",
    "completion.trimming:Trimmer.enough",
    "completion.trimming:Trimmer.fit",
    "completion.pipeline:filter_and_rank",
    "completion.cache:SuggestionCache.remember",
    "completion.prefetch:Prefetcher.schedule",
    "api.replies:TextCompletionReply.whole",
]
EDIT_STAGES = [
    "analysis.next_edit.predictor:Predictor.predict",
    "completion.edit_model.provider:EditProvider.propose",
    "completion.edit_model.prompt:build",
    "completion.edit_model.rewrite:WindowRewrite.is_enough",
    "completion.edit_model.rewrite:WindowRewrite.edit",
]
EDIT = {"text": "import box\nrecieve()\n", "cursor": 11, "history": [{"before": "", "after": "import box\n"}]}
BOX = {"prompt": BOX_PREFIX, "suffix": BOX_SUFFIX}
LONG = {"prompt": "#", "max_tokens": 400}
PRIVATE = "a line of the user's code"


def break_once(monkeypatch, stage, spared=lambda *arguments: False):
    module, _, name = stage.partition(":")
    owner = importlib.import_module(f"copilot_server.{module}")
    *classes, name = name.split(".")
    owner = getattr(owner, classes[0]) if classes else owner
    real, calls = inspect.getattr_static(owner, name), []

    def faulty(*arguments, **named):
        if calls or spared(*arguments):
            return real(*arguments, **named)
        calls.append(stage)
        raise IndexError(PRIVATE)

    monkeypatch.setattr(owner, name, faulty)


@pytest.fixture
def held(monkeypatch):
    """Passes go on only while this is set."""
    going = threading.Event()
    going.set()
    monkeypatch.setattr(ScriptedBackend, "forward", lambda self: going.wait())
    yield going
    going.set()


@pytest.mark.parametrize("stage", STAGES + EDIT_STAGES)
async def test_a_fault_fails_that_request_alone_and_leaves_the_cache(
    scripted_model, keys_file, held, spawn, monkeypatch, caplog, stage
):
    route, body = ("/v1/edits", EDIT) if stage in EDIT_STAGES else ("/v1/completions", BOX)
    async with hosted(scripted_model, keys_file=keys_file, edit_layout="sweep", **REPEATABLE) as client:
        router = client.state.router
        await complete(client, "key-of-bob", **BOX)
        held.clear()
        bob = spawn(complete(client, "key-of-bob", **LONG))
        await until(lambda: router.running)
        break_once(monkeypatch, stage, spared=lambda first, *_: getattr(first, "_limit", 0) == LONG["max_tokens"])
        ann = spawn(client.post(route, json=body, headers=as_user("key-of-ann")))
        await until(lambda: ann.done() or router.admission.running == 2)
        held.set()
        reply = await ann
        assert (reply.status, "IndexError" in await reply.text()) == (500, True)
        assert (await bob)["usage"]["completion_tokens"] == LONG["max_tokens"]
        again = await complete(client, "key-of-bob", **BOX, max_tokens=99)  # which no remembered suggestion answers
        assert (text_of(again), again["timings"]["computed_tokens"]) == (BOX_ANSWER, 0)
        assert again["timings"]["decode_ms"] > 0
    assert "in faulty" in caplog.text
    assert PRIVATE not in caplog.text


async def test_a_fault_while_working_ahead_is_logged_without_its_message(scripted_model, monkeypatch, caplog):
    async with hosted(scripted_model, **REPEATABLE | {"prefetch": True}) as client:
        break_once(monkeypatch, "completion.prefetch:Prefetcher._move_anchor")
        assert text_of(await complete(client, **BOX)) == BOX_ANSWER
        await until(lambda: "working ahead failed" in caplog.text)
    assert PRIVATE not in caplog.text


async def test_metrics_count_what_waits_for_the_backend_and_what_was_cancelled(scripted_model, spawn, monkeypatch):
    passes = threading.Semaphore(20)
    monkeypatch.setattr(ScriptedBackend, "forward", lambda self: passes.acquire())
    async with hosted(scripted_model, cache_size=512, sequences=1, **REPEATABLE) as client:

        async def metrics():
            return samples(await (await client.get("/metrics")).text())

        router = client.state.router
        try:
            requests = [spawn(complete(client, **LONG)) for _ in range(4)]
            await until(lambda: router.admission.running == 4 and not passes._value)
            seen = await metrics()
            assert (seen["queue_running"], seen["queue_waiting"]) == (1, 3)
            for request in requests:
                request.cancel()
            await until(lambda: not router.admission.running)
        finally:
            passes.release(1000)
        await until(lambda: not router.waiting)
        await asyncio.to_thread(router.default._service.close)
        seen = await metrics()
    assert 20 <= seen["generated_tokens_total"] <= 21
    assert seen["prompt_tokens_total computed"] == 1
