import asyncio
from dataclasses import replace

import pytest

from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.request import CompletionRequest, Mode, Sampling
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX, table
from tests.support.scripted_backend import hold_until
from tests.support.team import until

DEEP = CompletionRequest(table("rows", 60) + "rows.app", "\nprint(rows)\n", language="python", explain=True)
OPENED = replace(DEEP, prefix="", suffix=table("rows", 22), mode=Mode.PREFETCH, document="opened")
SMALL = {"window": 600, "latency_budget": 0.001, "prefetch": True}


@pytest.fixture
def hold_a_pass(passes, monkeypatch):
    """Holds the next background pass until the engine is told something more. Its result gives that pass's spans."""
    held, decode = [], OnnxRunner.decode

    def held_decode(self, spans, interrupted=None):
        if interrupted and not held:
            held.append(spans)
            hold_until(interrupted)
        return decode(self, spans, interrupted)

    def hold():
        monkeypatch.setattr(OnnxRunner, "decode", held_decode)
        return lambda: held

    return hold


async def until_idle(service):
    await asyncio.gather(*(editor.task for editor in service.pipelines[0]._prefetcher._editors.values()))


async def test_a_cold_window_starts_small_and_grows_when_idle(load):
    service = load(**SMALL)
    first = (await service.complete(DEEP)).usage
    await until_idle(service)
    later = (await service.complete(replace(DEEP, prefix=DEEP.prefix + "end("))).usage
    assert first.prompt_tokens <= 256
    assert later.prompt_tokens > 400
    assert later.computed_tokens <= 4


async def test_an_explicit_request_gets_the_quick_answer_first_too(load):
    service, request = load(**SMALL), replace(DEEP, mode=Mode.EXPLICIT)
    assert (await service.complete(request)).usage.prompt_tokens <= 256
    await until_idle(service)
    assert (await service.complete(request)).usage.prompt_tokens > 400


async def test_the_first_key_in_an_opened_file_computes_little(load):
    service = load(**SMALL)
    await service.complete(OPENED)
    for rows in (20, 7, 13):
        above = table("rows", rows)
        key = replace(DEEP, prefix=above + "r", suffix="\n" + OPENED.suffix.removeprefix(above))
        usage = (await service.complete(key)).usage
        assert above.rstrip() in usage.prompt_text
        # Nothing above the cursor is computed again. The suffix must be, since it follows the cursor's place: at most
        # the two last rows, of 21 tokens each, and the sentinels.
        assert usage.computed_tokens <= 46


async def test_a_key_after_a_reset_is_quick_again(load):
    service = load(**SMALL)
    await service.complete(DEEP)
    await until_idle(service)
    service.engines[0]._backend.reset()
    assert (await service.complete(replace(DEEP, prefix=DEEP.prefix + "e"))).usage.computed_tokens <= 256


@pytest.mark.parametrize("ended_by", ["a key", "closing"])
async def test_the_pass_over_a_file_is_ended_by(load, passes, hold_a_pass, ended_by):
    service = load(**SMALL)
    passes.clear()
    is_held = hold_a_pass()
    opening = asyncio.create_task(service.complete(replace(OPENED, suffix=table("rows", 400), session="s")))
    await until(is_held)
    closed = replace(OPENED, suffix="", document="closed")
    await service.complete(replace(closed if ended_by == "closing" else CompletionRequest("a", ""), session="s"))
    await opening
    assert sum(len(span.tokens) for spans in passes for span in spans) < 600


async def test_closing_another_file_leaves_the_pass_alone(load, passes):
    service = load(**SMALL)
    passes.clear()
    opening = asyncio.create_task(service.complete(replace(OPENED, session="s")))
    await asyncio.sleep(0.01)
    await service.complete(replace(OPENED, session="s", path="other.py", document="closed"))
    await opening
    assert sum(len(span.tokens) for spans in passes for span in spans) > 350


async def test_closing_a_file_ends_the_work_between_its_keys(load, passes):
    service = load(**SMALL)
    await service.complete(replace(DEEP, path="a.py"))
    passes.clear()
    await service.complete(replace(OPENED, path="a.py", document="closed"))
    await asyncio.sleep(0.5)
    assert not passes


