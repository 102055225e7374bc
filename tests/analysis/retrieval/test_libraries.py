import shutil
import threading

import pytest

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.retrieval.project import Project, Told
from copilot_server.analysis.retrieval.thread import IndexThread
from tests.analysis.retrieval.planted import write

PACKAGES = ".venv/lib/python3.11/site-packages"
FILES = {
    ".gitignore": ".venv\nnode_modules\n",
    ".venv/pyvenv.cfg": "",
    f"{PACKAGES}/py_grid-1.0.dist-info/RECORD": "grid/__init__.py,,\ngrid/_table.py,,\n",
    f"{PACKAGES}/grid/__init__.py": "from ._table import Table, make\nraise SystemExit\n",
    f"{PACKAGES}/grid/_table.py": "class Base:\n    def add_row(self, *cells): ...\nclass Table(Base):\n"
    "    token = 'hunter2'\n    def _hidden(self): ...\ndef make() -> Table: ...\n",
    "node_modules/grid/package.json": '{"types": "dist/index.d.ts"}',
    "node_modules/grid/dist/index.d.ts": "export { Table } from './table.js';\n",
    "node_modules/grid/dist/table.js": "",
    "node_modules/grid/dist/table.d.ts": "export declare class Table { add_row(cells: string[]): void; }\n",
    "go.mod": "module app\n\nrequire (\n\tx.org/Grid v1.2.0\n)\n",
    ".cache/x.org/!grid@v1.2.0/go.mod": "module x.org/Grid\n",
    ".cache/x.org/!grid@v1.2.0/t.go": "package Grid\n\ntype Table struct{}\n\nfunc New() *Table {}\n"
    "func (t *Table) Add_row() {}\nfunc (t *Table) _hidden() {}\n",
    "Cargo.lock": '[[package]]\nname = "my-grid"\nversion = "1.2.0"\n',
    ".cache/registry/src/a/my-grid-1.2.0/src/lib.rs": "mod table;\npub use table::Table;\n",
    ".cache/registry/src/a/my-grid-1.2.0/src/table.rs": "pub struct Table;\nimpl Table {\n"
    "    pub fn new() -> Self {}\n    pub fn add_row(&self) {}\n    fn _hidden() {}\n}\n",
}
PYTHON = "from grid import Table\n\ndef f():\n    table = Table()\n    table."

SCRIPT = "import { Table } from 'grid';\nfunction f(t: Table) {\n  t."
GO = 'package a\n\nimport "x.org/Grid"\n\nfunc f() {\n\tt := Grid.New()\n\tt.'


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("GOMODCACHE", "CARGO_HOME"):
        monkeypatch.setenv(name, str(tmp_path / ".cache"))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return write(tmp_path, FILES)


def installed(project, path, prefix):
    return [each for each in project.context(path, prefix, "\n").snippets if each.path.startswith("(installed)")]


@pytest.mark.parametrize(
    ("path", "prefix", "wanted"),
    [
        ("a.py", PYTHON, "def add_row(self, *cells):"),
        ("sub/a.py", "import grid\n\nmade = grid.make()\nmade.", "add_row"),
        ("a.py", "import grid\n\ngrid.", "make"),
        ("a.ts", SCRIPT, "add_row(cells: string[]): void"),
        ("a.go", GO, "Add_row"),
        ("src/a.rs", "use my_grid::Table;\nfn f() {\n    let t = Table::new();\n    t.", "pub fn add_row(&self)"),
    ],
)
def test_a_receiver_from_a_library_gets_its_public_members(root, path, prefix, wanted):
    [snippet] = installed(Project(root), path, prefix)
    assert wanted in snippet.text
    assert "_hidden" not in snippet.text and "hunter2" not in snippet.text


@pytest.mark.parametrize(
    ("files", "prefix"),
    [
        ({"__init__.py": "from ._all import *\n", "_all.py": "def add_row(): ...\n"}, "import grid\ngrid."),
        ({"__init__.py": "if LAZY:\n    from ._table import add_row as add_row\n"}, "import grid\ngrid."),
        ({"_c/__init__.pyi": "def add_row(): ...\n", "_c.so": ""}, "import grid\ngrid._c."),
        ({"__init__.py": "from ._table import Base\nclass A:\n    b: Base\n"}, "import grid\na = grid.A()\na.b."),
        ({}, "import grid\ndef f(t: grid.Table):\n    t = t."),
    ],
    ids=["star", "indented", "stub", "attribute", "assigned-again"],
)
def test_members_are_found_in_the_ways_that_libraries_offer_them(root, files, prefix):
    write(root / PACKAGES / "grid", files)
    assert "add_row" in Project(root).members("a.py", prefix, "\n")


