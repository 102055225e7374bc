import os
import socket
from contextlib import closing

import pytest
from huggingface_hub import close_session, constants

from tests.models import tiny
from tests.models.mock_hub import MockHub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The only hub that this process and its children see, with an empty cache."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a request was about to leave for {host}")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    close_session()  # it holds the proxies that were set when it was made
    monkeypatch.setattr("copilot_server.models.hub._RETRY_SECONDS", (0, 0, 0))
    with closing(MockHub()) as mock:
        monkeypatch.setattr(constants, "ENDPOINT", mock.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", mock.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 10_000)
        monkeypatch.setenv("HF_ENDPOINT", mock.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        yield mock
    close_session()


@pytest.fixture(scope="session")
def gguf_bytes(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiny")
    return tiny.resolve(f"{tiny.make(root / 'model')}:F32", root).path.read_bytes()
