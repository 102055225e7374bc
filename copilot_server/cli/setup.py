"""`copilot-server setup`: an editor's shipped config, with this installation's paths filled in."""

import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from copilot_server.config import load_settings
from copilot_server.errors import UserError
from copilot_server.settings import client_url


@dataclass(frozen=True)
class Editor:
    title: str
    config: str  # under editor-configs/
    instructions: str


_SERVE = "Keep `copilot-server serve` running."
EDITORS = {
    "neovim": Editor("Neovim 0.12 or later, no account", "neovim/init.lua", "Add this to ~/.config/nvim/init.lua."),
    "helix": Editor(
        "Helix, no account",
        "helix/languages.toml",
        "Add this to ~/.config/helix/languages.toml. Where that file already has a language, merge the two entries.",
    ),
    "vscode": Editor(
        "VS Code, no account",
        "vscode/settings.json",
        "In a checkout, run `make vsix && code --install-extension dist/copilot-server.vsix`. "
        "Then add this to your user settings.json.",
    ),
    "copilot-vscode": Editor(
        "GitHub Copilot in VS Code", "copilot/vscode-settings.json", f"Add this to your user settings.json. {_SERVE}"
    ),
    "copilot.vim": Editor(
        "GitHub Copilot in Vim or Neovim", "copilot/copilot.vim", f"Add this to your vimrc. {_SERVE}"
    ),
    "copilot.lua": Editor(
        "GitHub Copilot in Neovim", "copilot/copilot.lua", f"Add this to ~/.config/nvim/init.lua. {_SERVE}"
    ),
}


def setup(editor: Annotated[str | None, typer.Argument(help="Leave it out for the list.")] = None) -> None:
    """Print the config that connects an editor to this installation."""
    if editor is None:
        for name, each in EDITORS.items():
            typer.echo(f"copilot-server setup {name:<16}{each.title}")
        return
    chosen = EDITORS.get(editor.lower())
    if chosen is None:
        raise UserError(f"there is no setup for {editor!r}; choose one of {', '.join(EDITORS)}")
    config = _filled_in(_configs_folder() / chosen.config)
    # Apart from the config, so that the output can be appended to a file.
    typer.echo(f"{chosen.instructions}\n", err=True)
    typer.echo(config, nl=False)


def _filled_in(file: Path) -> str:
    """The shipped files work as they are on a default installation; these are the parts that vary."""
    variables: dict[str, Callable[[], str]] = {
        '"copilot-lsp"': lambda: _quoted(_adapter()),
        "vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2))": lambda: _quoted(file.parent),
        "http://127.0.0.1:5000": _server_url,
    }
    text = file.read_text(encoding="utf-8")
    for default, value in variables.items():
        if default in text:
            text = text.replace(default, value())
    return text


def _server_url() -> str:
    settings = load_settings({})
    url = client_url(settings.host, settings.port)
    return f"{url}/k/{settings.api_key}" if settings.api_key else url


def _quoted(path: Path) -> str:
    """A string literal that Lua, TOML and JSON all read alike."""
    return json.dumps(str(path), ensure_ascii=False)


def _configs_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "editor-configs"
    return in_wheel if in_wheel.is_dir() else package.parent / "editor-configs"


def _adapter() -> Path:
    """By its full path: editors that start from the desktop do not have the shell's PATH."""
    folders = [sysconfig.get_path("scripts"), str(Path(sys.argv[0]).resolve().parent), *os.get_exec_path()]
    found = shutil.which("copilot-lsp", path=os.pathsep.join(folders))
    if found is None:
        raise UserError("copilot-lsp is missing from this installation; install the package again")
    return Path(found).absolute()
