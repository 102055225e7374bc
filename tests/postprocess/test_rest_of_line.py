"""A suggestion in front of code never doubles that code. In these tables ▮ is the cursor."""

import random
import sysconfig
from collections import Counter
from itertools import chain, islice
from pathlib import Path

import pytest

from benchmarks.holes import pieces
from benchmarks.mid_line import lines
from tests.postprocess.cases import hole_at, written

METHOD = '    def m{0}(self):\n        """Doc.\n\n        More.\n        """\n        return {0}\n\n'


def accepted(document, language, raw, **options):
    prefix, suffix = document.split("▮")
    hole = hole_at(document, language, **options)
    fit = hole.fit(written(hole, raw), "stop")
    return prefix + fit.text + suffix[fit.replaces :]


@pytest.mark.parametrize("can_replace", [False, True])
@pytest.mark.parametrize("comment", ["", "  # note"])
@pytest.mark.parametrize("methods", [0, 99, 102, 126])
def test_a_closer_is_not_doubled_whatever_stands_above_or_after_it(methods, comment, can_replace):
    above = "class A:\n" + "".join(map(METHOD.format, range(methods))) + "    def f(self):\n        return "
    raw = "ession)\n\n    def other(self):\n"
    document = accepted(f"{above}g(a, s▮){comment}\n", "python", raw, can_replace=can_replace)
    assert document == f"{above}g(a, session){comment}\n"


@pytest.mark.parametrize(
    ("language", "document", "raw", "replaced", "inserted"),
    [
        ("python", 'f(x={"▮"})  # note', 'uri": uri})\n', 'f(x={"uri": uri})  # note', 'f(x={""})  # note'),
        ("python", "f(▮)  # note", "a).g()  # other\n", "f(a).g()  # note", "f(a).g()  # note"),
        ("javascript", 'log("▮"); // note', '%s", a);\n', 'log("%s", a); // note', 'log(""); // note'),
        ("c", "f(g(▮)); /* note */", "a), b);\n", "f(g(a), b); /* note */", "f(g()); /* note */"),
        ("python", "x = ▮  # note", "1  # other\n", "x = 1  # note", "x = 1  # note"),
        ("python", "x = ▮ + 1", "a  # other\n", "x = a + 1", "x = a + 1"),
    ],
)
def test_the_files_comment_stays_and_the_models_goes(language, document, raw, replaced, inserted):
    assert accepted(document, language, raw, can_replace=True) == replaced
    assert accepted(document, language, raw) == inserted


@pytest.mark.parametrize(
    ("language", "document", "missing", "more"),
    [
        ("python", "for ▮ in rows:\n    pass\n", "row", " in table:\n"),
        ("python", "item = x = 0\nx▮ += item.price\n", "s", " += item.price\n"),
        ("python", "item = 0\n▮ += item.price\n", "self.total", " += item.cost * 2\n"),
        ("python", "send(▮, retries=3)  # note\n", "a.b", ", retries=5, wait=1)\n"),
        ("javascript", "console.▮('saved');\n", "log", '("Saved!");\n'),
        ("sql", "select ▮ from orders;\n", "id, total", " FROM invoices WHERE a = 1;\n"),
        ("python", "names = [▮ for user in users]\n", "user.name", " for u in self.users if u.active]\n"),
        ("python", "data = {▮: 1, 'b': 2}\n", "'a'", ": 0, 'b': 1}\n"),
        ("python", "if ▮ not in seen:\n    pass\n", "key", " in self.cache:\n"),
        ("python", "if ▮ in allowed:\n    pass\n", "name", " == 'root':\n"),
        ("typescript", "const total: ▮ = sum(rows);\n", "number", " = 0;\n"),
        ("typescript", "const name = ▮ ?? 'anon';\n", "user?.name", ' || "unknown";\n'),
        ("java", "class A {\n  void f() {\n    check(▮, result);\n  }\n}\n", "42", ", calc.add(40, 2));\n"),
        # Nothing in these reads like the rest, and only the parser tells that they clash with it.
        ("typescript", "const ▮: number = sum(rows);\n", "total", " = rows.length;\n"),
        ("typescript", "for (const ▮ of entries) {\n}\n", "key", " in map) {\n"),
        ("typescript", "function ▮<T>(xs: T[]): T {\n}\n", "first", "(items: string[]) {\n"),
        ("go", "package a\n\ntype ▮ struct {\n}\n", "Reader", " interface {\n"),
        ("rust", "fn f() {\n    match x {\n        ▮ if n > 0 => 1,\n    }\n}\n", "Some(n)", " => n,\n"),
        ("java", "class A {\n  private ▮ name;\n}\n", "final String", " title;\n"),
        ("java", "class A {\n  { switch (k) {\n    case ▮ -> run();\n  } }\n}\n", "START", ":\n      start();\n"),
    ],
)
def test_no_cut_keeps_any_of_the_models_version_of_the_rest(language, document, missing, more):
    raw, hole, texts = missing + more, hole_at(document, language), set()
    for start in pieces(raw):
        texts |= {hole.fit(start, finish).text for finish in ("length", "deadline", "unsure")}
        texts.add(hole.fit(raw, "stop", lambda offset, sure=start: offset * (offset <= len(sure))).text)
        assert not hole.settled(start)
    assert missing in texts
    assert all(map(missing.startswith, texts))


