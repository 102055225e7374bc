import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.gather import gather, outcomes
from copilot_server.analysis.retrieval.index import Index

# The other file and its text; the cursor's file and its text; the line that must come first.
CASES = {
    "python name": (
        ("shop/tax.py", "def other(): ...\n@cache\ndef add_tax(\n    price,  # net\n    rate=0.2,\n) -> float:\n    1"),
        ("shop/cart.py", "from .tax import (\n    add_tax,\n)\ntotal = ▮"),
        "def add_tax(price, rate=0.2) -> float:",
    ),
    "python module": (
        ("src/shop/tax.py", "def add_tax(price): ..."),
        ("tests/test_cart.py", "import shop.tax as t\ntotal = t.▮"),
        "def add_tax(price):",
    ),
    "python attribute": (
        ("shop/tax.py", "class Rate:\n    def __init__(self):\n        self.percent = 20"),
        ("shop/cart.py", "from shop import tax\ndef f(x: tax.Rate):\n    return x.▮"),
        "class Rate:\n    self.percent = 20",
    ),
    "python base class": (
        ("base.py", "class View:\n    def render_page(self): ..."),
        ("home.py", "import base\nclass Home(base.View):\n    def get(self):\n        self.▮"),
        "class View:\n    def render_page(self):",
    ),
    "python constructor": (
        ("tax.py", "class Rate:\n    def __init__(self, percent): ..."),
        ("cart.py", "from tax import Rate\nrate = Rate(▮)"),
        "class Rate:\n    def __init__(self, percent):",
    ),
    "commonjs": (
        ("lib/tax.js", "exports.addTax = function (price) { return 1 }"),
        ("lib/cart.js", "const tax = require('./tax.js')\nconst total = tax.▮"),
        "exports.addTax = function (price)",
    ),
    "typescript": (
        ("src/tax/index.ts", "export const addTax = (price: number): number => {\n  return 1;\n};"),
        ("src/ui/Cart.tsx", "import { addTax } from '../tax';\nconst total = ▮"),
        "export const addTax = (price: number): number =>",
    ),
    "typescript interface": (
        ("rate.ts", "export interface Rate {\n  percent: number;\n}"),
        ("cart.ts", "import type { Rate } from './rate';\nfunction f(r: Rate) {\n  return r.▮\n}"),
        "export interface Rate\n    percent: number",
    ),
    "go package": (
        ("internal/tax/rates.go", "package tax\nfunc Add(price int) int {\n\treturn 1\n}"),
        ("main.go", 'package main\nimport (\n\t"example.com/shop/internal/tax"\n)\nfunc main() {\n\ttax.▮\n}'),
        "func Add(price int) int",
    ),
    "go method": (
        ("cart.go", "package a\ntype Cart struct{}\nfunc NewCart() *Cart {}\nfunc (c *Cart) Total() int {}"),
        ("main.go", "package a\nfunc main() {\n\tc := NewCart()\n\tc.▮\n}"),
        "func (c *Cart) Total() int",
    ),
    "rust": (
        ("src/tax.rs", "pub struct Rate;\nimpl Rate {\n    pub fn standard() -> Self { Rate }\n}"),
        ("src/main.rs", "use crate::tax::{Rate};\nfn main() {\n    let r = Rate::▮\n}"),
        "pub struct Rate;\n    pub fn standard() -> Self",
    ),
    "java": (
        ("src/shop/tax/Rate.java", "public class Rate {\n  @Override\n  public int addTo(int price) { return 1; }\n}"),
        ("src/shop/Cart.java", "import shop.tax.Rate;\nclass Cart {\n  int total(Rate r) {\n    return r.▮\n  }\n}"),
        "public class Rate\n    public int addTo(int price)",
    ),
    "c": (
        ("include/tax.h", "#ifndef TAX\n#define TAX\nint *add_tax(int price);\n#endif\n"),
        ("src/cart.c", '#include "tax.h"\nint main() {\n  add_tax(▮);\n}'),
        "int *add_tax(int price);",
    ),
    "c struct": (
        ("tax.h", "typedef struct {\n  int percent;\n} rate_t;\n"),
        ("cart.c", '#include "tax.h"\nint f(const rate_t *r) {\n  return r->▮\n}'),
        "    int percent;",
    ),
    "c++": (
        ("tax.hpp", "namespace shop {\nclass Rate {\n public:\n  int add_to(int price) const;\n};\n}"),
        ("cart.cpp", '#include "tax.hpp"\nint f(shop::Rate &r) {\n  return r.▮\n}'),
        "class Rate\n    int add_to(int price) const;",
    ),
}


