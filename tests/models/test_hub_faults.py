"""Each fault of a real network ends on the default model, or on a message that starts with its cause."""

import errno
import json
import select
import shutil
import socket
import socketserver
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from copilot_server.errors import UserError
from copilot_server.models import resolve
from copilot_server.models.hub import HubSource
from copilot_server.models.presets import FALLBACK
from tests.lsp.editor import wait_for
from tests.models import tiny
from tests.models.test_presets import SMALLEST
from tests.support.server import Server, free_port


@pytest.fixture
def default(hub, gguf_bytes, tmp_path):
    """Returns a function that resolves the default, on a hub that has it and the fall-back."""
    hub.add(SMALLEST, {"q8_0.gguf": gguf_bytes})
    hub.add(FALLBACK.repository, tiny.make(tmp_path / "source"))
    yield lambda: tiny.resolve(None, tmp_path)
    assert not list(tmp_path.rglob("*.incomplete"))


@pytest.mark.parametrize("number", range(4), ids=["look-up", "size", "the library's size", "transfer"])
@pytest.mark.parametrize("fault", ["drop", 502, 0.6])
def test_one_fault_at_any_request_still_gives_the_default(hub, default, monkeypatch, number, fault):
    asked = HubSource._asked  # only a first try is cut short, so a busy machine costs no more than a retry
    monkeypatch.setattr(HubSource, "_asked", lambda source, request, *_: asked(source, request, (0.5, 60)))
    hub.fault = lambda *_: fault if len(hub.requests) == number + 1 else None
    assert (default().name, len(hub.requests) > number) == (f"{SMALLEST}:Q8_0", True)


def test_the_default_gets_the_fallbacks_patience(hub, default, monkeypatch):
    monkeypatch.setattr(resolve, "_HUB_TIMEOUT_WITH_FALLBACK_SECONDS", 0.1)
    hub.fault = lambda _, path: 0.3 if path.startswith("/api") else None
    assert not default().is_fallback


def test_a_blocked_xet_service_is_never_needed(hub, default):
    hub.xet = True
    assert not default().is_fallback
    assert not any("xet" in path for _, path, _ in hub.requests)


class _Socks(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(16)
        self.request.sendall(b"\5\0")
        self.server.ports.add(port := int.from_bytes(self.request.recv(300)[-2:]))
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as onward:
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            while data := (source := select.select([self.request, onward], [], [])[0][0]).recv(65_536):
                (onward if source is self.request else self.request).sendall(data)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used(default, monkeypatch, scheme):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks) as proxy:
        proxy.ports, proxy.daemon_threads = set(), True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        assert not default().is_fallback
        proxy.shutdown()
    assert len(proxy.ports) == 2


@pytest.mark.parametrize(
    ("scheme", "cause"), [("socks5", "the hub or proxy cannot be reached"), ("socks4", "that kind of proxy")]
)
def test_a_proxy_that_does_not_work_is_named_without_its_password(default, monkeypatch, scheme, cause):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://ann:hunter2@127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match=f"^{cause}(?!.*hunter2).*proxy"):
        default()


def test_a_full_disk_is_named_before_and_during_a_download(default, monkeypatch):
    def fill(url, file, **_):
        file.write(b"the start")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("huggingface_hub.file_download.http_get", fill)
    with pytest.raises(UserError, match=r"^the disk is full.*free some space"):
        default()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(UserError, match=r"^the disk is full.*free some space"):
        default()


@pytest.mark.parametrize(("fault", "cause"), [("drop", "dropped the connection"), (404, "or revision"), (503, "503")])
def test_the_cause_of_a_fallback_fits_an_editors_line(hub, default, fault, cause):
    hub.fault = lambda _, path: fault if "Qwen" in path else None
    warning = default().warning
    assert cause in f"copilot-server: {warning}"[:77]
    assert "check the name" not in warning


def test_a_server_on_the_fallback_swaps_when_the_default_arrives(hub, tiny_models, tmp_path):
    hub.add(FALLBACK.repository, {"toy-q8_0.gguf": tiny_models.first.read_bytes()})
    with Server("--cache-dir", tmp_path, "--threads", 1, "--gpu-layers", 0, "--context-size", 256) as server:

        def health():
            return json.loads(server.send("/health")[1])

        assert health()["model"] == FALLBACK.repository
        hub.status = 403
        wait_for(lambda: "403" in health()["warnings"][0])
        for repository in (SMALLEST, SMALLEST.replace("0.5B", "1.5B")):
            hub.add(repository, {"q8_0.gguf": tiny_models.second.read_bytes()})
        hub.status = None
        wait_for(lambda: server.complete(prompt="a", max_tokens=1) and "Qwen" in health()["model"])
        assert "No code model" not in str(health()["warnings"])


@pytest.fixture
def tiny_models(request):
    return request.getfixturevalue("tiny")
