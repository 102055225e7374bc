import pytest

from copilot_server.analysis.retrieval.project import Project
from tests.analysis.retrieval.planted import write

CART = "class Cart:\n    def __init__(self):\n        self.items = []\n    def total(self):\n        return len(rows)\n"
TS_CART = "export class Cart {\n  constructor(private owner: string) {}\n  total() { return 1 }\n}\n"
FILES = {
    "shop/__init__.py": "from .cart import Cart\n",
    "shop/units.py": '"""Bytes and more."""\nimport re\nif re:\n    KILO = 1\ndef parse_size(text):\n    Mega = 1\n',
    "shop/cart.py": CART,
    "shop/colour.py": "import enum\nclass Colour(enum.Enum):\n    RED = 1\n",
    "shop/fast.cpython-311.so": "",
    "web/units.ts": "// Bytes\nexport function parseSize(text: string) {}\nexport type Size = number;\n",
    "web/cart/index.ts": TS_CART,
    "web/level.ts": "export enum Level { Low, High = 2 }\n",
    "go.mod": "module example.com/shop\n",
    "tax/rates.go": "package tax\n\nfunc Add(price int) int { return 1 }\n",
    "tax/zones.go": "package tax\n\nconst (\n\tEurope = iota\n\tAsia\n)\n",
}
PY, TS, GO = "shop/main.py", "web/main.ts", "main.go"
UNITS, USES_CART = "from . import units\n", "from .cart import Cart\n"
TAX = 'package main\n\nimport "example.com/shop/tax"\n\nfunc main() {\n\t'

