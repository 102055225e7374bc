"""What every editor must get right. Each case starts in insert mode at the mark."""

import subprocess
from dataclasses import dataclass

import pytest

from tests.lsp.editor import CURSOR
from tests.support.needs import program

# The stand-in model is sure of these.
BOX = """\
class Box:
    def __init__(self, width, height, depth):
        self.width = width
        self.height = height
        self▮
"""
CALLS = """\
class Box:
    def __init__(self, width, height, depth):
        self.width = int(width)
        self.height = int(height)
        self.depth = int▮
"""
SIGNS = """\
def report(first, second, third):
    print("😀", first, "😀", first)
    print("😀", second, "😀", second)
    print("😀", third, "😀"▮
"""
PERSON = """\
class Point:
    def __init__(self, x, y):
        self.x = x
        self.y = y


class Size:
    def __init__(self, width, height):
        self.width = width
        self.height = height


class Person:
    def __init__(self, name, age):
       ▮

    def describe(self):
        return self.name, self.age
"""
BODY = " self.name = name\n        self.age = age"


@dataclass(frozen=True)
class Case:
    marked: str
    typed: str
    shown: str  # part of the suggestion's first line
    result: str  # what stands at the mark in the saved file, in place of any closers there
    then_typed: str = ""

    @property
    def before(self):
        return self.marked.replace(CURSOR, "").encode()

    @property
    def after(self):
        return self.marked.replace(CURSOR + self.closers, self.result).encode()

    @property
    def closers(self):
        return self.marked.partition(CURSOR)[2].splitlines()[0]

    @property
    def line(self):
        return self.marked.partition(CURSOR)[0].count("\n") + 1

    def is_suggested_on(self, screen):
        return screen.count(self.shown) > self.marked.count(self.shown)


CASES = {
    "end-of-line": Case(BOX, ".", "depth = depth", ".depth = depth"),
    "mid-word": Case(BOX.replace("self▮", "self.d▮"), "ep", "depth = depth", "epth = depth"),
    "auto-closed-bracket": Case(CALLS, "(", "depth", "(depth)"),
    "several-lines": Case(PERSON, " ", "name = name", BODY),
    "after-emoji": Case(SIGNS, ", ", "third", ", third)"),
    "crlf": Case(PERSON.replace("\n", "\r\n"), " ", "name = name", BODY.replace("\n", "\r\n")),
    "typed-along": Case(BOX, ".", "depth = depth", ".depth = depth", then_typed="de"),
}
every_case = pytest.mark.parametrize("name", CASES)

LOG = 'import log\nlog.info("😀", "▮")\nlog.flush()\n'
SAVED = 'saved %s", path)'
CALLBACK = 'adds", lambda t: (\r\n    t.equal(1 + 1, 2)\r\n))'
THROUGH_CLOSERS = {
    "closers": Case(LOG, "sa", "path)", SAVED),
    "closers-typed-along": Case(LOG, "sa", "path)", SAVED, then_typed="ve"),
    "closers-on-a-later-line": Case('test("▮")\r\nrun()\r\n', "ad", "lambda t", CALLBACK),
}
through_closers = pytest.mark.parametrize("name", THROUGH_CLOSERS)


def write_through_closers(body):
    """A scripted server's choices for `THROUGH_CLOSERS`, once their first keys are typed."""
    for case in THROUGH_CLOSERS.values():
        start = case.marked.partition(CURSOR)[0]
        typed = body["prompt"].removeprefix(start)
        if body.get("replace") and typed.startswith(case.typed) and case.result.startswith(typed):
            return [{"text": case.result.removeprefix(typed), "replaces": len(body["suffix"].splitlines()[0])}]
    return [""]


@dataclass(frozen=True)
class TwoParts:
    """A line whose sure start and unsure rest are suggested once `typed` stands at the mark."""

    marked: str
    typed: str
    sure: str  # the line after each Tab, with the cursor's mark
    whole: str
    along_sure: str = ""  # typed before each Tab
    along_rest: str = ""

    def file(self, line):
        return f"first()\r\n{line.replace(CURSOR, '')}\r\nlast()\r\n".encode()

    @property
    def closers(self):
        return self.marked.partition(CURSOR)[2]


_PLAIN = "é = ▮", "si", "é = size.wîdth▮", "é = size.wîdth * 合計▮"
_CLOSED = 'log("😀", "▮")', "sa", 'log("😀", "savé %s▮")', 'log("😀", "savé %s", pâth)▮'
TWO_PARTS = {
    "parts": TwoParts(*_PLAIN),
    "parts-typed-along": TwoParts(*_PLAIN, along_sure="ze.", along_rest=" *"),
    "parts-closers": TwoParts(*_CLOSED),
    "parts-closers-typed-along": TwoParts(*_CLOSED, along_sure="vé"),
    "parts-inside-closers": TwoParts("ü = get[f▮]", "(", "ü = get[f(key▮)]", "ü = get[f(key, 'é'▮)]", along_rest=","),
    "parts-past-closers": TwoParts("ö = f(▮)", "a", "ö = f(ab).cd▮", "ö = f(ab).cd(é)▮", along_sure="b"),
    "parts-at-a-closer": TwoParts("ä = f(▮)", "a", "ä = f(ab)▮", "ä = f(ab).é▮"),
}
two_parts = pytest.mark.parametrize("name", TWO_PARTS)


