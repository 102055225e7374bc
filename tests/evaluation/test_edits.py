import pytest

from copilot_server.analysis.next_edit import NextEdit
from copilot_server.errors import UserError
from copilot_server.evaluation.commits import CommitReader, ModifiedFile
from copilot_server.evaluation.edits import Share, summarise_edits
from copilot_server.evaluation.hunks import MAX_HUNKS
from copilot_server.evaluation.replay import JudgedOffer, replay
from copilot_server.evaluation.token_diff import leads_to
from tests.support.repository import commit, git

SUM = "def f(total):\n    a()\n    g(total)\n    b()\n    return total\n"


def calls(*names):
    return "".join(f"{name}({number})\nwait()\n" for number, name in enumerate(names))


@pytest.mark.parametrize(
    ("goal", "is_right"),
    [
        ("f(b)\ng(a)\n", True),
        ("f( b, 1 )\nh()\n", True),
        ("f(a)\ng(b)\n", False),
        ("f(c)\ng(a)\n", False),
        ("f(a, b)\ng(a)\n", False),
        ("g(a)\n", False),
    ],
)
def test_an_offer_is_right_only_if_the_commit_makes_all_of_it_in_that_place(goal, is_right):
    assert leads_to("f(a)\ng(a)\n", NextEdit(2, 3, "b"), goal) == is_right


def test_an_import_that_comes_and_one_that_goes_are_both_right():
    """By tokens alone, the shortest way turns the one into the other."""
    code = 'package a\n\nimport (\n\t"{}"\n\t"{}"\n)\n\nvar a = os.Args\nvar b = {}(1)\n'
    old, new = code.format("fmt", "os", "fmt.Sprint"), code.format("os", "strconv", "strconv.Itoa")
    assert [offer.is_right for offer in replay([ModifiedFile("a.go", old, new)]).offers] == [True, True]


def test_an_offer_of_white_space_is_never_right():
    assert not leads_to("f(a)\n", NextEdit(2, 2, " "), "f(b)\n")


def test_a_whole_rename_is_offered_hunk_by_hunk_and_ends_in_silence():
    result = replay([ModifiedFile("a.py", SUM, SUM.replace("total", "count"))])
    assert result.offers == result.literal_offers == [JudgedOffer(1, True), JudgedOffer(2, True)]
    assert [(hunk.repeats, hunk.is_offered) for hunk in result.hunks] == [(False, False), (True, True), (True, True)]
    assert result.ends_in_silence


def test_an_offer_that_the_commit_lacks_is_wrong_and_is_dismissed():
    result = replay([ModifiedFile("a.py", SUM, SUM.replace("total", "count", 1).replace("a()\n", "a()\n    c()\n"))])
    summary = summarise_edits([result])
    assert summary.right_offers.total == Share(0, 2, 0)  # two dismissals end a rename
    assert summary.repeats_offered == Share(0, 0, None)


def test_an_offer_is_credited_to_the_hunk_that_it_lies_in():
    new = SUM.replace("total", "count").replace("    b()\n", "    b()\n" + "    c()\n" * 3 + "    d()\n")
    old = SUM.replace("    b()\n", "    b()\n    d()\n")
    assert [hunk.is_offered for hunk in replay([ModifiedFile("a.py", old, new)]).hunks] == [False, True, False, True]


def test_an_import_that_is_made_last_hides_no_later_offer():
    old = "import os\n\n" + calls("os.print", "os.print", "os.print")
    new = "import os\nimport sys\n\n" + calls("sys.log", "sys.log", "sys.log") + "os.sync()\n"
    result = replay([ModifiedFile("a.py", old + "os.sync()\n", new)])
    assert [hunk.is_offered for hunk in result.hunks[2:]] == [True, True]
    assert [offer.kind for offer in result.offers].count("import") == 1


def test_a_repeat_in_another_file_is_asked_for_when_that_is_opened():
    files = [
        ModifiedFile("a.py", calls("print", "print"), calls("log", "log")),
        ModifiedFile("b.py", calls("other", "print"), calls("other", "log")),
    ]
    last = replay(files).hunks[-1]
    assert (last.repeats, last.repeats_in_file, last.is_offered) == (True, False, True)


def test_imports_are_made_after_their_uses_and_each_hunk_has_a_kind():
    old = "import a\n\nfrom b import (\n    c,\n)\n" + calls("c", "c", "c") + "end()\n"
    new = "import a\nimport z\n\nfrom b import (\n    c,\n    d,\n)\n" + calls("d", "d", "z.y") + "end()\n1\n2\n3\n"
    hunks = replay([ModifiedFile("a.py", old, new)]).hunks
    assert [hunk.kind for hunk in hunks] == ["first", "known_names", "new_names", "long", "imports", "imports"]
    for hunk in hunks:
        old = hunk.edit.applied(old)
    assert old == new


def test_the_project_is_read_as_it_stood_with_the_files_that_the_commit_adds(tmp_path):
    first = {"a.py": "old\n", "big.py": "old\n" * 10**6, "private.py": "old\n", ".copilotignore": "private.py\n"}
    commit(tmp_path, first, {"a.py": "new\n", "pkg/b.py": "old, new\n"}, {"c.py": "old\n"})
    repository = CommitReader(tmp_path)
    project = repository.project_before(repository.latest(2)[1])
    assert project.mentioning("old") == ["a.py", "pkg/b.py"]
    assert (project.read("a.py").text, project.read("private.py"), project.read("c.py")) == ("old\n", None, None)


def test_a_commit_with_too_many_hunks_is_left_out():
    assert replay([ModifiedFile("a.py", calls(*"a" * MAX_HUNKS), calls(*"b" * MAX_HUNKS))])
    assert not replay([ModifiedFile("a.py", calls(*"a" * MAX_HUNKS, "a"), calls(*"b" * MAX_HUNKS, "b"))])


def test_only_modified_source_that_may_be_shown_is_read(tmp_path):
    names = ["src/é a.py", "b.py", "secrets.yaml", "src/private/c.py", "notes.md", "d.min.js"]
    first = dict.fromkeys(names, "a = 1\r\n") | {".copilotignore": "private/\n", "e.py": "\0a"}
    commit(tmp_path, first, dict.fromkeys([*names, "new.py"], "a = 2\r\n") | {"e.py": "\0b"})
    git(tmp_path, "clone", "--bare", ".", tmp_path / "bare")

    def modified(folder):
        repository = CommitReader(folder)
        return [file for each in repository.latest(5) for file in repository.modified(each)]

    assert modified(tmp_path) == [ModifiedFile(name, "a = 1\r\n", "a = 2\r\n") for name in ("b.py", "src/é a.py")]
    assert modified(tmp_path / "src") == modified(tmp_path)[1:]
    assert modified(tmp_path / "bare")[:1] == modified(tmp_path)[:1]


def test_each_reason_that_a_repository_cannot_be_read_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    with pytest.raises(UserError, match="is not a folder"):
        CommitReader(tmp_path / "missing")
    with pytest.raises(UserError, match="not a git repository"):
        CommitReader(tmp_path)
    with pytest.raises(UserError, match="has no commits"):
        CommitReader(commit(tmp_path)).latest(5)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="git cannot be run"):
        CommitReader(tmp_path)
