-- Point zbirenbaum/copilot.lua at copilot-server.
require('copilot').setup({
  suggestion = { auto_trigger = true },
  server_opts_overrides = {
    settings = {
      github = {
        copilot = {
          internal = { completionsUrl = 'http://127.0.0.1:5000' },
          completionsDelay = 0,
        },
      },
    },
  },
})
