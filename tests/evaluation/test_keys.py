from types import SimpleNamespace

import pytest

from copilot_server.evaluation.blocks import ADDED, choose_blocks
from copilot_server.evaluation.commits import CommitReader
from copilot_server.evaluation.keys import Retyper
from copilot_server.request import Suggestion
from tests.analysis.retrieval.planted import write
from tests.support.repository import commit

LIBRARY = {
    ".venv/pyvenv.cfg": "",
    ".venv/lib/python3.11/site-packages/grid-1.dist-info/RECORD": "grid/__init__.py,,\n",
    ".venv/lib/python3.11/site-packages/grid/__init__.py": "def add_row(cells): ...\n",
}


@pytest.mark.parametrize("context", [False, True])
async def test_a_librarys_members_are_sent_after_its_dot(tmp_path, context):
    before = "import grid\n\ncells = [1, 2]\n"
    commit(tmp_path, {"main.py": before}, {"main.py": before + "first_row = grid.add_row(cells)\n"})
    repository, sent = CommitReader(write(tmp_path, LIBRARY)), {}

    async def complete(request):
        sent[request.prefix.removeprefix(before)] = request.members
        return Suggestion.empty("stop")

    [block] = choose_blocks(repository, 1, 1, 0, [ADDED])
    await Retyper(SimpleNamespace(complete=complete), repository, context, takes_words=False).type_block(block)
    assert sent["first_row = grid"] == ()
    assert sent["first_row = grid."] == sent["first_row = grid.add"] == ("add_row",) * context
