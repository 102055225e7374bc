-- copilot-server: ghost text and next edits in Neovim 0.12 or later. See :help copilot-server.
vim.opt.runtimepath:append(vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2)))
if vim.api.nvim_get_runtime_file('lua/copilot_server/init.lua', false)[1] then -- unless it has been removed
  require('copilot_server').setup({
    cmd = { "copilot-lsp" },
    keys = {
      accept = '<Tab>', word = '<M-Right>', line = '<M-Down>', next = '<M-]>', dismiss = '<C-]>',
      edit = '<Tab>', all_edits = '<S-Tab>', dismiss_edit = '<Esc>', recall_edit = '<M-]>', -- for next edits
    },
    options = {}, -- such as { languages = { markdown = false }, ignore = { 'vendor/' } }
  })
end
