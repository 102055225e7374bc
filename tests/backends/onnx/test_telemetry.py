"""ONNX Runtime reports to its maker by default. The server must not."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.backends.onnx.prepared_models import converted, prepare
from tests.support import needs

# Loopback comes up, the server starts with its system calls traced, and one completion is made.
SESSION = """
import fcntl, socket, struct, sys, time
import psutil
from tests.support.server import Server

with socket.socket() as control:
    fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
strace, trace, *flags = sys.argv[1:]
calls = "trace=connect,sendto,sendmsg,sendmmsg"
command = strace, "-f", "-o", trace, "-e", calls, sys.executable, "-m", "copilot_server"
with Server(*flags, command=command) as server:
    server.complete(prompt="def ", max_tokens=2)
    print(server.send("/health")[1])
    psutil.Process(server.process.pid).children()[0].terminate()
    server.process.wait(20)
"""


def environment(home):
    """Without the variables by which the runtime would keep quiet of itself, such as CI."""
    folders = {f"XDG_{kind}_HOME": str(home / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    return folders | {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ["PATH"], "ORT_DISABLE_TELEMETRY": "0"}


@pytest.fixture
def isolated():
    """The start of a command that runs with no network but its own loopback."""
    command = [needs.program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("needs network namespaces")
    return command


def files_under(home):
    return [file.name for file in home.rglob("*") if file.is_file()]


@pytest.mark.slow
def test_serving_a_cached_model_tries_no_outside_connection_and_writes_no_file(isolated, tmp_path):
    model, home, trace = converted(tmp_path), tmp_path / "home", tmp_path / "trace"
    prepare(model, tmp_path)
    home.mkdir()
    flags = "--model", model, "--cache-dir", tmp_path, "--threads", "1"
    command = [*isolated, sys.executable, "-c", SESSION, needs.program("strace"), trace, *flags]
    health = subprocess.check_output(command, env=environment(home), cwd=needs.ROOT, text=True)
    assert json.loads(health)["backend"] == "onnx"
    calls = trace.read_text()
    assert "HTTP/1.1 200" in calls  # the trace does see the server's sockets
    assert re.findall(r".*sa_family=AF_INET.*", calls) == []
    assert files_under(home) == []


@pytest.mark.slow
def test_left_to_itself_the_runtime_would_write_such_a_file(isolated, tmp_path):
    graph, _ = prepare(converted(tmp_path), tmp_path)
    (home := tmp_path / "home").mkdir()
    code = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])"
    subprocess.run([*isolated, sys.executable, "-c", code, graph], env=environment(home), check=True)
    assert files_under(home)


def test_only_the_package_that_turns_it_off_imports_the_runtime():
    sources = [*needs.ROOT.glob("copilot_server/**/*.py"), *needs.ROOT.glob("lsp/**/*.py")]
    importers = [file for file in sources if re.search(r"^\s*(import|from) onnxruntime", file.read_text("utf-8"), re.M)]
    assert importers == [needs.ROOT / "copilot_server/backends/onnx/runtime.py"]
