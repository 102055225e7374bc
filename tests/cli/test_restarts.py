"""Settings that cannot work, and files that may be damaged, leave a running server as it was."""

import os
import shutil
import sys
from dataclasses import replace
from unittest.mock import Mock

import psutil
import pytest

from copilot_server.api.state import AppState
from copilot_server.cli.handover import Handover
from copilot_server.cli.restarts import Restarts
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from tests.api.test_edits import NEW, OLD, ask
from tests.cli.test_serving import eventually
from tests.cli.test_status import command, health, home  # noqa: F401
from tests.support.server import Server, free_port
from tests.support.team import complete, hosted

# The real server, whose load goes wrong at some context sizes: by a crash, or only once the trial has passed.
FAULTY = """
import os, runpy, signal
from copilot_server.serving import loader
load, is_trial = loader.load_backend, '"is_trial":true' in os.environ.get("_COPILOT_SERVER_HANDOVER", "")
def faulty(model, draft, settings, progress):
    if settings.context_size == 666:
        os.kill(os.getpid(), signal.SIGKILL)
    if settings.context_size == 777 and not is_trial:
        raise loader.UserError("the memory has run out")
    return load(model, draft, settings, progress)
loader.load_backend = faulty
runpy.run_module("copilot_server", run_name="__main__")
"""


@pytest.fixture
def served(tiny, home, tmp_path):  # noqa: F811
    server_file = tmp_path / "config.toml"
    server_file.write_text(f"model = '{shutil.copy(tiny.first, tmp_path)}'\nthreads = 1\n")
    with Server(command=(sys.executable, "-c", FAULTY), env=home) as server:
        yield server, server_file


@pytest.mark.slow
def test_settings_that_fail_only_at_load_never_interrupt_the_server(served, tmp_path):
    server, file = served
    good, key = file.read_text(), local_server.find(server.port).key
    for line, cause in (
        ('cache_type = "q6"', "q6"),
        (f'remote = "http://127.0.0.1:{free_port()}"', "remote server"),
        ("context_size = 666", "crashed"),
    ):
        file.write_text(f"{good}{line}\n")
        eventually(lambda cause=cause: cause in str(health(server)["warnings"]), 90)
    with pytest.raises(UserError, match=r"crashed.*goes on as it was"):
        command("restart")
    file.write_text(good)
    (tmp_path / "first.gguf").unlink()
    with pytest.raises(UserError, match=r"first\.gguf.*goes on as it was"):
        command("restart")
    assert server.complete(prompt="a", max_tokens=1)["usage"]["prompt_tokens"]
    assert local_server.find(server.port).key == key


@pytest.mark.slow
def test_a_load_that_fails_after_its_trial_goes_back_to_the_previous_settings(served):
    server, file = served
    before = health(server)["context_size"]
    file.write_text(f"{file.read_text()}context_size = 777\n")
    with pytest.raises(UserError, match="the memory has run out; the server goes on as it was"):
        command("restart")
    assert health(server)["context_size"] == before
    assert "the changed settings are not in use: the memory has run out" in health(server)["warnings"]


@pytest.mark.slow
def test_only_restart_drops_a_key(tiny, home, tmp_path):  # noqa: F811
    (file := tmp_path / "config.toml").write_text('api_key = "sesame"\n')
    with Server("--model", tiny.first, "--no-kernels", env=home) as server:
        file.write_text("")
        eventually(lambda: "is empty" in str(health(server)["warnings"]))
        assert server.send("/v1/models")[0] == 401
        command("restart")
        assert server.send("/v1/models")[0] == 200


@pytest.mark.slow
def test_a_restart_leaves_no_child_of_the_last_run(served):
    server, _ = served
    assert ask(server, history=[{"before": OLD, "after": NEW}])["edits"]
    [parser] = psutil.Process(server.process.pid).children()
    command("restart")
    assert not psutil.pid_exists(parser.pid)


WHOLE = 'api_key = "k"\nadmin_key = "a"\ntls_cert = "c.pem"\nthreads = 2\nheal = false\ncontext_size = 4096\n'


@pytest.fixture
def saving(tmp_path, monkeypatch):
    """Returns the warning after a text is saved over WHOLE, and whether the server would start again with it."""
    monkeypatch.setattr(os, "environ", {"XDG_CONFIG_HOME": str(tmp_path)})
    file = SettingSources({}).file
    file.parent.mkdir()

    async def save(text):
        file.write_text(WHOLE)
        sources, prepared = SettingSources({}).snapshot(), []
        restarts = Restarts(
            AppState(sources.load(), Mock()), sources, Mock(), Handover(table=sources.table, stamp=None), False
        )

        async def prepare(*arguments):
            prepared.append(arguments)

        monkeypatch.setattr(restarts, "_prepare", prepare)
        file.unlink() if text is None else file.write_text(text)
        return await restarts._apply(), bool(prepared)

    return save


async def test_no_beginning_of_a_file_is_applied_by_itself(saving):
    for whole in (WHOLE, WHOLE.replace("threads = 2", "threads = 3")):
        for text in (None, "# a comment\n", *(whole[:length] for length in range(len(whole) - 1))):
            warning, applied = await saving(text)
            assert warning and not applied, text


@pytest.mark.parametrize("name", ["api_key", "admin_key", "tls_cert"])
async def test_a_file_that_has_lost_a_key_waits_for_restart(saving, name):
    warning = f"the settings file has lost {name}; `copilot-server restart` applies it"
    assert await saving(WHOLE.replace(name, f"# {name}")) == (warning, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [("threads = 2\n", ""), ("4096\n", "409\n"), ("4096\n", "2048"), ('"k"', '"new"'), ("heal", "anchor")],
)
async def test_an_ordinary_edit_is_applied(saving, old, new):
    assert await saving(WHOLE.replace(old, new)) == (None, True)


async def test_a_gpu_is_freed_for_a_trial_and_its_model_comes_back(scripted_model, monkeypatch):
    from tests.support import scripted_backend

    info = scripted_backend.BackendInfo
    monkeypatch.setattr(scripted_backend, "BackendInfo", lambda *a, **k: replace(info(*a, **k), on_gpu=True))
    async with hosted(scripted_model) as client:
        host = client.state.router.default
        with pytest.raises(UserError):
            async with host.making_room():
                assert host.status == "asleep"
                raise UserError("the trial failed")
        await complete(client, prompt="a", max_tokens=1)
        assert host.status == "ready"
