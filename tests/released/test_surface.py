"""Whatever the last release offered is still offered, unless the changelog says that it has gone.

The list is never edited; a new release replaces it. The changelog names a removal by quoting its line in backticks.
"""

import re
from pathlib import Path

from tests.released.surface import surface
from tests.support.needs import ROOT

RELEASED = set(Path(__file__).with_name("e589168.txt").read_text().splitlines())


def unannounced(gone, changelog):
    """Naming a line, such as `setting threads`, covers the lines that go on from it, such as its default."""
    named = [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", changelog)]
    named = [name for name in named if name in RELEASED]
    return sorted(line for line in gone if not any(f"{line} ".startswith(f"{name} ") for name in named))


def test_the_released_surface_is_all_there(tiny):
    kinds = {"command", "setting", "route", "request", "reply", "metric", "lsp", "setup", "vscode"}
    assert {line.split()[0] for line in RELEASED} == kinds
    assert unannounced(RELEASED - surface(tiny.first), (ROOT / "CHANGELOG.md").read_text()) == []


def test_only_a_removal_that_the_changelog_names_is_accepted():
    gone = {"setting port", "setting port = 5000", "setting model", "setting models"}
    assert gone <= RELEASED
    changelog = "The `setting` called `models` stays. Gone are `setting\nport` and `setting model`."
    assert unannounced(gone, changelog) == ["setting models"]
