import re
import subprocess
import sys

import pytest

from tests.fuzz import repeats
from tests.support.needs import ROOT


def test_every_text_field_grammar_and_the_indexer_grow_about_linearly(tiny):
    command = [sys.executable, "-m", "tests.fuzz.repeats", "--samples", "1", "--model", tiny.first]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert int(re.fullmatch(r"0 of (\d+) grew too quickly\n", done.stdout)[1]) > 150


@pytest.mark.parametrize(("pattern", "is_slow"), [(r"a+b", True), (r"^a+b", False)])
async def test_a_quadratic_pattern_would_be_noticed(pattern, is_slow):
    async def search(text):
        re.search(pattern, text)

    assert bool(await repeats.excess(search, ("", "a"), 300)) is is_slow
