"""The server as a process, as a team's admin runs it."""

import configparser
import json
import os
import shlex
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from copilot_server.cli.listening import check_exposure
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.machine.hardware import usable_threads
from copilot_server.settings import Settings
from tests.cli.test_commands import assert_one_line, run
from tests.support.needs import ROOT, program
from tests.support.server import Server, clean_environment, free_port, holding
from tests.support.team import as_user, samples

LONG = {"prompt": "a", "max_tokens": 100, "ignore_eos": True}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running(server):
    return samples(server.send("/metrics")[1])["queue_running"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.168.1.5", "box.example.com", "127.0.0.1.example.com"])
def test_another_address_needs_a_key_or_the_opt_out(host):
    with pytest.raises(UserError, match="--allow-anyone"):
        check_exposure(Settings(host=host, admin_key="root"))
    assert "Anyone" in check_exposure(Settings(host=host, allow_anyone=True))
    assert "unencrypted" in check_exposure(Settings(host=host, api_key="key"))


def test_the_refusal_comes_before_the_model_or_the_port():
    assert_one_line(run("serve", "--host", "0.0.0.0", "--model", "missing.gguf"), "--api-key")


@pytest.mark.parametrize("style", ["text", "json"])
def test_each_request_gets_one_line_and_no_secret_shows_anywhere(tiny, tmp_path, style):
    keys = tmp_path / "keys.toml"
    keys.write_text('ann = "CANARY-key"\n')
    with Server("--model", tiny.first, "--keys-file", keys, "--admin-key", "CANARY-admin", "--log", style) as server:
        github, code = as_user("CANARY-github") | {"VScode-SessionId": "CANARY"}, "CANARY = 1\n"
        replies = [
            server.send("/k/CANARY-key/v1/engines/CANARY/completions?CANARY", {"prompt": code, "nwo": code}, github),
            server.send("/k/CANARY-wrong/v1/completions", {"prompt": code}, github),
            server.send("/k/CANARY-key/CANARY"),
            server.send("/k/CANARY-key/v1/completions", {"prompt": {code: code}, "model": code}),
            server.send("/k/CANARY-key/_ping", headers={"Host": "CANARY.example"}),
            server.send("/metrics", headers=as_user("CANARY-admin")),
        ]
        with socket.create_connection(("127.0.0.1", server.port)) as garbled:
            garbled.sendall(b"GET /k/CANARY-key/ HTTP/1.1\r\nAuthorization CANARY\r\n\r\n")
            garbled.recv(1)
        eventually(lambda: "/metrics" in server.output)
        assert "CANARY" not in server.output + "".join(text for _, text in replies)
        if style == "json":
            lines = [json.loads(line) for line in server.output.splitlines()]
            lines = [line for line in lines if line["message"] == "request"]
        else:
            rows = (line.partition(" INFO request ")[2] for line in server.output.splitlines())
            lines = [dict(pair.split("=") for pair in shlex.split(row)) for row in rows if row]
        assert [int(line["status"]) for line in lines] == [200, 401, 404, 400, 403, 200]
        assert (
            lines[0].items() >= {"route": "/v1/engines/{engine}/completions", "user": "ann", "model": "first"}.items()
        )

        keys.write_text('bob = "a-new-key"\n')
        eventually(lambda: server.send("/k/a-new-key/_ping")[0] == 200)
        assert server.send("/k/CANARY-key/_ping")[0] == 401


def test_a_log_that_nobody_reads_stalls_nothing(tiny):
    unread = "import os, runpy; os.dup2(os.pipe()[1], 2); runpy.run_module('copilot_server', run_name='__main__')"
    with Server("--model", tiny.first, command=(sys.executable, "-c", unread)) as server:
        assert {server.send("/_ping", headers={"X-Request-Id": "x" * 128})[0] for _ in range(600)} == {200}
        server.process.terminate()
        assert server.process.wait(15) == 0


@pytest.mark.parametrize(("seconds", "status"), [(60, 200), (0, 503)])
def test_sigterm_lets_open_requests_finish_for_a_while(tiny, tmp_path, seconds, status):
    command = holding(hold := tmp_path / "hold")
    with (
        Server("--model", tiny.first, "--threads", 1, "--drain-timeout", seconds, command=command) as server,
        ThreadPoolExecutor() as pool,
    ):
        hold.touch()
        reply = pool.submit(server.send, "/v1/completions", LONG | {"n": 2})
        eventually(lambda: running(server))
        server.process.send_signal(signal.SIGTERM)
        if seconds:
            eventually(lambda: "stopping once 1 open requests have finished" in server.output)
            hold.unlink()
        assert reply.result()[0] == status
        assert status == 503 or json.loads(reply.result()[1])["usage"]["completion_tokens"] == 200
        assert server.process.wait(15) == 0


def test_a_failed_device_ends_the_process_with_an_error(tiny):
    failing = (
        "import runpy, signal; from copilot_server.backends.onnx.runner import OnnxRunner;"
        "signal.signal(signal.SIGUSR1, lambda *_: setattr(OnnxRunner, 'decode', None));"
        "runpy.run_module('copilot_server', run_name='__main__')"
    )
    with Server("--model", tiny.first, command=(sys.executable, "-c", failing)) as server:
        server.process.send_signal(signal.SIGUSR1)
        server.send("/health")
        assert [server.send("/v1/completions", LONG)[0] for _ in range(3)] == [503] * 3
        assert server.process.wait(15) == 1
        assert server.output.splitlines()[-1].startswith("error: the model failed")


def make_certificate(folder, name):
    files = folder / "cert.pem", folder / "key.pem"
    options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    subprocess.run([program("openssl"), *options.split(), "-out", files[0], "-keyout", files[1]], check=True)
    return files


def test_the_admin_swaps_a_model_over_tls_and_the_certificate_is_renewed(tiny, tmp_path):
    cert, key = make_certificate(tmp_path, "old.example.com")
    port, config = free_port(), tmp_path / "config.toml"
    table = {"model": tiny.first, "tls_cert": cert, "tls_key": key, "admin_key": "root", "api_key": "user"}
    config.write_text(f"port = {port}\nidle_unload = 0.2\n" + "".join(f"{k} = '{v}'\n" for k, v in table.items()))
    server = Server("--config", config, port=port)
    try:
        eventually(lambda: "is ready" in server.output, 60)
        assert f"https://127.0.0.1:{port}" in server.output
        eventually(lambda: "unloaded first" in server.output)
        assert "first: asleep" in run("admin", "status", "--config", config).stdout
        loaded = run("admin", "load", os.path.relpath(tiny.second), "--backend", "onnx", "--config", config)
        assert "second: ready, onnx on CPU" in loaded.stdout
        assert_one_line(run("admin", "unload", "--config", config, "--admin-key", "user"), "needs the admin key")
        untrusted = run("admin", "status", "--server", f"https://127.0.0.1:{port}", "--admin-key", "root")
        assert_one_line(untrusted, "certificate")

        make_certificate(tmp_path, "new.example.com")
        eventually(lambda: ssl.get_server_certificate(("127.0.0.1", port)) == cert.read_text())
        assert "second: unloaded" in run("admin", "unload", "--config", config).stdout
    finally:
        server.stop()
    assert_one_line(run("serve", "--port", 0, "--tls-cert", key), "PEM certificate")


def test_workers_have_their_own_cores_one_mapping_and_their_own_editors(standin):
    if not hasattr(os, "sched_getaffinity") or usable_threads() < 2:
        pytest.skip("needs Linux and two cores")
    with Server("--model", standin.gguf, "--workers", 2, "--no-prefetch") as server:
        process = psutil.Process(server.process.pid)

        def seconds_by_cores():
            seconds = {}
            for thread in process.threads():
                with suppress(ProcessLookupError):
                    if (cores := frozenset(os.sched_getaffinity(thread.id))) != os.sched_getaffinity(0):
                        seconds[cores] = seconds.get(cores, 0) + thread.user_time
            return seconds

        def worker_of(session, text):
            before = seconds_by_cores()
            reply = server.complete(prompt=text, session=session, min_tokens=8, max_tokens=8)
            after = seconds_by_cores()
            return max(after, key=lambda cores: after[cores] - before[cores]), reply["timings"]["cached_tokens"]

        (first, _), (second, _) = worker_of("a", "import os\n"), worker_of("b", "class Box:\n")
        assert first.isdisjoint(second)
        for session, text, cores in (
            ("b", "class Box:\n#", second),
            ("b", "class Box:\n@", second),
            ("a", "import os\n#", first),
        ):
            worker, cached = worker_of(session, text)
            assert (worker, cached > 0) == (cores, True)
        # Each worker reads all the weights from the pages of one file, so neither has a copy of its own.
        maps = [each for each in process.memory_maps(grouped=False) if each.path.endswith("weights.bin")]
        assert len({each.path for each in maps}) == 1
        assert sum(each.rss for each in maps) / standin.gguf.stat().st_size > 2 * 0.9
        assert sum(each.anonymous for each in maps) == 0
    assert_one_line(run("serve", "--port", 0, "--model", standin.gguf, "--workers", 2, "--threads", 999), "--threads")


def test_the_systemd_unit_runs_a_real_command_with_the_sample_settings(monkeypatch):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(ROOT / "deploy/copilot-server.service")
    _, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert run(*arguments, "--help").returncode == 0
    monkeypatch.setattr(os, "environ", clean_environment())
    settings = SettingSources({}, ROOT / "deploy/config.toml").load()
    assert settings.needs_key
    assert int(unit["Service"]["TimeoutStopSec"]) > settings.drain_timeout
