import pytest

from copilot_server.analysis.symbols.imports import imports_of

# Each binding as: its text, name, module, member, and whether it is only a type.
CASES = [
    ("a.py", "import os.path, numpy as np", ["os.path|os|os/path|None", "numpy as np|np|numpy|None"]),
    ("a.py", "from ..m import (\n  a,  # one (b)\n  c as d,\n)", ["a|a|./../m|a", "c as d|d|./../m|c"]),
    ("a.py", "from m import a, \\\n  type", ["a|a|m|a", "type|type|m|type"]),
    ("a.py", "from m import *", ["*|*|m|*"]),
    ("a.ts", "import A, { type B, c as d } from './m'", ["A|A|./m|default", "type B|B|./m|B|type", "c as d|d|./m|c"]),
    ("a.ts", "import type { A, // the B\n} from 'm'", ["A|A|m|A|type"]),
    ("a.ts", "import * as fs from 'node:fs'", ["* as fs|fs|node:fs|None"]),
    ("a.ts", "export * from './m'", ["*|*|./m|*"]),
    ("a.ts", "import './m.css'", []),
    ("a.js", "const { a: b } = require('m')", ["a: b|b|m|a"]),
    ("a.js", "const m = require('m')", ["m|m|m|None"]),
    ("a.go", '"x.io/go-chi/v5"', ['"x.io/go-chi/v5"|chi|x.io/go-chi/v5|None']),
    ("a.go", 'import . "fmt"', ['import . "fmt"|*|fmt|None']),
    ("a.rs", "use a::{b::{self, C}, d::E as F};", ["self|b|a/b|None", "C|C|a/b|C", "d::E as F|F|a/d|E"]),
    ("A.java", "import static a.B.c;", ["c|c|a/B|c"]),
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("path", "statement", "wanted"), CASES)
def test_a_statement_has_its_span_and_its_names(path, statement, wanted, line_end):
    statement = statement.replace("\n", line_end)
    text = f"é{line_end}let x{line_end}  {statement}{line_end}rest{line_end}"
    [found] = imports_of(text, path)
    assert text[found.start : found.end] == statement
    assert wanted == [
        f"{statement[each.start : each.end]}|{each.name}|{each.module}|{each.member}" + "|type" * each.is_type
        for each in found.bindings
    ]
