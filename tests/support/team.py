"""The whole server inside a test's event loop, so that the test can reach into it and inject faults."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

from copilot_server.api.app import make_app
from copilot_server.api.state import STATE, AppState
from copilot_server.cli.console import TerminalProgress
from copilot_server.serving.keys import Keys
from copilot_server.serving.router import ModelRouter
from copilot_server.settings import Settings

# With these, an answer does not depend on what was asked before.
REPEATABLE = {"threads": 1, "prefetch": False, "deadline": 0, "confidence": 0, "speculation": "off"}


def unloaded_app(**given):
    settings = Settings(**given)
    return make_app(AppState(settings, ModelRouter(settings, TerminalProgress())), Keys(settings))


@asynccontextmanager
async def hosted(model=None, **given):
    """A client, with the server's state as `.state`. With no model, the server stays as it is while one loads."""
    app = unloaded_app(model=model and str(model), **given)
    state = app[STATE]
    try:
        if model:
            await state.router.default.load(state.settings)
        async with TestClient(TestServer(app), connector=aiohttp.TCPConnector(limit=0)) as client:
            client.state = state
            yield client
    finally:
        for host in state.router.hosts:
            await host.close()


def as_user(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


async def complete(client, key=None, **body):
    reply = await client.post("/v1/completions", json=body, headers=as_user(key))
    assert reply.status == 200, await reply.text()
    return await reply.json()


def text_of(reply):
    return reply["choices"][0]["text"]


def samples(exposition):
    """Values by a name without its prefix, followed by any labels' values."""
    return {
        " ".join([sample.name.removeprefix("copilot_server_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
    }


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)
