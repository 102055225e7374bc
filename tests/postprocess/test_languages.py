import subprocess
import sys

import pytest

from copilot_server.analysis.languages.guess import guess_language
from copilot_server.analysis.languages.table import LANGUAGES
from copilot_server.postprocess import Postprocessor, count_errors, language_of

SAMPLES = {
    "python": "x = f(1)",
    "javascript": "const x = <a>{f(1)}</a>;",
    "typescript": "const x = <number>f(1);",
    "tsx": "const x: Node = <a>{f(1)}</a>;",
    "go": "package a\nvar x = f(1)",
    "rust": "fn a() { f(1); }",
    "java": "class A { int x = f(1); }",
    "c": "int x = f(1);",
    "cpp": "auto x = f<int>(1);",
    "csharp": "class A { int X => F(1); }",
    "ruby": "x = f(1)",
    "php": "<?php $x = f(1);",
    "bash": "x=$(f 1)",
    "lua": "local x = f(1)",
    "kotlin": "val x = f(1)",
    "html": '<a href="1">x</a>',
    "css": "a { width: calc(1px); }",
    "json": '{"a": [1]}',
    "yaml": "a: [1]",
    "swift": 'let x = f(1, ")")',
    None: "f(1)",
}


@pytest.mark.parametrize(
    ("client_id", "path", "name"),
    [
        ("python", None, "python"),
        ("typescriptreact", None, "tsx"),
        ("typescript", "a.tsx", "tsx"),
        ("shellscript", None, "bash"),
        ("sh", "run", "bash"),
        ("cs", None, "csharp"),
        ("c-sharp", None, "csharp"),
        ("yaml.ansible", None, "yaml"),
        ("cpp", "src/queue.c", "c"),
        ("cpp", "src/queue.h", "cpp"),
        ("plaintext", "a.rs", "rust"),
        ("ruby", "a.py", "ruby"),
        (None, "C:\\work\\App.KT", "kotlin"),
        (None, "a.b/Gemfile", "ruby"),
        ("no-such-language", "a.go", "go"),
        ("no-such-language", "notes", None),
        (None, None, None),
    ],
)
def test_language_of(client_id, path, name):
    assert language_of(client_id, path) == name


@pytest.mark.parametrize(("language", "text"), SAMPLES.items())
def test_errors_are_counted(language, text):
    assert count_errors(text, language) == 0
    assert count_errors(text.replace("1", '("[1'), language) > 0


def test_every_grammar_has_a_sample():
    assert {row.name for row in LANGUAGES if row.grammar} <= set(SAMPLES)


def test_a_grammar_is_loaded_on_first_use():
    script = """
import sys
from copilot_server.postprocess import count_errors
loaded = lambda: sorted(name for name in sys.modules if name.startswith("tree_sitter") and "." not in name)
print(loaded()); count_errors("", "go"); print(loaded())
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output == "[]\n['tree_sitter', 'tree_sitter_go']\n"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('def f(a):\n    b = {\n        "c": 1,\n        "d": 2,\n', "python"),
        ("package a\n\nfunc F() {\n\tb := 1\n", "go"),
        ("fn f() {\n    let mut a = 1;\n", "rust"),
        ("const a = 1;\nexport function f() {\n", "tsx"),
        ("#include <stdio.h>\n", "cpp"),
        ("for f in *; do\n  echo $f\ndone\n", "bash"),
        ("server:\n  port: 1\n", "yaml"),
        ("## Install\n\nRun the installer like this:\n", "markdown"),
        ("x = 1\n", None),
    ],
)
def test_the_language_is_guessed_from_the_text(text, name):
    assert guess_language(text, "") == name


def test_the_guess_is_used_only_without_an_id_and_a_path():
    def fitted(**known):
        return Postprocessor("def f():\n    ", "\n", **known).fit('a = 1\n    b = """c\n    d', "length").text

    assert fitted() == fitted(language="python") == "a = 1"
    assert Postprocessor("def f():\n    ", "\n", path="a.txt").fit("g(", "stop").text == "g("
    assert Postprocessor("def f():\n    ", "\n").fit("g(", "stop").text == ""
