"""Record docs/images/next-edit.svg from real Neovim: `python -m tests.editors.recording`.

Next edits come from the adapter's rules, so a scripted server that suggests nothing takes the model's place.
"""

import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape

from rich.console import Console
from rich.text import Text

from copilot_server.local.editors import EDITORS, config_for
from tests.editors.neovim import Neovim
from tests.lsp.scripted import ScriptedServer
from tests.support.needs import ROOT

FILES = {
    "money.py": "class Currency:\n    symbol: str\n",
    "prices.py": "import math\n\n\ndef total(items):\n    return math.ceil(sum(items))\n",
    "cart.py": "from prices import total\n\n\ndef show(order):\n    print(total(order.items))\n",
    "invoice.py": "import prices\n\n\ndef bill(order):\n    due = prices.total(order.items)\n    order.charge(due)\n",
    "report.py": "from prices import total\n\n\ndef sales(order):\n    yield total(order.items)\n",
}
LOOKS = "set termguicolors background=dark number"
COLUMNS, ROWS = 84, 8
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 20, 14
BACKGROUND, FOREGROUND = "#14161b", "#e0e2ea"


def place(column, row):
    return f'x="{MARGIN + column * CELL_WIDTH}" y="{MARGIN + row * CELL_HEIGHT}"'


def box(column, row, cells, paint):
    return f'<rect {place(column, row)} width="{cells * CELL_WIDTH}" height="{CELL_HEIGHT}" {paint}/>'


def label(column, row, text, paint):
    return f'<text {place(column, row)} dy="15" textLength="{len(text) * CELL_WIDTH}" {paint}>{escape(text)}</text>'


def drawn(editor, caption):
    name = next(name for name in FILES if name in editor.screen.splitlines()[-2])
    shapes, console = [label(COLUMNS - len(name), ROWS + 1, name, f'fill="{FOREGROUND}"')], Console()
    for row, line in enumerate(Text.from_ansi(editor.coloured_screen).split()[:ROWS]):
        column = 0
        for text, style, _ in line.render(console):
            fill = style.color.name if style and style.color else FOREGROUND
            if style and style.bgcolor and style.bgcolor.name != BACKGROUND:
                shapes.append(box(column, row, len(text), f'fill="{style.bgcolor.name}"'))
            if text.strip():
                strike = ' text-decoration="line-through"' if style and style.strike else ""
                indent = len(text) - len(text.lstrip())
                shapes.append(label(column + indent, row, text.strip(), f'fill="{fill}"{strike}'))
            column += len(text)
    shapes.append(box(*editor.cursor, 1, f'fill="{FOREGROUND}" opacity=".4"'))
    return "".join([*shapes, label(0, ROWS + 1, caption, 'fill="#fce094"')])


def frames(editor):
    """Each picture, and for how many seconds it shows."""

    def after(shown, caption, seconds):
        editor.expect(shown)
        time.sleep(0.5)
        return drawn(editor, caption), seconds

    def typing(before, text, caption):
        for length, key in enumerate(text, 1):
            editor.type(key)
            yield after(before + text[:length], caption, 0.1)

    for name, text in FILES.items():
        (editor.home / name).write_text(text)
    editor.command("edit +4 prices.py")
    editor.expect("copilot: ready")
    editor.type("f)i")
    yield after("INSERT", "Add a parameter", 1)
    yield from typing("total(items", ", currency: Currency", "Add a parameter")
    yield after("Tab: apply", "[Tab] adds its import", 1.8)
    editor.press("Tab")
    for name in ("cart.py", "invoice.py", "report.py"):
        yield after(f"Tab: edit in {name}", "[Tab] goes to the next caller, open or not", 1.8)
        editor.press("Tab")
        if name == "cart.py":
            yield after("Tab: apply", "[Tab] makes room for the argument", 1.3)
            editor.press("Tab")
            yield from typing("items, ", "order.currency", "Type it once")
        else:
            yield after("Tab: apply", "[Tab] passes it here too", 1.3)
            editor.press("Tab")
    yield after("items, order.currency", "Done in four files", 3)


def animated(pictures):
    total, start, groups = sum(seconds for _, seconds in pictures), 0, []
    for picture, seconds in pictures:
        times = f"0;{start / total:.4f};{(start + seconds) / total:.4f}"
        timing = f'keyTimes="{times}" dur="{total:.2f}s" calcMode="discrete" repeatCount="indefinite"'
        groups.append(f'<g opacity="{int(not start)}"><animate attributeName="opacity" values="0;1;0" {timing}/>')
        groups.append(f"{picture}</g>\n")
        start += seconds
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, (ROWS + 2) * CELL_HEIGHT + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img" '
        'font-family="ui-monospace, Menlo, Consolas, monospace" font-size="15" xml:space="preserve">\n'
        f'<title>Next edits in Neovim</title><rect width="100%" height="100%" rx="8" fill="{BACKGROUND}"/>\n'
        f"{''.join(groups)}</svg>\n"
    )


if __name__ == "__main__":
    with ScriptedServer() as server, tempfile.TemporaryDirectory() as home:
        server.choices = lambda body: [""]
        config = config_for(EDITORS["neovim"], lambda: server.url)
        with Neovim(config, Path(home), server.port) as neovim:
            (Path(home) / ".gitignore").unlink()
            neovim.command(LOOKS)
            (ROOT / "docs/images/next-edit.svg").write_text(animated(list(frames(neovim))))
