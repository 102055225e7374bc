"""Loading, swapping and unloading, through the admin routes."""

import asyncio
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from copilot_server.errors import UserError
from copilot_server.serving import model_host
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX
from tests.support.team import REPEATABLE, as_user, complete, hosted, text_of, unloaded_app, until

ASK = {"prompt": "which model is this?", "max_tokens": 12, "ignore_eos": True}


@pytest.fixture
async def client(tiny):
    async with hosted(tiny.first, admin_key="root", **REPEATABLE) as client:
        yield client


async def admin(client, action, **body):
    reply = await client.post(f"/admin/{action}", json=body, headers=as_user("root"))
    return reply.status, await reply.json()


def is_mapped(file):
    return any(mapping.path == str(file) for mapping in psutil.Process().memory_maps())


async def test_a_swap_under_load_loses_no_request(client, tiny):
    replies, done = [], False

    async def keep_asking():
        while not done:
            replies.append(await complete(client, **ASK))

    askers = [asyncio.create_task(keep_asking()) for _ in range(8)]
    for model in (tiny.second, tiny.first, tiny.second):
        await until(lambda count=len(replies) + 16: len(replies) > count)  # noqa: B008
        status, report = await admin(client, "load", model=str(model), backend="onnx")
        assert (status, report["models"][0]["model"]) == (200, model.stem)
    done = True
    await asyncio.gather(*askers)
    answers = {(reply["model"], text_of(reply)) for reply in replies}
    assert sorted(name for name, _ in answers) == ["first", "second"]  # each reply names the model that wrote it
    assert len({text for _, text in answers}) == 2
    assert (is_mapped(tiny.first), is_mapped(tiny.second)) == (False, True)


async def test_a_swap_waits_for_running_jobs_and_holds_new_ones_even_if_the_admin_leaves(client, tiny, gate, spawn):
    default = client.state.router.default
    gate.shut()
    running = spawn(complete(client, **ASK))
    await until(lambda: client.state.router.admission.running)
    swap = spawn(admin(client, "load", model=str(tiny.second)))
    await until(lambda: not default._open.is_set())
    held = spawn(complete(client, **ASK))
    await until(lambda: client.state.router.admission.running == 2)
    assert (await client.get("/health")).status == 200
    swap.cancel()
    await until(lambda: client.state.in_flight == 2)
    gate.open()
    assert [(await running)["model"], (await held)["model"]] == ["first", "second"]


@pytest.mark.parametrize("kind", ["missing", "cut short", "backend", "family", "draft", "misspelt"])
async def test_a_failed_load_leaves_the_old_model_serving(client, tiny, tmp_path, kind):
    before = await complete(client, **ASK)
    (tmp_path / "short.gguf").write_bytes(tiny.second.read_bytes()[:500_000])
    body, message = {
        "missing": ({"model": str(tmp_path / "none.gguf")}, "none.gguf"),
        "cut short": ({"model": str(tmp_path / "short.gguf")}, "short.gguf"),
        "backend": ({"model": str(tiny.second), "backend": "exllamav3"}, "ExLlamaV3"),
        "family": ({"model": str(tiny.second), "family": "lama"}, "codellama"),
        "draft": ({"model": str(tiny.second), "draft_model": str(tiny.first)}, "--speculation off"),
        "misspelt": ({"modle": str(tiny.second)}, "modle"),
    }[kind]
    status, reply = await admin(client, "load", **body)
    assert status == 400
    assert message in reply["error"]["message"]
    after = await complete(client, **ASK)
    assert (after["model"], text_of(after)) == ("first", text_of(before))


