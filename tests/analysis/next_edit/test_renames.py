import gc
import re
from dataclasses import replace
from pathlib import Path

import pytest

from copilot_server.analysis.languages.table import LANGUAGES, row_for
from copilot_server.analysis.next_edit import Document, Sources, predictor
from copilot_server.analysis.next_edit.findings import Diagnostic, Findings, Reference
from copilot_server.analysis.symbols.syntax import Syntax
from tests.support.editing import Editor, cases, check

CASES = cases(Path(__file__).with_name("renames.txt"))
PROJECTS = re.split(r"(?m)^=== ", Path(__file__).with_name("projects.txt").read_text())[1:]


@pytest.mark.parametrize(("path", "marked"), CASES)
def test_a_rename_is_offered_at_its_uses_and_nowhere_else(path, marked):
    check({path: marked})
    check({path: marked.replace("\n", "\r\n")}, by_key=True)


@pytest.mark.parametrize(("path", "marked"), cases(Path(__file__).with_name("renames_meaning.txt")))
def test_a_rename_keeps_the_programs_meaning(path, marked, monkeypatch):
    monkeypatch.setattr(predictor, "RULES", [rule for rule in predictor.RULES if rule.kind != "import"])
    check({path: marked})


@pytest.mark.parametrize("case", PROJECTS, ids=lambda case: case.partition("\n")[0])
def test_a_rename_is_carried_through_a_project(case):
    check(dict(re.findall(r"^--- (\S+)\n(.*?)(?=^--- |\Z)", case, re.DOTALL | re.MULTILINE)))


def test_no_tree_is_left_for_the_garbage_collector():
    gc.collect()
    gc.disable()
    try:
        for case in CASES:
            check(dict([case.values]))
        assert not any(isinstance(each, Syntax) for each in gc.get_objects())
    finally:
        gc.enable()


def test_every_grammar_with_names_has_a_case():
    covered = {row_for(None, case.values[0]).name for case in CASES}
    assert {row.name for row in LANGUAGES if row.grammar} - covered == {"json"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "pkg/util.py": "def «load→fetch»(): ...\n",
            "pkg/a.py": "from .util import ‹load→fetch›\n‹load→fetch›()\ndef f(load): return load\n",
            "b.py": "from pkg import util\nimport json\nutil.‹load→fetch›(json.load)\n",
            "c.py": "from pkg.util import ‹load→fetch› as get\nload = get()\n",
            "d.py": "from other import load\nload()\nload()\n",
            "e.py": "def load(): ...\nload()\n",
        },
        {
            "shape.py": "class Shape:\n    def «area→size»(self): ...\n",
            "a.py": "from shape import Shape\ndef f(s: Shape, t: Town): return s.‹area→size›(), t.area()\n",
            "b.py": "def f(s): return s.area()\n",
        },
        {"util.py": "def f():\n    «load→fetch» = 1\n", "a.py": "from util import load\nload()\n"},
        {
            "src/util.ts": "export function «load→fetch»() {}\n",
            "src/a.tsx": "import { ‹load→fetch› } from './util';\n‹load→fetch›();\n",
            "src/b.js": "import * as u from './util.js';\nu.‹load→fetch›(load);\n",
            "src/deep/c.ts": "import { load } from './util';\nload();\n",
        },
        {
            "m/util/a.go": "package util\nfunc «Load→Fetch»() {}\n",
            "m/util/b.go": "package util\nfunc f() { ‹Load→Fetch›() }\n",
            "m/main.go": 'package main\nimport "x.org/m/util"\nfunc f() { util.‹Load→Fetch›(); Load() }\n',
            "m/go.mod": "module x.org/m\n",
        },
        {
            "src/util.rs": "pub fn «load→fetch»() {}\n",
            "src/a.rs": "use crate::util::‹load→fetch›;\nfn f() { ‹load→fetch›(); }\n",
            "src/main.rs": "mod util;\nfn f() { util::‹load→fetch›(); }\n",
        },
        {"util.h": "int «load→fetch»(void);\n", "util.c": '#include "util.h"\nint ‹load→fetch›(void) { return 1; }\n'},
        {
            "p/Old.java": "package p;\nclass «Old→New» {}\n",
            "p/A.java": "package p;\nclass A { ‹Old→New› a; }\n",
            "q/B.java": "package q;\nimport p.‹Old→New›;\nclass B { ‹Old→New› a; }\n",
        },
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_rename_reaches_the_files_that_import_it(files):
    check(files)


