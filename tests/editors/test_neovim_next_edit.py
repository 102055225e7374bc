"""Next edits in real Neovim, with the config that an earlier release printed: it names none of their keys."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from copilot_lsp.documents import EditorDocument
from copilot_lsp.offers import Offer, together
from copilot_lsp.protocol import converter
from copilot_server.analysis.next_edit import NextEdit
from tests.editors.cases import counting
from tests.editors.neovim import Neovim
from tests.lsp.editor import ADAPTER, wait_for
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
    neovim.expect("totalamount += item Tab: apply, S-Tab: all")
    return neovim


def tab_after(editor, *hints):
    for hint in hints:
        editor.expect(hint)
        editor.press("Tab")


def test_one_tab_applies_what_is_on_screen_and_two_what_is_not(renamed):
    tab_after(renamed, "item Tab: apply", "totalamount) Tab: apply")
    tab_after(renamed, "amount) Tab: edit at line 66 ↓", "return totalamount Tab: apply")
    renamed.command("CopilotServer why")
    renamed.expect("No next edit is left")
    assert renamed.saved() == counting("amount")
    renamed.press("Tab")  # it may still be waiting to hear that no edit follows
    renamed.press("Tab")
    renamed.expect("my-normal-tab")


def test_one_undo_takes_one_edit_back(renamed):
    renamed.type("\t\tu")
    assert renamed.saved() == counting("amount", uses=1)


def test_one_key_takes_all_and_one_undo_takes_them_back(renamed):
    renamed.press("BTab")
    assert renamed.saved() == counting("amount")
    renamed.press("u")
    assert renamed.saved() == counting("amount", uses=0)


def test_in_insert_mode_quick_tabs_wait_for_their_edits_and_insert_nothing(neovim):
    neovim.append("inserting", counting("total"), line=2)
    neovim.leave_insert_mode()
    neovim.type("^ciwamount")
    neovim.expect("item Tab: apply")
    neovim.type("\t" * 5 + " + 1")
    neovim.expect("return amount + 1")
    assert neovim.saved() == counting("amount").replace(b"return amount", b"return amount + 1")


def test_escape_dismisses_and_the_buffers_own_tab_comes_back(renamed):
    """The first offer shows before that Tab is mapped, and the second after."""
    renamed.command("lua vim.keymap.set('n', '<Tab>', function() print(7111 * vim.v.count1) end, { buffer = true })")
    for count in (6, 7):
        renamed.press("Escape")
        renamed.expect_no("Tab: ")
        renamed.type(f"{count}\t")
        renamed.expect(str(7111 * count))
        assert renamed.saved() == counting("amount", uses=0)
        renamed.press("M-]")
        renamed.expect("item Tab: apply")


def test_an_offer_outlives_saving_and_is_explained(renamed):
    renamed.saved()
    renamed.command("CopilotServer why")
    renamed.expect("next edit: change `total` to `amount`")
    tab_after(renamed, "item Tab: apply")
    assert renamed.saved() == counting("amount", uses=1)


def test_a_stale_offer_is_not_applied(renamed):
    renamed.type(":noautocmd call setline(4, '        changed')\r\t")  # one burst, as from a macro or a slow link
    renamed.expect("my-normal-tab")
    assert renamed.saved() == counting("amount", uses=0).replace(b"total += item", b"changed")


def test_tab_goes_on_to_files_that_are_not_open_and_saves_nothing(neovim):
    project, user = neovim.home / "shop", b"from prices import total\r\n\r\nprint(total())\r\n"
    subprocess.run(["git", "init", "-q", project], check=True)
    for name, text in {"prices.py": b"def total():\n    pass\n", "cart.py": user, "report.py": user}.items():
        (project / name).write_bytes(text)
    neovim.command("set autowriteall nohidden | edit! shop/prices.py")
    neovim.expect_ready("shop/prices.py")
    neovim.type("wciwamount")
    neovim.leave_insert_mode()
    tab_after(neovim, "Tab: edit in cart.py (1 more file)", "import totalamount Tab", "print(totalamount()) Tab")
    neovim.expect("Tab: edit in report.py (the last file)")
    neovim.type("\t\t\t")
    neovim.wait_until(lambda screen: "report.py [+]" in screen and "print(amount())" in screen)
    assert not any(b"amount" in file.read_bytes() for file in project.glob("*.py"))
    neovim.command("set noautowriteall hidden | for b in ['cart', 'report'] | exe 'buffer' b | write | endfor")
    wait_for(lambda: (project / "report.py").read_bytes() == user.replace(b"total", b"amount"))
    assert (project / "cart.py").read_bytes() == user.replace(b"total", b"amount")


APPLY_EACH = """
local spans, results = require('copilot_server.spans'), {}
for _, case in ipairs(vim.json.decode(io.read('*a'))) do
  vim.api.nvim_buf_set_lines(0, 0, -1, true, case.lines)
  local read = spans.read({ offset_encoding = 'utf-16' }, case.spans)
  spans.draw(vim.api.nvim_create_namespace(''), read)
  spans.apply(read)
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
        old = lines(rng.randint(1, 5))
        text = "\n".join(old) + rng.choice(["\n", "\n", ""])
        start, end = sorted(rng.choices(range(len(text) + 1), k=2))
        edit = NextEdit(start, end, "\n".join(lines(rng.randrange(4))))
        if edit.applied(text).endswith("\n") == text.endswith("\n") and old[-1]:  # the last line end is an option
            offer = Offer(EditorDocument("", text, "", Path(), None, "utf-16", 1), edit)
            for each in (offer, together(offer.document, [edit])):
                cases.append({"lines": old, "spans": converter().unstructure(each.details("\n")["spans"])})
                expected.append(edit.applied(text).removesuffix("\n").split("\n"))
    (tmp_path / "apply.lua").write_text(APPLY_EACH)
    command = [program("nvim"), "--clean", "--cmd", f"set runtimepath+={PLUGIN}", "-l", tmp_path / "apply.lua"]
    run = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True)
    assert (run.stderr, json.loads(run.stdout or "[]")) == ("", expected)
