"""A child process that parses a text first, so that a text which breaks tree-sitter breaks only the child.

Some texts cost quadratic time and memory, in one step that nothing can interrupt: 8 kB of `/*/*/*` as Python takes
gigabytes. Others overflow a grammar's scanner: 300 times `- ` as YAML is a segmentation fault.
"""

import atexit
import faulthandler
import importlib
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from copilot_server.tokens import common_length

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

_SECONDS, _SECONDS_PER_BYTE = 0.05, 2.5e-6  # of CPU time. Ordinary code takes a tenth of this
_WALL_TIME_FACTOR = 4  # for Windows, which has no timer of CPU time
_MAX_MEMORY_BYTES = 2**30  # a megabyte of the densest ordinary code takes 300 MB
_ANCHOR_BYTES, _MAX_SPLITS = 200, 3
_NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # Windows would open a console for the child

_idle: list["subprocess.Popen[bytes]"] = []  # one child for each thread that parses at the same time


@cache
def load_grammar(grammar: str) -> "Language":
    from tree_sitter import Language

    module, function = grammar.split(".")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


def survives(source: bytes, grammar: str, edited: bool) -> bool:
    """Whether a child parsed the text within its time. If it is `edited`, the child goes on from the last such text."""
    try:
        child = _idle.pop()
    except IndexError:
        command = [sys.executable, "-P", "-m", __name__]  # -P: import nothing from the working folder
        child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, creationflags=_NO_WINDOW
        )
    assert child.stdin and child.stdout
    with suppress(OSError):  # a dead child's pipe is broken, or on Windows invalid
        child.stdin.write(pickle.dumps((source, grammar, edited)))
        child.stdin.flush()
        if child.stdout.read(1):
            _idle.append(child)
            return True
    _end(child)
    return False


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        child.kill()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())


def _serve() -> None:
    """The child's work. It ends with EOFError when its parent does."""
    from tree_sitter import Parser

    _limit_memory()
    last: dict[str, tuple[bytes, Tree]] = {}
    while True:
        source, grammar, edited = pickle.load(sys.stdin.buffer)
        parser = Parser(load_grammar(grammar))
        _die_after(_SECONDS + _SECONDS_PER_BYTE * len(source))
        if edited and grammar in last:
            old_source, tree = last[grammar]
            note_edit(tree, old_source, source)
            tree = parser.parse(source, tree)
        else:
            tree = parser.parse(source)
        _die_after(0)
        print(end=".", flush=True)
        if edited:
            last[grammar] = source, tree


def note_edit(tree: "Tree", old: bytes, new: bytes) -> None:
    """Prepare the tree of `old` for an incremental parse of `new`."""
    done, point = 0, (0, 0)
    for start, removed, added in _differences(old, new, 0, _MAX_SPLITS):
        first = _point_after(point, new[done:start])
        done, point = start + len(added), _point_after(first, added)
        tree.edit(start, start + len(removed), done, first, _point_after(first, removed), point)


def _differences(old: bytes, new: bytes, offset: int, splits: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Each with its offset in the new text. What lies between changes that are far apart need not be parsed again."""
    start = common_length(old, new)
    kept = common_length(old[start:][::-1], new[start:][::-1])
    old, new, offset = old[start : len(old) - kept], new[start : len(new) - kept], offset + start
    reach = abs(len(new) - len(old)) + _ANCHOR_BYTES
    for cut in (len(old) // 2, len(old) // 4) if splits and len(old) > 2 * _ANCHOR_BYTES else ():
        if (at := new.find(old[cut : cut + _ANCHOR_BYTES], max(0, cut - reach), cut + reach + _ANCHOR_BYTES)) >= 0:
            yield from _differences(old[:cut], new[:at], offset, splits - 1)
            yield from _differences(old[cut:], new[at:], offset + at, splits - 1)
            return
    if old or new:
        yield offset, old, new


def _point_after(point: tuple[int, int], text: bytes) -> tuple[int, int]:
    rows = text.count(b"\n")
    return point[0] + rows, len(text) - text.rfind(b"\n") - 1 if rows else point[1] + len(text)


def _die_after(cpu_seconds: float) -> None:
    """Zero is never."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    elif cpu_seconds:  # its watchdog runs without the GIL, which the parser holds
        faulthandler.dump_traceback_later(_WALL_TIME_FACTOR * cpu_seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _limit_memory() -> None:
    """Elsewhere, only the time bounds it."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if not 0 <= soft <= _MAX_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, hard))


if __name__ == "__main__":
    _serve()
