-- :checkhealth copilot_server

local health = vim.health
local lsp = require('copilot_server.lsp')
local status = require('copilot_server.status')

local M = {}

local function check_adapters()
  local clients = vim.lsp.get_clients({ name = lsp.name })
  if #clients == 0 then
    local advice = { 'Open a file that has a filetype.', 'See ' .. vim.lsp.log.get_filename() }
    health.warn('copilot-lsp is not running', advice)
  end
  for _, client in ipairs(clients) do
    local now = status.of(client)
    local report = ({ ready = health.ok, error = health.error })[now.state] or health.warn
    report(('%s: %s'):format(now.state, now.detail))
    for _, warning in ipairs(now.warnings) do
      health.warn(warning)
    end
  end
end

local function check_keys()
  for name, key in vim.spairs(require('copilot_server').keys) do
    local mapping = vim.fn.maparg(key, 'i', false, true)
    if vim.startswith(mapping.desc or '', 'copilot-server: ') then -- actions may share a key
      health.ok(('%s is %s'):format(name, key))
    else
      local advice = 'That is fine if it falls back to the earlier one. See :help copilot-server-menus'
      health.warn(('%s is %s, but a later mapping has taken that key'):format(name, key), advice)
    end
  end
end

function M.check()
  health.start('copilot-server')
  local config = vim.fn.has('nvim-0.12') == 1 and vim.lsp.config[lsp.name]
  if not config then
    return health.error('it is not set up', 'It needs Neovim 0.12, and what `copilot-server setup neovim` prints.')
  elseif vim.fn.executable(config.cmd[1]) == 0 then
    return health.error(config.cmd[1] .. ' cannot be run', 'Run `copilot-server setup neovim --install` again.')
  end
  health.ok(config.cmd[1])
  check_adapters()
  check_keys()
  health.info('For the model, the settings file and the log, run `copilot-server doctor`.')
end

return M
