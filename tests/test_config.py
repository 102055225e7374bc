import os

import pytest

from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.settings import Settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("COPILOT_SERVER_")]:
        monkeypatch.delenv(name)
    path = tmp_path / "config.toml"
    path.touch()
    monkeypatch.setenv("COPILOT_SERVER_CONFIG", str(path))
    return path


def test_flags_beat_the_environment_which_beats_the_file(config, monkeypatch):
    config.write_text('port = 1\nthreads = 1\ndraft-model = "small"\nanchor = false\n')
    monkeypatch.setenv("COPILOT_SERVER_PORT", "2")
    monkeypatch.setenv("COPILOT_SERVER_THREADS", "2")
    settings = SettingSources({"port": "3"}).load()
    assert (settings.port, settings.threads, settings.draft_model, settings.anchor) == (3, 2, "small", False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_read(config, encoding):
    config.write_bytes('model = "größe"\r\nport = 7\r\n'.encode(encoding))
    assert (SettingSources({}).load().model, SettingSources({}).load().port) == ("größe", 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thraeds = 2", "'thraeds' is not a setting; did you mean 'threads'"),
        ("port = 99999", "port in .*config.toml: .*65535"),
        ("threads = true", "threads in .*true or false"),
        ("[server]\nport = 1", r"not under \[server\]"),
        ("port = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(UserError, match=message):
        SettingSources({}).load()


def test_an_unknown_variable_suggests_the_nearest(config, monkeypatch):
    monkeypatch.setenv("COPILOT_SERVER_MODLE", "x")
    with pytest.raises(UserError, match="did you mean COPILOT_SERVER_MODEL"):
        SettingSources({}).load()


def test_the_variables_that_kubernetes_sets_are_not_settings(config, monkeypatch):
    monkeypatch.setenv("COPILOT_SERVER_PORT", "tcp://127.0.0.1:80")
    monkeypatch.setenv("COPILOT_SERVER_SERVICE_HOST", "127.0.0.1")
    assert SettingSources({}).load().port == 5000


def test_a_bad_key_is_not_echoed(config):
    with pytest.raises(UserError, match="--api-key") as error:
        SettingSources({"api_key": "top secret"}).load()
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("given", "limit", "sizes"),
    [
        ({}, 32768, (4096, 4096)),
        ({}, 2048, (2048, 4096)),
        ({"context_size": 8192}, 32768, (8192, 8192)),
        ({"cache_size": 1024}, 32768, (1024, 1024)),
        ({"context_size": 8192, "cache_size": 2048}, 32768, (2048, 2048)),
        ({"context_size": 1024, "cache_size": 2048}, 32768, (1024, 2048)),
    ],
)
def test_context_and_cache(given, limit, sizes):
    assert Settings(**given).sizes(limit) == sizes


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_line_end_will_do(config, end):
    config.write_bytes(f"# ours{end}port = 7{end}threads = 2".encode())
    assert (SettingSources({}).load().port, SettingSources({}).load().threads) == (7, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cache_dir = "C:\\temp\\new"', "cache_dir in .*'single quotes'"),
        ('models = ["a", "D:\\big"]', "models in .*'single quotes'"),
        ('port = 1\ncache_dir = "C:\\Users"\n', "line 2"),
        ('cache_dir = ""', "cache_dir in .*is empty"),
        ('draft-model = "a"\ndraft_model = "b"', "draft_model is set twice"),
        ("gpu_split = [true]", "true or false"),
        ("api_key = hunter2", "line 1"),
    ],
)
def test_a_mistake_is_located_and_never_read_as_something_else(config, text, message):
    config.write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message) as error:
        SettingSources({}).load()
    assert "hunter2" not in str(error.value)


def test_the_retired_kernels_setting_is_ignored(tmp_path, monkeypatch):
    (tmp_path / "old.toml").write_text("kernels = false\nport = 5001\n")
    monkeypatch.setenv("COPILOT_SERVER_KERNELS", "0")
    assert SettingSources({}, tmp_path / "old.toml").load().port == 5001