def write_two_parts(body):
    """A scripted server's choices for `TWO_PARTS`. It is never sure of any of the rest."""
    head, tail = body["prompt"].rpartition("\n")[2], body["suffix"].partition("\r")[0]
    for case in TWO_PARTS.values():
        start, kept = (case.whole if body.get("rest") else case.sure).split(CURSOR)
        if head.startswith(case.marked.partition(CURSOR)[0] + case.typed) and start.startswith(head):
            text, replaces = start.removeprefix(head), len(tail) - len(kept)
            return [{"text": text, "replaces": replaces, "has_rest": not body.get("rest")}]
    return [""]


def counting(name, uses=3, newline="\r\n"):
    """A file whose variable `total`, first met on line 2, has become `name` there and on `uses` further lines."""
    lines = ["def count(items):", f"    {name} = 0", "    for item in items:", "        total += item"]
    lines += [
        '    print("😀é", total)',
        *["    pass"] * 60,
        "    return total",
        "",
        "",
        "def other(total):",
        "    total()",
    ]
    for number in (3, 4, 65)[:uses]:
        lines[number] = lines[number].replace("total", name)
    return newline.join([*lines, ""]).encode()


def keep_apart(folder):
    """The cases resemble each other, and as context one would change the model's answer to the next."""
    (folder / ".gitignore").write_text("*.py\n")


@dataclass(frozen=True)
class NewParameter:
    """A project in which a parameter is typed before the first `)` of `library`, and five files call the function."""

    files: dict[str, str]
    library: str
    typed: str
    argument: str  # an expression of the parameter's type that needs no import

    @property
    def callers(self):
        return [name for name in self.files if name.startswith("use_")]

    def write(self, folder):
        subprocess.run(["git", "init", "-q", folder], check=True)
        for name, text in self.files.items():
            (folder / name).write_text(text)


_PYTHON_CALLER = """\
from orders import Order
from prices import total


def {0}(order: Order) -> int:
    return total(order.items)
"""
_TYPESCRIPT_CALLER = """\
import {{ Order }} from './orders';
import {{ total }} from './prices';

export function {0}(order: Order): number {{
  return total(order.items);
}}
"""
_USES = ["bill", "cart", "mail", "report", "ship"]
NEW_PARAMETER = {
    "python": NewParameter(
        {
            "pyrightconfig.json": '{"extraPaths": ["../site-packages"]}',
            "taxes.py": "class TaxRate:\n    percent = 20\n",
            "orders.py": "from taxes import TaxRate\n\n\nclass Order:\n    items: list[int]\n    tax: TaxRate\n",
            "prices.py": "import math\n\n\ndef total(items: list[int]) -> int:\n    return math.ceil(sum(items))\n",
            **{f"use_{name}.py": _PYTHON_CALLER.format(name) for name in _USES},
        },
        "prices.py",
        ", rate: TaxRate",
        "order.tax",
    ),
    "typescript": NewParameter(
        {
            "tsconfig.json": '{"compilerOptions": {"strict": true, "noEmit": true, "types": [], "lib": ["es5"]}}',
            "taxes.ts": "export interface TaxRate {\n  percent: number;\n}\n",
            "orders.ts": "import { TaxRate } from './taxes';\n\nexport type Order = {items: number[]; tax: TaxRate};\n",
            "prices.ts": "// Sums\n\n\nexport function total(items: number[]): number {\n  return items.length;\n}\n",
            **{f"use_{name}.ts": _TYPESCRIPT_CALLER.format(name) for name in _USES},
        },
        "prices.ts",
        ", rate: TaxRate",
        "order.tax",
    ),
}


# Libraries outside the project, and a value of theirs whose type only a language server can tell.
LIBRARIES = {
    "site-packages/grid-1.dist-info/RECORD": "grid/__init__.py,,\n",
    "site-packages/grid/__init__.py": "class Table:\n    def add_row(self): ...\n",
    "node_modules/grid/package.json": '{"types": "index.d.ts"}',
    "node_modules/grid/index.d.ts": "export declare class Table {\n  add_row(): void;\n}\n",
}
LIBRARY_USERS = {
    "python": ("tables.py", "from grid import Table\n\n_, each = next(zip('a', [Table()]))\neach"),
    "typescript": ("tables.ts", "import { Table } from 'grid';\n\nconst each = [0].map(() => new Table())[0];\neach"),
}


def type_errors(language, folder):
    """What the language's checker prints about a project, or nothing if it passes."""
    run = subprocess.run(
        [program("pyright" if language == "python" else "tsc")], cwd=folder, capture_output=True, text=True
    )
    return run.stdout + run.stderr if run.returncode else ""
