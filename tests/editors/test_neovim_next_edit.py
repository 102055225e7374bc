"""Next edits in real Neovim, with the config that an earlier release printed: it names none of their keys."""

import json
import random
import subprocess

import pytest

from tests.editors.cases import counting
from tests.editors.neovim import Neovim
from tests.lsp.editor import ADAPTER
from tests.lsp.scripted import ScriptedServer
from tests.support.needs import ROOT, program

PLUGIN = ROOT / "editor-configs/neovim"
EARLIER_CONFIG = f"""\
vim.opt.runtimepath:append("{PLUGIN}")
require('copilot_server').setup({{
  cmd = {{ "{ADAPTER}" }},
  keys = {{ accept = '<Tab>', word = '<M-Right>', line = '<M-Down>', next = '<M-]>', dismiss = '<C-]>' }},
  options = {{}},
}})
"""


@pytest.fixture(scope="module")
def neovim(tmp_path_factory):
    with ScriptedServer() as server, Neovim(EARLIER_CONFIG, tmp_path_factory.mktemp("neovim"), server.port) as editor:
        server.choices = lambda body: [""]
        yield editor


@pytest.fixture
def renamed(neovim, request):
    """The variable's first use has become `amount`, and the next shows as a diff."""
    neovim.append(request.node.originalname[:40], counting("total"), line=2)
    neovim.expect("copilot: nothing")
    neovim.leave_insert_mode()
    neovim.type("^ciwamount")
    neovim.expect("amount = 0")
    neovim.leave_insert_mode()
    neovim.expect("totalamount += item Tab: jump")
    return neovim


def tab_after(editor, *hints):
    for hint in hints:
        editor.expect(hint)
        editor.press("Tab")


def test_tab_jumps_and_applies_until_the_rename_is_done(renamed):
    tab_after(renamed, "item Tab: jump", "item Tab: apply", "totalamount) Tab: jump", "totalamount) Tab: apply")
    tab_after(renamed, "amount) Tab: edit at line 66 ↓", "return totalamount Tab: apply")
    assert renamed.saved() == counting("amount")
    renamed.press("Tab")
    renamed.expect("my-normal-tab")


def test_one_undo_takes_one_edit_back(renamed):
    tab_after(renamed, "item Tab: jump", "item Tab: apply", "totalamount) Tab: jump", "totalamount) Tab: apply")
    renamed.press("u")
    assert renamed.saved() == counting("amount", uses=1)


def test_escape_dismisses_and_the_buffers_own_tab_comes_back(renamed):
    renamed.press("i")
    renamed.expect_no("Tab: ")
    renamed.press("C-o")
    renamed.type(":lua vim.keymap.set('n', '<Tab>', function() print(6 * 7111) end, { buffer = true })\r")
    renamed.leave_insert_mode()
    renamed.expect("Tab: jump")
    renamed.press("Escape")
    renamed.expect_no("Tab: ")
    renamed.press("Tab")
    renamed.expect("42666")
    assert renamed.saved() == counting("amount", uses=0)


def test_an_offer_outlives_saving(renamed):
    renamed.saved()
    tab_after(renamed, "item Tab: jump", "item Tab: apply")
    assert renamed.saved() == counting("amount", uses=1)


def test_a_stale_offer_is_not_applied(renamed):
    tab_after(renamed, "item Tab: jump")
    renamed.expect("item Tab: apply")
    renamed.type(":noautocmd call setline(4, '        changed')\r\t")  # one burst, as from a macro or a slow link
    renamed.expect("my-normal-tab")
    assert renamed.saved() == counting("amount", uses=0).replace(b"total += item", b"changed")


APPLY_EACH = """
local diff, results = require('copilot_server.diff'), {}
for _, case in ipairs(vim.json.decode(io.read('*a'))) do
  vim.api.nvim_buf_set_lines(0, 0, -1, true, case.lines)
  local changes = diff.changes({ offset_encoding = 'utf-16' }, case.edit)
  diff.draw(vim.api.nvim_create_namespace(''), changes)
  diff.apply(changes)
  table.insert(results, vim.api.nvim_buf_get_lines(0, 0, -1, true))
end
io.write(vim.json.encode(results))
"""


def test_any_edit_is_drawn_and_applied_exactly(tmp_path):
    rng = random.Random(0)

    def lines(most):
        return ["".join(rng.choices(["a", "bé", "😀", " ", "\t", "("], k=rng.randrange(4))) for _ in range(most)]

    cases, expected = [], []
    for _ in range(500):
        old, new = lines(rng.randint(1, 5)), lines(rng.randrange(4))
        first, end = sorted(rng.choices(range(len(old) + 1), k=2))
        edit = {"text": "".join(f"{line}\n" for line in new)}
        edit["range"] = {"start": {"line": first, "character": 0}, "end": {"line": end, "character": 0}}
        if new and first < end and rng.random() < 0.5:  # as for a last line with no line break
            edit["text"] = "\n".join(new)
            edit["range"]["end"] = {"line": end - 1, "character": len(old[end - 1].encode("utf-16-le")) // 2}
        cases.append({"lines": old, "edit": edit})
        expected.append([*old[:first], *new, *old[end:]] or [""])
    (tmp_path / "apply.lua").write_text(APPLY_EACH)
    command = [program("nvim"), "--clean", "--cmd", f"set runtimepath+={PLUGIN}", "-l", tmp_path / "apply.lua"]
    run = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True)
    assert (run.stderr, json.loads(run.stdout or "[]")) == ("", expected)