async def test_a_gpu_is_freed_before_the_load_and_gets_its_model_back_after_a_failure(tiny, monkeypatch):
    start, first_was_mapped = model_host.start_service, []

    def as_if_on_a_gpu(plan, progress):
        if plan.model.path == tiny.second:
            first_was_mapped.append(is_mapped(tiny.first))
            raise UserError("out of memory")
        service = start(plan, progress)
        return replace(service, card=replace(service.card, backend=replace(service.card.backend, on_gpu=True)))

    monkeypatch.setattr(model_host, "start_service", as_if_on_a_gpu)
    async with hosted(tiny.first, admin_key="root", **REPEATABLE) as client:
        assert (await admin(client, "load", model=str(tiny.second)))[0] == 400
        assert first_was_mapped == [False]
        assert client.state.router.default.status == "ready"
        assert (await complete(client, **ASK))["model"] == "first"


async def test_an_unloaded_model_stays_so_until_it_is_loaded(client, tiny):
    assert (await admin(client, "unload"))[1]["models"][0]["status"] == "unloaded"
    assert not is_mapped(tiny.first)
    reply = await client.post("/v1/completions", json=ASK)
    assert (reply.status, (await reply.json())["error"]["message"]) == (503, "an admin has unloaded the model")
    assert (await client.get("/health")).status == 503
    assert (await admin(client, "load"))[0] == 200
    assert (await complete(client, **ASK))["model"] == "first"


async def test_an_idle_model_is_freed_and_the_next_requests_load_it_once(client, tiny, monkeypatch):
    default = client.state.router.default
    default.sleep_if_idle(60)
    assert not default.changing
    default.sleep_if_idle(0)
    await until(lambda: not default.changing)
    assert not is_mapped(tiny.first)
    assert (await (await client.get("/health")).json()).items() >= {"status": "ok", "loaded": False}.items()
    start, starts = model_host.start_service, []
    monkeypatch.setattr(model_host, "start_service", lambda *given: (starts.append(1), start(*given))[1])
    replies = await asyncio.gather(*(complete(client, **ASK) for _ in range(5)))
    assert ({reply["model"] for reply in replies}, len(starts)) == ({"first"}, 1)


async def test_a_sleeping_model_wakes_while_another_downloads(client, tiny, spawn, monkeypatch):
    plan, downloaded, default = model_host.plan_service, threading.Event(), client.state.router.default
    monkeypatch.setattr(model_host, "plan_service", lambda *given: (downloaded.wait(30), plan(*given))[1])
    default.sleep_if_idle(0)
    await until(lambda: not default.changing)
    swap = spawn(admin(client, "load", model=str(tiny.second)))
    await until(lambda: default.changing)
    assert (await complete(client, **ASK))["model"] == "first"
    downloaded.set()
    assert (await swap)[0] == 200


async def test_a_file_that_changed_during_sleep_is_read_afresh_or_reported(tiny, standin, tmp_path, caplog):
    file = tmp_path / "model.gguf"
    shutil.copy(tiny.first, file)
    async with hosted(file, **REPEATABLE) as client:
        default = client.state.router.default

        async def sleep():
            default.sleep_if_idle(0)
            await until(lambda: not default.changing)
            file.unlink()

        await sleep()
        shutil.copy(standin.gguf, file)
        assert text_of(await complete(client, prompt=BOX_PREFIX, suffix=BOX_SUFFIX)) == BOX_ANSWER
        await sleep()
        assert (await client.post("/v1/completions", json=ASK)).status == 503
        assert (await (await client.get("/health")).json())["status"] == "unavailable"
        assert "model.gguf" in caplog.text


async def test_a_swap_gives_up_on_requests_that_do_not_end(client, tiny, gate, spawn, monkeypatch):
    monkeypatch.setattr(model_host, "_QUIET_SECONDS", 0.05)
    gate.shut()
    running = spawn(complete(client, **ASK))
    await until(lambda: gate.holding)
    assert (await admin(client, "load", model=str(tiny.second)))[0] == 503
    gate.open()
    assert [(await running)["model"], (await complete(client, **ASK))["model"]] == ["first", "first"]


async def test_a_listed_default_is_loaded_once_and_stays_listed_after_a_swap(tiny):
    async with hosted(tiny.first, models=[str(tiny.first)], admin_key="root", **REPEATABLE) as client:
        assert client.state.router.pick("first.gguf") is client.state.router.default
        await admin(client, "load", model=str(tiny.second))
        assert (await complete(client, model="first.gguf", **ASK))["model"] == "first"


