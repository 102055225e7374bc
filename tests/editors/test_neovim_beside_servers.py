"""A change carried through a project in real Neovim, beside the language's own server."""

import json

import pytest

from tests.analysis.retrieval.planted import write
from tests.editors.cases import LIBRARIES, LIBRARY_USERS, NEW_PARAMETER, type_errors
from tests.editors.neovim import Neovim
from tests.editors.test_neovim_next_edit import EARLIER_CONFIG, tab_after
from tests.lsp.editor import wait_for
from tests.lsp.scripted import ScriptedServer
from tests.support.needs import program

SERVERS = {"python": "pyright-langserver", "typescript": "typescript-language-server"}
OTHER_SERVER = """
vim.lsp.config('other', {{ cmd = {{ {0}, '--stdio' }}, root_markers = {{ '.git' }},
  init_options = {{ disableAutomaticTypingAcquisition = true }} }})
vim.lsp.enable('other')
function _G.errors() return #vim.diagnostic.get(0, {{ severity = 1 }}) end
vim.o.statusline = '%t errors:%{{v:lua.errors()}}'
"""


@pytest.fixture(scope="module", params=SERVERS)
def beside(request, tmp_path_factory):
    home, case = tmp_path_factory.mktemp(request.param), NEW_PARAMETER[request.param]
    config = OTHER_SERVER.format(json.dumps(str(program(SERVERS[request.param])))) + EARLIER_CONFIG
    case.write(home / "shop")
    write(home, LIBRARIES)
    for name, text in SHAPES[request.param].items():
        (home / "shop" / name).write_text(text)
    with ScriptedServer() as server, Neovim(config, home, server.port) as editor:
        server.choices = lambda body: body.get("members", [""])
        editor.command("cd shop")
        yield editor, request.param, case


def visit(editor, name):
    editor.command(f"edit {name}")
    editor.wait_until(lambda screen: f"{name} errors:0 copilot: ready" in screen)


def test_tab_and_the_arguments_alone_carry_a_new_parameter_through(beside):
    editor, language, case = beside
    for name in [*case.callers[:2], case.library]:
        visit(editor, name)
    editor.type(f"4Gf)i{case.typed}")
    tab_after(editor, "Tab: apply")  # the import
    for remaining, name in zip(
        ["4 more files", "3 more", "2 more", "1 more file", "the last file"], case.callers, strict=True
    ):
        tab_after(editor, f"Tab: edit in {name} ({remaining}", "Tab: apply")
        if name == case.callers[0]:  # the others get the same argument
            editor.type(case.argument)
        editor.expect(f"total(order.items, {case.argument})")
    assert "TaxRate" not in (editor.home / "shop" / case.library).read_text()
    editor.command("wall")
    wait_for(lambda: all(case.argument in (editor.home / "shop" / name).read_text() for name in case.callers))
    assert type_errors(language, editor.home / "shop") == ""


# The rules cannot tell the type of `each`, and two classes have such a method.
SHAPES = {
    "python": {
        "box.py": "class Box:\n    def scale(self, by, around):\n        pass\n",
        "bar.py": "class Bar:\n    def scale(self, by, around):\n        pass\n",
        "a_bars.py": "from bar import Bar\n\nfor _, each in zip('a', [Bar()]):\n    each.scale(1, 2)\n",
        "boxes.py": "from box import Box\n\nfor _, each in zip('a', [Box()]):\n    each.scale(1, 2)\n",
    },
    "typescript": {
        "box.ts": "export class Box {\n  scale(by: number, around: number) {}\n}\n",
        "bar.ts": "export class Bar {\n  scale(by: number, around: number) {}\n}\n",
        "a_bars.ts": "import { Bar } from './bar';\n\n[0].map(() => new Bar()).pop()!.scale(1, 2);\n",
        "boxes.ts": "import { Box } from './box';\n\n[0].map(() => new Box()).pop()!.scale(1, 2);\n",
    },
}


def test_the_servers_references_settle_a_call_in_a_file_that_is_not_open(beside):
    editor, language, _ = beside
    box, *_, boxes = SHAPES[language]
    visit(editor, box)
    editor.type("2Gf)F,dt)")
    tab_after(editor, f"Tab: edit in {boxes} (the last file)", "Tab: apply")
    editor.expect("scale(1)")


def test_the_servers_definition_brings_a_librarys_members(beside):
    editor, language, _ = beside
    name, text = LIBRARY_USERS[language]
    (editor.home / "shop" / name).write_text(text)
    visit(editor, name)
    editor.type("GA.")

    def is_suggested():
        """No key waits for the language server, or for the library to be read."""
        if "each.add_row" in editor.screen:
            return True
        editor.press("BSpace")
        editor.expect_no("each.")
        editor.type(".")
        editor.wait_until(lambda screen: "each.add_row" in screen or ("each." in screen and "nothing" in screen))
        return False

    wait_for(is_suggested)
    editor.command("edit!")


BROKEN = {
    "python": ("last.py", "limit = 1\n\n\nprint(limit + 1)\nprint(unknown)\n", "0f1C'a'"),
    "typescript": ("last.ts", "export const limit = 1;\n\n\nMath.abs(limit);\nunknown;\n", "0f1C'a';"),
}


def test_tab_goes_to_the_error_that_a_change_brought_and_not_to_an_old_one(beside):
    editor, language, _ = beside
    name, text, keys = BROKEN[language]
    (editor.home / "shop" / name).write_text(text)
    editor.command(f"edit {name}")
    editor.expect(f"{name} errors:1 copilot: ready")
    editor.type(keys)
    editor.leave_insert_mode()
    tab_after(editor, "Tab: error at line 4")
    editor.wait_until(lambda screen: editor.cursor[1] == 3 and "Tab:" not in screen)
