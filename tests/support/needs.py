"""Outside things that tests need. A missing one skips the test with a reason; conftest.py fails such skips in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(relative):
    """A file of outside data, which is kept beside the checkout and never in it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the outside data file ../shared/{relative}")
    return path


def program(name):
    """A program on PATH, or one that `make tools` installed under .tools/."""
    folders = [*map(str, sorted(ROOT.glob(".tools/*/bin"))), os.environ.get("PATH", "")]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        pytest.skip(f"needs the program {name}; `make tools` installs it")
    return Path(found)


def llama_cpp():
    """llama.cpp's binding, which only `make tools` installs, since it has to be compiled."""
    return pytest.importorskip("llama_cpp", reason="needs llama-cpp-python; `make tools` installs it")
