import re
import subprocess
import sys

import pytest

from copilot_server.analysis.languages.table import LANGUAGES, row_for
from tests.fuzz import repeat_targets, repeats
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

    assert bool(await repeats.excess(search, ("", "a"), 600)) is is_slow


@pytest.mark.parametrize("name", repeat_targets.NEXT_EDITS)
async def test_a_next_edit_target_reaches_its_rule(tmp_path, name):
    assert await repeat_targets.next_edit(tmp_path, repeat_targets.NEXT_EDITS[name], "")


def test_every_language_with_renames_is_a_target():
    assert {row.name for row in LANGUAGES if row.scopes} <= {
        row_for(None, path).name for path in repeat_targets.RENAMES
    }


@pytest.mark.parametrize("ending", repeat_targets.MODULES)
async def test_a_members_target_reaches_the_modules_names(tmp_path, ending):
    assert await repeat_targets.members(tmp_path, ending, "a") == 0
