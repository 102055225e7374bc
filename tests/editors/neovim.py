"""Real Neovim in a terminal, with a printed config below the user's own."""

import uuid

from tests.editors.cases import keep_apart
from tests.editors.terminal import Terminal
from tests.lsp.editor import private_environment
from tests.support.needs import program

# The user's side of init.lua: a bracket-closing map, and Tab maps that ours must not take away.
OWN_CONFIG = """\
vim.o.swapfile = false
vim.keymap.set('i', '(', '()<Left>')
vim.keymap.set('i', '<Tab>', function() return 'my-tab' end, { expr = true })
"""
LATER_CONFIG = """\
vim.keymap.set('n', '<Tab>', '<Cmd>echo "my-normal-tab"<CR>')
vim.opt.statusline:append(" %{v:lua.require'copilot_server'.status()}")
vim.cmd("autocmd BufWritePost * call writefile([], stdpath('config') . '/written')")
"""


class Neovim(Terminal):
    def __init__(self, config, home, port):
        (home / "config/nvim").mkdir(parents=True)
        (home / "config/nvim/init.lua").write_text(OWN_CONFIG + config + LATER_CONFIG)
        keep_apart(home)
        super().__init__([program("nvim")], home, private_environment(home, port))
        self.home = home
        self.expect("No Name")

    def append(self, name, content, line=1, keys=""):
        """Open a new file, and type at the end of a line.

        The keys go in one burst, so that no suggestion for the text before them is ever on screen.
        """
        self.file = self.home / f"{name}.py"
        self.file.write_bytes(content)
        self.leave_insert_mode()
        self.type(f":edit! +{line} {self.file.name}\rA{keys}")
        self.wait_until(lambda screen: "-- INSERT --" in screen and self.file.name in screen)

    def expect_ready(self, name):
        """Wait for the file's own status line: the last file's stays while the command that opens this one shows."""
        self.wait_until(lambda screen: any(name in row and "copilot: ready" in row for row in screen.splitlines()))

    def leave_insert_mode(self):
        self.press("C-\\", "C-n")
        self.expect_no("-- INSERT --")

    def command(self, line):
        """Run a command once all earlier keys are drawn and their message is gone, so that neither passes for its."""
        self.leave_insert_mode()
        self.type(f":echo ''\r:set title titlestring={(mark := uuid.uuid4().hex)}\r")
        self.wait_until(lambda _: self.title == mark)
        self.type(f":{line}\r")

    def saved(self):
        """Waits for a marker, since the screen may still show the message of an earlier write."""
        (marker := self.home / "config/nvim/written").unlink(missing_ok=True)
        self.command("write")
        self.wait_until(lambda _: marker.exists())
        return self.file.read_bytes()
