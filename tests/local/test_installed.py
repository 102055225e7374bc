"""`setup --install` and its undoing, on editors' files of many shapes."""

import json
import os
import sys
import tomllib
from pathlib import Path

import pytest

from copilot_server.cli.setup import setup
from copilot_server.errors import UserError
from copilot_server.local import installed
from copilot_server.local.editors import EDITORS

INTERLEAVED = """\
# mine
[[language]]
name = "python"  # the snake
language-servers = ["pyright", { name = "ruff", only-features = ["format"] }]

# checks types
[language-server.pyright]
command = "pyright-langserver"
args = [
["not a header"]
]

# no servers of its own
[[language]]
name = "rust"
auto-format = false

[language.auto-pairs]
'(' = ')'

[[language]]
name = "zig"
language-servers = [
  "zls", # one
]"""
INLINE = (
    'language = [{ name = "python", language-servers = ["pyright"] }]\nlanguage-server = { x = { command = "x" } }\n'
)
SETTINGS = '// mine\n{\n\t"theme": "a // b", /* dark */\n\t"edit_predictions": { "provider": "zed", },\n}'
FILES = [
    *(("helix", text) for text in (None, "", INTERLEAVED, INTERLEAVED.replace("\n", "\r\n"), INLINE, "# none")),
    ("helix", '[language-server]\nx = { command = "x" }\n'),
    *((name, text) for name in ("zed", "sublime", "vscode") for text in (None, "// none", "{}", SETTINGS)),
    ("copilot-vscode", "\ufeff" + SETTINGS.replace("\n", "\r\n")),
    *((name, text) for name in ("eglot", "lsp-mode") for text in (None, ";; caf\udce9\n(setq a 1)")),
    ("neovim", None),
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    own = {"HOME": tmp_path / "home", "XDG_STATE_HOME": tmp_path / "state", "XDG_RUNTIME_DIR": tmp_path / "run"}
    monkeypatch.setattr(os, "environ", {name: str(path) for name, path in own.items()} | {"PATH": ""})
    monkeypatch.setattr("copilot_server.cli.setup.VSIX", tmp_path / "extension.vsix")
    monkeypatch.setattr("copilot_server.cli.setup.run_code", lambda success, *_: success)
    monkeypatch.setattr("copilot_server.local.local_server.is_taken", lambda settings: False)
    own["HOME"].mkdir()
    return own["HOME"]


def having(editor, text):
    file = EDITORS[editor].place()
    if text is not None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode(errors="surrogateescape"))
    return file


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def is_within(short, long):
    letters = iter(long)
    return all(letter in letters for letter in short)


@pytest.mark.parametrize(("editor", "text"), FILES)
def test_a_second_run_changes_nothing_and_undoing_gives_every_byte_back(home, capsys, editor, text):
    file, before = having(editor, text), everything(home)
    setup(editor, install=True)
    once = file.read_bytes()
    assert file.name in capsys.readouterr().out
    assert is_within((text or "").replace('"zed"', "").encode(errors="surrogateescape"), once)
    setup(editor, install=True)
    assert (file.read_bytes(), "is up to date" in capsys.readouterr().out) == (once, True)
    setup(editor, server="gpu.example:1/k/k3y", install=True)
    assert file.read_bytes().count(b"k3y") == 1
    assert installed.undo_all() == installed.changes() == []
    assert everything(home) == before


@pytest.mark.parametrize(("editor", "text"), FILES)
def test_what_the_user_wrote_since_is_kept_and_the_config_still_goes(editor, text):
    file = having(editor, text)
    setup(editor, install=True)
    setup(editor, server="gpu.example:1", install=True)
    comment = {".toml": "#", ".el": ";;", ".lua": "--"}.get(file.suffix, "//")
    newline = "\r\n" if "\r" in (text or "") else "\n"
    file.write_bytes(file.read_bytes() + f"{newline}{comment} later{newline}".encode())
    assert installed.undo_all() == []
    now = file.read_bytes().decode(errors="surrogateescape")
    assert "later" in now and not any(word in now for word in ("copilot", "gpu.example", "127.0.0.1"))
    assert is_within("".join((text or "").split()), now)
    if editor == "helix" and text != INLINE:
        assert tomllib.loads(now) == tomllib.loads(text or "")


@pytest.mark.parametrize("text", [INTERLEAVED, INLINE])
def test_helix_keeps_its_language_servers(text):
    file = having("helix", text)
    setup("helix", install=True)
    merged = tomllib.loads(file.read_text())
    servers = {language["name"]: language["language-servers"] for language in merged["language"]}
    assert len(servers) == len(merged["language"])
    assert {each[0] for each in servers.values()} == {"copilot-server"}
    assert (servers["python"][1], servers["rust"][1:]) == ("pyright", ["rust-analyzer"])
    assert Path(merged["language-server"]["copilot-server"]["command"]).is_file()


def test_json_settings_come_out_valid():
    file = having("zed", '{"edit_predictions": {"mode": "subtle"}}')
    setup("zed", install=True)
    settings = json.loads(file.read_text())["edit_predictions"]
    assert (settings["mode"], settings["open_ai_compatible_api"]["max_output_tokens"]) == ("subtle", 128)


