"""The real server in a process of its own, for tests and benchmarks."""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Loopback must never go through a proxy that the environment names.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Servers leave their records here, so that no test finds, uses or stops the developer's own.
_STATE = tempfile.TemporaryDirectory()
SCRIPTED = (sys.executable, "-m", "tests.support.scripted_backend")
_CLAIMS, _MAX_CLAIMS = [], 32


def free_port():
    """A port that stays free until a server opens it.

    The system hands out none in this range, and a datagram socket with the same number keeps other tests off it.
    """
    while True:
        port, claim = random.SystemRandom().randrange(20_000, 32_000), socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _CLAIMS.append(claim)
        if len(_CLAIMS) > _MAX_CLAIMS:
            _CLAIMS.pop(0).close()
        return port


def holding(file, module="copilot_server"):
    """A server's command. It computes nothing while the file exists, and then first reads the commands that came."""
    code = f"""
import os, runpy, sys, time
from copilot_server.engine.engine import Engine
sys.path.append({str(ROOT)!r})
step, Engine.is_held = Engine._step, False
def held_step(self):
    was_held, self.is_held = self.is_held, os.path.exists({str(file)!r})
    time.sleep(0.01) if was_held or self.is_held else step(self)
Engine._step = held_step
runpy.run_module({module!r}, run_name="__main__")
"""
    return sys.executable, "-c", code


RECORDS = {}  # by port: those of stand-ins that run in this process


def records_in(state):
    return Path(state) / "copilot-server/servers"


def share_record(port, state):
    """Makes the test server at this port, if there is one, the own server of whoever has this state folder."""
    started = (json.loads(file.read_text()) for file in records_in(_STATE.name).glob("*.json"))
    for record in [*started, *RECORDS.values()]:
        if record["port"] == port:
            records_in(state).mkdir(parents=True, exist_ok=True)
            (records_in(state) / f"{record['pid']}.json").write_text(json.dumps(record))


def clean_environment(**extra):
    """The caller's environment without their own copilot-server settings and servers."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COPILOT_SERVER_")}
    return inherited | {"COPILOT_SERVER_CONFIG": os.devnull, "XDG_STATE_HOME": _STATE.name} | extra


def send(url, body=None, headers=None, timeout=240):
    """GET, or POST a JSON body. Returns the status and the reply's text."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    try:
        with _DIRECT.open(request, timeout=timeout) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


class Server:
    """`with Server("--model", path) as server:` is ready inside the block and gone after it."""

    def __init__(self, *flags, port=None, command=(sys.executable, "-m", "copilot_server"), env=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self.log = Path(self._folder.name) / "output"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*map(str, command), "serve", "--port", str(self.port), *map(str, flags)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment(**(env or {})),
                cwd=ROOT if command is SCRIPTED else None,
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_until_ready(self, timeout=120):
        deadline = time.monotonic() + timeout
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self.send("/health")[0] == 200:
                    return
            except OSError:
                pass
            time.sleep(0.02)
        raise RuntimeError(f"the server did not become ready:\n{self.output}")

    def send(self, path, body=None, headers=None):
        return send(self.url + path, body, headers)

    def complete(self, **body):
        status, text = self.send("/v1/completions", body)
        if status != 200:
            raise RuntimeError(f"{status}: {text}")
        return json.loads(text)

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._folder.cleanup()

    def __enter__(self):
        try:
            self.wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()


def events(stream):
    """The JSON events of a whole server-sent stream."""
    lines = [line.removeprefix("data: ") for line in stream.split("\n") if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]