def context(files, path, marked):
    index = Index()
    for name, text in files.items():
        index.put(name, text + "\n")
    return gather(index, Query.at(path, *marked.split("▮")))


@pytest.mark.parametrize(("other", "current", "wanted"), CASES.values(), ids=CASES)
def test_the_needed_signature_comes_first(other, current, wanted):
    decoy = "elsewhere/unrelated." + other[0].rpartition(".")[2]
    first = context({decoy: other[1].replace("a", "o"), other[0]: other[1]}, *current).snippets[0]
    assert first.path == other[0]
    assert wanted + "\n" in first.text


def test_an_import_decides_between_equal_names():
    files = {f"{name}/tax.py": f"def add_tax({name}): ..." for name in ("eu", "uk", "us")}
    assert context(files, "eu/cart.py", "from uk.tax import add_tax\n▮").snippets[0].text == "def add_tax(uk):\n"


def test_the_files_own_head_is_shown_only_when_it_is_far():
    head = "import json\nclass Cart(Base):\n    def other(self): ...\n    def total(self, rate):\n        if rate:\n"
    assert context({}, "a.py", head + "            ▮").snippets == ()
    far = context({}, "a.py", head + "            x = 1\n" * 50 + "            ▮")
    texts = dict(zip(far.reasons, (each.text for each in far.snippets), strict=True))
    assert texts["encloses the cursor"] == "class Cart(Base):\n    def total(self, rate):\n"
    assert texts["this file's imports"] == "import json\n"


def test_similar_code_is_found_but_never_in_the_saved_copy_of_the_cursors_file():
    files = {"a.sh": "rsync --archive $source hidden", "b.sh": "rsync --archive $source backup", "c.sh": "echo hello"}
    found = context(files, "a.sh", "rsync --archive $source ▮")
    assert [(each.path, each.text) for each in found.snippets] == [("b.sh", files["b.sh"] + "\n\n")]


def test_a_context_covers_another_unless_that_has_something_needed():
    files = {"tax.py": "def add_tax(): ...", "ship.py": "def ship_order(): ..."}
    first = context(files, "a.py", "from tax import add_tax\n▮")
    assert first.covers(context(files, "a.py", "from tax import add_tax\nx = 1\nadd_tax(▮"))
    assert not first.covers(context(files, "a.py", "from ship import ship_order\n▮"))


def test_outcomes_tell_what_reached_the_prompt():
    files = {"tax.py": "def add_tax(): ...", "ship.py": "def ship_order(): ..."}
    found = context(files, "a.py", "from tax import add_tax\nfrom ship import ship_order\n▮")
    used = [each for each in outcomes(found, "# Path: tax.py\n# def add_tax():\n") if each.used]
    assert used == [("tax.py", "add_tax: imported and not used yet", "def add_tax():")]


@given(st.sampled_from(list(CASES.values())), st.integers(0, 120), st.text('(.:> \n\r\t"a_é²\\\0', max_size=8))
def test_broken_code_on_either_side_gives_a_bounded_context(case, cut, noise):
    (other, text), (path, marked), _ = case
    whole = marked.replace("▮", "")
    found = context({other: text[:cut] + noise + text[cut:]}, path, whole[:cut] + noise + "▮" + whole[cut:])
    assert len(found.snippets) == len(found.reasons)
    assert all(snippet.path in (other, path) and snippet.text.strip() for snippet in found.snippets)
