"""Where a suggestion ends short of the model's text."""

import pytest

from copilot_server.analysis.languages.table import LANGUAGES
from copilot_server.prompt.layout import as_comments
from tests.postprocess.cases import hole_at


@pytest.mark.parametrize(
    ("language", "document", "kept", "more"),
    [
        ("markdown", "# Ledger\n\n▮\n", "A small ledger.\nIt adds up.", "\n\nIt also subtracts.\n"),
        ("markdown", "# Ledger\n\n▮\n", "- adds\n- subtracts", "\n## Install\n"),
        ("markdown", "# Ledger\n\n▮\n", "## Install\n\nRun:\n\n```sh\nmake\n\n# then\nledger\n```", "\n\n## Use\n"),
        ("markdown", "# Ledger\n\n```sh\n▮\n", "make\n```", "\nThen run it.\n"),
        ("rst", "Ledger\n======\n\n▮\n", "Use\n---\n\nRun it.", "\n\nLicence\n-------\n"),
        ("latex", "Text.\n\n▮\n", "\\begin{itemize}\n\\item a\n\n\\item b\n\\end{itemize}", "\n\nMore text.\n"),
    ],
)
def test_typing_prose_gets_one_paragraph_and_asking_gets_them_all(language, document, kept, more):
    assert hole_at(document, language).fit(kept + more, "stop").text == kept
    assert hole_at(document, language, explicit=True).fit(kept + more, "stop").text == (kept + more).rstrip()


@pytest.mark.parametrize(
    ("language", "document", "kept", "more"),
    [
        ("typescript", "class A {\n  a() {\n    ▮\n}\n", "return 1;\n  }", "\n\n  b() {\n    return 2;\n  }"),
        ("typescript", "class A {\n  a() {\n    ▮\n", "return 1;\n  }", "\n\n  b() {\n    return 2;\n  }\n}"),
        ("java", "class A {\n  int n;\n\n  ▮\n}\n", "int a() {\n    return n;\n  }", "\n\n  int b() {\n  }"),
        ("python", "class A:\n    n = 1\n\n    ▮\n", "def a(self):\n        pass", "\n\n    def b(self): ..."),
    ],
)
def test_one_method_does_not_run_on_into_the_next(language, document, kept, more):
    assert hole_at(document, language).fit(kept + more, "stop").text == kept


@pytest.mark.parametrize(
    ("language", "document", "item"), [("sql", "CREATE TABLE t (▮)\n", "id INT"), ("json", "[\n  {▮}\n]\n", '"id": 1')]
)
def test_a_list_that_doubt_ends_keeps_no_comma_before_its_closer(language, document, item):
    fit = hole_at(document, language, can_replace=True).fit(f"\n    {item},\n    na", "unsure")
    assert fit.text.strip() == item


def test_a_short_cut_opens_no_string_even_where_that_would_hide_a_spare_closer():
    document = 'var cases = []Case{\n\t{\n\t\tname: "a",\n\t},\n\t{▮}\n\t\trow: 4,\n\t},\n}\n'
    assert '"' not in hole_at(document, "go").fit('\n\t\tname: "mode', "unsure", float).text


@pytest.mark.parametrize("language", [row.name for row in LANGUAGES])
@pytest.mark.parametrize("kept", ["", "two"])
def test_the_prompts_path_comment_is_not_written_into_the_file(language, kept):
    label = as_comments((), "notes/a.x", language)
    assert hole_at("one\n\n▮", language).fit(f"{kept}\n{label}one".lstrip(), "stop").text.strip() == kept


@pytest.mark.parametrize(
    ("language", "document", "raw"),
    [
        ("markdown", "# Routes\n\n▮", "- Path: /users"),
        ("yaml", "routes:\n▮", "- Path: /users"),
        ("python", "# Path: /users\nusers = 1\n\n▮", "# Path: /orders"),
        ("python", "# Pa▮", "th: /orders"),
        ("markdown", "# API\n\n▮", "## Path: /users"),
        ("rust", "/// Method: GET\n▮\nfn f() {}\n", "/// Path: /users"),
        ("bash", "cat <<EOF\n▮\nEOF\n", "# Path: $dir"),
    ],
)
def test_a_path_of_the_files_own_stays(language, document, raw):
    assert hole_at(document, language).fit(raw, "stop").text == raw


