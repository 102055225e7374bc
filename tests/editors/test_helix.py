"""Real Helix, with the config that `copilot-server setup helix` prints."""

import time

import pytest

from tests.editors.cases import CASES, every_case, keep_apart
from tests.editors.terminal import Terminal
from tests.lsp.editor import private_environment
from tests.support.needs import program


@pytest.fixture(scope="module")
def home(printed_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("helix")
    (folder / "config/helix").mkdir(parents=True)
    (folder / "config/helix/languages.toml").write_text(printed_config("helix"))
    keep_apart(folder)
    return folder


@pytest.fixture(scope="module")
def helix(home, eager_server):
    (home / "first.py").touch()
    # Without a PATH, Helix starts none of Python's other language servers, whose items would share the menu.
    env = private_environment(home, eager_server.port)
    with Terminal(["env", "PATH=", program("hx"), "first.py"], home, env) as editor:
        editor.expect("NOR")

        def shows_status(screen):
            """Helix drops keys' requests, and this command, until the adapter has answered `initialize`."""
            editor.type(":lsp-workspace-command copilot-server.status\r")
            time.sleep(0.3)
            return f"at 127.0.0.1:{eager_server.port}" in editor.screen

        editor.wait_until(shows_status)
        yield editor


@every_case
def test_accepting_saves_the_right_bytes(helix, home, name):
    case, file = CASES[name], home / f"{name}.py"
    file.write_bytes(case.before)
    helix.press("Escape")
    helix.expect("NOR")
    time.sleep(0.05)  # or the terminal reads Escape and the next key as one
    helix.type(f":open {file.name}:{case.line}\rA")
    helix.expect("INS")
    helix.type(case.typed)
    helix.wait_until(case.is_suggested_on)
    helix.type(case.then_typed)
    helix.press("Tab", "Enter", "Escape")
    helix.expect("NOR")
    helix.type(":write\r")
    helix.expect(f"{file.name}' written")
    assert file.read_bytes() == case.after
