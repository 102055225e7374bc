-- Connects Neovim to copilot-lsp: the language client, the keys and the :CopilotServer command.

local ghost = require('copilot_server.ghost')
local suggest = require('copilot_server.suggest')

local M = {}

local actions = {
  accept = ghost.accept,
  word = function()
    ghost.accept([[^\_s*\(\k\+\|\(\k\@!\S\)\+\)]])
  end,
  line = function()
    ghost.accept('^\\_s*[^\n]*')
  end,
  next = suggest.next,
  dismiss = suggest.dismiss,
}

--- Without a suggestion on screen, the key does what it did before; only `next` is always ours.
local function map(key, name)
  local ours, theirs = ('<Plug>(copilot-server-%s)'):format(name), ('<Plug>(copilot-server-not-%s)'):format(name)
  local description = 'copilot-server: ' .. name
  local earlier = vim.fn.maparg(key, 'i', false, true)
  if earlier.desc == description then
    return
  elseif earlier.lhs and earlier.buffer == 0 then
    earlier.lhs, earlier.lhsraw, earlier.lhsrawalt = theirs, vim.keycode(theirs), nil
    vim.fn.mapset('i', false, earlier)
  else
    vim.keymap.set('i', theirs, key)
  end
  vim.keymap.set('i', ours, actions[name])
  -- Not an expression map: after fast typing, those run before the previous key is in the buffer.
  vim.keymap.set('i', key, function()
    local keys = theirs
    if ghost.follow() or name == 'next' then
      keys = (vim.fn.pumvisible() == 1 and '<Plug>(copilot-server-close-menu)' or '') .. ours
    end
    vim.api.nvim_feedkeys(vim.keycode(keys), 'im', false)
  end, { desc = description })
end

--- A message wider than the window would stop the typing until Enter is pressed.
local function fitted(text)
  local room = vim.v.echospace
  return vim.fn.strchars(text) > room and vim.fn.strcharpart(text, 0, room - 1) .. '…' or text
end

local function show_message(_, params)
  local level = params.type <= vim.lsp.protocol.MessageType.Warning and 'WARN' or 'INFO'
  vim.notify(fitted(params.message), vim.log.levels[level])
end

local was_loading = false

--- Neovim's default interface does not show LSP progress.
local function show_loading(_, status)
  if status.state == 'loading' or (was_loading and status.state == 'ready') then
    vim.api.nvim_echo({ { fitted('copilot-server: ' .. status.detail) } }, false, {})
  end
  was_loading = status.state == 'loading'
end

local commands = {}

function commands.toggle()
  local enabled = vim.lsp.config[suggest.name].init_options.enabled == false
  vim.lsp.config(suggest.name, { init_options = { enabled = enabled } }) -- for projects opened later
  for _, client in ipairs(vim.lsp.get_clients({ name = suggest.name })) do
    client:notify('workspace/didChangeConfiguration', { settings = { enabled = enabled } })
  end
  vim.notify('copilot-server: suggestions are ' .. (enabled and 'on' or 'off'))
end

function commands.status()
  local client = vim.lsp.get_clients({ name = suggest.name, bufnr = 0 })[1]
  if not client then
    return vim.notify('copilot-server: not attached to this buffer; see :checkhealth vim.lsp')
  end
  client:request('workspace/executeCommand', { command = 'copilot-server.status' }, function(_, status)
    if status and fitted('copilot-server: ' .. status.detail) ~= 'copilot-server: ' .. status.detail then
      vim.notify(status.detail) -- the adapter's own message was cut short
    end
  end)
end

local function add_command()
  vim.api.nvim_create_user_command('CopilotServer', function(given)
    local run = commands[given.args == '' and 'status' or given.args]
    if not run then
      return vim.notify('usage: :CopilotServer [status|toggle]', vim.log.levels.ERROR)
    end
    run()
  end, {
    nargs = '?',
    complete = function()
      return vim.tbl_keys(commands)
    end,
  })
end

local function watch_cursor()
  local group = vim.api.nvim_create_augroup(suggest.name, {})
  vim.api.nvim_create_autocmd({ 'CursorMovedI', 'TextChangedI', 'TextChangedP' }, {
    group = group,
    callback = suggest.update,
  })
  vim.api.nvim_create_autocmd({ 'CursorMoved', 'BufEnter', 'LspAttach' }, { group = group, callback = suggest.moved })
  -- These come before the cursor has settled.
  vim.api.nvim_create_autocmd({ 'ModeChanged', 'BufEnter', 'LspAttach' }, {
    group = group,
    callback = vim.schedule_wrap(suggest.update),
  })
end

---@param config { cmd: string[], cmd_env: table?, keys: table<string, string|false>?, options: table? }
function M.setup(config)
  if vim.fn.has('nvim-0.12') == 0 then
    return vim.notify('copilot-server needs Neovim 0.12 or later', vim.log.levels.ERROR)
  end
  vim.lsp.config(suggest.name, {
    cmd = config.cmd,
    cmd_env = config.cmd_env,
    root_markers = { '.git' },
    init_options = config.options or {},
    handlers = { ['window/showMessage'] = show_message, ['$/copilot-server/status'] = show_loading },
    on_init = function(client)
      vim.lsp.inline_completion.enable(false, { client_id = client.id }) -- or both would draw
    end,
  })
  vim.lsp.enable(suggest.name)
  vim.keymap.set('i', '<Plug>(copilot-server-close-menu)', '<C-x><C-z>') -- left open, it would undo an accept
  for name, key in pairs(config.keys or { accept = '<Tab>' }) do
    if not actions[name] then
      vim.notify('copilot-server: no key action is called ' .. name, vim.log.levels.ERROR)
    elseif key then
      map(key, name)
    end
  end
  watch_cursor()
  add_command()
end

return M
