"""Neither the commands nor the adapter send a key or text on a connection whose other end is not the user's server."""

import asyncio

import pytest

from copilot_lsp import client as adapter
from copilot_lsp.address import Address
from copilot_server.local import client as commands
from tests.lsp.scripted import OWN_KEY, ScriptedServer
from tests.support.strangers import REPLIES, Stranger

BODY = {"prompt": "private"}


@pytest.fixture
async def own_client(monkeypatch):
    monkeypatch.setattr(commands, "_PROOF_SECONDS", 0.3)
    monkeypatch.setattr(adapter, "_COMPLETION_SECONDS", 0.3)
    client = adapter.Client("", own=True)
    yield client
    await client.close()


async def assert_refused(own_client, stranger):
    url = f"http://127.0.0.1:{stranger.port}"
    with pytest.raises(commands.NoAnswerError):
        await asyncio.to_thread(commands.Endpoint(url, OWN_KEY, secret=OWN_KEY).call, "/v1/edits", BODY, timeout=None)
    with pytest.raises((adapter.NoAnswerError, adapter.UserError)):
        await own_client.post(Address(url, OWN_KEY), "/v1/edits", BODY, adapter.Edits)
    assert stranger.heard.count(b"HEAD /health") == 2
    assert stranger.heard_nothing_private and OWN_KEY.encode() not in stranger.heard


@pytest.mark.parametrize("kind", REPLIES)
async def test_a_stranger_hears_only_the_challenge(own_client, kind):
    with Stranger(kind) as stranger:
        await assert_refused(own_client, stranger)


async def test_passing_the_challenge_on_to_the_real_server_proves_nothing(own_client):
    with ScriptedServer() as real, Stranger(relay_to=real.port) as stranger:
        await assert_refused(own_client, stranger)
        assert real.edit_bodies == []


async def test_each_new_connection_is_verified(own_client, monkeypatch):
    monkeypatch.setattr(adapter, "_COMPLETION_SECONDS", 60)
    with ScriptedServer() as server:
        address = Address(server.url, OWN_KEY)
        assert (await own_client.health(address)).status == "ok"
        server.answering.clear()
        request = asyncio.create_task(own_client.post(address, "/v1/completions", {"prompt": "a"}, adapter.Completion))
        async with asyncio.timeout(60):
            while not server.bodies:
                await asyncio.sleep(0.005)
        server.own_key = "another program has the port from now on"
        request.cancel()  # which closes the verified connection
        await asyncio.wait([request])
        with pytest.raises(adapter.NoAnswerError):
            await own_client.post(address, "/v1/completions", BODY, adapter.Completion)
        assert server.bodies == [{"prompt": "a"}]