def test_a_list_that_cannot_work_is_refused_at_once(tiny, tmp_path):
    (tmp_path / "first.gguf").touch()
    for settings, message in (
        ({"models": [str(tmp_path / "none.gguf")]}, "does not exist"),
        ({"models": [str(tiny.first), str(tmp_path / "first.gguf")]}, "both be called"),
        ({"models": ["a/b"], "remote": ["http://127.0.0.1:1"]}, "--remote"),
    ):
        with pytest.raises(UserError, match=message):
            unloaded_app(**settings)


async def test_a_request_picks_only_from_the_list(tiny, tmp_path):
    listed = [str(tiny.second), str(tmp_path / "broken.gguf")]
    (tmp_path / "broken.gguf").write_text("not a model")
    async with hosted(tiny.first, models=listed, **REPEATABLE) as client:
        names = [model["id"] for model in (await (await client.get("/v1/models")).json())["data"]]
        assert names == ["first", "second.gguf", "broken.gguf"]
        assert not is_mapped(tiny.second)
        for name, served in (("second.gguf", "second"), ("gpt-4", "first"), (["x"], "first"), ("second", "second")):
            assert (await complete(client, model=name, **ASK))["model"] == served
        reply = await client.post("/v1/engines/second.gguf/completions", json=ASK | {"stream": False})
        assert (await reply.json())["model"] == "second"
        reply = await client.post("/api/generate", json={"model": "broken.gguf", "prompt": "a"})
        assert reply.status == 503
        assert str(tmp_path) not in await reply.text()
    async with hosted(tiny.first, **REPEATABLE) as client:
        assert (await complete(client, model=str(tiny.second), **ASK))["model"] == "first"


def overwrite(file, source, mode):
    with file.open(mode) as target:
        target.write(source.read_bytes())


@pytest.mark.parametrize("mode", ["wb", "r+b"], ids=["truncated first", "in place"])
async def test_a_file_that_is_overwritten_is_loaded_again(tiny, tmp_path, gate, spawn, monkeypatch, mode):
    monkeypatch.setattr(model_host, "_SETTLE_SECONDS", 0)
    async with hosted(tiny.second, **REPEATABLE) as client:
        wanted = text_of(await complete(client, **ASK))
    file = Path(shutil.copy(tiny.first, tmp_path / "model.gguf"))
    async with hosted(file, **REPEATABLE) as client:
        assert text_of(await complete(client, **ASK)) != wanted
        gate.shut()
        running = spawn(client.post("/v1/completions", json=ASK | {"prompt": "another", "max_tokens": 1}))
        await until(lambda: gate.holding)
        overwrite(file, tiny.second, mode)
        gate.open()
        reply = await running
        assert (reply.status, "overwritten" in await reply.text()) == (503, True)
        assert text_of(await complete(client, **ASK)) == wanted


async def test_a_truncated_file_gives_a_503_until_it_is_whole(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(model_host, "_SETTLE_SECONDS", 0)
    monkeypatch.setattr(model_host, "_RETRY_SECONDS", 0)
    file = Path(shutil.copy(tiny.first, tmp_path / "model.gguf"))
    async with hosted(file, **REPEATABLE) as client:
        wanted = text_of(await complete(client, **ASK))
        os.truncate(file, 1000)
        assert (await client.post("/v1/completions", json=ASK)).status == 503
        assert "overwritten" in caplog.text
        overwrite(file, tiny.first, "wb")
        assert text_of(await complete(client, **ASK)) == wanted


async def test_a_file_that_is_replaced_by_a_rename_leaves_the_old_model_serving(tiny, tmp_path):
    file = Path(shutil.copy(tiny.first, tmp_path / "model.gguf"))
    async with hosted(file, **REPEATABLE) as client:
        wanted = text_of(await complete(client, **ASK))
        Path(shutil.copy(tiny.second, tmp_path / "new")).replace(file)
        assert text_of(await complete(client, **ASK)) == wanted
