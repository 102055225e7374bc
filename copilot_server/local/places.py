"""Where each editor keeps its settings on this platform."""

import os
import sys
from pathlib import Path


def neovim() -> Path:
    """Returns a file that Neovim loads beside an init.lua or an init.vim."""
    usual = _variable("LOCALAPPDATA", "AppData/Local") if sys.platform == "win32" else Path.home() / ".config"
    return _variable("XDG_CONFIG_HOME", usual) / (os.getenv("NVIM_APPNAME") or "nvim") / "plugin/copilot-server.lua"


def helix() -> Path:
    return (_roaming() if sys.platform == "win32" else _xdg()) / "helix/languages.toml"


def vscode() -> Path:
    return _native() / "Code/User/settings.json"


def zed() -> Path:
    folder = {"win32": _roaming() / "Zed", "darwin": Path.home() / ".config/zed"}.get(sys.platform, _xdg() / "zed")
    return folder / "settings.json"


def sublime() -> Path:
    name = "Sublime Text" if sys.platform in ("win32", "darwin") else "sublime-text"
    return _native() / name / "Packages/User/LanguageServers.sublime-settings"


def emacs() -> Path:
    """Returns the init file that Emacs would load, so that a new one hides none."""
    home = _variable("HOME", _roaming()) if sys.platform == "win32" else Path.home()
    usual, other = home / ".emacs.d", _variable("XDG_CONFIG_HOME", home / ".config") / "emacs"
    folder = other if other.is_dir() and not usual.is_dir() else usual
    return next(filter(Path.is_file, (home / ".emacs.el", home / ".emacs")), folder / "init.el")


def shown(path: Path) -> str:
    """Returns a path as people write it, from the home folder where a shell knows `~`."""
    is_at_home = path.is_relative_to(Path.home()) and sys.platform != "win32"
    return f"~/{path.relative_to(Path.home())}" if is_at_home else str(path)


def _native() -> Path:
    return {"win32": _roaming(), "darwin": Path.home() / "Library/Application Support"}.get(sys.platform, _xdg())


def _roaming() -> Path:
    return _variable("APPDATA", "AppData/Roaming")


def _xdg() -> Path:
    return _variable("XDG_CONFIG_HOME", ".config")


def _variable(name: str, default: str | Path) -> Path:
    """Returns the folder in a variable. A relative one does not count."""
    folder = Path(os.getenv(name, ""))
    return folder if folder.is_absolute() else Path.home() / default
