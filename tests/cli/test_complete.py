import subprocess
import sys

from tests.context.planted import ALLOWED, SECRET, plant
from tests.support.server import clean_environment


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
