"""Routing, and replicas that go wrong. The faults are injected into mocks."""

import asyncio
import logging
import threading

import pytest
from aiohttp import web

from copilot_server.backends.remote import client
from copilot_server.selftest.harness import Run, generate
from tests.backends.remote import mocks
from tests.backends.remote.helpers import PROMPT, failure, job, until
from tests.backends.remote.mocks import greedy_tokens
from tests.support.llama_server import connect

WANTED = greedy_tokens(PROMPT, 6)


@pytest.fixture
def pair(start):
    return start(mocks.Vllm), start(mocks.Sglang)


@pytest.fixture
def backend(pair, toy):
    with connect(pair, toy) as connected:
        yield connected


def answering(status, text="", *, only="/v1/completions"):
    async def intercept(request):
        return web.Response(status=status, text=text) if only in (None, request.path) else None

    return intercept


def test_editors_are_spread_and_stay(backend, pair):
    for _ in range(3):
        for editor in range(4):
            generate(backend, job([400 + editor, *PROMPT], editor=editor))
    assert [[len(mock.served([400 + editor])) for editor in range(4)] for mock in pair] == [[3, 0, 3, 0], [0, 3, 0, 3]]


def test_a_job_without_an_editor_goes_to_the_least_busy(backend, pair):
    for mock in pair:
        mock.hold_at = 1
    run = Run(backend, *(job() for _ in range(6)))
    until(lambda: sum(len(mock.active) for mock in pair) == 6, run.step)
    assert [len(mock.active) for mock in pair] == [3, 3]


def test_an_editor_leaves_a_crowded_replica_only_while_it_is_crowded(pair, toy, monkeypatch):
    monkeypatch.setattr("copilot_server.backends.remote.vllm._SLOTS", 1)
    home, other = pair
    with connect(pair, toy) as backend:
        home.hold_at = 1
        run = Run(backend, *(job(editor="e") for _ in range(3)))
        until(lambda: len(home.active) == 2 and other.served(PROMPT), run.step)
        home.hold_at = None
        run.finish()
        generate(backend, job(editor="e"))
    assert [len(mock.served(PROMPT)) for mock in pair] == [3, 1]


def test_room_is_counted_in_slots_and_background_jobs_take_none_from_typed_ones(start, toy, monkeypatch):
    monkeypatch.setattr("copilot_server.backends.remote.vllm._SLOTS", 2)
    with connect([start()], toy) as backend:
        backend.submit(job(background=True, n=2))
        assert (backend.has_room(job(background=True)), backend.has_room(job())) == (False, True)
        backend.submit(job(n=2))
        assert not backend.has_room(job())


def test_background_work_gives_way_and_then_carries_on(start, toy, monkeypatch):
    monkeypatch.setattr("copilot_server.backends.remote.vllm.Vllm.free_concurrency", 1)
    mock = start()
    with connect([mock], toy) as backend:
        mock.hold_at = 2
        run = Run(backend, behind := job(background=True))
        until(lambda: len(run.outputs[behind][0].tokens) == 2, run.step)
        run.add(job([500]))
        until(lambda: [work.prompt for work in mock.active] == [[500]], run.step)
        mock.hold_at = None
        assert run.finish()[behind][0].ids == WANTED
    assert [work.prompt for work in mock.work[-3:]] == [PROMPT, [500], PROMPT + WANTED[:2]]


def test_a_step_waits_for_events_but_not_when_interrupted(backend, pair):
    pair[0].hold_at = 0
    asked, waiting = [], job()
    waiting.interrupted = lambda: asked.append(True) or len(asked) > 3
    backend.submit(waiting)
    assert backend.step() == []
    assert len(asked) == 4


def test_a_broken_stream_carries_on_elsewhere_from_the_tokens_so_far(backend, pair):
    pair[0].cut_at = 3
    assert generate(backend, job(editor="e")).ids == WANTED
    assert [work.prompt for work in pair[1].served(PROMPT)] == [PROMPT + WANTED[:3]]


def test_a_lone_replica_may_drop_a_connection(start, toy):
    mock = start()
    with connect([mock], toy) as backend:
        mock.cut_at = 2
        assert generate(backend, job()).ids == WANTED
        mock.cut_at = 0
        assert failure(backend, job()) == "the remote server broke the connection"