@pytest.mark.parametrize(
    ("language", "document", "raw"),
    [
        ("typescript", "const o = { filePath: 'a' };\n▮", "// Path: src/a.ts\ng();"),
        ("yaml", "mountPath: /a\n▮", "# Path: my folder/a.yaml\nc: 2"),
        ("python", "# ▮", "Path: a.py\nimport os"),
    ],
)
def test_neither_a_similar_name_nor_a_typed_marker_lets_the_path_comment_in(language, document, raw):
    assert hole_at(document, language).fit(raw, "stop").text == ""


def test_cutting_a_loop_keeps_the_lines_that_were_streamed_before_it():
    hole, lines = hole_at("<div>\n  ▮\n</div>\n", "html"), "<br>\n  " * 6 + "<hr>\n  "
    sent = hole.settled(lines)
    assert sent.endswith("<hr>")
    assert hole.fit(lines * 5, "stop").text == sent


_GO = "package a\n\nfunc f() error {\n\terr := g()\n\t%s\n\treturn nil\n}\n\nfunc h() {\n}\n"
_SCRIPT = "function f(a) {\n  const b = 1;\n  %s\n  return b;\n}\n\nf(1);\n"


@pytest.mark.parametrize(
    ("language", "document", "raw", "typed"),
    [
        ("go", _GO % "if err ▮", "!= nil {", "!= nil {\n\t}"),
        ("javascript", _SCRIPT % "sw▮", "itch (a) {", "itch (a) {\n  }"),
        ("ruby", "cl▮\n\nputs 1\n", "ass A < B", "ass A < B\nend"),
        ("swift", "func f() {\n    if x▮\n}\n", " > 0 {", " > 0 {\n    }"),
        ("python", "class A:\n    def f(self):\n        pass\n\n    ▮\n", "@property", ""),
        ("markdown", "# A\n\n▮\n\nMore\n", "Run it:\n\n```sh\nmake", "Run it:"),
    ],
)
def test_typing_leaves_nothing_open_that_would_break_the_file_and_asking_does(language, document, raw, typed):
    assert hole_at(document, language).fit(raw, "stop").text == typed
    assert hole_at(document, language, explicit=True).fit(raw, "stop").text == raw


@pytest.mark.parametrize(
    ("language", "document", "header", "closer"),
    [("go", _GO % "if err ▮", "!= nil {", "\n\t}"), ("javascript", _SCRIPT % "t▮", "ry {", "\n  }")],
)
def test_doubt_about_its_body_closes_a_header_and_a_deadline_leaves_it_open(language, document, header, closer):
    hole, raw = hole_at(document, language), header + "\n\t\tlog.Pr"
    assert hole.fit(raw, "unsure", lambda offset: offset * (offset <= len(header))).text == header + closer
    assert hole.fit(raw, "deadline").text == header


@pytest.mark.parametrize(("body", "finish"), [("", "stop"), ("\n    h();\n  }", "stop"), ("\n    lo", "unsure")])
def test_a_header_gets_no_closer_between_itself_and_a_body_that_is_there(body, finish):
    hole = hole_at(_SCRIPT % "if (a) {\n    g();\n  } el▮\n    h();", "javascript")
    assert hole.fit("se {" + body, finish).text == "se {"


def test_a_loops_header_is_filled_in_although_the_parser_misses_its_body():
    document, text = "function f() {\n  if (a) {\n    for (▮)\n  }\n}\n", "let i = 0; i < 3; i++"
    assert hole_at(document, "typescript").fit(text + ") {", "stop").text == text


@pytest.mark.parametrize("opening", ["namespace a {", 'extern "C" {'])
def test_an_open_block_does_not_take_the_closer_of_a_namespace_that_began_far_above(opening):
    above = "".join(f"int f{n}() {{\n  return {n};\n}}\n\n" for n in range(400))
    hole = hole_at(f"{opening}\n\n{above}bool g() {{\n  if (a) {{\n    ▮\n  }}\n  return false;\n}}\n\n}}\n", "cpp")
    assert hole.fit("h();\n    if (b) {\n      return true;", "stop").text == "h();"
    assert hole.fit("if (b) {\n      return true;\n    }", "stop").text == "if (b) {\n      return true;\n    }"
