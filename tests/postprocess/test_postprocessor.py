"""In these tables ▮ is the cursor, and ‖ is the point in the output by which the engine must have been stopped."""

import pytest

from copilot_server.postprocess import count_errors
from tests.postprocess.cases import hole_at, written


@pytest.mark.parametrize(
    ("language", "document", "extent"),
    [
        ("python", "x = ▮\n", "line"),
        ("python", "def f():▮\n", "block"),
        ("python", "def f():▮\n    pass\n", "line"),
        ("python", "def f():\n    ▮\n", "block"),
        ("python", "print(len(x)▮)\n", "line"),
        ("python", "# note:▮\n", "line"),
        ("go", "func F() {▮}\n", "block"),
        ("lua", "local function f(a)▮\nend\n", "block"),
        ("python", "total = 1\nprint(to▮tal)\n", "nothing"),
        ("python", "total = 1\nprint(a▮total)\n", "line"),
        ("python", "▮\n", "nothing"),
        pytest.param("javascript", "a();" * 300 + "▮", "nothing", id="minified"),
    ],
)
def test_extent(language, document, extent):
    assert hole_at(document, language).hole.extent == extent
    assert hole_at(document, language, explicit=True).hole.extent != "nothing"


@pytest.mark.parametrize(
    ("document", "hidden"),
    [
        ("f(▮)\n", ")"),
        ('f(["▮"]);  \r\ng()', '"]);'),
        ("if f(▮):", "):"),
        ("x = { ▮ }\n", " }"),
        ("f(▮) + 1\n", ""),
        ("f(▮a)\n", ""),
        ("f(\n  ▮)\n", ""),
        ("x = ▮\n)", ""),
    ],
)
def test_hidden(document, hidden):
    assert hole_at(document, "python").hole.closers == hidden


@pytest.mark.parametrize(
    ("language", "document", "output", "text"),
    [
        ("python", "x = ▮\n", "f(1)\n‖y = 2\n", "f(1)"),
        ("python", "x = ▮\n", "f(\n    1,\n)\ny =‖ 2\n", "f(\n    1,\n)"),
        ("python", "f(▮)\n", "1)\n‖g()\n", "1"),
        ("python", "f(▮)\n", "a).bar(b)\n‖g()", "a).bar(b"),
        ("python", "if f(▮)\n", "a):\n‖    g()", "a"),
        ("python", "if ▮\n", "a:\n    b()\nelse:\n    c()\nd(‖)", "a:\n    b()\nelse:\n    c()"),
        ("python", "if ▮\n    b()\n", "a:\n‖    b()\n", "a:"),
        ("python", "class A:\n    def a(s):▮\n", "\n        x\n\n    def b‖(s):", "\n        x"),
        ("python", "def f():\n    ▮\n", "return 1\n\n\ndef g‖():\n", "return 1"),
        ("python", "def f():\n    ▮\n    b()\n    c()\n", "a()\n    b()\n‖    c()\n", "a()"),
        ("python", "# ▮\nx = 1\n", "One.\n‖# Two.\n", "One."),
        ("python", "x = 1\n▮\n", "def f():\n    pass\n\n\ndef g‖():\n", "def f():\n    pass"),
        ("python", "x = ▮\n", "1<|endoftext|>‖import os", "1"),
        ("yaml", "a:▮\n", "\n- 1\n- 2\nb:‖ 3", "\n- 1\n- 2"),
        ("c", "int f() {\n  ▮\n}\n", "return 1;\n}\n\n‖int g() {", "return 1;"),
        ("c", "int f() {\n  int a = ▮\n}\n", "1;\n‖  return a;", "1;"),
        ("c", "int f() {\n  ▮\n}\n", "g();\n" + "  g();\n" * 6 + "‖  g();\n", "g();"),
        ("c", "// ▮\n", "it is " * 24 + "‖it is it is", ""),
        ("javascript", "f(▮)\n", "() => {\n  g();\n})\n‖h()", "() => {\n  g();\n}"),
        ("markdown", "It ▮\n", "works.\n‖More", "works."),
    ],
)
def test_the_engine_is_stopped_in_time(language, document, output, text):
    hole = hole_at(document, language)
    raw = written(hole, output.replace("‖", ""))
    assert hole.is_whole(raw)
    assert len(raw.rstrip(" ")) <= output.index("‖") + 4 * (output[output.index("‖") - 1] != "\n")
    assert hole.fit(raw, "stop").text == text


