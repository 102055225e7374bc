"""The shipped editor configs, filled in for one installation. `setup` prints them and the playground shows them."""

import json
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

import platformdirs

from copilot_server.errors import UserError
from copilot_server.local import places

VSIX = platformdirs.user_cache_path("copilot-server", appauthor=False) / "copilot-server.vsix"
_ADAPTER = '"copilot-lsp"'


@dataclass(frozen=True)
class Editor:
    title: str
    config: str  # under editor-configs/
    advice: str
    place: Callable[[], Path] | None = None  # the file that it goes in, if `--install` can put it there
    # To tie the adapter to one server: what follows its path, and a line for the key. On a command line,
    # a key would show in the list of processes.
    server: str = ""
    key: str = ""

    @property
    def instructions(self) -> str:
        where = f"This belongs in {places.shown(self.place())}, and `--install` puts it there." if self.place else ""
        return " ".join(filter(None, (where, self.advice)))


_SERVE = "Run `copilot-server start` before you use it."
_RAN = "This config was run against the real plug-in."
_READ = "This config was read from the client's source, not run against it."
_EMACS_SERVER = {"server": ' "--server" $url', "key": '(setenv "COPILOT_SERVER_API_KEY" $key)'}
EDITORS = {
    "neovim": Editor(
        "Neovim 0.12 or later, no account",
        "neovim/init.lua",
        "",
        places.neovim,
        server=', "--server", $url',
        key="    cmd_env = { COPILOT_SERVER_API_KEY = $key },",
    ),
    "helix": Editor(
        "Helix, no account",
        "helix/languages.toml",
        "Where that file already has a language, the two entries must be merged.",
        places.helix,
        server='\nargs = ["--server", $url]',
        key="environment = { COPILOT_SERVER_API_KEY = $key }",
    ),
    "vscode": Editor(
        "VS Code, no account",
        "vscode/settings.json",
        f'It also installs the extension, which `setup` writes: `code --install-extension "{VSIX}"`.',
        places.vscode,
        server=',\n  "copilotServer.server": $url_with_key',
    ),
    "jetbrains": Editor(
        "JetBrains IDEs with LSP4IJ 0.20 or later, no account",
        "jetbrains/server.txt",
        f"Install the LSP4IJ plug-in. In the Language Servers settings, add a server with these values. {_READ}",
        server=" --server $url",
        key="  Environment variables: COPILOT_SERVER_API_KEY=$bare_key",
    ),
    "lsp-mode": Editor("Emacs with lsp-mode, no account", "emacs/lsp-mode.el", _RAN, places.emacs, **_EMACS_SERVER),
    "eglot": Editor("Emacs with Eglot, no account", "emacs/eglot.el", _RAN, places.emacs, **_EMACS_SERVER),
    "sublime": Editor(
        "Sublime Text with LSP, no account",
        "sublime/LanguageServers.sublime-settings",
        f"Install the LSP package. {_READ}",
        places.sublime,
        server=', "--server", $url',
        key='    "env": { "COPILOT_SERVER_API_KEY": $key },',
    ),
    "copilot-vscode": Editor("GitHub Copilot in VS Code", "copilot/vscode-settings.json", _SERVE, places.vscode),
    "copilot.vim": Editor(
        "GitHub Copilot in Vim or Neovim", "copilot/copilot.vim", f"Add this to your vimrc. {_SERVE}"
    ),
    "copilot.lua": Editor("GitHub Copilot in Neovim", "copilot/copilot.lua", f"Add this to your init.lua. {_SERVE}"),
    "llama.vim": Editor("llama.vim", "llama.vim/llama.vim", f"Add this to your vimrc. {_SERVE} {_RAN}"),
    "llama.vscode": Editor("llama.vscode", "llama.vscode/settings.json", f"{_SERVE} {_READ}", places.vscode),
    "continue": Editor(
        "Continue", "continue/config.yaml", f"Save this as ~/.continue/config.yaml, or add its model. {_SERVE} {_READ}"
    ),
    "zed": Editor("Zed", "zed/settings.json", f"{_SERVE} {_READ}", places.zed),
    "minuet": Editor("minuet", "minuet/minuet.lua", f"Add this to your init.lua. {_SERVE} {_RAN}"),
    "twinny": Editor(
        "twinny",
        "twinny/providers.json",
        "Enter these values as a new FIM provider and select it. Importing them as a file also works, "
        f"but replaces your other providers. {_SERVE} {_READ}",
    ),
    "tabby": Editor(
        "Tabby's plug-ins",
        "tabby/config.toml",
        f"Add this to ~/.tabby-client/agent/config.toml, and clear the endpoint in the plug-in. {_SERVE} {_READ}",
    ),
}
_ALIASES = {"nvim": "neovim", "hx": "helix", "code": "vscode", "emacs": "eglot", "lsp4ij": "jetbrains"}