@pytest.mark.parametrize(
    "files",
    [
        {"app/compat/json.py": "def «loads→parse»(s): ...\n", "app/a.py": "import json\njson.loads('')\n"},
        {
            "internal/errors/e.go": "package errors\nfunc «New→Make»() {}\n",
            "main.go": 'package main\nimport "errors"\nfunc f() { errors.New("") }\n',
            "go.mod": "module x.org/m\n",
        },
        {"src/utils/path.ts": "export function «join→concat»() {}\n", "src/a.ts": "import { join } from 'path';\n"},
        {
            "a/utils.py": "def «helper→aid»(): ...\n",
            "b/utils.py": "def helper(): ...\n",
            "b/main.py": "from utils import helper\nhelper()\n",
        },
        {"src/a/util.rs": "pub fn «load→fetch»() {}\n", "src/main.rs": "use other::util::load;\nuse util::load;\n"},
        {"x/util/List.java": "class «List→Row» {}\n", "y/A.java": "import java.util.List;\nclass A { List a; }\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_rename_does_not_reach_a_namesake_of_its_module(files):
    check(files)


def test_a_rename_that_joins_two_names_does_not_reach_other_files():
    check({"m.py": "def «load→fetch»(): ...\ndef fetch(): ...\n", "a.py": "from m import load\nload()\n"})


def test_the_old_name_of_a_refused_rename_is_not_imported_from_elsewhere():
    check({"p/a.py": "def «what→kind»(): ...\ndef kind(): ...\nwhat()\n", "p/b.py": "def what(): ...\n"})


def test_a_switch_to_a_name_of_another_file_is_no_rename():
    check({"b.go": "package p\nvar limit = 1\n", "a.go": "package p\nfunc f(n int) { g(n); h(«n→limit») }\n"})


@pytest.mark.parametrize(
    ("rest", "unfinished"),
    [("", ""), ("g(B, 'size')", "The rename may be unfinished: `size` is left on line 3.")],
)
def test_the_last_offer_says_what_may_be_left(rest, unfinished):
    editor = Editor({"a.py": f"def size(): ...\nsize()\n{rest}\n"})
    editor.change("size", "length")
    assert (editor.offer().why, editor.offer().unfinished) == ("You renamed `size` to `length`.", unfinished)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "class A:\n    def size(self): ...\ndef f(x): return x.size()\n"),
        ("a.ts", "class A {}\nnamespace A { export const size = 1; }\nA.size;\n"),
    ],
)
def test_a_rename_with_no_offer_says_what_may_be_left(path, text):
    editor = Editor({path: text})
    editor.change("size", "length")
    assert editor.offer() is None
    assert editor.session.refusal == "The rename may be unfinished: `size` is left on line 3."


def test_a_rename_is_still_carried_after_hundreds_of_accepted_edits():
    user = "from util import ‹load→fetch›\n" + "".join(f"x{n} = ‹load→fetch›({n})\n" for n in range(30))
    check({"util.py": "def «load→fetch»(n): ...\n"} | {f"user{n}.py": user for n in range(6)})


@pytest.mark.parametrize("path", ["a.py", "b.py"])
def test_a_member_of_an_unknown_type_is_renamed_only_where_the_editor_points(path):
    uses = "def f(a, b, c, d):\n    return a.close(), b.close(), c.close(), d.close()\n"
    editor = Editor({"a.py": "class Door:\n    def close(self): ...\n" + uses, "b.py": uses})
    editor.change("close", "shut")
    editor.open(path)
    b, c, d = (editor.text.index(f"{name}.close") + 2 for name in "bcd")
    errors = Diagnostic(path, b, b + 5, "no such member"), Diagnostic(path, c, c + 5, "an old one", is_new=False)
    sources = Sources.of(Document(*each) for each in editor.files.items())

    def offered(findings):
        return {edit.start for edit in editor.session.offers(editor.document, 0, sources, findings)}

    assert offered(Findings()) == set()
    assert offered(Findings(errors, (Reference(path, d, "a.py"),))) == {b, d}


