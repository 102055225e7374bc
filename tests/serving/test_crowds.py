"""Many requests at once, some of them abandoned, failing or greedy, on a real runtime."""

import asyncio
import json
import socket

import pytest

from copilot_server.api import replies
from copilot_server.engine import engine
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX
from tests.support.server import SCRIPTED, Server, holding
from tests.support.team import REPEATABLE, as_user, complete, hosted, samples, text_of, until

LONG = {"max_tokens": 4000, "ignore_eos": True}


def raw_post(body, path="/v1/completions"):
    data = json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


async def sure_answers(client, count, tokens):
    """Prompts and their answers when asked alone. None has a near-tie, which a batch's rounding could tip."""
    answers, number = {}, 0
    while len(answers) < count:
        number += 1
        prompt = f"{number * 7919} is a number"
        (choice,) = (await complete(client, prompt=prompt, max_tokens=tokens, ignore_eos=True, logprobs=2))["choices"]
        pairs = [sorted(best.values()) for best in choice["logprobs"]["top_logprobs"]]
        if all(len(pair) == 2 and pair[1] - pair[0] > 0.5 for pair in pairs):
            answers[prompt] = choice["text"]
    return answers


async def test_ten_of_a_hundred_are_cancelled_and_ninety_finish_rightly(tiny, gate, spawn):
    async with hosted(tiny.first, **REPEATABLE) as client:
        answers = await sure_answers(client, 100, 6)
    assert len(set(answers.values())) > 5  # or a mix-up would go unseen
    async with hosted(tiny.first, **REPEATABLE) as client:
        admission = client.state.router.admission
        gate.shut()
        tasks = {prompt: spawn(complete(client, prompt=prompt, max_tokens=6, ignore_eos=True)) for prompt in answers}
        await until(lambda: admission.running + admission.waiting == 100)
        cancelled = list(tasks)[::10]  # some are in the engine, and some wait for their turn
        for prompt in cancelled:
            tasks.pop(prompt).cancel()
        await until(lambda: admission.running + admission.waiting == 90)
        gate.open()
        assert {prompt: text_of(await task) for prompt, task in tasks.items()} == {p: answers[p] for p in tasks}
        assert admission.running == admission.waiting == 0
        assert (
            text_of(await complete(client, prompt=cancelled[0], max_tokens=6, ignore_eos=True)) == answers[cancelled[0]]
        )


async def test_a_thousand_abandoned_requests_cost_the_next_one_no_pass(tiny, tmp_path):
    async def send(number):
        _, writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(raw_post({"prompt": f"# {number}\n" + BOX_PREFIX * 40, "stream": bool(number % 2), **LONG}))
        await writer.drain()
        return writer

    def metrics():
        return samples(server.send("/metrics")[1])

    def queued_and_ended():
        seen = metrics()
        ended = sum(count for name, count in seen.items() if name.startswith("requests_total /v1/completions"))
        return seen["queue_running"] + seen["queue_waiting"], ended

    with Server("--model", tiny.first, command=holding(hold := tmp_path / "hold", SCRIPTED[-1])) as server:
        hold.touch()
        for sent in (500, 1000):  # this process may have room for only 1,024 files
            writers = [await send(number) for number in range(sent - 500, sent)]
            await until(lambda sent=sent: sum(queued_and_ended()) == sent)
            for writer in writers:
                writer.close()
            await until(lambda sent=sent: queued_and_ended() == (0, sent))
        hold.unlink()
        reply = server.complete(prompt=BOX_PREFIX, suffix=BOX_SUFFIX, stop="\n")
        assert text_of(reply) == BOX_ANSWER
        await until(lambda: metrics()["prompt_tokens_total computed"] == reply["timings"]["computed_tokens"])


async def test_a_pass_that_raises_fails_its_jobs_and_the_next_request_works(tiny, gate, spawn):
    async with hosted(tiny.first, **REPEATABLE) as client:
        before = text_of(await complete(client, prompt="abc", max_tokens=5))
        gate.shut()
        posts = [
            spawn(client.post("/v1/completions", json={"prompt": f"{n}", "n": 4, "min_tokens": 400})) for n in "abc"
        ]
        await until(lambda: client.state.router.admission.running == 3)
        gate.shut(after=10)
        passes = gate.passes
        await until(lambda: gate.passes >= passes + 9)
        gate.fault = MemoryError("the user's code")
        gate.open()
        for reply in await asyncio.gather(*posts):
            assert reply.status == 503
            assert (await reply.json())["error"]["message"] == "the model failed on this request (MemoryError)"
        gate.fault = None
        assert (await client.get("/health")).status == 200
        assert text_of(await complete(client, prompt="abc", max_tokens=5)) == before


