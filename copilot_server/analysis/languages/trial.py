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
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from copilot_server.tokens import common_length

if TYPE_CHECKING:
    from tree_sitter import Language, Tree

_SECONDS, _SECONDS_PER_BYTE = 0.05, 2.5e-6  # of CPU time. Ordinary code takes a tenth of this
_WALL_TIME_FACTOR = 4  # for Windows, which has no timer of CPU time
_ANSWER_SECONDS = 1.0  # beyond that, for a child to start and to get its turn
_RETRY_TIME_FACTOR = 10  # in case the machine was only busy
_OUTSIDE_SIGNALS = {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")}
_MAX_MEMORY_BYTES = 2**30  # a megabyte of the densest ordinary code takes 300 MB
_ANCHOR_BYTES, _MAX_SPLITS = 200, 3
_NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # Windows would open a console for the child

_children: set["_Child"] = set()
_idle: list["_Child"] = []  # one child for each thread that parses at the same time


@cache
def load_grammar(grammar: str) -> "Language":
    from tree_sitter import Language

    module, function = grammar.split(".")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


def survives(source: bytes, grammar: str, edited: bool) -> bool:
    """Returns whether a child parsed the text within its time.

    If it is `edited`, the child goes on from the last such text.

    A child that was dead, killed or stopped says nothing about the text, so a new one tries it once more.
    """
    request = pickle.dumps((source, grammar, edited))
    seconds = _ANSWER_SECONDS + _WALL_TIME_FACTOR * _cpu_seconds(source)
    try:
        child = _idle.pop()
    except IndexError:
        child = _Child()
    if (parsed := child.parses(request, seconds)) is None:
        child = _Child()
        parsed = child.parses(request, _RETRY_TIME_FACTOR * seconds)
    if parsed:
        _idle.append(child)
    return bool(parsed)


class _Child:
    """One child process, which parses one text at a time."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]  # -P: import nothing from the working folder
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, creationflags=_NO_WINDOW
        )
        self._is_killed = False
        _children.add(self)
        threading.Thread(target=self._process.wait, daemon=True).start()  # leaves no zombie, whenever it ends

    def parses(self, request: bytes, seconds: float) -> bool | None:
        """Returns True if it parsed the text, False if the text ended it, and None for another end or a late answer."""
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(seconds, self.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            if self._process.stdout.read(1):
                return True
            self._process.wait()
        except OSError:  # a dead child's pipe is broken, or on Windows invalid
            self.kill()
        finally:
            watchdog.cancel()
        with suppress(OSError), self._process:  # closes its pipes
            _children.discard(self)
        return None if self._is_killed or -self._process.returncode in _OUTSIDE_SIGNALS else False

    def kill(self) -> None:
        self._is_killed = True
        self._process.kill()
        self._process.wait()


@atexit.register
def end_children() -> None:
    """Ends every child. A process that replaces its program must call this first, or they stay as zombies."""
    for child in _children.copy():
        child.kill()


def _cpu_seconds(source: bytes) -> float:
    return _SECONDS + _SECONDS_PER_BYTE * len(source)


def _serve() -> None:
    """Does the child's work. It ends with EOFError when its parent does."""
    from tree_sitter import Parser

    _limit_memory()
    last: dict[str, tuple[bytes, Tree]] = {}
    while True:
        source, grammar, edited = pickle.load(sys.stdin.buffer)
        parser = Parser(load_grammar(grammar))
        _die_after(_cpu_seconds(source))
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
    """Prepares the tree of `old` for an incremental parse of `new`."""
    done, point = 0, (0, 0)
    for start, removed, added in _differences(old, new, 0, _MAX_SPLITS):
        first = _point_after(point, new[done:start])
        done, point = start + len(added), _point_after(first, added)
        tree.edit(start, start + len(removed), done, first, _point_after(first, removed), point)


def _differences(old: bytes, new: bytes, offset: int, splits: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Yields each changed piece with its offset in the new text.

    What lies between distant changes need not be parsed again.
    """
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
    """Ends this process after so much CPU time, or never if that is zero."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    elif cpu_seconds:  # its watchdog runs without the GIL, which the parser holds
        faulthandler.dump_traceback_later(_WALL_TIME_FACTOR * cpu_seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _limit_memory() -> None:
    """Limits this process's memory on Linux. Elsewhere, only the time bounds it."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if not 0 <= soft <= _MAX_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, hard))


if __name__ == "__main__":
    _serve()
