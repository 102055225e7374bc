import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from copilot_server.cli import doctor as command
from copilot_server.cli.app import app
from copilot_server.errors import UserError
from copilot_server.machine.hardware import Gpu, Hardware
from copilot_server.selftest import runner
from copilot_server.selftest.harness import require
from copilot_server.selftest.random_model import write_random_model
from tests.support.server import Server, clean_environment, free_port


def doctor(*flags, port=None):
    arguments = ["doctor", "--port", str(port or free_port()), "--threads", "1", *map(str, flags)]
    return CliRunner().invoke(app, arguments, env=clean_environment(), catch_exceptions=False)


@contextmanager
def answering(status, body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        thread = threading.Thread(target=listener.handle_request)
        thread.start()
        yield listener.server_port
        thread.join()


@pytest.mark.usefixtures("llama_cpp")
def test_it_names_the_hardware_and_why_a_backend_cannot_run(monkeypatch):
    monkeypatch.setattr(command, "detect", lambda: Hardware(6, 2**35, (Gpu("GTX 980", 2**32, (5, 2)),)))
    result = doctor()
    assert result.exit_code == 0
    for line in (
        "CPU +6 usable cores, 32 GiB",
        "GPU +GTX 980, 4 GiB with 4.0 free, compute capability 5.2",
        r"packages +onnxruntime \S+, llama-cpp-python \d",
        "exllamav3 +cannot run: it needs compute capability 8.0",
        "llamacpp +can run, on the CPU only; `copilot-server install-gpu`",
        "server +none answers",
    ):
        assert re.search(f"^{line}", result.output, re.MULTILINE), line


def test_it_says_whether_an_editor_has_called(tmp_path):
    model = write_random_model(tmp_path / "random")
    with Server("--model", model, "--backend", "onnx", "--cache-dir", tmp_path, "--threads", 1) as server:
        assert "no editor has called yet" in doctor(port=server.port).output
        server.send("/v1/completions", {"prompt": "a", "max_tokens": 1}, {"Editor-Version": "Neovim/0.12"})
        assert re.search(r"editors +Neovim/0.12, \d+ s ago", doctor(port=server.port).output)


@pytest.mark.parametrize(
    ("status", "health", "wanted"),
    [
        (503, {"status": "loading", "stage": "Downloading"}, "not ready (Downloading)"),
        (200, {"status": "ok", "seconds_since_request": 3.2, "editor": "a\x1b[2Jb"}, "a[2Jb, 3 s ago"),
        (403, None, "something else answers"),
    ],
)
def test_other_answers(status, health, wanted):
    with answering(status, json.dumps({"service": "copilot-server", **health}) if health else "<html>") as port:
        assert wanted in doctor(port=port).output


def test_the_selftest_needs_no_model_and_no_network(tmp_path):
    flags = ("--selftest", "--backend", "onnx", "--threads", "1", "--port", str(free_port()))
    environment = clean_environment(HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    output = subprocess.check_output(
        [sys.executable, "-m", "copilot_server", "doctor", *flags], env=environment, text=True
    )
    plain, drafting = re.findall(r"ok +speed +(\d.*)", output)
    assert "drafted" not in plain and "drafted tokens accepted" in drafting
    assert output.endswith("The self-test passed.\n")
    assert not list(tmp_path.iterdir())


def test_a_failed_check_is_shown_and_sets_the_exit_status(monkeypatch):
    monkeypatch.setattr(runner, "CHECKS", {"cancel": lambda backend, reference: require(False, "it went on")})
    result = doctor("--selftest", "--backend", "onnx", "--draft-model", "random")
    assert result.exit_code == 1
    assert re.search("FAIL +cancel +it went on", result.output)
    assert "speculation draft model" in result.output


def test_too_small_a_context_is_refused():
    with pytest.raises(UserError, match="at least 512 tokens"):
        doctor("--selftest", "--backend", "onnx", "--context-size", 256)
