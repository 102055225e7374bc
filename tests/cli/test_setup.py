import json
import os
import re
import tomllib
import zipfile
from pathlib import Path

import pytest

from copilot_server.cli.setup import setup
from copilot_server.errors import UserError
from copilot_server.local.editors import EDITORS
from tests.lsp.editor import ADAPTER


@pytest.fixture
def printed(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("copilot_server.cli.setup.VSIX", tmp_path / "new/extension.vsix")
    for name in [name for name in os.environ if name.startswith("COPILOT_SERVER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("COPILOT_SERVER_CONFIG", os.devnull)
    # Whatever runs on the developer's machine is neither found nor called.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("copilot_server.local.local_server.is_taken", lambda settings: False)

    def run(editor, **flags):
        setup(editor, **flags)
        return capsys.readouterr().out

    return run


def test_without_an_editor_it_lists_them(printed):
    assert [line.split()[2] for line in printed(None).splitlines()] == list(EDITORS)


@pytest.mark.parametrize("editor", EDITORS)
def test_instructions_stay_out_of_the_config(editor, printed, capsys):
    setup(editor)
    config, instructions = capsys.readouterr()
    assert instructions.strip() == EDITORS[editor].instructions
    assert config.endswith("\n") and instructions.strip() not in config


def test_an_unknown_editor_is_answered_with_the_known_ones():
    with pytest.raises(UserError, match="'ed'; choose one of neovim, helix"):
        setup("ed")


def test_helix_lists_the_adapter_first_for_every_language(printed):
    config = tomllib.loads(printed("helix"))
    assert config["language-server"]["copilot-server"]["command"] == str(ADAPTER)
    assert {language["language-servers"][0] for language in config["language"]} == {"copilot-server"}


def test_neovim_is_told_where_the_plugin_is(printed):
    folder = json.loads(printed("neovim").partition("runtimepath:append(")[2].partition(")\n")[0])
    assert Path(folder, "lua/copilot_server/init.lua").is_file()


def test_an_awkward_path_is_quoted(printed, monkeypatch, tmp_path):
    adapter = tmp_path / 'é "a" \\ 😀' / "copilot-lsp"
    adapter.parent.mkdir()
    adapter.touch(0o755)
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(adapter.parent))
    assert json.loads(printed("vscode")) == {"copilotServer.command": str(adapter)}
    assert tomllib.loads(printed("helix"))["language-server"]["copilot-server"]["command"] == str(adapter)


@pytest.mark.parametrize("editor", ["copilot-vscode", "copilot.vim", "copilot.lua"])
def test_copilot_gets_the_configured_address_and_key(editor, printed, monkeypatch):
    for name, value in {"HOST": "0.0.0.0", "PORT": "5123", "API_KEY": "k3y"}.items():
        monkeypatch.setenv(f"COPILOT_SERVER_{name}", value)
    assert "http://127.0.0.1:5123/k/k3y" in printed(editor)


def test_a_programs_name_stands_for_its_editor(printed):
    assert printed("nvim") == printed("Neovim") == printed("neovim")


@pytest.mark.parametrize("editor", EDITORS)
def test_every_config_can_name_a_server_and_its_key(editor, printed):
    config = printed(editor, server="https://gpu.example:8443/k/k3y/v1/")
    assert "gpu.example" in config and "8443" in config and "k3y" in config
    assert "127.0.0.1" not in config


@pytest.mark.parametrize(("ending", "environment"), [("", None), ("/k/k$y", {"COPILOT_SERVER_API_KEY": "k$y"})])
def test_the_key_stays_off_the_adapters_command_line(printed, ending, environment):
    adapter = tomllib.loads(printed("helix", server=f"gpu:5001{ending}"))["language-server"]["copilot-server"]
    assert (adapter["args"], adapter.get("environment")) == (["--server", "http://gpu:5001"], environment)


def test_a_bad_server_is_refused():
    with pytest.raises(UserError, match="--server needs a URL"):
        setup("helix", server="ftp://gpu")


def test_vscode_gets_an_extension_that_needs_nothing_else(printed, tmp_path):
    printed("vscode")
    with zipfile.ZipFile(tmp_path / "new/extension.vsix") as vsix:
        files = {name: vsix.read(name).decode() for name in vsix.namelist()}
    package = json.loads(files["extension/package.json"])
    assert f'Version="{package["version"]}"' in files["extension.vsixmanifest"]
    required = set(re.findall(r"require\('(?!node:|vscode')(?:\./)?(.*?)'\)", "".join(files.values())))
    assert required and {f"extension/{name}.js" for name in required} | {f"extension/{package['main']}"} <= set(files)


def test_an_extension_that_cannot_be_written_is_an_error(printed, tmp_path):
    (tmp_path / "new").touch()
    with pytest.raises(UserError, match="cannot write the extension to"):
        printed("vscode")


def test_sublime_gets_valid_settings(printed):
    adapter = json.loads(printed("sublime", server="gpu:5001/k/k3y"))["copilot-server"]
    assert adapter["command"] == [str(ADAPTER), "--server", "http://gpu:5001"]
    assert adapter["env"] == {"COPILOT_SERVER_API_KEY": "k3y"}