# The suggestion is between the marks, and ✂ is where it is cut.
CUT = [
    (PY, "from .units import ▮✂Bytes, Kilobytes▮"),
    (PY, "from shop.units import ▮parse_size✂, Mega▮"),
    (PY, "from .units import (\n    ▮KILO as k✂,\n    Bytes,▮\n)"),
    (PY, "from .units import parse_▮✂bytes▮"),
    (PY, "from ▮✂shop import nothing▮"),
    (PY, UNITS + "size = ▮✂units.to_bytes(text)▮"),
    (PY, UNITS + "size = units.▮✂to_bytes▮(text)"),
    (PY, "import shop.units\n▮✂shop.units.to_bytes()▮"),
    (PY, "import shop.units as u\n▮✂u.to_bytes()▮"),
    (PY, UNITS + "def f():\n    ▮a = 1✂\n\n    if a:\n        units.to_bytes()▮"),
    (PY, UNITS + "def f():\r\n    ▮a = 1✂\r\n    units.to_bytes()▮\r\n"),
    (PY, UNITS + "▮✂try:\n    a = 1\nexcept E:\n    units.to_bytes()▮"),
    (PY, UNITS + "▮✂@cache\ndef f(): units.to_bytes()▮"),
    (PY, UNITS + "▮✂f(\na,\nunits.to_bytes())▮"),
    (PY, USES_CART + "def f():\n    cart = Cart(size())\n    cart.▮✂append(1)▮"),
    (PY, USES_CART + "def f(cart: Cart):\n    return ▮✂cart.rows▮"),
    (PY, "from .colour import Colour\nx = Colour.▮✂PURPLE▮"),
    ("tests/test_a.py", "from shop.units import ▮✂Bytes▮"),
    (TS, "import {▮parseSize✂, Bytes▮} from './units.js';"),
    (TS, "export { ▮✂Bytes } from './units';▮"),
    (TS, "import * as units from './units';\nconst x = units.▮✂toBytes()▮"),
    (TS, "import { Cart as C } from './cart';\nconst cart = new C('a');\ncart.▮✂checkout();▮"),
    (TS, "import { Level } from './level';\nconst x = ▮✂Level.Medium▮"),
    (GO, TAX + "x := tax.▮✂Subtract(1)▮\n}"),
    (GO, TAX + "▮x := tax.Asia✂\n\ty := tax.Mars▮\n}"),
]
WHOLE = [
    (PY, "from .units import ▮parse_size, KILO as Bytes, re  # not, Mega▮"),
    (PY, "from . import ▮units, fast, Cart▮"),
    (PY, "from .units import ▮parse▮"),
    (PY, "from .units import Bytes, ▮KILO▮"),
    (PY, "from .missing import ▮Bytes▮"),
    (PY, "from units import ▮Bytes▮"),
    (PY, 'TEXT = """\nfrom .units import ▮Bytes▮\n"""'),
    (PY, UNITS + "x = ▮'units.txt'  # see units.txt▮"),
    (PY, UNITS + "▮units.__file__, units.parse_size.cache, other.units.kind▮"),
    (PY, UNITS + "▮units.DEBUG = True▮"),
    (PY, UNITS + "▮units.DEBUG, units.TRACE = True, False▮"),
    (PY, UNITS + "▮units.DEBUG▮, trace = True, False"),
    (PY, UNITS + "▮for units.LEVEL in levels:▮"),
    (PY, UNITS + "with open(path) as ▮units.LOG:▮"),
    (PY, USES_CART + "cart = Cart()\n▮cart._Cart__secret▮"),
    (PY, UNITS + "units.planned()\n▮units.planned()▮"),
    (PY, UNITS + "if hasattr(units, 'extra'):\n    ▮units.extra▮"),
    (PY, UNITS + "def f(units):\n    units.▮append(1)▮"),
    (PY, UNITS + "▮for units in rows:\n    units.sort()▮"),
    (PY, UNITS + "from other import units\nunits.▮anything▮"),
    (PY, USES_CART + "cart = Cart()\n▮cart.items.append(cart.total())▮"),
    (PY, USES_CART + "cart = Cart().total()\ncart.▮real▮"),
    (PY, USES_CART + "def f():\n    cart = Cart()\ndef g():\n    cart.▮other▮"),
    (PY, USES_CART + "def f(cart: Cart): ...\ncart.▮other▮"),
    (PY, USES_CART + "if a:\n    cart = Box()\nelse:\n    cart = Cart()\ncart.▮other▮"),
    (PY, USES_CART + "def f(cart: Cart):\n    if isinstance(cart, Big):\n        cart.▮other▮"),
    (PY, USES_CART + "class Big(Cart): ...\ndef f(cart: Cart):\n    cart.▮other▮"),
    (PY, "from .colour import Colour\nx = ▮Colour.RED.value, Colour._member_map_▮"),
    (TS, "import {▮parseSize as Bytes, type Size▮} from './units';"),
    (TS, "import ▮Anything▮ from './units';"),
    (TS, "import {▮Bytes▮} from 'units';"),
    (TS, "import units from './units';\nunits.▮anything▮"),
    (TS, "import { Cart } from './cart';\nconst cart = new Cart('a');\n▮cart.owner + cart.toString()▮"),
    (GO, TAX + "▮tax.Add(tax.Europe)▮\n}"),
    (GO, TAX.replace("example.com", "other.org") + "tax.▮Subtract(1)▮\n}"),
    ("main.rb", "units.▮anything▮"),
]
IN_MODULE, IN_CLASS = (PY, "from .units import ▮Bytes▮"), (PY, USES_CART + "cart = Cart()\ncart.▮coupon▮")
IN_TS, IN_GO = (TS, "import {▮Bytes▮} from './units';"), (GO, TAX + "tax.▮Subtract(1)▮\n}")
IN_TS_CLASS = (TS, "import { Cart } from './cart';\nconst cart = new Cart();\ncart.▮coupon▮")
SETTERS = [
    "a.coupon, a.code = 1, 2",
    "(a.coupon,\n a.code) = 1, 2",
    "[*a.coupon, a.code] = 1, 2",
    "for a.coupon in codes: pass",
    "with sale() as a.coupon: pass",
    "a.coupon        = 1",
]
# Each of these suggestions is rejected, but for the change to the project.
DOUBTS = [
    (IN_MODULE, {"shop/units.py": "from os import *\n"}),
    (IN_MODULE, {"shop/units.py": "def __getattr__(name): ...\n"}),
    (IN_MODULE, {"shop/units.py": "__getattr__, __dir__ = attach()\n"}),
    (IN_MODULE, {"shop/units.py": "globals().update(table)\n"}),
    (IN_MODULE, {"shop/units.py": "def load():\n    global Bytes\n"}),
    (IN_MODULE, {"shop/units.py": "from sizes import Bytes\n"}),
    (IN_MODULE, {"shop/units.py": "def broken(:\n"}),
    (IN_MODULE, {"shop/units.pyi": "Bytes: int\n"}),
    (IN_MODULE, {"shop/patch.py": "units.Bytes = 1\n"}),
    (IN_MODULE, {".gitignore": "units.py\n"}),
    (IN_CLASS, {"shop/cart.py": CART.replace("Cart:", "Cart(Base):")}),
    (IN_CLASS, {"shop/cart.py": "@model\n" + CART}),
    (IN_CLASS, {"shop/cart.py": CART + "    def __getattr__(self, name): ...\n"}),
    (IN_CLASS, {"shop/cart.py": CART + "    def fill(self, **more): self.__dict__.update(more)\n"}),
    (IN_CLASS, {"shop/cart.py": CART + "Cart = wrap(Cart)\n"}),
    (IN_CLASS, {"shop/cart.py": "from .other import Cart\n"}),
    (IN_CLASS, {"shop/sale.py": "def offer(cart):\n    cart.coupon = 1\n"}),
    *((IN_CLASS, {"shop/cart.py": f"{CART}    def copy(self, a):\n        {line}\n"}) for line in SETTERS),
    *((IN_CLASS, {"shop/sale.py": f"def offer(a):\n    {line}\n"}) for line in SETTERS),
    (IN_CLASS, {"shop/cart.py": CART + "    def start(self): Sale.start(self)\n"}),
    (IN_CLASS, {"shop/sale.py": "def offer(self):\n    self.coupon = 1\n"}),
    (IN_CLASS, {"shop/sale.py": "def load(key):\n    cart = Cart()\n    setattr(cart, key, 1)\n"}),
    (IN_MODULE, {"shop/units.py": "from os import*\n"}),
    (IN_MODULE, {"shop/units.py": "def load():\n    global  Bytes \n"}),
    (IN_MODULE, {"shop/patch.py": "units.Bytes, units.Bits = 1, 8\n"}),
    (IN_TS, {"web/units.ts": "export*from './sizes';\n"}),
    (IN_TS_CLASS, {"web/cart/index.ts": TS_CART.replace("return 1", "const a = this; [a.coupon, a.b] = f()")}),
    (IN_TS_CLASS, {"web/cart/index.ts": TS_CART.replace("return 1", "start.call(this)")}),
    (IN_TS_CLASS, {"web/sale.ts": "export function offer(a) { ({ code: a.coupon } = sale) }\n"}),
    (IN_TS, {"web/units.ts": "export * from './sizes';\n"}),
    (IN_TS, {"web/units.ts": "export { Size as Bytes } from './sizes';\n"}),
    (IN_TS, {"web/units.ts": "module.exports = load();\n"}),
    (IN_TS, {"web/units.ios.ts": "export const Bytes = 1;\n"}),
    (IN_TS_CLASS, {"web/cart/index.ts": TS_CART.replace("Cart {", "Cart extends Base {")}),
    (IN_TS_CLASS, {"web/cart/index.ts": TS_CART.replace("{}", "{ Object.assign(this, owner) }")}),
    (IN_TS_CLASS, {"web/cart/index.ts": TS_CART.replace("total()", "[key: string]: any;\n  total()")}),
    (IN_TS_CLASS, {"web/cart/index.ts": TS_CART + "export interface Cart extends Sale {}\n"}),
    (IN_GO, {"tax/api.pb.go": "package tax\n"}),
]


