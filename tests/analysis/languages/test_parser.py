import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from copilot_server.analysis.languages.parser import count_errors, parse
from copilot_server.analysis.languages.trial import note_edit

CODE = b"def add(a, b):\n    return a + b\n"


@pytest.mark.parametrize(
    ("source", "grammar"),
    [((b"/*" * 40 + b"\n") * 100, "python"), (b"a<" * 15_000, "c_sharp"), (b"- " * 300 + b"\n", "yaml")],
    ids=["gigabytes", "seconds", "a segmentation fault"],
)
def test_a_text_that_breaks_the_parser_has_no_tree_and_the_next_one_has(source, grammar):
    assert parse(source, f"{grammar}.language") is None
    assert parse(CODE, "python.language").root_node.children[0].type == "function_definition"


def test_large_ordinary_files_are_parsed_on_several_threads_at_once():
    with ThreadPoolExecutor(2) as pool:
        trees = pool.map(lambda count: parse(CODE * count, "python.language"), [1, 8000, 2, 3])
    assert [tree.root_node.child_count for tree in trees] == [1, 8000, 2, 3]


def test_an_edited_text_gets_the_same_tree_and_the_same_bound():
    source, tree = CODE, parse(CODE, "python.language")
    for new in (CODE.replace(b"a + b", b"[a,\n b]"), CODE * 2, b"x = 1\n"):
        note_edit(tree, source, new)
        source, tree = new, parse(new, "python.language", tree)
        assert str(tree.root_node) == str(parse(new, "python.language").root_node)
    broken = source + (b"/*" * 40 + b"\n") * 100
    note_edit(tree, source, broken)
    assert parse(broken, "python.language", tree) is None


def test_changes_far_apart_leave_every_node_in_its_place_and_the_text_between_unparsed():
    def places(node):
        return node.type, node.byte_range, node.start_point, node.end_point, [places(each) for each in node.children]

    draw, parts = random.Random(0), [CODE.replace(b"add", b"add%d" % (n % 50)) for n in range(200)]
    source = b"".join(parts)
    tree = parse(source, "python.language")
    for _ in range(30):
        for at in (draw.randrange(20), draw.randrange(200), draw.randrange(180, 200)):
            parts[at] = draw.choice([b"", CODE * 2, b"x = [1,\n  2]\n", parts[at].replace(b"a + b", b"total")])
        new = b"".join(parts)
        note_edit(tree, source, new)
        assert sum(not each.has_changes for each in tree.root_node.children) > 100
        source, tree = new, parse(new, "python.language", tree)
        assert places(tree.root_node) == places(parse(new, "python.language").root_node)


def test_brackets_are_counted_where_the_parser_gives_up():
    assert count_errors("- " * 300 + "[[\n", "yaml") == 2


@pytest.mark.parametrize(
    ("setting", "source", "grammar"),
    [
        ("sys.platform = 'win32'", b"/*" * 15_000, "kotlin"),
        pytest.param(
            "trial._SECONDS, trial._MAX_MEMORY_BYTES = 60, 2**27",
            (b"/*" * 40 + b"\n") * 25,
            "python",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory"),
        ),
    ],
    ids=["wall time", "memory"],
)
def test_each_other_bound_ends_the_child_by_itself(setting, source, grammar):
    program = f"import sys, tree_sitter; from copilot_server.analysis.languages import trial; {setting}; trial._serve()"
    texts = b"".join(pickle.dumps((text, f"{grammar}.language", False)) for text in (CODE, source))
    assert subprocess.run([sys.executable, "-c", program], input=texts, capture_output=True).stdout == b"."
