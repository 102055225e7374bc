import subprocess
import sys
from unittest.mock import Mock

import pytest

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.cli import complete
from copilot_server.cli.complete import request_at
from copilot_server.errors import UserError
from tests.analysis.retrieval.planted import ALLOWED, SECRET, plant, write
from tests.support.server import Server, clean_environment


@pytest.mark.parametrize("name", ["a:1:2", "a\nb.py"])
def test_a_file_may_have_any_name(tmp_path, name):
    (tmp_path / name).write_text("ab")
    assert request_at(f"{tmp_path / name}:1:2")[1].prefix == "a"


@pytest.mark.parametrize(("encoding", "warns"), [("utf-8", False), ("utf-16", False), ("cp1252", True)])
def test_a_guessed_encoding_is_not_silent(tmp_path, capsys, encoding, warns):
    (tmp_path / "a.c").write_text("// größe\n", encoding=encoding)
    request_at(f"{tmp_path / 'a.c'}:2:1")
    assert ("not valid UTF-8" in capsys.readouterr().err) == warns


def test_a_file_that_would_be_garbled_is_refused(tmp_path):
    (tmp_path / "a.c").write_text("// 価格表\n", encoding="shift_jis")
    with pytest.raises(UserError, match=r"a\.c is not in UTF-8"):
        request_at(f"{tmp_path / 'a.c'}:2:1")


def test_old_mac_line_ends_become_line_feeds(tmp_path):
    (tmp_path / "a.py").write_bytes(b"a\rb\r\nc\r")
    request = request_at(f"{tmp_path / 'a.py'}:2:2")[1]
    assert (request.prefix, request.suffix) == ("a\nb", "\r\nc\n")


def test_a_large_project_gives_its_nearest_files_and_those_that_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(complete._INDEXED_BYTES, "near", 2 * complete._LEAST_BYTES)
    near, named = ["app/a.py", "app/b.py"], ["far/date-tools.ts", "far/money.py", "far/shop/__init__.py"]
    root = write(tmp_path, dict.fromkeys([*near, *named, "app/c.py", "far/other.py", "pyproject.toml"], "x = 1\n"))
    project, _ = complete._project_of(root / "app/a.py", "import money, shop  # date-tools", FilePolicy(), Mock())
    assert sorted(project.index.sources) == near + named
    assert "large project" in project.notice


def test_explain_shows_what_came_from_other_files(standin, tmp_path):
    root = plant(tmp_path)
    (root / "by_option.py").unlink()
    (root / "tools.py").write_text(ALLOWED + "\n    session = '\x1b[2J'\n")

    def explained(*flags):
        command = [sys.executable, "-m", "copilot_server", "complete", root / "main.py:4:11", "--explain", *flags]
        command += ["--model", standin.gguf, "--threads", "1"]
        return subprocess.run(command, capture_output=True, text=True, env=clean_environment(), check=True)

    result = explained()
    assert f"tools.py (open_session: imported and not used yet)\n    {ALLOWED}\n" in result.stderr
    assert "[2J" in result.stderr
    assert "\x1b[2J" not in result.stderr
    assert SECRET not in result.stderr + result.stdout
    assert "snippets" not in result.stdout
    assert "0 of 0 snippets" in explained("--no-context").stderr


@pytest.mark.parametrize(
    ("name", "why"), [("private/settings.py", ".copilotignore"), (".env", "a secret file"), ("keys.py", "private key")]
)
def test_a_protected_file_is_refused_before_any_model_is_asked(tmp_path, name, why):
    command = [sys.executable, "-m", "copilot_server", "complete", f"{name}:1:1", "--model", tmp_path / "none.gguf"]
    result = subprocess.run(command, cwd=plant(tmp_path), capture_output=True, text=True, env=clean_environment())
    assert (result.returncode, why in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(("flag", "value"), [("--latency-budget", 0.001), ("--window", 300)])
def test_explain_names_the_setting_that_left_no_room(standin, tmp_path, flag, value):
    body = "".join(f"    value_{number} = {number * 7919}\n" for number in range(12))
    for number in range(6):
        (tmp_path / f"part{number}.py").write_text(f"def make{number}(first, second, third):\n{body}")
    imports = "".join(f"from part{number} import make{number}\n" for number in range(6))
    (tmp_path / "main.py").write_text(f"{imports}def main():\n{body * 4}    x = make")
    command = [sys.executable, "-m", "copilot_server", "complete", "main.py:56:13", "--typing", "--explain"]
    with Server("--model", standin.gguf, "--threads", 1, "--latency-budget", 0, flag, value) as server:
        command += ["--port", str(server.port)]
        said = subprocess.run(command, capture_output=True, text=True, env=clean_environment(), cwd=tmp_path).stderr
    assert "No room for" in said and f"\n`{flag[2:].replace('-', '_')}` " in said
