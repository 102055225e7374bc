// What the editor opens with, by the server's name for the language. ▌ is the cursor; `mode` is Monaco's name.
// `edited` is an edit that has just been made: the text as it was, and as it is.

export const SAMPLES = {
  python: {
    title: "Python",
    text: `class Box:
    """A box with its sides along the axes."""

    def __init__(self, width, height, depth):
        self.width = width
        self.height = height
        self.▌

    def volume(self):
        return self.width * self.height * self.depth
`,
  },
  closers: {
    title: "Python, inside quotes",
    language: "python",
    mode: "python",
    text: `def load(path):
    log.info("loading %s", path)
    return json.loads(path.read_text())


def save(path, data):
    log.info("▌")
    path.write_text(json.dumps(data))
`,
  },
  rename: {
    title: "Python, next edits",
    language: "python",
    mode: "python",
    edited: ["amount = 0", "subtotal = 0"],
    text: `def total(items, rate):
    subtotal▌ = 0
    for item in items:
        amount += item.price
    tax = amount * rate
    return amount + tax


def pay(amount):
    print("Paid", amount)
`,
  },
  field: {
    title: "Python, a new field",
    language: "python",
    mode: "python",
    edited: ["    author: str\n", "    author: str\n    year: int\n"],
    text: `from dataclasses import dataclass


@dataclass
class Book:
    title: str
    author: str
    year: int▌

    def to_dict(self):
        return {
            "title": self.title,
            "author": self.author,
        }

    @classmethod
    def from_dict(cls, data):
        return cls(title=data["title"], author=data["author"])
`,
  },
  project: {
    title: "Python, with other files",
    language: "python",
    mode: "python",
    text: `from shop import stock
from shop.money import format_price


def describe(product):
    left = stock.▌
    return f"{format_price(product.cents)}, {left} left"
`,
    project: {
      path: "shop/labels.py",
      files: [
        { path: "shop/stock.py", text: "def units_left(product):\n    return product.bought - product.sold\n" },
        { path: "shop/money.py", text: 'def format_price(cents):\n    return f"{cents / 100:.2f}"\n' },
      ],
    },
  },
  javascript: {
    title: "JavaScript",
    text: `class Box {
  constructor(width, height, depth) {
    this.width = width;
    this.height = height;
    this.▌
  }

  get volume() {
    return this.width * this.height * this.depth;
  }
}
`,
  },
  typescript: {
    title: "TypeScript",
    text: `interface Vector {
  x: number;
  y: number;
  z: number;
}

function add(a: Vector, b: Vector): Vector {
  const x = a.x + b.x;
  const y = a.y + b.y;
  const z▌
  return { x, y, z };
}
`,
  },
  go: {
    title: "Go",
    text: `package geometry

type Vector struct{ X, Y, Z float64 }

func (v *Vector) Scale(factor float64) {
\tv.X *= factor
\tv.Y *= factor
\tv.Z▌
}
`,
  },
  rust: {
    title: "Rust",
    text: `struct Vector {
    x: f64,
    y: f64,
    z: f64,
}

impl Vector {
    fn scale(&mut self, factor: f64) {
        self.x *= factor;
        self.y *= factor;
        self.▌
    }
}
`,
  },
  c: {
    title: "C",
    text: `struct box {
    int width, height, depth;
};

void box_init(struct box *box, int width, int height, int depth)
{
    box->width = width;
    box->height = height;
    box->▌
}
`,
  },
  cpp: {
    title: "C++",
    text: `struct Vector {
    double x, y, z;

    Vector& operator+=(const Vector& other) {
        x += other.x;
        y += other.y;
        z▌
        return *this;
    }
};
`,
  },
  java: {
    title: "Java",
    text: `public class Box {
    private final int width, height, depth;

    public Box(int width, int height, int depth) {
        this.width = width;
        this.height = height;
        this.▌
    }
}
`,
  },
  lua: {
    title: "Lua",
    text: `local function new_box(width, height, depth)
  local box = {}
  box.width = width
  box.height = height
  box.▌
  return box
end
`,
  },
  bash: {
    title: "Shell",
    mode: "shell",
    text: `#!/bin/sh
width="$1"
height="$2"
depth="$3"

echo "width: $width"
echo "height: $height"
echo▌
`,
  },
  html: {
    title: "HTML",
    text: `<nav>
  <a href="/home">Home</a>
  <a href="/docs">Docs</a>
  <a href="/about"▌
</nav>
`,
  },
  css: {
    title: "CSS",
    text: `.card {
  margin-top: 8px;
  margin-right: 8px;
  margin-bottom: 8px;
  margin-▌
}
`,
  },
  json: {
    title: "JSON",
    text: `[
  { "id": 1, "name": "one" },
  { "id": 2, "name": "two" },
  { "id": 3,▌
]
`,
  },
};