def test_a_kept_connection_that_was_closed_is_no_fault(start, toy, caplog):
    async def one_request_each(request):
        if request.transport in used:
            request.transport.abort()
        used.append(request.transport)

    mock, used = start(), []
    mock.intercept = one_request_each
    with connect([mock], toy) as backend:
        assert [generate(backend, job()).ids for _ in range(3)] == [WANTED] * 3
    assert "the replica at" not in caplog.text


def test_a_stream_that_only_pings_is_given_up(backend, pair, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 4.0)
    pair[0].hold_at = 2
    assert generate(backend, job()).ids == WANTED
    assert [work.prompt for work in pair[1].served(PROMPT)] == [PROMPT + WANTED[:2]]


def test_a_request_may_wait_long_behind_one_that_is_moving(start, toy, monkeypatch, caplog):
    async def one_slot(request):
        while mock.active and request.path == "/v1/completions":
            await asyncio.sleep(0.005)

    mock = start()
    with connect([mock], toy) as backend:
        monkeypatch.setattr(client, "TIMEOUT_SECONDS", 4.0)
        mock.intercept, mock.pace = one_slot, 0.1
        run = Run(backend, job(max_tokens=50))
        until(lambda: mock.active, run.step)
        run.add(second := job())
        assert run.finish()[second][0].ids == WANTED
    assert "the replica at" not in caplog.text


def test_a_frozen_replica_loses_its_jobs(backend, pair):
    async def freeze(request):
        await asyncio.Event().wait()

    pair[0].intercept = freeze
    assert generate(backend, job()).ids == WANTED


@pytest.mark.parametrize(
    "reply",
    [
        answering(500),
        answering(429),
        answering(200),
        answering(200, "data: {]\n\n"),
        answering(200, 'data: {"choices": [{"logprobs": null}]}\n\n'),
        answering(200, 'data: {"error": {"code": 500, "message": "out of memory"}}\n\n'),
    ],
    ids=["500", "429", "empty", "not JSON", "no probabilities", "error event"],
)
def test_a_replica_that_is_healthy_but_cannot_write_is_taken_out(backend, pair, reply, caplog):
    pair[0].intercept = reply
    assert generate(backend, job(editor="e")).ids == WANTED
    # A reply that is not understood is also logged as an error, before the check that takes the replica out.
    until(lambda: any(each.levelname == "WARNING" and pair[0].url in each.getMessage() for each in caplog.records))
    before = len(pair[0].requests)
    assert generate(backend, job(editor="e")).ids == WANTED
    assert not any(body and body.get("prompt") == PROMPT for _, body in pair[0].requests[before:])


def test_a_refused_job_fails_alone_and_nothing_of_it_is_quoted(start, toy, caplog):
    caplog.set_level(logging.DEBUG, "copilot_server")
    mock = start(key="hunter2")
    with connect([mock], toy, remote_key="hunter2") as backend:
        mock.intercept = answering(400, "the prompt 'secret code' with key hunter2 is too long")
        assert failure(backend, job(n=3)) == "the remote server answered HTTP 400"
        assert backend.step() == []
        mock.intercept = None
        assert generate(backend, job()).ids == WANTED
    assert [record for record in caplog.records if record.name.startswith("copilot_server")] == []


def test_an_outage_fails_jobs_at_once_and_ends_when_a_replica_returns(backend, pair):
    for mock in pair:
        mock.intercept = answering(503, only=None)
    until(backend.info.outage)
    assert backend.has_room(job())
    assert failure(backend, job()) == backend.info.outage()
    assert "127.0.0.1" not in backend.info.outage()
    pair[1].intercept = None
    until(lambda: not backend.info.outage())
    assert generate(backend, job()).ids == WANTED


@pytest.mark.parametrize(
    ("change", "value", "told"),
    [("model", "other", "another model, other"), ("root", "/other", "another model"), ("context", 512, "512 tokens")],
)
def test_a_replica_that_changes_stays_out_until_it_is_restored(start, toy, caplog, change, value, told):
    mock = start()
    with connect([mock], toy) as backend:
        original = getattr(mock, change)
        setattr(mock, change, value)
        until(lambda: told in caplog.text)
        assert backend.info.outage()
        setattr(mock, change, original)
        until(lambda: not backend.info.outage())


def test_closing_ends_requests_and_the_thread(start, toy):
    mock = start()
    mock.hold_at = 0
    with connect([mock], toy) as backend:
        backend.submit(job())
        until(lambda: mock.active)
    until(lambda: not mock.active)
    assert "remote" not in [thread.name for thread in threading.enumerate()]