def test_a_default_import_may_be_the_whole_module_but_what_it_makes_is_not(root):
    declared = "export = Grid;\ndeclare namespace Grid {\n  function addRow(): void;\n}\n"
    project = Project(write(root, {"node_modules/whole/package.json": "{}", "node_modules/whole/index.d.ts": declared}))
    assert "addRow" in project.members("a.ts", "import Grid from 'whole';\nGrid.", "\n")
    assert project.members("a.ts", "import Grid from 'whole';\nconst made = Grid();\nmade.", "\n") is None


def test_the_active_environment_serves_a_project_that_has_none(root, monkeypatch):
    project = write(root / "app", {"a.py": ""})
    assert Project(project).members("a.py", PYTHON, "") is None
    monkeypatch.setenv("VIRTUAL_ENV", str(root / ".venv"))
    assert Project(project).members("a.py", PYTHON, "") == ("token", "add_row")


@pytest.mark.parametrize(
    ("prefix", "wanted"),
    [
        ("from grid import make\nmake(", "def make() -> Table:\n"),
        (PYTHON + "add_row(1,", "def add_row(self, *cells):\n"),
    ],
)
def test_a_call_into_a_library_gets_its_signature(root, prefix, wanted):
    assert [each.text for each in installed(Project(root), "a.py", prefix)] == [wanted]


MANY = {f"{PACKAGES}/grid/__init__.py": "".join(f"def {a}_{b}(): ...\n" for a in "ab" for b in range(100, 140))}


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("grid.", ()),
        ("x = grid.a_101()\nx = grid.a_101()\nif grid.b_102(): pass\nif grid.", ("b_102",)),
        ("x = grid.a_101()\nx = grid.a_101()\nif grid.b_102(): pass\nif grid.b", ("b_102",)),
        ("x = grid.a_101()\nx = grid.a_101()\nif grid.b_102(): pass\nif grid.a", ("a_101",)),
    ],
    ids=["no-evidence", "after-the-same-word", "typed-along", "typed-away"],
)
def test_only_members_that_stand_out_are_named(root, code, wanted):
    assert Project(write(root, MANY)).members("a.py", f"import grid\n{code}", "") == wanted


def test_another_files_uses_count_until_it_is_ignored(root):
    project = Project(write(root, MANY | {"b.py": "import grid\nshape = grid.b_111()\n"}))
    project.load()
    assert project.members("a.py", "import grid\nshape = grid.", "") == ("b_111",)
    write(root, {".copilotignore": "b.py\n"})
    assert project.members("a.py", "import grid\nshape = grid.", "") == ()


def test_with_a_reader_no_look_up_waits_for_a_library(root):
    reader, release = IndexThread(), threading.Event()
    project = Project(root, reader=reader)
    reader.call(release.wait)
    assert project.members("a.py", PYTHON, "") is None
    project.context("a.py", "import grid\n", "")
    release.set()
    reader.call(lambda: None).result()
    assert project.members("a.py", PYTHON, "") == ("token", "add_row")
    assert project.members("a.py", "import grid\ngrid.", "") == ("Table", "make")  # which was read ahead


@pytest.mark.parametrize(
    ("path", "file", "row", "wanted"),
    [
        ("a.py", f"{PACKAGES}/grid/_table.py", 2, "add_row"),
        ("a.ts", "node_modules/grid/dist/table.d.ts", 0, "add_row"),
        ("a.go", "pkg/mod/x.org/!grid@v1.2.0/t.go", 2, "Add_row"),
        ("a.rs", ".cache/registry/src/a/my-grid-1.2.0/src/table.rs", 0, "add_row"),
    ],
)
def test_a_language_servers_definition_leads_to_the_library_unless_that_is_ignored(root, path, file, row, wanted):
    shutil.copytree(root / ".cache/x.org", root / ".go/pkg/mod/x.org")
    file = root / (".go" if path == "a.go" else "") / file
    told, project = Told([wanted, "from_an_ignored_file"], (file, row)), Project(root)
    assert project.members(path, "unknown().", "", told) == (wanted,)
    write(root, {".copilotignore": f"{file.name}\n"})
    assert project.members(path, "unknown().", "", told) == ()


