import subprocess

import pytest

from copilot_server.analysis.files.screening import screened
from copilot_server.analysis.retrieval.project import Project
from copilot_server.completion.trimming import Trimmer
from copilot_server.request import Chunk, CompletionRequest
from tests.analysis.retrieval.planted import write

MESSAGE = ".git/COMMIT_EDITMSG"


def git(root, *arguments):
    subprocess.run(["git", "-C", root, "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments], check=True)


def shown(root, message=MESSAGE):
    project = Project(root)
    project.load()
    return "".join(f"{each.path}\n{each.text}" for each in project.context(message, "", "\n").snippets)


@pytest.fixture
def root(tmp_path):
    root = write(tmp_path / "shop", {"cart.py": "def total(): ...\n", "other.py": "def unrelated(): ...\n"})
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "Begin the shop (#1)")
    return root


def test_a_message_gets_the_subjects_and_only_what_is_staged(root):
    write(root, {"cart.py": "def total(tax): ...\n", "other.py": "def unstaged(): ...\n"})
    git(root, "add", "cart.py")
    text = shown(root)
    assert "Begin the shop\n" in text and "-def total(): ...\n+def total(tax): ...\n" in text
    assert "other.py" not in text


def test_no_ignored_file_or_secret_is_shown(root):
    key = 'KEY = """\n-----BEGIN PRIVATE KEY-----\n' + "hunter2" * 9 + '\n-----END PRIVATE KEY-----\n"""\n'
    files = {".copilotignore": "private/\n", "private/plan.py": "hunter2\n", ".env": "A=hunter2\n", "key.py": key}
    write(root, files | {"db.yaml": "password: hunter2\n", "new.py": "fine = 1\n"})
    git(root, "add", "-f", ".")
    text = shown(root)
    assert "+fine = 1" in text and "new file: db.yaml" in text
    assert not any(word in text for word in ("hunter2", "plan.py", ".env"))


def test_a_changed_key_is_not_shown_even_if_the_file_has_lost_it_since(root):
    for body in ("hunter2", "hunter3"):
        git(root, "commit", "-q", "--allow-empty", "-m", "Keep")
        write(root, {"cart.py": f'"""\n-----BEGIN PRIVATE KEY-----\n{body * 9}\n-----END PRIVATE KEY-----\n"""\n'})
        git(root, "add", ".")
    write(root, {"cart.py": "KEY = None\n"})
    assert "modified: cart.py" in shown(root) and "hunter" not in shown(root)


def test_the_diff_below_a_verbose_message_is_kept_from_the_model(root):
    git(write(root, {".env": "A=hunter2\n"}), "add", ".")
    git(root, "-c", "core.editor=cp .git/COMMIT_EDITMSG .git/kept; echo Add >", "commit", "-qv")
    text = (root / ".git/kept").read_text()
    assert "hunter2" in screened(CompletionRequest("", text, path="notes.txt")).suffix
    assert "hunter2" not in screened(CompletionRequest("", text, path=MESSAGE)).suffix


def test_commit_all_shows_what_git_has_staged_for_it(root):
    write(root, {"cart.py": "def total(tax): ...\n"})
    git(root, "-c", "core.editor=cp .git/index.lock .git/kept; echo Tax >", "commit", "-qa")
    git(root, "reset", "-q", "HEAD~")
    assert "tax" not in shown(root)
    (root / ".git/kept").rename(root / ".git/index.lock")
    assert "+def total(tax)" in shown(root)


def test_a_linked_work_tree_has_its_own_changes(root):
    git(root, "worktree", "add", "-q", "../linked")
    write(root.parent / "linked", {"cart.py": "def linked(): ...\n"})
    git(root.parent / "linked", "add", ".")
    assert "+def linked()" in shown(root, ".git/worktrees/linked/COMMIT_EDITMSG")


@pytest.mark.parametrize("name", ["MERGE_MSG", "SQUASH_MSG"])
def test_a_merges_message_is_one_too(root, name):
    assert shown(root, f".git/{name}") == f".git/{name}\nBegin the shop\n"


def test_a_folder_that_git_refuses_gives_nothing(tmp_path):
    assert shown(write(tmp_path, {"a.py": "x = 1\n", MESSAGE: ""})) == ""


@pytest.mark.parametrize(
    ("raw", "is_shown"),
    [
        ("def main() -> None:", False),
        ("// def get_commit_message(commit: str) -> str:", False),
        ("+    total = 0", False),
        ("import os", False),
        ("flags: &[&dyn Flag] = &[]", False),
        ("What is the purpose of the cart?", False),
        ("A: I have a similar problem with the following code:", False),
        ("fix(cart): add tax to total() (#12)", True),
        ("Import the class only for types", True),
    ],
)
def test_code_is_never_offered_as_a_message(raw, is_shown):
    trimmer = Trimmer(CompletionRequest(prefix="", suffix="\n", path=MESSAGE), (), 0)
    assert trimmer.fit(Chunk(0, raw, finish="stop")).text == raw * is_shown
