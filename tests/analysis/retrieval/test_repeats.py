"""Text that repeats one fragment costs about as much as its length. Judged by ratios of this thread's CPU time."""

import gc
import time
from functools import partial

import pytest

from copilot_server.analysis.retrieval.project import Project
from copilot_server.prompt.anchor import Anchor
from copilot_server.prompt.file_windows import outdated_heads
from copilot_server.prompt.layout import Frame
from tests.analysis.retrieval.planted import write

FRAGMENTS = [
    "(",
    "/*",
    '"',
    "a",
    " ",
    "../",
    "a.",
    "self.a:",
    "import {\n",
    "from a import (\n",
    "class A(",
    "units.a ",
]
FILES = {
    "py": ("class Cart:\n  def __init__(self):\n    ", "from . import units\nfrom .units import "),
    "ts": ("export class Cart { constructor() {", "import * as units from './units';\nimport {"),
}


def cpu_seconds(work):
    """Without the collector, whose time depends on the tests that ran before."""
    gc.disable()
    try:
        began = time.thread_time()
        work()
        return time.thread_time() - began
    finally:
        gc.enable()


def assert_linear(work, size):
    small, large = (cpu_seconds(partial(work, each)) for each in (size // 10, size))
    assert large < 25 * small + 0.1


@pytest.mark.parametrize("ending", FILES)
@pytest.mark.parametrize("fragment", FRAGMENTS)
def test_in_a_file_around_the_cursor_and_in_a_suggestion(tmp_path, ending, fragment):
    (definition, imports), project = FILES[ending], Project(write(tmp_path, {f"units.{ending}": "x = 1\n"}))
    project.load()

    def work(size):
        text = fragment * (size // len(fragment))
        project.index.put(f"cart.{ending}", definition + text)
        project.context(f"main.{ending}", imports + text, text)
        project.valid_length(f"main.{ending}", imports + text, text, text[: size // 10] + "\nunits.missing")

    assert_linear(work, 30_000)


def test_a_file_that_is_too_costly_to_parse_is_still_searched(tmp_path):
    project = Project(write(tmp_path, {"odd.py": "needle = 1\n" + ("/*" * 50 + "\n") * 80}))
    project.load()
    assert project.index.popularity("needle", "") == 1


def test_an_ignore_pattern_of_many_wildcards_still_ignores(tmp_path):
    name = "a" * 60
    patterns = "*a" * 20 + "*b.py\n" + "**/a/" * 20 + "c.py\n!" + "*a" * 20 + "*b.py\n"
    files = dict.fromkeys([f"{name}b.py", f"{name}.py", "a/" * 40 + "c.py", "a/" * 40 + "d.py"], "x = 1\n")
    project = Project(write(tmp_path, {".copilotignore": patterns, **files}))
    project.load()
    assert set(project.index.sources) == {f"{name}.py", "a/" * 40 + "d.py"}
    assert not project.folder.admits("a/" * 3000 + "e.py")


def test_in_the_text_of_earlier_prompts():
    def work(size):
        blank = "\n" * size
        anchor = Anchor(None, blank + "x" + blank, False, "", True, (), Frame(()))
        assert all(anchor.tail_in(blank * 3, "") is None for _ in range(50))
        assert not list(outdated_heads(("\n" * 700 + "y") * 20, [anchor], size // 6))

    assert_linear(work, 6000)
