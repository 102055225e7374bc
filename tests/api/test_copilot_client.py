"""GitHub's unmodified client against the real server. It calls GitHub whatever it is told, so it gets no network."""

import json
import subprocess
import sys

import pytest

from tests.support.needs import ROOT, program
from tests.support.samples import BOX, BOX_SUFFIX

FINISHED_BOX = BOX + "        self.depth = depth" + BOX_SUFFIX
PRINTS = "".join(f"print(len(str({name})))\n" for name in ("first", "second"))
NAMES = "first = 1\nsecond = 2\nthird = 3\n"
RUST = "".join(f"fn {name}(&self) -> u32 {{\n    self.{name}\n}}\n\n" for name in ("width", "height"))

# Each file with the cursor in it, and the file after accepting.
CASES = {
    "end_of_line.py": (BOX + "        self.▮" + BOX_SUFFIX, FINISHED_BOX),
    "mid_word.py": (BOX + "        self.dep▮" + BOX_SUFFIX, FINISHED_BOX),
    "blank_line.py": (BOX + "        ▮" + BOX_SUFFIX, FINISHED_BOX),
    "closers.py": (NAMES + PRINTS + "print(len(▮))\n", NAMES + PRINTS + "print(len(str(third)))\n"),
    "one_closer.py": (NAMES + PRINTS + "print(▮)\n", NAMES + PRINTS + "print(len(str(third)))\n"),
    "block.rs": (RUST + "fn depth(&self) -> u32 {\n    ▮\n}\n", RUST + "fn depth(&self) -> u32 {\n    self.depth\n}\n"),
}


@pytest.fixture(scope="module")
def documents(standin):
    """The weak stand-in is unsure of some of its right answers, and these cases are about how they fit."""
    return accept_each(CASES, standin.gguf, "--confidence", "0")


def accept_each(cases, model, *flags):
    """By the client's engine and the case's name, the file after accepting."""
    client, unshare, ip = program("copilot-language-server"), program("unshare"), program("ip")
    if subprocess.run([unshare, "-rn", "true"], capture_output=True).returncode:
        pytest.skip("needs user and network namespaces, to keep the Copilot client off the network")
    isolated = [unshare, "-rn", "sh", "-c", '"$0" link set lo up && exec "$@"', ip]
    settings = ROOT / "editor-configs/copilot/vscode-settings.json"
    session = subprocess.run(
        [*isolated, sys.executable, "-m", "tests.api.copilot_session", client, model, settings, *flags],
        input=json.dumps({name: before for name, (before, _) in cases.items()}),
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert session.returncode == 0, session.stderr
    return json.loads(session.stdout)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("engine", ["classic", "shared core"])
def test_accepting_the_ghost_text_leaves_the_right_file(documents, engine, name):
    assert documents[engine][name] == CASES[name][1]
