"""How long `copilot-lsp` takes to offer a next edit in a file of 2,000 lines, in a small project and a large one.

    python -m benchmarks.next_edit_project [--files 500 5000] [--edits 20]

The projects are generated Python, in a git repository. A time runs from sending the change to reading the offer, so it
holds the protocol and the ignore policy too. "A key" is a completion's round trip, with a server that answers at once,
just after a next edit was asked for.
"""

import argparse
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.report import print_table, processor
from tests.lsp.editor import Editor, position_after, private_environment, texts
from tests.lsp.scripted import ScriptedServer

_FUNCTIONS = 250  # of eight lines each
_FUNCTION = """\
def step_{n}(items, limit):
    total = sum(items)
    if total > limit:
        return helper_{n}(items)
    return total + step_{n}(items[1:], limit)
    # end of step {n}


"""
_MODULE = "class Thing{n}:\n    size = {n}\n\n\ndef helper_{n}(items):\n    total = len(items)\n    return total\n"
# What the user changes in function n, and a part of the offer that must follow.
_KINDS = {
    "a rename": ("total = sum(items)", "amount = sum(items)", "amount"),
    "a parameter": ("(items, limit):", "(limit, items):", "(limit, items[1:])"),
    "an import": ("# end of step {n}", "Thing{n}().size", "Thing{n}"),
    "nothing": ("# end of step {n}", "# the end", None),
}


def write_project(root: Path, files: int) -> str:
    """Writes the modules, and returns the text of the long file."""
    subprocess.run(["git", "init", "-q", root], check=True)
    for n in range(files):
        (folder := root / f"part_{n % 50}").mkdir(exist_ok=True)
        (folder / "__init__.py").touch()
        (folder / f"module_{n}.py").write_text(_MODULE.format(n=n))
    (root / "main.py").write_text(text := "import os\n\n\n" + "".join(_FUNCTION.format(n=n) for n in range(_FUNCTIONS)))
    return text


def measure(editor: Editor, text: str, edits: int) -> Iterator[tuple[str, float]]:
    """Yields a kind and its milliseconds. Each change is undone again, as a user would."""
    for n in range(0, _FUNCTIONS, _FUNCTIONS // edits):
        for kind, (old, new, offered) in _KINDS.items():
            old = old.format(n=n)
            start = text.index(old, text.index(f"def step_{n}("))
            prefix = text[:start] + new.format(n=n)
            changed, place = prefix + text[start + len(old) :], position_after(prefix, editor.encoding)
            began = time.perf_counter()
            found = editor.next_edits(editor.write(changed, "main.py"), place["line"])
            yield kind, 1000 * (time.perf_counter() - began)
            assert offered.format(n=n) in found[0]["text"] if offered else not found, kind
            asked = editor.ask_edit(editor.write(text, "main.py"))
            began = time.perf_counter()
            assert texts(editor.ask(f"{text[:start]}x▮{text[start:]}", "main.py")) == ["answer"]
            yield "a key", 1000 * (time.perf_counter() - began)
            asked.result()
            editor.next_edits(editor.write(text, "main.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[500, 5000], help=f"each at least {_FUNCTIONS}")
    parser.add_argument("--edits", type=int, default=20, help="of each kind")
    arguments = parser.parse_args()
    rows: dict[str, dict[str, float]] = defaultdict(dict)
    for files in arguments.files:
        with ScriptedServer() as server, tempfile.TemporaryDirectory() as home:
            text = write_project(root := Path(home, "project"), files)
            editor = Editor(env=private_environment(home, server.port), root=root).initialized()
            editor.write(text, "main.py")
            while not any("indexed" in each["message"] for each in editor.told("window/logMessage")):
                time.sleep(0.1)
            times = list(measure(editor, text, arguments.edits))
            editor.close()
        for kind in (*_KINDS, "a key"):
            rows[kind][f"{files:,} files, median ms"] = median(each for name, each in times if name == kind)
    print(processor())
    print_table(rows)


if __name__ == "__main__":
    main()
