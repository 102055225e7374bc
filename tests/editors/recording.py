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

SOURCE = """\
def invoice(order, tax):
    s = 0
    for line in order.lines:
        s += line.price * line.count
    log.debug("before tax: %d", s)
    return round(s * (1 + tax), 2)


def shout(s):
    return s.upper()
"""
LOOKS = "set termguicolors background=dark number"
COLUMNS, ROWS = 64, SOURCE.count("\n")
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 20, 14
BACKGROUND, FOREGROUND = "#14161b", "#e0e2ea"


def place(column, row):
    return f'x="{MARGIN + column * CELL_WIDTH}" y="{MARGIN + row * CELL_HEIGHT}"'


def box(column, row, cells, paint):
    return f'<rect {place(column, row)} width="{cells * CELL_WIDTH}" height="{CELL_HEIGHT}" {paint}/>'


def label(column, row, text, paint):
    return f'<text {place(column, row)} dy="15" textLength="{len(text) * CELL_WIDTH}" {paint}>{escape(text)}</text>'


def drawn(editor, caption):
    shapes, console = [], Console()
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

    (editor.home / "invoice.py").write_text(SOURCE)
    editor.command("edit +2 invoice.py")
    editor.command("CopilotServer status")
    editor.expect("scripted")
    editor.type("^")
    yield after("s = 0", "Rename one use", 1.2)
    editor.type("a")
    for length in range(2, len("subtotal") + 1):
        editor.type("subtotal"[length - 1])
        yield after(f"{'subtotal'[:length]} = 0", "Rename one use", 0.15)
    editor.press("Escape")
    for use in range(3):
        yield after("Tab: jump", "[Tab] applies, and the next follows" if use else "The next use is offered", 1.3)
        editor.press("Tab")
        yield after("Tab: apply", "[Tab] jumps", 0.9)
        editor.press("Tab")
    yield after("round(subtotal", "[Tab] applies. The other function's s is left alone", 3)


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
            neovim.command(LOOKS)
            (ROOT / "docs/images/next-edit.svg").write_text(animated(list(frames(neovim))))
