-- copilot-server: ghost text in Neovim 0.12 or later.
vim.opt.runtimepath:append(vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2)))
require('copilot_server').setup({
  cmd = { "copilot-lsp" },
  keys = { accept = '<Tab>', word = '<M-Right>', line = '<M-Down>', next = '<M-]>', dismiss = '<C-]>' },
  options = {}, -- such as { languages = { markdown = false }, ignore = { 'vendor/' } }
})