@pytest.mark.parametrize(("battery", "seconds"), [(False, [8, 8 / 3]), (True, [2, 2 / 3])])
async def test_idle_work_has_a_budget_that_shrinks_on_battery(load, monkeypatch, battery, seconds):
    service, limits = load(**SMALL, idle_budget=8), []
    monkeypatch.setattr("copilot_server.machine.hardware.on_battery", lambda: battery)
    timeout = asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda limit: (limits.append(limit), timeout(0))[1])
    await service.complete(OPENED)
    await service.complete(DEEP)
    await until_idle(service)
    assert limits == pytest.approx(seconds)
    assert (await service.complete(DEEP)).usage.prompt_tokens <= 256  # the time was up at once


async def test_an_outgrown_anchor_moves_while_idle(load):
    service = load(context_size=512, prefetch=True)
    for rows in range(3):
        request = replace(DEEP, prefix="import os\n" + table("a", rows) + "a", sampling=Sampling(1))
        usage = (await service.complete(request)).usage
    assert "index=0" in usage.prompt_text.split("<fim_middle>")[1]
    await until_idle(service)
    usage = (await service.complete(replace(request, prefix=request.prefix + "."))).usage
    assert "index" not in usage.prompt_text.split("<fim_middle>")[1]
    assert usage.computed_tokens <= 2


async def test_the_line_after_an_accept_needs_no_pass(load, passes):
    service = load(prefetch=True)
    request = CompletionRequest(
        BOX_PREFIX.removesuffix("height = height\n        self.") + "h", BOX_SUFFIX, stop=("\n",)
    )
    accepted = request.prefix + (await service.complete(request)).edits[0].text
    await until_idle(service)
    passes.clear()
    suggestion = await service.complete(replace(request, prefix=accepted + "\n        "))
    assert (suggestion.edits[0].text, passes) == ("self." + BOX_ANSWER, [])


async def test_without_prefetch_nothing_runs_between_keys(load, passes):
    service = load(**SMALL | {"prefetch": False})
    assert (await service.complete(DEEP)).usage.prompt_tokens > 400
    passes.clear()
    await service.complete(replace(DEEP, prefix="import os", mode=Mode.PREFETCH))
    await asyncio.sleep(0.5)
    assert not passes


async def test_a_request_cuts_a_background_pass_short(load, passes, hold_a_pass):
    service, box = load(prefetch=True), CompletionRequest(BOX_PREFIX, BOX_SUFFIX, stop=("\n",))
    passes.clear()
    is_held = hold_a_pass()
    background = asyncio.create_task(service.complete(replace(box, mode=Mode.PREFETCH)))
    await until(is_held)
    await service.complete(CompletionRequest("import os\n", mode=Mode.RAW, sampling=Sampling(2)))
    assert not any(spans is is_held()[0] for spans in passes)  # which lists only those that ended
    assert (await background).edits[0].text == BOX_ANSWER


async def test_an_answer_from_the_small_window_is_not_recalled_once_it_has_grown(load):
    service, request = load(**SMALL), replace(DEEP, explain=False)
    await service.complete(request)
    await until_idle(service)
    assert (await service.complete(request)).usage.prompt_tokens > 400


async def test_a_block_ends_with_its_whole_lines_at_the_deadline(load):
    service = load(deadline=0.001)
    prefix = BOX_PREFIX.replace("depth", "depth, colour, weight").removesuffix("self.")
    request = CompletionRequest(prefix, "\n", language="python", confidence=0)
    assert (await service.complete(request)).edits[0].text == "self." + BOX_ANSWER
    assert (await service.complete(replace(request, mode=Mode.EXPLICIT))).edits[0].text.endswith("weight = weight")


async def test_nothing_is_guessed_for_a_backend_that_would_compute_it_again(load, passes):
    service = load(prefetch=True)
    provider = service.pipelines[0]._prefetcher._provider
    provider.backend = replace(provider.backend, keeps_logits=False)
    await service.complete(CompletionRequest(BOX_PREFIX, BOX_SUFFIX))
    passes.clear()
    await until_idle(service)
    assert not passes
