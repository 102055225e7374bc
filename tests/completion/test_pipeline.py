import asyncio
import logging
from dataclasses import replace

import pytest

from copilot_server.completion.trimming import as_rest
from copilot_server.errors import UnavailableError
from copilot_server.request import CompletionRequest, Edit, Mode, Sampling, ScoredToken, Suggestion
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX, table
from tests.support.scripted_backend import ScriptedBackend
from tests.support.team import until

BOX = CompletionRequest(BOX_PREFIX, BOX_SUFFIX, language="python")


def raw(prefix, tokens, n=1, mode=Mode.TYPED, **options):
    sampling = Sampling(max_tokens=tokens, ignore_eos=True, n=n, temperature=float(n > 1), seed=1)
    return CompletionRequest(prefix, sampling=sampling, mode=mode | Mode.RAW, **options)


@pytest.fixture
def steps():
    """The number of running sequences in each pass, from `under_way` on."""
    return []


@pytest.fixture
def under_way(steps, monkeypatch):
    """Starts a request, and holds it in its second pass until the engine is told something more."""

    def forward(backend):
        steps.append(len(backend._running))
        if len(steps) == 2:
            backend.wait_for_a_command()

    async def start(service, request):
        monkeypatch.setattr(ScriptedBackend, "forward", forward)
        task = asyncio.create_task(service.complete(request))
        await until(lambda: len(steps) == 2)
        return task

    return start


async def test_a_half_typed_word_is_healed(scripted):
    service = scripted()
    for typed in range(len("depth = d")):
        suggestion = await service.complete(replace(BOX, prefix=BOX_PREFIX + BOX_ANSWER[:typed]))
        assert suggestion.edits[0].text == BOX_ANSWER[typed:]


async def test_the_rest_of_a_line_is_written_though_prefetching_is_off(scripted):
    assert (await scripted(prefetch=False).complete(as_rest(BOX))).edits[0].text == BOX_ANSWER


async def test_a_newer_request_ends_the_older_and_keeps_its_prefill(scripted, under_way):
    service = scripted()
    first = raw(table("rows", 40), 500, session="editor")
    older = await under_way(service, first)
    newer = await service.complete(raw(first.prefix + "rows", 1, session="editor"))
    assert [(choice.text, choice.finish) for choice in (await older).edits] == [("", "cancelled")]
    assert (await older).usage.computed_tokens == newer.usage.cached_tokens
    assert 128 <= newer.usage.cached_tokens < newer.usage.prompt_tokens - 64


@pytest.mark.parametrize(
    "newer", [{"session": "other"}, {"session": None}, {"session": "editor", "mode": Mode.PREFETCH}]
)
async def test_only_a_typed_request_of_the_same_session_ends_a_typed_one(scripted, under_way, newer):
    service = scripted(prefetch=True)
    older = await under_way(service, raw("import os\n", 12, session="editor"))
    assert (await service.complete(replace(BOX, **newer))).edits[0].text == BOX_ANSWER
    assert (await older).usage.completion_tokens == 12


async def test_a_prefetch_waits_for_a_typed_request_and_then_finishes(scripted, under_way, steps):
    service = scripted(prefetch=True)
    prefetch = await under_way(service, raw("import os\n", 10, mode=Mode.PREFETCH))
    await service.complete(raw("class A", 15))
    assert (await prefetch).usage.completion_tokens == 10
    assert steps == [1] * 2 + [2] * 15 + [1] * 8


async def test_a_prefetch_gives_up_its_room(scripted, under_way):
    service = scripted(cache_size=256, sequences=1, prefetch=True)
    prefetch = await under_way(service, raw("import os\n", 240, mode=Mode.PREFETCH))
    assert (await service.complete(BOX)).edits[0].text == BOX_ANSWER
    assert (await prefetch).edits[0].finish == "cancelled"


async def test_more_requests_than_the_cache_holds_all_finish_rightly(scripted):
    service = scripted(cache_size=256, sequences=1)
    requests = [replace(BOX, prefix=f"# {name}\n{BOX_PREFIX}") for name in ("One", "Two", "Three", "Four", "Five")]
    suggestions = await asyncio.gather(*map(service.complete, requests))
    assert [suggestion.edits[0].text for suggestion in suggestions] == [BOX_ANSWER] * 5


async def test_leaving_stops_the_engine(scripted, under_way, steps):
    service = scripted()
    leaving = await under_way(service, raw("import os\n", 2000))
    leaving.cancel()
    await asyncio.wait([leaving])
    await service.complete(BOX)
    assert set(steps) == {1}


async def test_a_failed_pass_fails_its_request_alone_and_logs_no_code(scripted, monkeypatch, caplog):
    service = scripted()
    secret = BOX_PREFIX

    def fail(*_):
        raise RuntimeError(secret)

    with monkeypatch.context() as patch, caplog.at_level(logging.ERROR):
        patch.setattr(ScriptedBackend, "forward", fail)
        with pytest.raises(UnavailableError):
            await service.complete(BOX)
    assert "RuntimeError" in caplog.text
    assert "width" not in caplog.text
    assert (await service.complete(BOX)).edits[0].text == BOX_ANSWER


async def test_a_second_provider_is_ranked_before_anything_is_streamed(scripted):
    class Certain:
        async def propose(self, request, on_text):
            return Suggestion((Edit(0, "certain", "stop", (ScoredToken("certain", 0, 0.0),)),))

    class Doubtful:
        async def propose(self, request, on_text):
            edit = Edit(0, "doubtful\n", "stop", (ScoredToken("doubtful\n", 0, -1.0),))
            if on_text:
                await on_text(edit)
            return Suggestion((edit,))

    async def receive(chunk):
        streamed.append(chunk)

    (pipeline,), streamed = scripted().pipelines, []
    pipeline._providers = [Doubtful(), Certain()]
    suggestion = await pipeline.complete(BOX, receive)
    assert ([edit.text for edit in suggestion.edits], streamed) == (["certain"], [])
