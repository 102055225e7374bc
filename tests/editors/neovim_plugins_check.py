"""The Neovim config beside real completion menus and sidekick.nvim. The file's name keeps it out of `make test`.

Clone blink.cmp, nvim-cmp and sidekick.nvim into one folder, name that in NVIM_PLUGINS, and give this file to pytest.
"""

import os
from pathlib import Path

import pytest

from copilot_server.local.editors import EDITORS, config_for
from tests.editors.cases import counting
from tests.editors.neovim import Neovim
from tests.lsp.scripted import ScriptedServer

pytestmark = pytest.mark.skipif("NVIM_PLUGINS" not in os.environ, reason="needs the plug-ins in NVIM_PLUGINS")

BLINK = """\
require('blink.cmp').setup({
  keymap = { preset = 'super-tab' }, sources = { default = { 'buffer' } }, fuzzy = { implementation = 'lua' },
  cmdline = { enabled = false }, -- keys that come in one burst would carry its menu into insert mode
})
"""
# As :help copilot-server-menus has it.
GHOST_FIRST = """['<Tab>'] = {
  function() return require('copilot_server').accept() end, 'select_and_accept', 'snippet_forward', 'fallback',
}"""
NVIM_CMP = """\
local cmp = require('cmp')
cmp.register_source('words', { complete = function(_, _, done) done({ { label = 'hedgehog' } }) end })
cmp.setup({ sources = { { name = 'words' } }, mapping = { ['<Tab>'] = cmp.mapping.confirm({ select = true }) } })
"""
MENUS = {
    "blink": ("blink.cmp", BLINK),
    "blink-ghost-first": ("blink.cmp", BLINK.replace("'super-tab'", f"'super-tab', {GHOST_FIRST}")),
    "nvim-cmp": ("nvim-cmp", NVIM_CMP),
}
SIDEKICK = """\
require('sidekick').setup({})
vim.keymap.set('n', 'Q', function() require('sidekick').nes_jump_or_apply() end)
"""


def with_plugin(name, setup):
    return f"vim.opt.runtimepath:append([[{Path(os.environ['NVIM_PLUGINS']) / name}]])\n{setup}"


def our_config(server):
    return config_for(EDITORS["neovim"], lambda: server.url)


@pytest.fixture(scope="module", params=[(menu, first) for menu in MENUS for first in ("ours", "theirs")], ids="-".join)
def _with_menu(request, tmp_path_factory):
    menu, first = request.param
    with ScriptedServer() as server:
        server.choices = lambda body: [{"x = ": "hello(world)", "x = he": "llo(world)"}.get(body["prompt"], "")]
        configs = [our_config(server), with_plugin(*MENUS[menu])]
        config = "".join(configs if first == "ours" else reversed(configs))
        with Neovim(config, tmp_path_factory.mktemp("neovim"), server.port) as editor:
            yield editor, menu


@pytest.fixture
def offered(_with_menu, request):
    editor, _ = _with_menu
    editor.append(request.node.originalname[:40], b"x = \nhedgehog\n")
    editor.expect("x = hello(world)")
    return editor


def open_the_menu(editor):
    editor.type("he")
    editor.wait_until(lambda screen: screen.count("hedgehog") == 2 or "Text" in screen or "󰉿" in screen)


def test_tab_accepts_the_ghost_text_and_keys_after_it_keep_their_order(offered):
    offered.type("\t!")
    offered.expect("!")
    assert offered.saved() == b"x = hello(world)!\nhedgehog\n"


def test_with_nothing_showing_tab_is_the_users_own(offered):
    offered.type("1 \t!")
    offered.expect("!")
    assert offered.saved() == b"x = 1 my-tab!\nhedgehog\n"


def test_an_open_menu_goes_first_unless_told_otherwise(offered, _with_menu):
    word = "hello(world)" if _with_menu[1] == "blink-ghost-first" else "hedgehog"
    open_the_menu(offered)
    offered.press("Tab")
    offered.expect(f"x = {word}")
    assert offered.saved().decode() == f"x = {word}\nhedgehog\n"


def test_a_word_is_accepted_while_the_menu_is_open(offered):
    open_the_menu(offered)
    offered.press("M-Right", "!")
    assert offered.saved() == b"x = hello!\nhedgehog\n"


def test_sidekick_finishes_a_rename(tmp_path):
    with ScriptedServer() as server:
        server.choices = lambda body: [""]
        config = our_config(server).replace("edit = '<Tab>'", "edit = false") + with_plugin("sidekick.nvim", SIDEKICK)
        with Neovim(config, tmp_path, server.port) as editor:
            editor.append("rename", counting("total"), line=2)
            editor.expect("copilot: nothing")
            editor.leave_insert_mode()
            editor.type("^ciwamount")
            editor.expect("amount = 0")
            editor.leave_insert_mode()
            for done in ("  amount += item", '", amount)', "return amount"):

                def takes_the_edit(screen, done=done):
                    editor.type("Q")
                    return done in screen

                editor.wait_until(takes_the_edit)
            assert editor.saved() == counting("amount")