@pytest.mark.parametrize(
    ("language", "document", "raw", "text"),
    [
        ("python", "total = ▮\n", "price * count + ", "price * count"),
        ("python", "total = ▮\n", "price + cou", "price"),
        ("python", "count = 1\ntotal = ▮\n", "price + count", "price + count"),
        ("python", "total = ▮\n", "base + f(a, ", "base + f"),
        ("python", "total = ▮\n", '"some te', ""),
        ("python", "total = ▮\n", "a if ", "a"),
        ("python", "total = ▮\n", "f(a).", "f(a)"),
        ("python", "f(▮)\n", "a, b, ", "a, b"),
        ("python", "f(▮)\n", "a, b)", "a, b"),
        ("python", "f(▮)\n", "a).g(", "a"),
        ("python", 'f("▮")\n', "no such ", "no such"),
        ("python", "def f():\n    ▮\n", "a = 1\n    b = g(", "a = 1"),
        ("python", "def f():\n    ▮\n", "a = 1\n    if a:\n        ", "a = 1\n    if a:"),
        ("python", "def f():\n    ▮\n", "a = 1\n    b = ", "a = 1"),
        ("python", "# Adds ▮\n", "two numbers and the ", "two numbers"),
        ("c", "void f() {\n  ▮\n}\n", "g();\n  if (a) {\n    h();\n", "g();\n  if (a) {\n    h();\n  }"),
        ("lua", "g()\n▮\n", "f(function()\n  if a then\n    h()\n", "f(function()\n  if a then\n    h()\n  end\nend)"),
        ("c", "void f() {\n  ▮\n}\n", "g();\n  h(a,\n    b,\n", "g();"),
        ("c", "void f() {\n  ▮\n}\n", "g();\n  int a = 1 ", "g();"),
    ],
)
def test_unsure_output_ends_at_a_natural_boundary(language, document, raw, text):
    assert hole_at(document, language).fit(raw, "unsure").text == text


@pytest.mark.parametrize(
    ("document", "raw", "finish", "text"),
    [
        ("print(add(▮\nx = 1", "a, b))\nx = 1", "stop", "a, b))"),
        ("print(add(▮\nx = 1", "f(a), b", "stop", "f(a), b))"),
        ("print(add(▮\nx = 1", "a, b", "stop", "a, b"),
        ("print(add(▮\nx = 1", "a, b)))", "stop", "a, b))"),
        ("print(add(▮\nx = 1", "f(a), ", "unsure", ""),
        ("print(add(▮\nx = 1", "a, b)) + ", "unsure", "a, b))"),
        ('print("▮\nx = 1', 'hi")', "stop", 'hi")'),
        ("if a:\n▮\nx = 1", "    b()\n    c()\nx = 1\n", "stop", "    b()\n    c()"),
        ("if a:\n    b()▮\nx = 1", "\n    c()\n    d()\n", "stop", "\n    c()"),
        ("x = 1\n▮\ny = 2", "if x:", "stop", "if x:"),
    ],
)
def test_a_client_that_types_over_closers_gets_balanced_lines(document, raw, finish, text):
    assert hole_at(document, "python", overwrites_closers=True).fit(raw, finish).text == text


def test_lines_settle_as_they_become_safe():
    hole = hole_at("void f() {\r\n  ▮\r\n}\r\n", "c")
    assert hole.settled("a();") == ""
    assert hole.settled("a();\n  if (b) {\n    c();\n") == "a();"
    assert hole.settled("a();\n  if (b) {\n    c();\n  }\n  d") == "a();\r\n  if (b) {\r\n    c();\r\n  }"


@pytest.mark.parametrize(
    ("document", "sentinels", "raw", "text"),
    [
        ("x = ▮\n", ["[SUFFIX]"], "1[SUFFIX]y", "1"),
        ("x = ▮\n", [], "a[SUFFIX]", "a[SUFFIX]"),
        ("x = ▮\n", ["▁<PRE>"], "1 <PRE> y", "1"),
        ("y = a[SUFFIX]\nx = ▮\n", ["[SUFFIX]"], "b[SUFFIX]", "b[SUFFIX]"),
        ("# <|fim_middle|> is next\n# ▮\n", ["<|fim_middle|>"], "after <|fim_middle|>", "after <|fim_middle|>"),
    ],
)
def test_sentinels_of_the_loaded_family(document, sentinels, raw, text):
    assert hole_at(document, "python", sentinels=sentinels).fit(raw, "stop").text == text


