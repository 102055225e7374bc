"""The README's commands in a home that has its own editor settings, with real editors and a real server."""

import subprocess

import pytest

from tests.editors.cases import CASES, keep_apart
from tests.editors.terminal import Terminal
from tests.editors.test_helix import Helix
from tests.lsp.editor import ADAPTER, wait_for
from tests.lsp.test_own_server import User
from tests.support.needs import program
from tests.support.server import free_port

CASE = CASES["end-of-line"]
OWN = {
    "nvim/init.vim": "set noswapfile\nset statusline=my-own-config\n",
    "helix/languages.toml": '# mine\n[[language]]\nname = "python"\nlanguage-servers = ["pyright"]\n',
}


@pytest.fixture
def user(standin, tmp_path):
    for name, text in OWN.items():
        (file := tmp_path / "config" / name).parent.mkdir(parents=True)
        file.write_text(text)
    keep_apart(tmp_path)
    (tmp_path / "a.py").write_bytes(CASE.before)
    with User(tmp_path, free_port(), standin.gguf) as user:
        for editor in ("neovim", "helix") * 2:
            assert "error" not in user.run("setup", editor, "--install")
        yield user


def helix(user):
    editor = Helix.__new__(Helix)
    Terminal.__init__(editor, ["env", "PATH=", program("hx"), "a.py"], user.home, user.env)
    editor.home = user.home
    return editor


def test_both_editors_suggest_and_keep_their_own_settings(user):
    with Terminal([program("nvim"), f"+{CASE.line}", "a.py"], user.home, user.env) as neovim:
        neovim.expect("my-own-config")
        wait_for(lambda: "server            ready" in user.run("status"))
        neovim.type(f"A{CASE.typed}")
        neovim.wait_until(CASE.is_suggested_on)
    with helix(user) as editor:
        editor.wait_for_server(user.records[0]["port"])
        editor.complete("b", CASE)
        assert editor.saved() == CASE.after
    health = subprocess.run([program("hx"), "--health", "python"], env=user.env, capture_output=True, text=True)
    assert "pyright" in health.stdout
    user.run("uninstall", "--yes")
    left = {path: path.is_file() and path.read_text() for path in (user.home / "config").glob("*/*")}
    assert (left, user.records) == ({user.home / "config" / name: text for name, text in OWN.items()}, [])


def test_editors_start_without_an_error_once_the_product_is_gone(user):
    for file in (user.home / "config").rglob("*.*"):
        file.write_text(file.read_text().replace(str(ADAPTER), "/gone/lsp").replace("editor-configs", "gone"))
    neovim = [program("nvim"), "--headless", "a.py", "+echo &statusline", "+quit"]
    assert subprocess.run(neovim, env=user.env, cwd=user.home, capture_output=True).stderr == b"my-own-config"
    with helix(user) as editor:
        editor.expect("Loaded 1 file")
