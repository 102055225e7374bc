-- Point milanglacier/minuet-ai.nvim at copilot-server.
-- Run against the real plug-in (479487c) in Neovim 0.12.
require('minuet').setup({
  provider = 'openai_fim_compatible',
  -- The default sends three equal requests, which would get three equal answers.
  n_completions = 1,
  -- The default waits suit a paid service. This server drops a request as soon as minuet does.
  throttle = 0,
  debounce = 50,
  -- A CPU can need several seconds for the first suggestion in a file.
  request_timeout = 15,
  provider_options = {
    openai_fim_compatible = {
      name = 'copilot-server',
      model = 'copilot-server',
      end_point = 'http://127.0.0.1:5000/v1/completions',
      api_key = function() return 'unused' end,
    },
  },
  virtualtext = {
    auto_trigger_ft = { '*' },
    keymap = { accept = '<A-a>', accept_line = '<A-l>', dismiss = '<A-e>' },
  },
})
