import pytest

from copilot_server.errors import UserError
from copilot_server.evaluation.sample import sample_tasks
from tests.analysis.retrieval.planted import SECRET, plant, write

FILES = {
    "tax.py": "def add_tax(price):\n    return price * 1.2\n",
    "cart.py": "from tax import add_tax\n\n# add_tax(1)\nlabel = 'add_tax(2)'\nprint(add_tax(telltale), 3)\n",
}


@pytest.mark.parametrize("name", ["", "cart.py"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_hole_hides_a_real_use_and_its_context_has_the_definition_but_not_the_answer(tmp_path, name, newline):
    write(tmp_path, {path: text.replace("\n", newline) for path, text in FILES.items()})
    (plain,) = sample_tasks(tmp_path / name, 9, 0, cross_file=True)
    (helped,) = sample_tasks(tmp_path / name, 9, 0, cross_file=True, context=True)
    assert (plain.kind, plain.truth, plain.snippets) == ("cross-file", "add_tax(telltale), 3", ())
    assert (helped.start, helped.end) == (plain.start, plain.end)
    assert helped.snippets[0].text == "def add_tax(price):\n"
    assert "telltale" not in repr(helped.snippets)


def test_a_planted_secret_is_in_no_hole_and_no_context(tmp_path):
    root = plant(tmp_path)
    (root / "by_option.py").unlink()
    tasks = sample_tasks(root, 1000, 0, context=True)
    assert any(task.snippets for task in tasks)
    assert not any(SECRET in task.document + repr(task.snippets) for task in tasks)
    with pytest.raises(UserError, match="copilotignore"):
        sample_tasks(root / "private/settings.py", 9, 0)


def test_a_lone_file_has_no_such_holes(tmp_path):
    with pytest.raises(UserError, match="no use of a name"):
        sample_tasks(write(tmp_path, {"cart.py": FILES["cart.py"]}), 9, 0, cross_file=True)