@pytest.mark.parametrize(
    ("editor", "old", "new"), [("neovim", "'<Tab>'", "'<C-y>'"), ("helix", "Closers = true", "Closers = false")]
)
def test_the_users_options_outlast_a_move_of_the_installation(monkeypatch, editor, old, new):
    file = having(editor, None)
    setup(editor, server="gpu.example:1/k/k3y", install=True)
    file.write_text(file.read_text().replace(old, new))
    monkeypatch.setattr("copilot_server.local.editors._adapter", lambda: Path("/moved/copilot-lsp"))
    setup(editor, install=True)
    text = file.read_text()
    assert (text.count("copilot-lsp"), "/moved/" in text, new in text, "k3y" in text) == (1, True, True, False)


@pytest.mark.parametrize(
    ("editor", "text", "cause"),
    [
        ("helix", "a = 1\n[[language]\n", "not valid TOML.*line 2"),
        ("helix", "[language]\nname = 'c'\n", "Helix expects"),
        ("helix", "# caf\udce9\n", "not valid TOML"),
        ("zed", '{\n"a": 1\n"b": 2}', "not a valid JSON object"),
        ("zed", "[]", "not a valid JSON object"),
        ("zed", '{"edit_predictions": 1}', "edit_predictions is not an object"),
        ("eglot", ";\0;\0", "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(home, editor, text, cause):
    having(editor, text)
    before = everything(home)
    with pytest.raises(UserError, match=f"is left alone, since .*{cause}"):
        setup(editor, install=True)
    assert (everything(home), installed.changes()) == (before, [])


def test_a_link_and_its_permissions_stay_and_a_read_only_file_is_refused(home):
    (target := home / "dotfile").write_text("# mine\n")
    target.chmod(0o444)
    (file := having("helix", "")).unlink()
    file.symlink_to(target)
    with pytest.raises(UserError, match="read-only"):
        setup("helix", install=True)
    target.chmod(0o640)
    setup("helix", install=True)
    assert (file.is_symlink(), target.stat().st_mode & 0o777, "copilot" in target.read_text()) == (True, 0o640, True)


@pytest.mark.parametrize(
    ("name", "lead", "is_active"),
    [
        ("init.lua", "", True),
        ("init.lua", "  -- ", False),
        ("init.vim", "lua ", True),
        ("plugin/ai.lua", "", True),
        ("after/plugin/ai.lua", "local _ = ", True),
    ],
)
def test_a_config_that_was_pasted_into_neovim_is_not_doubled(home, capsys, name, lead, is_active):
    file = having("neovim", None)
    (pasted := file.parents[1] / name).parent.mkdir(parents=True)
    pasted.write_text(lead + "require('copilot_server').setup({ cmd = { 'mine' } })")
    setup("neovim", install=True)
    assert (f"{name} already has" in capsys.readouterr().out, file.exists()) == (is_active, not is_active)


def test_a_like_line_below_the_config_is_never_taken_for_its_own():
    file = having("neovim", None)
    setup("neovim", install=True)
    text = file.read_text().replace("cmd = { ", "cmd = {\n") + "vim.lsp.config('x', {\n  cmd = { 'mine' },\n})\n"
    file.write_text(text)
    with pytest.raises(UserError, match="has been rewritten"):
        setup("neovim", install=True)
    assert file.read_text() == text


def test_an_editor_with_no_file_to_write_is_told_what_to_do():
    with pytest.raises(UserError, match="leave out --install"):
        setup("jetbrains", install=True)


@pytest.mark.parametrize(
    ("platform", "editor", "usual", "follows_xdg"),
    [
        ("linux", "neovim", ".config/nvim/plugin/copilot-server.lua", True),
        ("darwin", "neovim", ".config/nvim/plugin/copilot-server.lua", True),
        ("win32", "neovim", "AppData/Local/nvim/plugin/copilot-server.lua", True),
        ("linux", "helix", ".config/helix/languages.toml", True),
        ("darwin", "helix", ".config/helix/languages.toml", True),
        ("win32", "helix", "AppData/Roaming/helix/languages.toml", False),
        ("linux", "vscode", ".config/Code/User/settings.json", True),
        ("darwin", "vscode", "Library/Application Support/Code/User/settings.json", False),
        ("win32", "vscode", "AppData/Roaming/Code/User/settings.json", False),
        ("linux", "zed", ".config/zed/settings.json", True),
        ("darwin", "zed", ".config/zed/settings.json", False),
        ("win32", "zed", "AppData/Roaming/Zed/settings.json", False),
        ("win32", "sublime", "AppData/Roaming/Sublime Text/Packages/User/LanguageServers.sublime-settings", False),
        ("darwin", "eglot", ".emacs.d/init.el", False),
    ],
)
def test_each_platform_has_its_own_places(home, monkeypatch, platform, editor, usual, follows_xdg):
    monkeypatch.setattr(sys, "platform", platform)
    assert EDITORS[editor].place() == home / usual
    assert usual in EDITORS[editor].instructions
    os.environ["XDG_CONFIG_HOME"] = "/elsewhere"
    assert EDITORS[editor].place().is_relative_to("/elsewhere") == follows_xdg
