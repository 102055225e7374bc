"""`python -m tests.fuzz TARGET [libFuzzer's flags]` runs one target under atheris; `make fuzz` runs each in turn."""

import importlib
import sys

import atheris

from tests.fuzz.draw import Draw

with atheris.instrument_imports(include=["copilot_server", "copilot_lsp", "tests"]):
    checks = importlib.import_module(f"tests.fuzz.{sys.argv.pop(1)}").CHECKS


def run(data):
    draw = Draw(data)
    draw.one_of(checks)(draw)


atheris.Setup(sys.argv, run)
atheris.Fuzz()