def test_the_uses_below_a_second_assignment_come_first():
    editor = Editor({"a.py": "def f(text):\n    text = text.strip()\n    return text\n"})
    editor.replace(17, 21, "clean")
    editor.accept()
    assert editor.text == "def f(text):\n    clean = text.strip()\n    return clean\n"


def test_a_name_that_is_changed_again_is_offered_as_it_is_now():
    editor = Editor({"a.py": "def f(a):\n    g(a)\n    h(a)\n"})
    editor.change("f(a", "f(b")
    editor.accept()
    editor.change("f(b", "f(c")
    editor.accept_all()
    assert editor.text == "def f(c):\n    g(c)\n    h(c)\n"


def test_a_rename_outlasts_the_history():
    check({"a.py": "def f(«a→b»):\n" + "    ‹a→b› = g(‹a→b›)\n" * 70 + "def g(a): return a\n"})


@pytest.mark.parametrize("typed", ["", "in", "1"])
def test_nothing_is_offered_while_the_name_is_no_name(typed):
    editor = Editor({"a.js": "let total = 1;\nuse(total);\n"})
    editor.type_over(4, 9, typed)
    assert editor.offer() is None


@pytest.mark.parametrize(
    ("typed", "waits"),
    [*((each, True) for each in ("gr", "gran", "grand_", "rand", "newSum")), ("grand", False), ("newGrand", False)],
)
def test_a_typed_name_needs_a_pause_unless_it_ends_in_a_word_of_the_file(typed, waits):
    editor = Editor({"a.js": "// A grand sum.\nlet total = 1;\nuse(total);\n"})
    editor.type_over(20, 25, typed)
    assert (editor.offer().text, editor.offer().needs_pause) == (typed, waits)


def test_a_name_that_is_deleted_from_its_start_needs_a_pause():
    editor = Editor({"a.js": "let prevItem = 1;\nuse(prevItem);\n"})
    editor.replace(4, 5, "")
    assert (editor.offer().text, editor.offer().needs_pause) == ("revItem", True)


def test_a_parameter_that_is_being_typed_before_another_is_no_rename():
    editor = Editor({"a.rs": "fn edit(f: u8) { g(f); }\n"})
    editor.type_over(8, 8, "at: ")
    editor.history.close()
    assert not any(edit.kind == "rename" for edit in editor.session.offers(editor.document, editor.cursor))


@pytest.mark.parametrize(
    ("new", "is_certain"), [("filename: str", False), ("url: Link", True), ("link_url: str", True)]
)
def test_a_rename_is_only_a_guess_if_the_type_is_another_too(new, is_certain):
    editor = Editor({"a.py": "def stem(link: Link):\n    return link.splitext()\n"})
    editor.change("link: Link", new)
    assert (editor.offer().text, editor.offer().is_certain) == (new.partition(":")[0], is_certain)


@pytest.mark.parametrize(("typed", "is_offered"), [("mu", False), ("mut", False), ("new_", True)])
def test_a_word_that_is_being_typed_in_front_of_a_name_is_no_rename(typed, is_offered):
    editor = Editor({"a.rs": "fn f() { let total = 1; g(total); }\n"})
    editor.type_over(13, 13, typed)
    assert (editor.offer() is not None) == is_offered


@pytest.mark.parametrize(("folder", "is_followed"), [("shop", True), ("other", False)])
def test_a_go_project_with_no_module_file_is_known_by_its_folder(tmp_path, folder, is_followed):
    user = 'package doc\n\nimport "example.com/ada/shop"\n\nfunc f() { shop.Total() }\n'
    editor = Editor({"a.go": "package shop\n\nfunc Total() {}\n", "doc/b.go": user})
    editor.change("Total", "Sum")
    sources = replace(editor.sources, root=tmp_path / folder)
    assert bool(editor.session.elsewhere(editor.document, sources)) == is_followed


def test_a_repeat_waits_for_the_end_of_a_new_name_that_is_being_typed():
    editor = Editor({"a.js": "".join(f"send({name}, 0);\n" for name in "abc")})
    editor.type_over(8, 9, "limit")
    editor.type_over(24, 25, "limit")
    assert (editor.offer().text, editor.offer().needs_pause) == ("send(c, limit)", True)
