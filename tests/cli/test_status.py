"""`status`, `restart` and `stop`, and a changed settings file, on real server processes."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from typer.testing import CliRunner

from copilot_server.cli.app import app
from copilot_server.errors import UserError
from copilot_server.local import local_server
from tests.cli.test_serving import eventually
from tests.support.server import SCRIPTED, Server, clean_environment, free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path, monkeypatch):
    """This process and the servers that it starts share a settings file and the records of running servers."""
    own = {"XDG_STATE_HOME": str(tmp_path / "state"), "COPILOT_SERVER_CONFIG": str(tmp_path / "config.toml")}
    (tmp_path / "config.toml").write_text(f"port = {free_port()}\n")
    monkeypatch.setattr(os, "environ", clean_environment(**own))
    return own


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def rows():
    return dict(re.findall(r"(?m)^(\w[\w ]*?)  +(.*)", command("status").output))


def health(server):
    with suppress(OSError):
        return json.loads(server.send("/health")[1])
    return {}


def test_a_server_on_any_port_and_with_any_keys_is_shown_restarted_and_stopped(tiny, home, tmp_path):
    (keys := tmp_path / "keys.toml").write_text('ann = "key-of-ann"\n')
    with Server("--model", tiny.first, "--keys-file", keys, command=SCRIPTED, env=home) as server:
        ann = {"Authorization": "Bearer key-of-ann"}
        for editor in ("Neovim/0.12", "helix/25.07"):
            server.send("/v1/completions", {"prompt": "1, 2, 3, 4,", "suffix": ""}, ann | {"Editor-Version": editor})
        server.send("/v1/events", {"type": "select", "completion_id": "a"}, ann)
        shown = rows()
        assert shown["server"] == f"ready at {server.url}"
        assert (shown["model"], shown["backend"]) == ("first", "llamacpp on a script")
        assert shown["process"].startswith(f"{server.process.pid}, started by `serve`")
        assert (shown["settings"], shown["log"]) == (home["COPILOT_SERVER_CONFIG"], str(server.log))
        assert shown["suggestions"] == "1 shown, 1 accepted"
        assert re.search(r"editors +helix/25.07 \(ann\), .*\n +Neovim/0.12 \(ann\), ", command("doctor").output)
        assert "first: ready" in command("admin", "status", "--config", port_file(tmp_path, server)).output
        assert server.send("/admin/restart", {}, ann)[0] == 403

        (tmp_path / "config.toml").write_text("context_size = 300\n")
        eventually(lambda: "`copilot-server restart` applies it" in rows().get("warning", ""))
        assert health(server)["warnings"] == []  # a team's users are not told
        old_key = local_server.find(server.port).key
        assert "0 shown" in command("restart").output
        assert health(server)["context_size"] == 300
        assert server.send("/admin/status", headers={"Authorization": f"Bearer {old_key}"})[0] == 401

        assert command("stop").output == f"Stopped the server at {server.url}.\n"
        assert server.process.pid not in [each.pid for each in local_server.running()]
        assert server.process.wait(15) == 0  # its threads may still be ending
    (tmp_path / "config.toml").write_text(f"port = {server.port}\n")
    assert (command("status").exit_code, command("stop").exit_code) == (1, 0)
    with pytest.raises(UserError, match="no server of yours"):
        command("restart")


def port_file(folder, server):
    (file := folder / "port.toml").write_text(f"port = {server.port}\n")
    return file


def test_a_changed_settings_file_takes_effect_unless_it_cannot_work(tiny, home, tmp_path):
    file = tmp_path / "config.toml"
    file.write_text(f"model = '{tiny.first}'\n")
    with Server("--log", "json", command=SCRIPTED, env=home) as server:
        for text, cause in (("modle = 'a'", "did you mean 'model'"), ("model = 'gone.gguf'", "gone.gguf")):
            file.write_text(text)
            eventually(lambda cause=cause: cause in str(health(server)["warnings"]))
            with pytest.raises(UserError, match=f"{cause}.*goes on as it was"):
                command("restart")
            assert rows()["model"] == "first"
        file.write_text(f"model = '{tiny.second}'\n")
        eventually(lambda: health(server).get("model") == "second", 90)
        assert (health(server)["warnings"], server.process.poll()) == ([], None)
        eventually(lambda: server.output.count("is ready") == 2)
        assert all(json.loads(line)["level"] for line in server.output.splitlines())


def test_only_the_users_own_servers_are_touched(tiny, home, tmp_path, monkeypatch):
    with Server("--model", tiny.first, command=SCRIPTED, env=home) as server:
        second = subprocess.run(
            [sys.executable, "-m", "copilot_server", "serve", "--port", str(server.port)],
            capture_output=True,
            env=os.environ,
        )
        assert b"in use by your own copilot-server" in second.stderr
        (record,) = (tmp_path / "state").rglob("*.json")
        assert record.stat().st_mode & 0o077 == 0
        assert command("stop", "--port", free_port()).output == "No server of yours is running.\n"

        with monkeypatch.context() as patched:  # as root, reading another's home
            patched.setattr(psutil.Process, "username", lambda process: f"user {process.pid}")
            with pytest.raises(UserError, match="another user's"):
                command("stop", "--port", server.port)

        # A record that a crash left, whose process number is now another program's.
        record.write_text(
            json.dumps(json.loads(record.read_text()) | {"command": ["an", "older", "one"], "started": 1})
        )
        assert command("stop", "--all").output == "No server of yours is running.\n"
        assert health(server)["status"] == "ok"


def test_a_json_log_holds_only_json_when_the_server_fails_too(tmp_path):
    noisy = "import warnings, copilot_server.cli.server as s, copilot_server.cli.main as m; check = s.check_exposure;"
    noisy += "s.check_exposure = lambda x: (print('a\\nb'), warnings.warn('old'), check(x))[2]; m.main()"
    with socket.create_server(("127.0.0.1", 0)) as taken, (log := tmp_path / "log").open("w") as output:
        flags = ["serve", "--log", "json", "--port", str(taken.getsockname()[1])]
        ended = subprocess.run(
            [sys.executable, "-c", noisy, *flags], stdout=output, stderr=output, env=clean_environment()
        )
    assert [json.loads(line)["level"] for line in log.read_text().splitlines()] == ["info", "warning", "error"]
    assert ended.returncode == 1
    assert "already in use" in local_server.last_error(log)


def test_models_says_what_is_here_and_what_fits(home, monkeypatch):
    from copilot_server.machine.hardware import Hardware

    monkeypatch.setattr("copilot_server.backends.registry.detect", lambda: Hardware(4, 8 * 2**30))
    monkeypatch.setattr("copilot_server.models.presets._is_downloaded", lambda name: "1.5B-Q8_0" in str(name))
    output = command("models").output
    for line in (
        r"qwen2.5-coder-0.5b \* +0.5 GiB +no +CPU +Apache-2.0",
        r"qwen2.5-coder-1.5b +1.4 GiB +yes +CPU +Apache-2.0",
        r"qwen2.5-coder-3b .* no +CPU, slowly +Qwen Research License \(non-commercial\)",
        r"qwen2.5-coder-32b .* no +no +Apache-2.0",
    ):
        assert re.search(f"(?m)^{line}$", output), line


def test_complete_asks_the_running_server_unless_a_flag_wants_something_else(tiny, home, tmp_path):
    (file := tmp_path / "add.py").write_text("def add(a, b):\n    return a")
    with Server("--model", tiny.first, "--api-key", "sesame", command=SCRIPTED, env=home) as server:
        asked = command("complete", f"{file}:2:13", "--explain", "--model", tiny.first, "--confidence", 0)
        assert asked.stdout == " + b\n"
        assert f"first, on your server at {server.url}" in asked.stderr
        assert "The model wrote:\n  |  + b" in asked.stderr

        file.write_text("a, b, c, d, e, f, g")
        silent = command("complete", f"{file}:1:20", "--typing", "--explain")
        assert (silent.stdout, "The model wrote nothing." in silent.stderr) == ("", True)
        assert rows()["suggestions"] == "0 shown, 0 accepted"

        flags = ("--explain", "--model", tiny.second, "--threads", 1, "--no-context", "--typing")
        unsure = command("complete", f"{file}:1:20", *flags)
        assert "second, loaded for this command" in unsure.stderr
        assert (unsure.stdout, "Hidden: " in unsure.stderr) == ("", True)  # its weights are random


@pytest.mark.parametrize(("name", "first"), [("serve", "--model"), ("complete", "--explain"), ("stop", "--all")])
def test_help_starts_with_the_flags_that_matter(name, first):
    flags = re.findall(r"(?m)^  (--[\w-]+)", command(name, "-h").output)
    assert (flags[0], "--tls-cert" in flags) == (first, name == "serve")


def test_output_is_utf_8_under_a_windows_code_page(tmp_path):
    (file := tmp_path / "設定.toml").write_text(f"port = {free_port()}")
    environment = clean_environment(PYTHONIOENCODING="cp1252", COPILOT_SERVER_CONFIG=str(file))
    environment["XDG_STATE_HOME"] = str(tmp_path)  # where no other test's server is found
    shown = subprocess.run([sys.executable, "-m", "copilot_server", "status"], capture_output=True, env=environment)
    assert str(file).encode() in shown.stdout