async def test_a_device_that_resets_do_not_help_is_unhealthy(tiny, gate):
    async with hosted(tiny.first, **REPEATABLE) as client:
        gate.fault = RuntimeError()
        for _ in range(3):
            assert (await client.get("/health")).status == 200
            assert (await client.post("/v1/completions", json={"prompt": "a"})).status == 503
        reply = await client.get("/health")
        assert (reply.status, (await reply.json())["status"]) == (503, "failed")


async def test_a_prompt_that_always_fails_does_not_end_the_server(tiny, monkeypatch):
    from copilot_server.backends.sampling import Sampler

    sample = Sampler.sample
    monkeypatch.setattr(Sampler, "sample", lambda self, row: 1 / 0 if len(self.job.prompt) > 9 else sample(self, row))
    async with hosted(tiny.first, **REPEATABLE) as client:
        for _ in range(5):
            assert (await client.post("/v1/completions", json={"prompt": "a" * 20})).status == 503
        assert (await complete(client, prompt="a", min_tokens=2, max_tokens=2))["usage"]["completion_tokens"] == 2


async def test_a_pass_that_hangs_is_unhealthy(tiny, gate, spawn, monkeypatch):
    async with hosted(tiny.first, **REPEATABLE) as client:
        monkeypatch.setattr(engine, "_HUNG_SECONDS", 0.2)
        gate.shut()
        spawn(complete(client, prompt="a"))
        await until(lambda: client.state.router.default.status == "failed")
        assert (await client.get("/health")).status == 503
        monkeypatch.setattr(engine, "_HUNG_SECONDS", 60)
        gate.open()


async def test_one_users_flood_does_not_hold_up_another(tiny, keys_file, gate, spawn):
    async with hosted(tiny.first, keys_file=keys_file, max_queue=40, **REPEATABLE) as client:
        admission, ann = client.state.router.admission, as_user("key-of-ann")
        gate.shut()
        flood = [spawn(client.post("/v1/completions", json={"prompt": f"{n}", **LONG}, headers=ann)) for n in range(50)]
        await until(lambda: sum(task.done() for task in flood) == 10)
        for reply in (task.result() for task in flood if task.done()):
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
            assert "queue of 40" in (await reply.json())["error"]["message"]
        other = spawn(complete(client, "key-of-bob", prompt="b" * 300, min_tokens=5, max_tokens=5))
        await until(lambda: admission.running == 33)
        gate.shut(after=60)  # each of the flood needs 4,000 passes
        assert (await other)["usage"]["completion_tokens"] == 5
        assert admission.running + admission.waiting == 39
        gate.open()


@pytest.mark.parametrize(("choices", "status"), [(1, 200), (2, 503)])
async def test_a_long_job_steps_aside_and_goes_on_if_it_can(tiny, keys_file, gate, spawn, monkeypatch, choices, status):
    monkeypatch.setattr(engine, "_TIME_SLICE_SECONDS", 0)
    body = {"prompt": "a", "n": choices, "max_tokens": 500, "ignore_eos": True, "logprobs": 0}
    async with hosted(tiny.first, keys_file=keys_file, cache_size=512, sequences=1, **REPEATABLE) as client:
        gate.shut(after=4)
        long = spawn(client.post("/v1/completions", json=body, headers=as_user("key-of-ann")))
        await until(lambda: gate.holding)
        short = spawn(complete(client, "key-of-bob", prompt="b" * 20, max_tokens=1))
        await until(lambda: client.state.router.admission.running == 2)
        gate.shut(after=5)
        await short
        gate.open()
        assert (await long).status == status
        if status == 200:
            resumed = await long.result().json()
            assert resumed["usage"] | {"completion_tokens": 500, "prompt_tokens": 1} == resumed["usage"]
            assert resumed["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
            alone = await complete(client, "key-of-bob", **body)
            assert text_of(resumed)[:60] == text_of(alone)[:60]


async def test_a_reader_that_stops_is_dropped_and_holds_no_swap(tiny, monkeypatch):
    monkeypatch.setattr(replies, "_MAX_READER_WAIT_SECONDS", 0.2)
    async with hosted(tiny.first, cache_size=8192, sequences=8, **REPEATABLE) as client:
        router = client.state.router
        with socket.socket() as reader:
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            reader.connect(("127.0.0.1", client.port))
            reader.sendall(raw_post({"prompt": "a", "n": 16, "logprobs": 20, "stream": True, **LONG}))
            await until(lambda: router.admission.running)
            await router.default.load(client.state.settings)
            await until(lambda: not client.state.in_flight)
            assert 'route="/v1/completions",status="499"} 1' in await (await client.get("/metrics")).text()