def test_a_language_servers_names_count_only_if_allowed_code_has_them(root):
    project, code = Project(write(root, {"own.py": "class Own: ...\n"})), "x.seen()\nx.gone()\nx."
    assert project.members("a.py", code, "", Told(["seen", "hunter2"], None)) == ("seen",)
    assert project.members("a.py", code, "", Told(["seen"], (root / "own.py", 0))) == ()


def test_a_library_that_is_ignored_is_not_shown_and_is_taken_back(root):
    assert installed(Project(root, FilePolicy(ignore=["grid/"], folders=[root])), "a.py", PYTHON) == []
    project = Project(root)
    [snippet] = installed(project, "a.py", PYTHON)
    assert project.barred({snippet.path}) == set()
    write(root, {".copilotignore": ".venv/\n"})
    assert project.barred({snippet.path}) == {snippet.path}
    assert installed(project, "a.py", PYTHON) == []
    assert project.members("a.py", PYTHON, "") is None


def test_a_link_out_of_the_environment_is_not_followed(root):
    (root / PACKAGES / "grid").rename(root / ".private")
    (root / PACKAGES / "grid").symlink_to(root / ".private")
    assert installed(Project(root), "a.py", PYTHON) == []


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ('key="hunter2", n=3', "key=..., n=3"),
        ("mode: Literal['r'] = env('A', 'hunter2,)'), pin=12345678", "mode: Literal['r'] = ..., pin=...)"),
        ('headers={"a": "hunter2", "b": b"hunter2"}, on=None', "headers=..., on=None"),
        (f'key="{"hunter2 " * 30}"', "key=..."),
    ],
)
def test_a_default_that_may_be_secret_is_left_out(root, written, wanted):
    table = f"class Table(Base, key='hunter2'):\n    def add(self, {written}): ...\n"
    write(root, {f"{PACKAGES}/grid/_table.py": table})
    [snippet] = installed(Project(root), "a.py", PYTHON)
    assert wanted in snippet.text and "hunter2" not in snippet.text


@pytest.mark.parametrize(
    ("path", "prefix", "files"),
    [
        ("a.py", PYTHON, {f"{PACKAGES}/py_grid-1.0.dist-info/RECORD": "gridlock/__init__.py,,\n"}),
        ("a.py", PYTHON, {f"{PACKAGES}/py_grid-1.0.dist-info/direct_url.json": '{"url": "file:///code/grid"}'}),
        ("a.ts", SCRIPT, {"package.json": '{"dependencies": {"grid": "file:../grid"}}'}),
        ("a.ts", SCRIPT, {"node_modules/grid/package.json": '{"types": "dist/index.d.ts", "private": true}'}),
    ],
)
def test_a_copy_of_the_users_own_code_is_no_library(root, path, prefix, files):
    assert installed(Project(write(root, files)), path, prefix) == []


@pytest.mark.parametrize(
    ("place", "ignored", "count"),
    [
        ("node_modules/.pnpm/grid@1.0.0/node_modules/grid", "", 1),
        ("node_modules/.pnpm/grid@1.0.0/node_modules/grid", "/node_modules/grid/", 0),
        ("node_modules/.pnpm/grid@file+..+grid/node_modules/grid", "", 0),
        (".checkouts/grid", "", 0),
    ],
)
def test_a_linked_package_is_judged_by_both_its_places(root, place, ignored, count):
    (root / place).parent.mkdir(parents=True)
    (root / "node_modules/grid").rename(root / place)
    (root / "node_modules/grid").symlink_to(root / place)
    assert len(installed(Project(write(root, {".copilotignore": ignored})), "a.ts", SCRIPT)) == count


def test_a_projects_ignore_file_names_a_library_that_lies_outside_it(root):
    project = Project(write(root / "app", {"go.mod": FILES["go.mod"]}))
    [snippet] = installed(project, "a.go", GO)
    write(root / "app", {".copilotignore": "*grid*/\n"})
    assert project.barred({snippet.path}) == {snippet.path}
    assert installed(project, "a.go", GO) == []
