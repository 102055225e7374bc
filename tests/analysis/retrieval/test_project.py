import codecs
import os
import time

import pytest

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.roots import find_root
from copilot_server.analysis.retrieval.project import Project
from tests.analysis.retrieval.planted import ALLOWED, BAIT, HIDDEN, LINKED, MAIN, SECRET, plant, write

USER = "from tools import open_session\n\nsession = ▮\n"


def loaded(root, near="", **options):
    project = Project(root, **options)
    project.load(near)
    return project


def shown(project, marked=USER, path="main.py"):
    return "".join(snippet.text for snippet in project.context(path, *marked.split("▮")).snippets)


def test_no_planted_secret_is_read_from_disk_or_from_a_buffer(tmp_path):
    project = loaded(plant(tmp_path), policy=FilePolicy(["by_option.py"]))
    assert set(project.index.sources) == {"main.py", "tools.py"}
    for path in HIDDEN + LINKED:
        project.write(path, "")
        project.write(path, BAIT)
    text = shown(project, MAIN)
    assert ALLOWED in text
    assert SECRET not in text

    project.write("plain.py", BAIT)
    assert SECRET in shown(project, MAIN)


def test_the_projects_own_ignore_file_also_covers_links_to_what_it_names(tmp_path):
    root = plant(tmp_path)
    (root / "alias.py").symlink_to(root / "private/settings.py")
    names = ["private/kept.py", "alias.py", "settings.py", "tools.py"]
    assert [bool(FilePolicy().refusal(root / name)) for name in names] == [True, True, False, False]
    assert not loaded(root / "private").index.sources


@pytest.mark.parametrize("change", [".gitignore", ".copilotignore", "removal"])
def test_a_file_is_dropped_as_soon_as_it_is_ignored_or_gone(tmp_path, change):
    project = loaded(write(tmp_path, {"tools.py": ALLOWED + " ...\n"}))
    assert ALLOWED in shown(project)
    if change == "removal":
        (tmp_path / "tools.py").unlink()
    else:
        write(tmp_path, {change: "[\n!\ntools.py\n"})
    assert shown(project) == ""


def test_a_repositorys_rules_reach_a_folder_inside_it_unless_they_ignore_that_folder(tmp_path):
    files = dict.fromkeys(["app/a.py", "app/a.tmp.py", "out/b.py"], "x = 1\n")
    write(tmp_path, {".git/HEAD": "", ".gitignore": "*.tmp.py\nout/\n", **files})
    assert list(loaded(tmp_path / "app").index.sources) == ["a.py"]
    assert list(loaded(tmp_path / "out").index.sources) == ["b.py"]
    assert find_root(tmp_path / "app/a.py") == tmp_path


def test_a_home_folder_is_no_project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path, {".git/HEAD": "", "notes/a.py": "x = 1\n"})))
    assert not loaded(tmp_path).index.sources
    assert find_root(tmp_path / "notes/a.py") == tmp_path / "notes"


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(codecs.BOM_UTF8, "utf-8"), (b"", "utf-16"), (codecs.BOM_UTF16_BE, "utf-16-be"), (b"", "latin-1")],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings(tmp_path, mark, encoding, newline):
    text = f"def open_session(name='café',{newline}        size=2):{newline}    pass{newline}"
    project = loaded(write(tmp_path, {"tools.py": mark + text.encode(encoding)}))
    context = shown(project, USER.replace("\n", newline))
    assert context.startswith("def open_session(name='café', size=2):\n")
    assert "\r" not in context


def test_odd_files_do_not_stop_a_scan(tmp_path):
    write(tmp_path, {"tools.py": ALLOWED + " ...\n", "empty.py": "", "deep.js": "x = " + "{a:\n" * 3000})
    write(tmp_path, {os.fsdecode(b"caf\xe9.py"): "def open_session(): ...\n"})
    os.mkfifo(tmp_path / "pipe.py")
    os.mkfifo(tmp_path / ".gitignore")
    assert set(loaded(tmp_path).index.sources) == {"tools.py", "deep.js"}


def test_a_rescan_reads_only_what_changed(tmp_path):
    project = loaded(write(tmp_path, {"tools.py": "def open_session(old): ...\n", "same.py": "a = 1", "gone.py": "b"}))
    same = project.index.sources["same.py"]
    write(tmp_path, {"tools.py": "def open_session(newer): ...\n", "added.py": "c = 1"})
    (tmp_path / "gone.py").unlink()
    project.load()
    assert set(project.index.sources) == {"tools.py", "same.py", "added.py"}
    assert project.index.sources["same.py"] is same
    assert "(newer)" in shown(project)
    assert "(old)" not in shown(project)


def test_what_many_edits_leave_behind_is_dropped(tmp_path):
    project = loaded(write(tmp_path, {"tools.py": ALLOWED + " ...\n"}))
    for number in range(4):
        project.write("long.py", f"def version_{number}(): ...\n" + "\n" * 6000)
        shown(project)
    project.load()
    assert [project.index.popularity(f"version_{number}", "") for number in (0, 3)] == [0, 1]
    assert ALLOWED in shown(project)


def test_unsaved_text_counts_until_its_buffer_closes(tmp_path):
    project = loaded(write(tmp_path, {"tools.py": "def open_session(saved): ...\n"}))
    project.write("tools.py", "def open_session(unsaved): ...\n")
    project.load()
    assert "(unsaved)" in shown(project)
    project.close("tools.py")
    assert "(saved)" in shown(project)
    assert "(unsaved)" not in shown(project)


