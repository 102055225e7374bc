"""The engine's queue, cancelling and recovery, on the scripted backend."""

import asyncio
import threading
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from copilot_server.backends.base import Job
from copilot_server.engine.engine import Engine
from copilot_server.engine.generation import Generation, Output
from copilot_server.errors import UnavailableError
from copilot_server.models.gguf_file import describe
from copilot_server.request import Sampling
from copilot_server.settings import Settings
from copilot_server.vocabulary import load_vocabulary
from tests.support.scripted_backend import ScriptedBackend, hold_until


@pytest.fixture
def engine(tiny):
    """Its cache has room for one job of `start`'s default size."""
    settings = Settings(cache_size=256, sequences=1)
    with closing(Engine(partial(ScriptedBackend, describe(tiny.first), None, settings, None))) as running:
        yield running


@pytest.fixture
def start(engine, tiny):
    vocabulary = load_vocabulary(tiny.first)

    def start(tokens=200, enough=None, **fields):
        job = Job(vocabulary.encode("#"), Sampling(max_tokens=tokens), vocabulary.control, **fields)
        generation = Generation(job, [Output(0, vocabulary.piece, limit=tokens)], live=False, enough=enough)
        engine.submit(generation)
        return generation

    return start


@pytest.fixture
def release(engine, monkeypatch):
    """No pass ends until this is called."""
    going = threading.Event()
    monkeypatch.setattr(ScriptedBackend, "forward", lambda self: hold_until(lambda: going.is_set() or engine._closed))
    return going.set


async def test_jobs_that_do_not_fit_wait_and_background_work_goes_last(start, release):
    order = []

    async def finish(name, generation):
        await generation.result()
        order.append(name)

    jobs = {"first": start(owner="ann"), "ahead": start(background=True), "second": start(owner="ann")}
    finishing = [asyncio.create_task(finish(*job)) for job in jobs.items()]
    await asyncio.sleep(0)
    release()
    await asyncio.gather(*finishing)
    assert order == ["first", "second", "ahead"]


async def test_no_token_is_written_after_the_caller_has_had_enough(start):
    generation = start(enough=lambda output: "stop" if output.text.endswith(" ") else None)
    (output,) = await generation.result()
    assert (output.text, output.finish, generation.job.usage.completion_tokens) == ("lorem ", "stop", 6)


async def test_a_constraint_that_raises_fails_its_own_job_and_leaves_the_cache(start):
    await start(tokens=1).result()
    faulty, other = start(tokens=9, constraint=SimpleNamespace(allowed=lambda _: 1 / 0)), start(tokens=9)
    with pytest.raises(ZeroDivisionError):
        await faulty.result()
    assert (await other.result())[0].finish == "length"
    assert other.job.usage.cached_tokens == 1


async def test_a_cancelled_job_leaves_the_queue(engine, start, release):
    running, waiting = start(), start()
    engine.cancel(waiting)
    release()
    assert [(output.text, output.finish) for output in await waiting.result()] == [("", "cancelled")]
    assert (await running.result())[0].finish == "length"


async def test_closing_fails_what_is_left_and_what_comes_later(engine, start, release):
    waiting = [start(), start()][1]
    engine.close()
    for generation in (waiting, start()):
        with pytest.raises(UnavailableError, match="unloaded"):
            await generation.result()