@pytest.mark.parametrize(
    ("language", "document", "raw", "text"),
    [
        ("python", 'of a docstring (\n    """\n    return f(▮)\n', "g(1))", "g(1)"),
        ("c", "of a comment ( */\n  if (a) {\n    ▮\n  }\n  g(", "h();\n  }", "h();"),
        ("c", "    a,\n    b,\n    ▮", "c);", "c);"),
        (
            "javascript",
            "  broken(;\n  if (a) {\n    ▮\n  }\n",
            "if (b) {\n      c();\n    }\n  }",
            "if (b) {\n      c();\n    }",
        ),
        ("python", "def f():\n    ▮return a\n", "a = 1\n    return a", "a = 1\n    "),
        ("python", "def f():\n▮    return a\n", "    a = 1\n", "    a = 1\n"),
        ("python", "def f():\n    ▮g()\n", "a = g()\n", "a = "),
    ],
)
def test_windows_broken_files_and_a_cursor_before_code(language, document, raw, text):
    assert hole_at(document, language).fit(raw, "stop").text == text


@pytest.mark.parametrize("filler", ["a(b);" * 200_000, "(" * 20_000, "{\n" * 20_000], ids=["line", "open", "nested"])
def test_the_parser_never_sees_much_of_a_hostile_file(filler, monkeypatch):
    from copilot_server.analysis.languages import parser
    from copilot_server.postprocess import cursor_context

    sizes = []
    monkeypatch.setattr(cursor_context, "parse_errors", lambda t, g: sizes.append(len(t)) or parser.parse_errors(t, g))
    hole = hole_at(f"{filler}\nx = ▮\n{filler}", "javascript")
    assert hole.fit("f(1) + ", "unsure").text == "f(1)"
    assert len(hole.fit(filler, "length").text) <= 1
    assert sum(sizes) < 20_000


@pytest.mark.parametrize(
    ("language", "document", "raw", "text"),
    [
        ("python", "for e in l:\n    if e:\n▮print(e)\n", "        break", "        break\n"),
        ("python", "for i in l:\n▮        a = 0\n", "    if i % 2 == 0:", "    if i % 2 == 0:\n"),
        ("python", "def f(a):\n    ▮return r\n", "r = len(a)", "r = len(a)\n    "),
        ("python", "if a:\n▮else:\n    c()\n", "    return b", "    return b\n"),
        ("python", "def f(a):\n    ▮g(a)\n", "# Warm up first", "# Warm up first\n    "),
        ("c", "void f() {\n  ▮g();\n}\n", "h();", "h();\n  "),
        ("python", "def f(a):\n    ▮g(a)\n", "return ", "return "),
        ("python", "def f(a):\n    ▮g(a)\n", "b = self.", "b = self."),
        ("python", "def f(a):\n    ▮g(a))\n", "print(", "print("),
        ("cpp", "▮b {\n}\n", "namespace a::", "namespace a::"),
        ("go", "for {\n\t▮inue\n}\n", "cont", "cont"),
        ("python", "a = Flag.A\n▮ag.B\n", "b = Fl", "b = Fl"),
    ],
)
def test_a_whole_line_before_a_line_of_code_is_not_joined_to_it(language, document, raw, text):
    assert hole_at(document, language).fit(raw, "stop").text == text


@pytest.mark.parametrize(
    ("language", "document", "raw", "options", "text"),
    [
        ("python", "def f():\n    ▮\n\n    a = 1\n", '"""', {}, ""),
        ("python", "def f():\n    ▮\n    a = 1\n", "b = g(1).h(", {}, "b = g(1)"),
        ("python", "def f():\n    ▮\n    a = 1\n", "if b:", {}, ""),
        ("python", "def f():\n    ▮\n        a = 1\n", "if b:", {}, "if b:"),
        ("javascript", "on(document, KEY▮)\n", ", event => {", {}, ", event"),
        ("c", "void f() {\n  ▮\n  g();\n}\n", 'h(a, "b"', {}, ""),
        ("c", "void f() {\n  ▮\n  g();\n}\n", "if (a) {", {}, ""),
        ("c", "void f() {\n  if ▮\n  g();\n}\n", "(a) {", {}, "(a) {"),
        ("c", "void f() {\n  ▮\n  g();\n}\n", "if (a) {", {"single_line": True}, "if (a) {"),
        ("c", "void f() {\n  ▮\n  g();\n}\n", "if (a) {", {"explicit": True}, "if (a) {"),
    ],
)
def test_a_model_that_ends_with_something_open(language, document, raw, options, text):
    assert hole_at(document, language, **options).fit(raw, "stop").text == text