@pytest.mark.parametrize(
    ("language", "document", "missing"),
    [
        ("python", 'f("custom ▮"-V", "--version")\n', '9.9", '),
        ("python", 'patch("st▮"\\n7"))\n', 'din", Text('),
        ("go", 'package a\n\nfunc f() {\n\t▮string{"a"}\n}\n', "parts := []"),
        ("go", "package a\n\nconst (\n" + "\tsize int = 1\n" * 60 + "\t▮= 2\n)\n", "limit int "),
        ("markdown", "The list▮ in the file.\n", " that is the first"),
    ],
    ids=["quote", "escape", "slice", "far from its header", "prose"],
)
def test_text_that_is_just_what_is_missing_stays_whole(language, document, missing):
    assert accepted(document, language, missing) == document.replace("▮", missing)


def test_a_line_is_not_put_above_code_that_needs_it_as_its_start():
    document = "rows = []\n▮.append(row)\n"
    assert accepted(document, "python", "self.rows.extend(more)\n") == document.replace("▮", "self.rows")


def test_nothing_is_offered_where_the_text_may_be_a_repeat_or_not():
    assert hole_at("f(▮, 0, 1)\n", "python").fit("0, 0", "stop").text == ""


@pytest.mark.parametrize("item", ['const A: &str = "some text";\n', 'fn a() {\n    r"\nsome long\ntext\n"\n}\n'])
def test_a_window_that_starts_inside_a_string_does_not_turn_the_file_inside_out(item):
    for padding in range(30):
        above = item * 2000 + " " * padding + "\n"
        assert not hole_at(above + "g(▮)\n", "rust").hole.typed.inside


def test_a_first_long_string_that_stands_alone_is_not_taken_for_the_end_of_one():
    above = 'x = (1)\n"""\nAbout x.\n"""\n\n\ndef f():\n    """\n    About f.\n    """\n'
    assert not hole_at(above + "    g(▮)\n", "python").hole.typed.inside


def test_a_first_template_after_a_key_is_not_taken_for_the_end_of_one():
    assert not hole_at("const a = {\n\tcontent: `\n\t\ttext\n\t`,\n};\ng(▮)\n", "typescript").hole.typed.inside


@pytest.mark.parametrize(
    ("language", "document", "raw", "expected"),
    [
        ("rust", "fn f<P: AsRef<▮>(p: P) {}\n", "Path>>(p: P) {}\n", "fn f<P: AsRef<Path>>(p: P) {}\n"),
        ("rust", "fn f<P: AsRef<▮>(p: P) {}\n", "Path>", "fn f<P: AsRef<Path>>(p: P) {}\n"),
        ("go", 'f("%s▮), err)\n', '", g(a), err)\n', 'f("%s", g(a), err)\n'),
        ("go", '\t\ta: 1,\n\t\tb: "▮",\n\t}, {\n', 'x",\n', '\t\ta: 1,\n\t\tb: "x",\n\t}, {\n'),
        ("go", 'f("z▮ "--", a)\n', 'sh", "--", a)\n', 'f("zsh", "--", a)\n'),
        ("go", "err := f()\nreturn ▮r\n", "er", "err := f()\nreturn err\n"),
        ("go", "f(func▮) { // a\n})\n", "(b int) { // c\n", "f(func(b int) { // a\n})\n"),
        ("typescript", "x = ▮|\n  b;\n", "a |", "x = |\n  b;\n"),
    ],
)
def test_a_line_that_is_cut_inside_a_pair_or_an_operator_is_not_damaged(language, document, raw, expected):
    assert accepted(document, language, raw, can_replace=True) == expected


def test_real_lines_come_out_whole_and_never_wrong():
    paths = sorted(Path(sysconfig.get_path("stdlib"), "json").glob("*.py"))
    trials = list(chain.from_iterable(islice(lines(paths, "python", random.Random(1)), 60)))
    assert [trial for trial in trials if trial.outcome()[0] == "wrong"] == []
    outcomes = Counter(trial.outcome()[0] for trial in trials if not trial.kind.startswith("cut short"))
    assert outcomes["whole"] >= 0.95 * outcomes.total() > 200


def test_a_comment_is_not_doubled_where_an_open_string_would_hide_a_stray_closer():
    document = '  Page::new()\n    .add(\n      "▮"  // note\n      "\n      ",\n    )\n    .show();\n}\n'
    assert accepted(document, "rust", 'title",  // note', can_replace=True) == document.replace('▮"', 'title",')
