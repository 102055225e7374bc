"""The work that `repeats.py` times: everything that reads text from outside, given that text."""

import json
import tempfile
from functools import partial
from pathlib import Path

from copilot_lsp.documents import EditorDocument
from copilot_lsp.edit_tracker import EditTracker, TrackedChange
from copilot_lsp.privacy import Policy
from copilot_lsp.project_view import ProjectView
from copilot_server.analysis.languages.parser import count_errors
from copilot_server.analysis.languages.table import LANGUAGES
from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.gather import gather
from copilot_server.analysis.retrieval.index import Index
from copilot_server.analysis.retrieval.project import Project
from copilot_server.completion.edit_model.layouts import LAYOUTS
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.edit_model.rewrite import WindowRewrite
from copilot_server.completion.edit_model.window import Window
from copilot_server.postprocess import Postprocessor
from copilot_server.request import Chunk
from tests.support.bodies import HOLE, places

# The user edits each ▮ from `a` to `b`, and the rules have an edit to offer. Most fragments hold an `a` or an `f(` too.
_C = "int f(int ▮) {\n  return a;\n" + HOLE + "\n}\n"
_SCRIPT = "function f(▮) {\n  return a;\n" + HOLE + "\n}\n"
RENAMES = {
    "a.py": "def f(▮):\n    return a\n" + HOLE + "\n",
    "a.js": _SCRIPT,
    "a.ts": _SCRIPT,
    "a.tsx": "const x = <▮>\n  text\n</a>;\n" + HOLE + "\n",
    "a.go": "package p\nfunc f(▮ int) int {\n\treturn a\n" + HOLE + "\n}\n",
    "a.rs": "fn f(▮: u8) -> u8 {\n  return a;\n" + HOLE + "\n}\n",
    "A.java": "class A {\n" + _C + "}\n",
    "A.cs": "class A {\n" + _C + "}\n",
    "a.c": _C,
    "a.cpp": _C,
    "a.kt": "fun f(▮: Int): Int {\n  return a\n" + HOLE + "\n}\n",
    "a.rb": "def f(▮)\n  puts a\n" + HOLE + "\nend\n",
    "a.php": "<?php\nfunction f($▮) {\n  return $a;\n" + HOLE + "\n}\n",
    "a.lua": "local function f(▮)\n  print(a)\n" + HOLE + "\nend\n",
    "a.sh": "▮=1\necho $a\n" + HOLE + "\n",
    "a.css": "p { --▮: 1; }\nq { top: var(--a); }\n" + HOLE + "\n",
    "a.yaml": "x: &▮ 1\ny: *a\n" + HOLE + "\n",
    "a.html": "<▮>\n" + HOLE + "\n</a>\n",
    "a.md": "<▮>\n" + HOLE + "\n</a>\n",
}
_REPEATED = "x = f(▮, 1)\n\ny = f(▮, 2)\n\nz = f(a, 3)\n"
NEXT_EDITS = {f"rename {path}": {path: marked} for path, marked in RENAMES.items()} | {
    "repeat, with a grammar": {"a.py": _REPEATED + HOLE},
    "repeat, with none": {"a.swift": _REPEATED + HOLE},
    "repeat, in long lines": {"a.py": _REPEATED.replace(")", f") {HOLE}")},
    "import a.py": {"m.py": "def ▮(): ...\n", "a.py": "from m import a\n" + HOLE},
    "import a.ts": {"m.ts": "export function ▮() {}\n", "a.ts": "import { a } from './m';\n" + HOLE},
}
# A module, a file that uses it up to the cursor, and the start of a class or test that has a sibling in the module.
MODULES = {
    "py": (
        "class Cart:\n  def add(self):\n    pass\n",
        "import units\nfrom units import Cart\nc = Cart()\n",
        "class B",
    ),
    "ts": ("export class Cart {\n  add() {}\n}\n", "import * as units from './units';\n", "class B"),
    "go": ("package units\nfunc TestA(t T) {\n\tf()\n}\n", 'package m\nimport "m/units"\n', "func TestB"),
}


async def post(client, route, body, text):
    data = json.dumps(body).replace(json.dumps(HOLE)[1:-1], json.dumps(text)[1:-1])
    async with client.post(route, data=data) as reply:
        assert reply.status < 500, await reply.text()