@pytest.mark.parametrize(
    ("language", "document", "raw", "line", "insertion"),
    [
        ("python", 'log.info("▮")\ng()\n', 'saved %s", path)\ng()', 'log.info("saved %s", path)', ""),
        ("python", 'log.info("▮")\r\n', 'saved %s" % path)\n', 'log.info("saved %s" % path)', ""),
        ("python", 'open("▮")\n', 'a.txt", "w")\n', 'open("a.txt", "w")', 'a.txt", "w'),
        ("python", "f(g(▮))\n", "a), b)\n", "f(g(a), b)", ""),
        ("python", "f(▮)\n", "a, b)\n", "f(a, b)", "a, b"),
        ("python", "x = d[▮]\n", "key].strip()\n", "x = d[key].strip()", "key"),
        ("python", "if f(▮):\n    g()\n", "a) and b:\n", "if f(a) and b:", "a"),
        ("python", "f(▮)\n", "a", "f(a)", "a"),
        ("python", "f(▮) + 1\n", "a) + 1\n", "f(a) + 1", "a"),
        ("c", "void f() {\n  g(▮)\n}\n", "a);\n}", "void f() {\n  g(a);", "a"),
        ("go", 'fmt.Printf("▮")\n', '%d\\n", len(xs))\n', 'fmt.Printf("%d\\n", len(xs))', ""),
        ("javascript", 'log("▮");\n', 'saved %s", path)\n', 'log("saved %s", path);', ""),
        ("javascript", "if (count(▮))\n  g();\n", "xs) == 0)\n", "if (count(xs) == 0)", ""),
        ("javascript", 'if (has("▮")) {\n}\n', 'a", user)) {\n', 'if (has("a", user)) {', ""),
        ("python", 'with open("▮") as f:\n    g(f)\n', 'a", "w") as f:\n', 'with open("a", "w") as f:', 'a", "w'),
        ("c", "f(▮);\n", 'a) + g(";")', 'f(a) + g(";");', "a"),
        ("ruby", 'puts "Hi #{▮}"\n', 'name}!"\n', 'puts "Hi #{name}!"', "name"),
        (
            "javascript",
            "test('▮')\n",
            "adds', t => {\n\tt.pass();\n});\n\ntest('b'",
            "test('adds', t => {\n\tt.pass();\n});",
            "",
        ),
    ],
)
def test_writing_through_closers_and_what_a_pure_insertion_may_keep(language, document, raw, line, insertion):
    prefix, suffix = document.split("▮")
    hole = hole_at(document, language, can_replace=True)
    fit = hole.fit(written(hole, raw), "stop")
    assert prefix + fit.text + suffix[fit.replaces :] == line + suffix[len(suffix.splitlines()[0]) :]
    pure = hole_at(document, language).fit(raw, "stop")
    assert (pure.text, pure.replaces) == (insertion, 0)


def test_doubt_after_a_closer_leaves_the_users_comma():
    hole, raw = hole_at("x = {\n    'a': max(▮),\n    'b': 2,\n}\n", "python", can_replace=True), "len(a), 1) *"
    fit = hole.fit(raw, "unsure", lambda offset: offset * (offset < len(raw) - 1))
    assert fit.text + "),"[fit.replaces :] == "len(a), 1),"


@pytest.mark.parametrize("finish", ["length", "deadline"])
def test_a_callback_that_is_cut_short_keeps_its_finished_lines(finish):
    fit = hole_at("test('▮');\n", "javascript", can_replace=True).fit("adds', () => {\n  a();\n  b(", finish)
    assert (fit.text, fit.replaces) == ("adds', () => {\n  a();\n});", 3)