def test_a_recent_edit_is_shown_though_nothing_resembles_it(tmp_path):
    project, rows = loaded(tmp_path), [f"-- row {number}\n" for number in range(100)]
    project.write("schema.sql", "".join(rows))
    assert shown(project) == ""
    project.write("schema.sql", "".join([*rows[:50], "ALTER TABLE people;\n", *rows[50:]]))
    context = project.context("main.py", *USER.split("▮"))
    assert context.reasons == ("edited recently",)
    assert "-- row 49\nALTER TABLE people;\n-- row 50\n" in context.snippets[0].text


def test_past_the_limit_the_nearest_files_are_indexed(tmp_path):
    write(tmp_path, dict.fromkeys(["a/1.py", "top.py", "z/2.py", "z/y/3.py", "z/y/4.py", "z/y/x/5.py"], "x = 1\n"))
    project = loaded(tmp_path, near="z/y/3.py", max_files=4)
    assert set(project.index.sources) == {"z/y/3.py", "z/y/4.py", "z/y/x/5.py", "z/2.py"}
    assert "nearest 4 files" in project.notice
    assert loaded(tmp_path, near="z/y/3.py", max_files=6).notice is None


def test_a_file_that_is_edited_often_keeps_its_rank(tmp_path):
    cart = "package shop\n\ntype Cart struct{}\n\nfunc (c Cart) Total() int { return %d }\n"
    project = loaded(write(tmp_path, {"cart.go": cart % 0}))
    asked = "package shop\n\nfunc f(c Cart) {\n\tc.▮\n}\n", "main.go"
    for number in range(40):
        project.write("cart.go", cart % number)
        assert "Total()" in shown(project, *asked)
    assert (project.index.definer_count("Total"), project.index.popularity("Total", "")) == (1, 1)


@pytest.mark.parametrize(
    ("ending", "define", "earlier", "statement"),
    [
        ("py", "def {}(): ...", "from .m{n} import {names}", "from .units import ▮"),
        ("py", "def {}(): ...", "from .m{n} import {names}", "from geo.units import (\n    ▮\n)"),
        ("py", "def {}(): ...", "from .m{n} import {names}", "from .units imp▮"),
        ("py", "def {}(): ...", "from .m{n} import {names}", "from .units import \\\n    ▮"),
        ("py", "def {}(): ...", "from .m{n} import {names}", "from .units import parse_size\nfrom .units import ▮"),
        ("py", "def {}(): ...", "from .m{n} import {names}", "from .▮"),
        ("ts", "export function {}() {{}}", "export {{{names}}} from './m{n}';", "export * from './▮'"),
        ("ts", "export function {}() {{}}", "import {{{names}}} from './m{n}';", "import {▮} from './units';"),
        ("js", "export function {}() {{}}", "export {{{names}}} from './m{n}';", "export {\n  ▮\n} from './units.js';"),
        ("rs", "pub fn {}() {{}}", "use crate::m{n}::{{{names}}};", "pub use crate::units::▮"),
        ("ts", "export function {}() {{}}", "export {{{names}}} from './m{n}';", "export {p▮}"),
    ],
)
def test_at_an_import_the_module_being_named_or_just_written_comes_first(tmp_path, ending, define, earlier, statement):
    names = {n: [f"shape{n}_{part}" for part in ("area", "bounds", "rotate")] for n in range(8)}
    files = {f"geo/m{n}.{ending}": "\n".join(map(define.format, each)) for n, each in names.items()}
    write(tmp_path, files | {f"geo/units.{ending}": define.format("parse_size")})
    os.utime(tmp_path / f"geo/units.{ending}", (2**31, 2**31) if "units" not in statement else (1, 1))
    lines = [earlier.format(n=n, names=", ".join(each)) for n, each in names.items()]
    prefix, suffix = "\n".join([*lines, statement, ""]).split("▮")
    first = loaded(tmp_path).context(f"geo/index.{ending}", prefix, suffix).snippets[0]
    assert (first.path, "parse_size" in first.text) == (f"geo/units.{ending}", True)


def test_an_unrelated_file_is_shown_only_once_it_has_just_been_written(tmp_path):
    project = loaded(write(tmp_path, {"mail.py": "def send_letter(address): ...\n"}))
    assert shown(project, "x = ▮") == ""
    os.utime(tmp_path / "mail.py", (2**31, 2**31))
    project.load()
    assert "send_letter" in shown(project, "x = ▮")


@pytest.mark.parametrize(("age", "others_age", "is_shown"), [(60, 900, True), (60, 60, False), (9000, 90_000, False)])
def test_a_file_written_shortly_before_a_command_counts_unless_a_checkout_did_it(tmp_path, age, others_age, is_shown):
    now, files = time.time(), {f"old/m{n}.py": f"def step_{n}(): ...\n" for n in range(20)}
    write(tmp_path, files | {"post/mail.py": "def send_letter(address): ...\n"})
    for file in tmp_path.rglob("*.py"):
        os.utime(file, (now, now - (age if file.name == "mail.py" else others_age)))
    assert shown(loaded(tmp_path), "x = ▮") == "def send_letter(address):\n" * is_shown
