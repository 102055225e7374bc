import asyncio

import pytest

from copilot_server.analysis.next_edit import NextEdit
from copilot_server.evaluation.blocks import ADDED, CHANGED, Block, blocks_of, choose_blocks
from copilot_server.evaluation.commits import CommitReader, ModifiedFile
from copilot_server.evaluation.typist import Shown, Tally, keys_saved, rows_written, type_block
from tests.support.repository import commit

LINE = "total = price * 2"


def typed(shown, takes_words=False):
    """`shown` gives the suggestion for the text that is typed so far."""

    async def press(key):
        return Shown(*shown.get(key.prefix.strip(), ()))

    tally = asyncio.run(type_block(Block("a.py", "", ("    " + LINE,), "\n"), press, takes_words))
    assert tally.characters == len(LINE)
    return sum(tally.keys), tally.accepted, tally.wrong


@pytest.mark.parametrize(
    ("shown", "counts"),
    [
        ({}, (17, 0, 0)),
        ({"": [LINE + "\n    wrong()"]}, (1, 1, 0)),
        ({"": ["total"], "total": [" = price"]}, (6, 2, 0)),
        ({"": ["to"]}, (17, 0, 0)),
        ({"": ["total = cost"], "t": ["otal = cost"], "to": ["tal = cost"]}, (17, 0, 1)),
        ({"": ["total = cost"], "t": ["otal = sum"]}, (17, 0, 2)),
        ({"": [LINE], LINE: [" + tax"]}, (1, 1, 1)),
    ],
)
def test_a_first_line_is_taken_whole_or_not_at_all_and_a_wrong_one_counts_once(shown, counts):
    assert typed(shown) == counts


def test_a_typist_who_takes_words_gets_the_right_start_of_a_wrong_line_or_of_its_faint_rest():
    assert typed({"": ["total = cost"]}, takes_words=True) == (13, 1, 1)
    assert typed({"": ["t", "otal = cost"]}, takes_words=True) == (13, 1, 0)


def test_blocks_are_the_new_lines_and_changed_words_with_the_earlier_hunks_made():
    old = "first = read(path)\nmoved = stays_the_same()\nmiddle = 1\nend = 2\n"
    new = "first = load(path)\nmiddle = 1\nmoved = stays_the_same()\nend = 2\nadded = first + end\n"
    changed, added = blocks_of([ModifiedFile("a.py", old, new), ModifiedFile("a.yaml", "", "some_key: some value\n")])
    assert (changed.kind, changed.above, changed.lines, changed.steps) == (CHANGED, "first = ", ("load",), ())
    assert (added.kind, added.above + added.lines[0] + added.below) == (ADDED, new)
    assert added.steps[0].old == old
    assert added.steps[-1].new == added.before == added.above


def test_a_larger_sample_holds_a_smaller_one(tmp_path):
    versions = ({"a.py": "".join(f"value_{n} = compute({n})\n" for n in range(count))} for count in range(1, 7))
    repository = CommitReader(commit(tmp_path, *versions))
    few, all_of_them = (choose_blocks(repository, 10, count, seed=1) for count in (2, 10))
    assert [block.lines for block in all_of_them] == [(f"value_{n} = compute({n})",) for n in range(1, 6)]
    assert len(few) == 2
    assert set(few) < set(all_of_them)


def test_a_right_next_edit_writes_its_lines_for_one_key():
    (block,) = blocks_of([ModifiedFile("a.py", "start()\n", "start()\nfirst = one()\nsecond = two()\n")])
    assert rows_written(block, NextEdit(8, 8, "first = other()\n")) == frozenset()
    tally = Tally(27, [13, 5], offered_rows=rows_written(block, NextEdit(8, 8, "first = one()\n")))
    assert keys_saved([tally]).value == pytest.approx(9 / 27, abs=1e-4)
    assert keys_saved([tally], with_next_edits=True).value == pytest.approx(21 / 27, abs=1e-4)


def test_the_interval_narrows_with_more_blocks():
    few, many = (keys_saved([Tally(10, [2]), Tally(10, [8])] * count) for count in (2, 200))
    assert few.low < many.low < many.value == 0.5 < many.high < few.high
