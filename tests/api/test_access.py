"""Keys, host names and origins. The model never loads here, so a request that gets through meets a 503 at worst."""

import base64
import re

import pytest
from yarl import URL

from copilot_server.errors import UserError
from copilot_server.serving.keys import Keys
from copilot_server.settings import Settings
from tests.support.team import as_user, hosted


@pytest.fixture
def keys_file(tmp_path):
    file = tmp_path / "keys.toml"
    file.write_text('ann.lee = "key-of-ann"\n"bob@example.com" = "key-of-bob"\n')
    return file


async def test_every_route_but_health_refuses_a_missing_or_wrong_key(keys_file):
    async with hosted(keys_file=keys_file, admin_key="root") as client:
        routes = {(route.method, route.resource.canonical) for route in client.app.router.routes()}
        assert len(routes) > 50
        for method, pattern in routes | {("GET", "/no/such/route"), ("DELETE", "/v1/completions")}:
            for key in (None, "key-of-an", "key-of-ann2"):
                path = re.sub(r"\{\w+\}", "x", pattern)
                reply = await client.request(method, path, headers=as_user(key))
                assert reply.status == (503 if path in ("/health", "/k/x/health") else 401), (method, path)


async def test_a_key_comes_in_three_ways(keys_file):
    async with hosted(keys_file=keys_file, api_key="shared") as client:
        for key in ("key-of-ann", "key-of-bob", "shared"):
            basic = {"Authorization": "Basic " + base64.b64encode(f"me:{key}".encode()).decode()}
            for path, headers in (("/_ping", as_user(key)), (f"/k/{key}/_ping", as_user("github")), ("/_ping", basic)):
                assert (await client.get(path, headers=headers)).status == 200
        for header in ("Basic !", "Basic /w==", "Bearer", "key-of-ann"):
            assert (await client.get("/_ping", headers={"Authorization": header})).status == 401
        assert (await client.get("/")).headers["WWW-Authenticate"].startswith("Basic ")


@pytest.mark.parametrize(
    ("settings", "key", "status"),
    [
        ({"api_key": "user", "admin_key": "root"}, "root", 200),
        ({"api_key": "user", "admin_key": "root"}, "user", 403),
        ({"admin_key": "root"}, None, 401),
        ({"api_key": "user"}, "user", 403),
        ({}, None, 403),
    ],
)
async def test_only_the_admin_key_opens_the_admin_routes(settings, key, status):
    async with hosted(**settings) as client:
        for path in ("/admin/status", "/k/x/admin/status", "/%61dmin/status", "/k/x%2Fy/admin/status"):
            assert (await client.get(URL(path, encoded=True), headers=as_user(key))).status == status, path


def test_the_keys_follow_their_file_and_survive_a_bad_edit(keys_file, caplog):
    keys = Keys(Settings(keys_file=keys_file))
    assert keys.holder("key-of-ann") == "ann.lee"
    keys_file.write_text('cy = "key-of-cy"\nhalf-a-secret')
    for _ in range(3):
        keys.refresh()
    assert (keys.holder("key-of-ann"), keys.holder("key-of-cy")) == ("ann.lee", None)
    assert caplog.text.count("unchanged") == 1
    assert "secret" not in caplog.text
    keys_file.write_text("")
    keys.refresh()
    assert keys.holder("key-of-ann") == "ann.lee"
    keys_file.write_text('cy = "key-of-cy"\n')
    for _ in range(2):
        keys.refresh()
    assert (keys.holder("key-of-ann"), keys.holder("key-of-cy"), keys.holder("")) == (None, "cy", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ann = "hush-hush"\nbob = "hush-hush"', "key number 1 .* and key number 2 .* are the same"),
        ('ann = "the-admins"', "--admin-key and key number 1"),
        ('ann = "hush/hush"', "key number 1"),
        ('ann = "hush-hush\\n"', "key number 1"),
        ('hush-hush = "ann"', "key number 1"),
        ("ann = 123456789", "in quotes"),
        ('"@admin" = "hush-hush"', "name number 1"),
        ("ann = hush", "line 1"),
    ],
)
def test_a_bad_keys_file_is_refused_without_quoting_a_key(keys_file, text, message):
    keys_file.write_text(text)
    with pytest.raises(UserError, match=message) as refusal:
        Keys(Settings(keys_file=keys_file, admin_key="the-admins"))
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:5000", None, 200),
        ("LOCALHOST.", None, 200),
        ("[::1]:5000", "http://[::1]:5000", 200),
        ("192.168.1.5:5000", None, 200),
        ("code.example.com", "https://code.example.com", 200),
        ("127.0.0.1:5000", "https://code.example.com", 200),  # a proxy that rewrites Host
        ("127.0.0.1:5000", "vscode-file://vscode-app", 200),
        ("evil.example:5000", None, 403),
        ("evil.example:5000", "http://evil.example:5000", 403),
        ("localhost.evil.example", None, 403),
        ("127.0.0.1.evil.example", None, 403),
        ("evil.example@localhost", None, 403),
        ("[", None, 403),
        ("127.0.0.1:5000", "https://evil.example", 403),
        ("127.0.0.1:5000", "http://127.0.0.1:8000", 403),
        ("127.0.0.1:5000", "null", 403),
        ("127.0.0.1:5000", "http://[", 403),
    ],
)
async def test_web_pages_are_kept_away(host, origin, status):
    async with hosted(allowed_hosts="Code.Example.com:443") as client:
        reply = await client.get("/_ping", headers={"Host": host} | ({"Origin": origin} if origin else {}))
        assert reply.status == status
        assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize(("settings", "status"), [({"api_key": "key"}, 200), ({"allow_anyone": True}, 403)])
async def test_beyond_loopback_only_keys_make_any_name_safe(settings, status):
    async with hosted(host="0.0.0.0", **settings) as client:  # the test's socket is still on loopback
        assert (await client.get("/k/key/_ping", headers={"Host": "gpu-box.example.com"})).status == status
