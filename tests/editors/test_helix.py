"""Real Helix, with the config that `copilot-server setup helix` prints."""

import time

import pytest

from copilot_server.local.editors import EDITORS, config_for
from tests.editors.cases import (
    CASES,
    THROUGH_CLOSERS,
    counting,
    every_case,
    keep_apart,
    through_closers,
    write_through_closers,
)
from tests.editors.terminal import Terminal
from tests.lsp.editor import private_environment
from tests.lsp.scripted import ScriptedServer
from tests.support.needs import program
from tests.support.server import free_port

LEFT = "\x1b[D"
ESCAPE = "\x1b[27u"  # a bare one would be read together with the next key, as Alt


class Helix(Terminal):
    def __init__(self, config, home, port):
        (home / "config/helix").mkdir(parents=True)
        (home / "config/helix/languages.toml").write_text(config)
        (home / "first.py").touch()
        keep_apart(home)
        # Without a PATH, Helix starts none of Python's other language servers, whose items would share the menu.
        super().__init__(["env", "PATH=", program("hx"), "first.py"], home, private_environment(home, port))
        self.home = home

    def wait_for_server(self, port):
        def shows_status(screen):
            """Helix drops keys' requests, and this command, until the adapter has answered `initialize`."""
            self.type(":lsp-workspace-command copilot-server.status\r")
            time.sleep(0.3)
            return f"at 127.0.0.1:{port}" in self.screen

        self.expect("NOR")
        self.wait_until(shows_status)

    def escape(self):
        self.type(ESCAPE)
        self.expect("NOR")

    def append(self, name, content, line, keys=""):
        """Open a new file, and type at the end of a line.

        The keys go in one burst. Given a pause, Helix would open a menu for the text before them, and keep it.
        """
        self.file = self.home / name
        self.file.write_bytes(content)
        self.escape()
        self.type(f":open {name}:{line}\rA{keys}")
        self.expect("INS")

    def saved(self):
        self.escape()
        self.type(":write\r")
        self.expect(f"{self.file.name}' written")
        return self.file.read_bytes()

    def suggest(self, name, case):
        self.append(name, case.before, case.line, LEFT * len(case.closers) + case.typed)
        self.wait_until(case.is_suggested_on)

    def complete(self, name, case):
        self.suggest(f"{name}.py", case)
        self.type(case.then_typed)
        self.press("Tab", "Enter")


@pytest.fixture(scope="module")
def helix(printed_config, eager_server, tmp_path_factory):
    with Helix(printed_config("helix"), tmp_path_factory.mktemp("helix"), eager_server.port) as editor:
        editor.wait_for_server(eager_server.port)
        yield editor


@pytest.fixture(scope="module")
def scripted_helix(tmp_path_factory):
    """The server is on a port that only the config names, and wants its key."""
    with ScriptedServer() as server:
        server.key, server.choices = "k3y", write_through_closers
        config = config_for(EDITORS["helix"], lambda: f"{server.url}/k/k3y", pinned=True)
        with Helix(config, tmp_path_factory.mktemp("helix"), free_port()) as editor:
            editor.wait_for_server(server.port)
            yield editor


@every_case
def test_accepting_saves_the_right_bytes(helix, name):
    helix.complete(name, CASES[name])
    assert helix.saved() == CASES[name].after


@through_closers
def test_writing_through_closers(scripted_helix, name):
    scripted_helix.complete(name, THROUGH_CLOSERS[name])
    assert scripted_helix.saved() == THROUGH_CLOSERS[name].after


@pytest.mark.parametrize("name", ["notes.md", "ci.yaml", "query.sql", "Dockerfile", "COMMIT_EDITMSG"])
def test_other_kinds_of_file_get_suggestions(scripted_helix, name):
    scripted_helix.suggest(name, THROUGH_CLOSERS["closers"])


def test_quick_fixes_finish_a_rename(scripted_helix):
    helix = scripted_helix
    helix.append("rename.py", counting("total"), line=2)
    helix.escape()
    helix.type("gsmiwcamount")
    helix.expect("amount = 0")
    helix.escape()
    for renamed in ("amount += item", "amount)", "return amount"):

        def reaches_the_hint(screen):
            helix.type("]D")
            return "Next edit" in helix.screen

        helix.wait_until(reaches_the_hint)
        helix.type(" a")
        helix.expect("Dismiss")
        helix.press("Enter")
        helix.expect(renamed)
    assert helix.saved() == counting("amount")
