"""The child that parses first may be killed or stopped by anybody, at any time."""

import signal
import sys
import threading

import psutil
import pytest

from copilot_server.analysis.languages import trial
from copilot_server.analysis.languages.parser import parse
from tests.lsp.editor import wait_for
from tests.support.processes import command_of

CODE = b"def add(a, b):\n    return a + b\n"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def children():
    assert parse(CODE, "python.language")
    return [each for each in psutil.Process().children() if command_of(each)[-1:] == [trial.__name__]]


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGTERM", "SIGSEGV"])
def test_a_child_that_dies_while_idle_is_reaped_and_costs_no_tree(fault):
    ended = children()
    for child in ended:
        child.send_signal(getattr(signal, fault))
    wait_for(lambda: not any(psutil.pid_exists(child.pid) for child in ended))
    assert parse(CODE, "python.language").root_node.child_count == 1


@pytest.mark.parametrize("count", [1, 4000], ids=["small", "more than a pipe holds"])
def test_a_stopped_child_is_replaced(count):
    stopped = children()
    for child in stopped:
        child.suspend()
    assert parse(CODE * count, "python.language").root_node.child_count == count
    alive = [child for child in stopped if psutil.pid_exists(child.pid)]
    for child in alive:
        child.resume()
    assert len(alive) == len(stopped) - 1


def test_a_child_that_is_killed_over_a_text_costs_no_tree():
    doomed = children()
    for child in doomed:
        child.suspend()
    threading.Timer(0.1, lambda: [child.kill() for child in doomed]).start()
    assert parse(CODE, "python.language").root_node.child_count == 1
