import os

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps git and the policy away from the real user's settings."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "COPILOT_SERVER_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"
