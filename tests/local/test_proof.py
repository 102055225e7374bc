"""Neither the commands nor the adapter send a key or text on a connection whose other end is not the user's server."""

import asyncio
from functools import partial
from unittest.mock import patch

import pytest

from copilot_lsp import client as adapter
from copilot_lsp.address import Address
from copilot_server.local import client as commands
from tests.lsp.scripted import OWN_KEY, ScriptedServer
from tests.support.strangers import REPLIES, Stranger

BODY = {"prompt": "private"}


@pytest.fixture
async def own_client():
    client = adapter.Client("", own=True)
    yield client
    await client.close()


async def assert_refused(
    own_client,
    stranger,
):
    """Each client asks with more patience each time, until the stranger has had the time to hear it."""
    url = f"http://127.0.0.1:{stranger.port}"
    command = partial(commands.Endpoint(url, OWN_KEY, secret=OWN_KEY).call, "/v1/edits", BODY, timeout=None)
    for ask, errors in (
        (lambda: asyncio.to_thread(command), commands.NoAnswerError),
        (
            lambda: own_client.post(Address(url, OWN_KEY), "/v1/edits", BODY, adapter.Edits),
            (adapter.NoAnswerError, adapter.UserError),
        ),
    ):
        challenges = stranger.heard.count(b"HEAD /health")
        for seconds in (0.2, 2, 20):
            with (
                patch.object(commands, "_PROOF_SECONDS", seconds),
                patch.object(adapter, "_COMPLETION_SECONDS", seconds),
                pytest.raises(errors),
            ):
                await ask()
            if stranger.heard.count(b"HEAD /health") > challenges:
                break
        assert stranger.heard.count(b"HEAD /health") > challenges
    assert stranger.heard_nothing_private and OWN_KEY.encode() not in stranger.heard


@pytest.mark.parametrize("kind", REPLIES)
async def test_a_stranger_hears_only_the_challenge(own_client, kind):
    with Stranger(kind) as stranger:
        await assert_refused(own_client, stranger)


async def test_passing_the_challenge_on_to_the_real_server_proves_nothing(own_client):
    with ScriptedServer() as real, Stranger(relay_to=real.port) as stranger:
        await assert_refused(own_client, stranger)
        assert real.edit_bodies == []


async def test_each_new_connection_is_verified(own_client):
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