async def parse(language, text):
    count_errors(text, language.name)


async def trim(language, text):
    """Around the cursor and in the model's output, of which there is never as much."""
    above, output = f"{text}\nx = f(", text[: len(text) // 10]
    holes = ((above, f")\n{text}", "a)\n"), ("x = 1\n", "\n", output))
    through_closers = ((f'{above}"', f'")\n{text}', 'a", b)\n'), ('x = f("', '")\n', f'a", {output}'))
    for can_replace, places_to_fill in enumerate((holes, through_closers)):
        for prefix, suffix, raw in places_to_fill:
            options = {"language": language.name, "explicit": True, "can_replace": bool(can_replace)}
            postprocessor = Postprocessor(prefix, suffix, **options)
            postprocessor.is_whole(raw)
            postprocessor.fit(raw, "stop")


async def index(language, text):
    files, ending = Index(), language.files.split()[0]
    files.put(f"other{ending}", text)
    gather(files, Query.at(f"main{ending}", text, text))


async def members(folder, ending, text):
    """In the module, in a sibling, around the cursor and in the suggestion. Returns what is kept of a wrong name."""
    module, above, header = MODULES[ending]
    root, path = Path(tempfile.mkdtemp(dir=folder)), "units/units.go" if ending == "go" else f"units.{ending}"
    comment = "".join(f"{'#' if ending == 'py' else '//'} {line}\n" for line in text.splitlines())
    files = {path: module + comment, f"units_test.{ending}": module + text, "go.mod": "module m\n"}
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(content, errors="replace")
    project, main = Project(root), f"main.{ending}"
    project.load()
    for prefix in (f"{text}\n{header}", header + text):
        project.context(main, prefix, f"\n{text}")
    project.valid_length(main, above + text, text, text[: len(text) // 10] + "\nunits.missing(c.missing)")
    kept = project.valid_length(main, above, f"\n{comment}", "units.missing")
    project.write(path, module + text)
    project.valid_length(main, above, "", "units.missing")
    return kept


async def next_edit(folder, files, text):
    """As the adapter does it: the user's edits, an offer, and its dismissal."""
    tracker, opened = EditTracker(Policy()), []
    for name, marked in files.items():
        path, parts = Path(folder, name), marked.replace(HOLE, text).split("▮")
        texts = ["b".join(parts[: n + 1]) + "".join(f"a{part}" for part in parts[n + 1 :]) for n in range(len(parts))]
        versions = [EditorDocument(path.as_uri(), each, "", path, path.parent, "utf-16", 1) for each in texts]
        tracker.record([TrackedChange(old, new) for old, new in zip(texts, versions[1:], strict=False)])
        tracker.session.history.close()
        opened.append(versions[-1])
    document = opened[-1]
    view = ProjectView(Policy(), document, opened)
    tracker.history_to_send(view)
    if offer := tracker.predict(view, 0):
        offer.whole_lines()
        offer.details("\n")
        tracker.session.dismiss(view.own, offer.edit)
        tracker.predict(view, len(document.text))
    return offer


async def rewrite(layout, text):
    """An edit model's answer, and the text around its window."""
    request = EditRequest(f"{text}\nx = 1\n", f"y = 2\n{text}")
    if window := Window.around(request, layout.rows):
        reader, answer = WindowRewrite(layout, request, window), text[: len(text) // 5]
        reader.is_enough(answer)
        reader.edit(Chunk(0, answer, "stop"))


def targets(client, folder):
    """Each one's name, its work on a text, and the smallest size."""
    for name, route, body in places():
        yield name, partial(post, client, route, body), 600
    for language in LANGUAGES:
        yield f"trim {language.name}", partial(trim, language), 200
        if language.grammar:
            yield f"grammar {language.name}", partial(parse, language), 200
        if language.grammar and language.defines:
            yield f"index {language.name}", partial(index, language), 200
    for ending in MODULES:
        yield f"members {ending}", partial(members, folder, ending), 300
    for name, files in NEXT_EDITS.items():
        yield f"next edit {name}", partial(next_edit, folder, files), 400
    for layout in LAYOUTS:
        yield f"rewrite {layout.name}", partial(rewrite, layout), 200