def find_editor(name: str) -> str:
    """Returns its key in `EDITORS`."""
    if (key := _ALIASES.get(name.lower(), name.lower())) not in EDITORS:
        raise UserError(f"there is no setup for {name!r}; choose one of {', '.join(EDITORS)}")
    return key


def config_for(editor: Editor, server_url: Callable[[], str], *, pinned: bool = False) -> str:
    """Returns the editor's shipped config, with this installation's paths and address filled in.

    The URL ends in /k/KEY if the server has a key. The adapter gets it only if `pinned`: left alone, it finds or
    starts the local server.
    """
    file = configs_folder() / editor.config
    variables: dict[str, Callable[[], str]] = {
        _ADAPTER: lambda: _quoted(_adapter()),
        "vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2))": lambda: _quoted(file.parent),
        "http://127.0.0.1:5000": server_url,
        _in_pieces("http://127.0.0.1:5000"): lambda: _in_pieces(server_url()),
    }
    text = file.read_text(encoding="utf-8")
    for default, value in variables.items():
        if default in text:
            text = text.replace(default, value())
    return _pinned(text, editor, server_url()) if pinned and editor.server else text


def runs_adapter(editor: Editor) -> bool:
    """Returns whether the editor's config starts the adapter.

    Such a config holds paths of this installation, which are of no use on another machine.
    """
    return _ADAPTER in (configs_folder() / editor.config).read_text(encoding="utf-8")


def _pinned(config: str, editor: Editor, url_with_key: str) -> str:
    keyed = re.fullmatch(r"(.*)/k/([^/]+)", url_with_key)
    url, key = keyed.groups() if keyed else (url_with_key, "")
    values = {"url": _quoted(url), "key": _quoted(key), "bare_key": key, "url_with_key": _quoted(url_with_key)}
    before, adapter, after = config.partition(_quoted(_adapter()))
    rest_of_line, below = after.split("\n", 1)
    added = editor.server + rest_of_line + (f"\n{editor.key}" if key and editor.key else "")
    return f"{before}{adapter}{Template(added).substitute(values)}\n{below}"


def _in_pieces(url: str) -> str:
    """Returns an address as twinny's providers hold it, up to the route."""
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    port = parts.port or (443 if parts.scheme == "https" else 80)
    pieces = {"apiProtocol": parts.scheme, "apiHostname": host, "apiPort": port, "apiPath": parts.path}
    return ",\n    ".join(f'"{name}": {json.dumps(value)}' for name, value in pieces.items()).removesuffix('"')


def _quoted(value: Path | str) -> str:
    """Returns a string literal that Lua, TOML and JSON all read alike."""
    return json.dumps(str(value), ensure_ascii=False)


def configs_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "editor-configs"
    return in_wheel if in_wheel.is_dir() else package.parent / "editor-configs"


def _adapter() -> Path:
    """Returns the adapter's full path, since editors that start from the desktop do not have the shell's PATH."""
    folders = [sysconfig.get_path("scripts"), str(Path(sys.argv[0]).resolve().parent), *os.get_exec_path()]
    found = shutil.which("copilot-lsp", path=os.pathsep.join(folders))
    if found is None:
        raise UserError("copilot-lsp is missing from this installation; install the package again")
    return Path(found).absolute()