@pytest.mark.parametrize(
    ("language", "document", "sure", "doubted", "closers"),
    [
        ("python", "def f():\n    ▮\n", "try:\n        g(a)", "\n        h(", ""),
        ("javascript", "function f() {\n  ▮\n}\n", "try {\n    g(a);", "\n    h(", "\n  }"),
        ("python", "order = ▮\n", "[\n    a,\n    b,", "\n    c", "\n]"),
    ],
)
def test_doubt_in_a_try_or_a_list_keeps_the_lines_above(language, document, sure, doubted, closers):
    fit = hole_at(document, language).fit(sure + doubted, "unsure", lambda offset: offset * (offset <= len(sure)))
    assert fit.text == sure + closers


def test_cpp_in_a_c_header_is_not_the_parsers_to_judge():
    assert hole_at("struct pipe {\n    ▮\n};\n", "c").fit("virtual ~pipe() = default;", "stop").text


def test_a_line_from_column_0_keeps_the_blank_line_that_the_model_put_before_the_next():
    hole = hole_at("class A:\n    def f(self):\n▮\n    def g(self):\n        pass\n", "python")
    assert hole.fit("        return 1\n\n    def g(self):\n", "stop").text == "        return 1\n"


@pytest.mark.parametrize("finish", ["length", "unsure", "deadline"])
def test_an_interrupted_edit_never_takes_the_editors_closers_away(finish):
    raw = "adds', t => {\n\tt.is(add(1, 2), 3);\n});"
    for end in range(len(raw)):
        fit = hole_at("test('▮')\n", "javascript", can_replace=True).fit(raw[:end], finish)
        assert count_errors("test('" + fit.text + "')\n"[fit.replaces :], "javascript") == 0


@pytest.mark.parametrize(
    ("language", "document", "is_open_ended"),
    [
        ("python", "def f():\n    ▮\n", True),
        ("python", "def f():▮\n", True),
        ("python", 'def f():\n    """Doc.\n\n    More.\n    """\n    ▮\n\n\ndef g():\n    pass\n', True),
        ("python", 'def f():\n    """Doc."""▮\n', True),
        ("python", 'def f():\n    """▮\n    return 1\n', True),
        ("python", 'text = """▮\n', False),
        ("python", "def f():\n    ▮\n    return 1\n", False),
        ("python", "def f():\n    a = 1\n    ▮\n", False),
        ("python", "def f():\n    ret▮\n", False),
        ("python", "f(\n    ▮\n)\n", False),
        ("python", "x = 1  # ▮\n", True),
        ("python", 'x = "a ▮\n', False),
        ("python", 'log.info("▮")\n', True),
        ("go", "func F() {▮}\n", True),
        ("c", "int f(void)\n{\n\t▮\n}\n", True),
        ("ruby", "def f\n  ▮\nend\n", True),
        ("typescript", "/**\n * ▮\n */\n", True),
        ("typescript", "// Parse a date.\n▮\n", True),
        ("typescript", "// Parse a date.\n▮\nparse(date);\n", False),
        ("sql", "-- The best customers\n▮", True),
        ("gitcommit", "Add ▮\n", True),
        ("markdown", "```python\n▮\n", True),
        ("markdown", "```python\nx = ▮\n", False),
        ("yaml", "steps:\n  ▮\n", False),
    ],
)
def test_where_there_are_many_right_answers(language, document, is_open_ended):
    assert hole_at(document, language).hole.is_open_ended == is_open_ended


@pytest.mark.parametrize(
    ("language", "line", "kept"),
    [
        ("python", "self.depth = depth", 1),
        ("python", "import sys", 1),
        ("javascript", "const a = b.c;", 1),
        ("ruby", "@depth = depth", 1),
        ("python", "next(reader)", 2),
        ("python", "row = next(reader)", 2),
        ("python", "x += 1", 2),
        ("python", "node = node.next", 2),
        ("python", "a, b = b, a", 2),
        ("python", 's = f"{s}!"', 2),
        ("c", "a[i++] = 0;", 2),
        ("c", "c = *p++;", 2),
        ("go", "v = <-queue", 2),
        ("ruby", "line = gets", 2),
    ],
)
def test_a_repeat_goes_only_if_it_can_have_no_effect(language, line, kept):
    for ending in ("", "\n"):
        assert hole_at("a()\n▮\n", language).fit(f"{line}\n{line}{ending}", "stop").text == "\n".join([line] * kept)


def test_a_choice_that_echoes_the_prefix_is_not_mistaken_for_one_that_starts_alike():
    hole = hole_at('{\n  "a": ▮\n}\n', "json")
    hole.is_whole('{\n  "b"')
    assert hole.fit('{\n  "a": 1', "stop").text == "1"
