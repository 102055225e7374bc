"""Real Emacs, with the configs that `setup` prints. The file's name keeps it out of `make test`.

Run `scripts/install_editors.sh --emacs`, then give this file to pytest. For lsp-mode, which is on no package channel
that the script uses, EMACSLOADPATH must hold it and its dependencies.
"""

import os

import pytest

from tests.editors.cases import CASES, keep_apart
from tests.editors.terminal import Terminal
from tests.lsp.editor import private_environment
from tests.support.needs import program

OWN_CONFIG = "(setq inhibit-startup-screen t make-backup-files nil python-indent-guess-indent-offset nil)\n"
OWN_LSP_MODE = """\
(setq lsp-auto-guess-root t lsp-guess-root-without-session t lsp-enable-snippet nil lsp-client-packages nil)
(require 'lsp-mode-autoloads)
"""
some_cases = pytest.mark.parametrize("name", ["mid-word", "several-lines", "after-emoji", "crlf"])


class Emacs(Terminal):
    def __init__(self, config, home, port, case):
        self.file = home / "case.py"
        self.file.write_bytes(case.before)
        (home / "init.el").write_text(OWN_CONFIG + config)
        keep_apart(home)
        command = [program("emacs"), "-nw", "-Q", "-l", "init.el", f"+{case.line}", self.file.name]
        super().__init__(command, home, private_environment(home, port, HOME=str(home)), size=(140, 30))
        self.expect("(Python")

    def run(self, command):
        self.press("C-e", "M-x")
        self.type(f"{command}\r")

    def saved(self):
        self.press("C-x", "C-s")
        self.expect("Wrote")
        return self.file.read_bytes()


@some_cases
def test_eglot_completes(printed_config, eager_server, tmp_path, name):
    case = CASES[name]
    with Emacs(printed_config("eglot"), tmp_path, eager_server.port, case) as emacs:
        emacs.run("copilot-server")
        emacs.expect("[eglot:")
        emacs.type(case.typed)
        emacs.wait_until(case.is_suggested_on)
        emacs.press("Tab")
        assert emacs.saved() == case.after


@some_cases
@pytest.mark.skipif("EMACSLOADPATH" not in os.environ, reason="needs lsp-mode on EMACSLOADPATH")
def test_lsp_mode_shows_ghost_text(printed_config, eager_server, tmp_path, name):
    case = CASES[name]
    with Emacs(OWN_LSP_MODE + printed_config("lsp-mode"), tmp_path, eager_server.port, case) as emacs:
        emacs.run("lsp")
        emacs.wait_until(lambda screen: "LSP[copilot-server" in screen and "starting" not in screen)
        emacs.type(case.typed)
        emacs.wait_until(case.is_suggested_on)
        emacs.press("Tab")
        assert emacs.saved() == case.after
