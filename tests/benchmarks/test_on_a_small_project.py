"""These benchmarks call the server's internals, and nothing else would notice a change that breaks them."""

import json
import re
import subprocess
import sys

import pytest

from tests.analysis.retrieval.planted import write
from tests.support.needs import ROOT, program
from tests.support.repository import commit
from tests.support.server import clean_environment

FILES = {
    "tax.py": "def add_tax(price):\n    return price * 1.2\n",
    "cart.py": "from tax import add_tax\n\n" + "".join(f"total_{n} = add_tax(price_{n})\n" for n in range(10)),
}


@pytest.fixture
def run(tmp_path):
    def benchmark(name, *flags, files=FILES):
        command = [sys.executable, "-m", f"benchmarks.{name}", write(tmp_path, files), *flags]
        done = subprocess.run(command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True)
        return done.stderr if done.returncode else done.stdout

    return benchmark


def test_holes(run):
    assert re.search(r"^all +2( +100\.00%){4}$", run("holes", "--holes", "2", "--kinds", "line"), re.MULTILINE)


def test_context(run, standin):
    assert "| all | 1 | 100 |" in run("context", "--model", standin.gguf)


def test_context_names(run):
    files = FILES | {"cart.py": "import tax\n\ntotal_of_all_prices = tax.add_tax(1)\n"}
    assert "| 3 | 0 | 1 | 100 |" in run("context_names", files=files)


def test_context_scale(run):
    assert "| 2 files | 2 |" in run("context_scale", "--files", "2")


@pytest.mark.slow
def test_keystrokes_saves_what_eval_does(run, standin, tmp_path):
    rows = [f"total_{n} = add_tax(price_{n})\n" for n in range(12)]
    commit(tmp_path, FILES, {"cart.py": "from tax import add_tax\n\n" + "".join(rows)})
    flags = "--model", standin.gguf, "--threads", "1"
    output = run("keystrokes", *flags, "--only", "LSP, patient", files={})
    command = [sys.executable, "-m", "copilot_server", "eval", "--replay", "--json", tmp_path, *flags]
    saved = json.loads(subprocess.check_output(command, env=clean_environment()))["added"]["by_completions"]["value"]
    assert saved > 0.5
    assert f"| LSP, patient | {saved:.1%} " in output


def test_the_peer_is_left_out_for_a_model_that_it_cannot_fill_in_with(run, code_model, standin, tmp_path):
    commit(tmp_path, FILES, {"cart.py": FILES["cart.py"] + "total = add_tax(1)\n"})
    flags = "--model", code_model, "--threads", "1", "--peer", program("llama-server")
    output = run("keystrokes", *flags, "--only", "llama-server", files={})
    assert ("| llama-server | " if code_model == standin.gguf else "llama-server is left out: ") in output


def test_a_project_without_holes_is_one_line(run, standin):
    assert re.fullmatch("error: no file in .*\n", run("context", "--model", standin.gguf, files={"a.py": "x = 1\n"}))
