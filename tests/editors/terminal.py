"""An editor in a real terminal: keys in, screen out."""

import shlex
import subprocess
import tempfile
from pathlib import Path

from tests.lsp.editor import wait_for
from tests.support.needs import program


class Terminal:
    def __init__(self, command, folder, env, size=(100, 30)):
        self._sockets = tempfile.TemporaryDirectory()  # pytest's folders are too long for a socket's name
        self._tmux = [program("tmux"), "-u", "-f", "/dev/null", "-S", Path(self._sockets.name) / "tmux"]
        self._env = env | {"LANG": "C.UTF-8"}
        window = ["-x", str(size[0]), "-y", str(size[1]), "-c", folder]
        self._run("new-session", "-d", *window, shlex.join(map(str, command)))

    def press(self, *keys):
        self._run("send-keys", *keys)

    def type(self, text):
        self._run("send-keys", "-l", "--", text)

    @property
    def screen(self):
        return self._run("capture-pane", "-p")

    @property
    def coloured_screen(self):
        return self._run("capture-pane", "-p", "-e")

    @property
    def cursor(self):
        return [int(number) for number in self._run("display-message", "-p", "#{cursor_x} #{cursor_y}").split()]

    @property
    def title(self):
        return self._run("display-message", "-p", "#{pane_title}").strip()

    def wait_until(self, condition):
        wait_for(lambda: condition(self.screen), lambda: self.screen)

    def expect(self, text):
        self.wait_until(lambda screen: text in screen)

    def expect_no(self, text):
        self.wait_until(lambda screen: text not in screen)

    def _run(self, *arguments):
        run = subprocess.run([*self._tmux, *arguments], env=self._env, check=True, capture_output=True)
        return run.stdout.decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("kill-server")
        self._sockets.cleanup()
