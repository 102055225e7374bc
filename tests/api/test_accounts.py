"""Callers on this machine that no key names are kept apart by account."""

import socket
import sys

import aiohttp
import pytest

from copilot_server.api import accounts, nameless
from copilot_server.serving.keys import Keys
from tests.support.team import REPEATABLE, as_user, hosted

OWN_KEY = "the-key-in-the-record"
ASK = {"prompt": "password = 'hunter2'", "suffix": "\n", "max_tokens": 4}


@pytest.fixture(autouse=True)
def _known_own_key(monkeypatch):
    make = Keys.__init__
    monkeypatch.setattr(Keys, "__init__", lambda keys, settings: make(keys, settings) or setattr(keys, "own", OWN_KEY))


def pretend(monkeypatch, account):
    for lookup in ("from_kernel", "from_processes"):
        monkeypatch.setattr(accounts, lookup, lambda *_: account)


async def finds_cache(client, session, headers=None):
    async with session.post(client.make_url("/v1/completions"), json=ASK, headers=headers) as reply:
        return (await reply.json())["timings"]["cached_tokens"] > 0


def one_connection_each():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))


@pytest.mark.parametrize("lookup", [accounts.from_processes, *[accounts.from_kernel] * (sys.platform == "linux")])
def test_the_other_end_of_a_connection_is_known_until_it_closes(lookup):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as client:
        accepted, peer = listener.accept()
        with accepted:
            assert lookup(peer, accepted.getsockname()) == accounts.OWN
            client.close()
            assert lookup(peer, accepted.getsockname()) is None


@pytest.mark.parametrize("key", [None, "shared"])
async def test_the_editor_and_each_account_have_caches_of_their_own(scripted_model, monkeypatch, key):
    async with hosted(scripted_model, api_key=key, **REPEATABLE) as client, one_connection_each() as curl:
        assert [await finds_cache(client, curl, as_user(OWN_KEY)) for _ in range(2)] == [False, True]
        assert [await finds_cache(client, curl, as_user(key)) for _ in range(2)] == [False, True]
        for account in ("1001", "1002"):
            pretend(monkeypatch, account)
            assert [await finds_cache(client, curl, as_user(key)) for _ in range(2)] == [False, True]


async def test_an_unknown_account_keeps_its_cache_by_its_id_or_its_connection(scripted_model, monkeypatch):
    pretend(monkeypatch, None)
    async with hosted(scripted_model, **REPEATABLE) as client, one_connection_each() as curl:
        assert [await finds_cache(client, client.session) for _ in range(2)] == [False, True]
        assert [await finds_cache(client, curl, {"X-Client-Id": "short"}) for _ in range(2)] == [False, False]
        for headers in ({"X-Client-Id": "a" * 32}, {"VScode-SessionId": "b" * 32}):
            assert [await finds_cache(client, curl, headers) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("through", ["Docker", "a proxy"])
async def test_editors_that_seem_to_be_one_caller_have_caches_of_their_own(scripted_model, monkeypatch, through):
    if through == "Docker":
        monkeypatch.setattr(nameless, "ends_of", lambda _: (("192.0.2.1", 40000), ("192.0.2.2", 5000)))
    else:
        pretend(monkeypatch, "1001")
    async with hosted(scripted_model, **REPEATABLE) as client, one_connection_each() as curl:
        for headers in ({"X-Client-Id": "a" * 32}, {"X-Client-Id": "b" * 32}, {"VScode-SessionId": "c" * 32}, {}):
            assert [await finds_cache(client, curl, headers) for _ in range(2)] == [False, True]


async def test_another_account_is_not_told_of_the_owners_editor_or_files(scripted_model, monkeypatch):
    async with hosted(scripted_model, **REPEATABLE) as client, one_connection_each() as curl:
        client.state.settings_warning = "/home/ann/config.toml has a mistake"
        await finds_cache(client, curl, as_user(OWN_KEY) | {"Editor-Version": "Neovim"})

        async def told():
            async with curl.get(client.make_url("/health")) as reply:
                text = await reply.text()
            return "Neovim" in text, "/home/ann" in text

        assert await told() == (True, True)
        pretend(monkeypatch, "1001")
        assert await told() == (False, False)


async def test_callers_behind_a_proxy_on_this_machine_have_caches_of_their_own(scripted_model):
    async with hosted(scripted_model, **REPEATABLE) as client, one_connection_each() as proxy:
        for callers in ("192.0.2.1", "192.0.2.2", "192.0.2.1, 192.0.2.3"):
            assert [await finds_cache(client, proxy, {"X-Forwarded-For": callers}) for _ in range(2)] == [False, True]
