"""`start`, `models` and `uninstall`, as commands in a new home, against a hub on loopback."""

import re
import subprocess
import sys
from contextlib import closing

import pytest

from copilot_server.local.local_server import LocalServer
from tests.lsp.test_own_server import User, ready
from tests.models import tiny as tiny_models
from tests.models.mock_hub import MockHub
from tests.support.server import free_port
from tests.support.strangers import Stranger

pytestmark = pytest.mark.slow


@pytest.fixture
def user(tmp_path):
    (home := tmp_path / "home").mkdir()
    with closing(MockHub()) as hub, Stranger() as stranger, User(home, stranger.port, "acme/coder") as user:
        hub.add("acme/coder", tiny_models.make(tmp_path / "source"))
        user.env |= {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "0"}
        user.env["no_proxy"] = "127.0.0.1"
        yield user


def files(user):
    """The hub's library marks its cache as one, for backup programs."""
    found = (path for path in user.home.rglob("*") if not path.is_dir() and path.name != "CACHEDIR.TAG")
    return {str(path.relative_to(user.home)) for path in found}


def answer(user, text):
    command = [sys.executable, "-m", "copilot_server", "uninstall"]
    return subprocess.run(command, env=user.env, input=text, capture_output=True, text=True)


def test_uninstall_leaves_only_what_was_there(user):
    for name in ("hub/models--other--model/snapshots/1/m.gguf", "hub/models--acme--coder/snapshots/1/theirs.gguf"):
        (user.home / name).parent.mkdir(parents=True)
        (user.home / name).write_text("another program's")
    (own := user.home / "cache/copilot-server/mine.gguf").parent.mkdir(parents=True)
    own.write_text("the user's")
    before = files(user)

    user.run("setup", "helix", "--install")
    assert re.search(r"server +ready(?s:.*)was taken(?s:.*)started by `start`", user.run("start"))
    assert "already running" in user.run("start")
    assert "`copilot-server stop` it first" in user.run("start", "--threads", 2)
    user.through = (sys.executable, "-E")  # as pipx runs it
    editor, user.through = user.editor(), ()
    [editor], [record], installed = ready(editor), user.records, files(user)

    for refusal in ("n\n", ""):
        asked = answer(user, refusal)
        assert (asked.returncode, files(user), user.records) == (1, installed, [record])
    for listed in (record["url"], "languages.toml", "models--acme--coder", "converted", "copilot-lsp"):
        assert listed in asked.stdout
    assert answer(user, "y\n").returncode == 0
    assert editor.process.wait(10) and LocalServer(**record).process is None
    assert {name for name in files(user) - before if not re.search(r"/refs/|/\.locks/", name)} == set()
    assert before <= files(user)


def test_models_shows_sizes_and_paths_and_removes_one(user):
    assert "gone.gguf" in user.run("start", "--model", "gone.gguf", "--port", free_port())
    user.run("start")
    user.run("stop")
    shown = user.run("models")
    assert re.search(rf"(?m)^acme/coder +\d+ MB +{user.home}/hub/models--acme--coder\n +\d+ MB +.*/converted/", shown)
    assert "no model on disk is called" in user.run("models", "--remove", "acme")
    assert "Removed acme/coder" in user.run("models", "--remove", "acme/coder")
    assert not any("acme" in name for name in files(user))