def loaded(root, files=FILES, **options):
    project = Project(write(root, files), **options)
    project.load()
    return project


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return loaded(tmp_path_factory.mktemp("shop"))


def shown(project, path, marked):
    prefix, text, suffix = marked.replace("✂", "").split("▮")
    return text[: project.valid_length(path, prefix, suffix + "\n", text)]


@pytest.mark.parametrize(("path", "marked"), CUT + WHOLE)
def test_only_a_name_that_is_certainly_missing_is_cut(shop, path, marked):
    assert shown(shop, path, marked) == marked.split("▮")[1].partition("✂")[0]


@pytest.mark.parametrize(("asked", "change"), DOUBTS)
def test_any_doubt_lets_a_name_through(shop, tmp_path, asked, change):
    assert not shown(shop, *asked)
    assert shown(loaded(tmp_path, FILES | change), *asked) == asked[1].split("▮")[1]


def test_a_partial_index_rejects_nothing(tmp_path):
    assert shown(loaded(tmp_path, max_files=8), *IN_MODULE) == shown(Project(tmp_path), *IN_MODULE) == "Bytes"


def test_a_name_counts_as_soon_as_it_is_saved_or_typed(tmp_path):
    project = loaded(tmp_path)
    project.write("shop/units.py", "Bytes = 1\n")
    assert shown(project, *IN_MODULE) == "Bytes"
    project.close("shop/units.py")
    assert shown(project, *IN_MODULE) == ""
    write(tmp_path, {"shop/units.py": "Bytes = 1\n"})
    assert shown(project, *IN_MODULE) == "Bytes"
