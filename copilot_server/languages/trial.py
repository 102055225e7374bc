"""A child process that parses a text first, so that a text which breaks tree-sitter breaks only the child.

Some texts cost quadratic time and memory, in one step that nothing can interrupt: 8 kB of `/*/*/*` as Python takes
gigabytes. Others overflow a grammar's scanner: 300 times `- ` as YAML is a segmentation fault.
"""

import atexit
import importlib
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language

# CPU time, which bounds the memory too. Ordinary code takes a tenth of this.
_SECONDS, _SECONDS_PER_BYTE = 0.05, 2.5e-6

_idle: list["subprocess.Popen[bytes]"] = []  # one child for each thread that parses at the same time


@cache
def load_grammar(grammar: str) -> "Language":
    from tree_sitter import Language

    module, function = grammar.split(".")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


def survives(source: bytes, grammar: str) -> bool:
    """Whether a child parsed the text within its time."""
    try:
        child = _idle.pop()
    except IndexError:
        command = [sys.executable, "-P", __file__]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError):
        child.stdin.write(pickle.dumps((source, grammar)))
        child.stdin.flush()
        if child.stdout.read(1):
            _idle.append(child)
            return True
    _end(child)
    return False


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), child:
        child.kill()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())


def _serve() -> None:
    """The child's work. It ends with EOFError when its parent does."""
    from tree_sitter import Parser

    while True:
        source, grammar = pickle.load(sys.stdin.buffer)
        parser = Parser(load_grammar(grammar))
        _die_after(_SECONDS + _SECONDS_PER_BYTE * len(source))
        parser.parse(source)
        _die_after(0)
        print(end=".", flush=True)


def _die_after(cpu_seconds: float) -> None:
    """Zero is never."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


if __name__ == "__main__":
    _serve()
