-- Connects Neovim to copilot-lsp: the language client, the keys and the events. See :help copilot-server.

local ghost = require('copilot_server.ghost')
local lsp = require('copilot_server.lsp')
local next_edit = require('copilot_server.next_edit')
local servers = require('copilot_server.servers')
local status = require('copilot_server.status')
local suggest = require('copilot_server.suggest')

local M = {
  keys = {}, -- of insert mode, by action
  status = status.line,
}

local actions = {
  accept = ghost.accept,
  word = function()
    ghost.accept([[^\_s*\(\k\+\|\(\k\@!\S\)\+\)]])
  end,
  line = function()
    ghost.accept('^\\_s*[^\n]*')
  end,
  next = suggest.next,
  dismiss = function()
    return (next_edit.wants('dismiss_edit') and next_edit.dismiss_edit or suggest.dismiss)()
  end,
  edit = next_edit.edit,
  all_edits = next_edit.all_edits,
}

local function has_work(name)
  if next_edit.keys[name] ~= nil then
    return next_edit.wants(name)
  end
  return name == 'next' or ghost.follow() or (name == 'dismiss' and next_edit.wants('dismiss_edit'))
end

local function feed(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), 'im', false)
end

local function run(name)
  local close_menu = vim.fn.pumvisible() == 1 and '<Plug>(copilot-server-close-menu)' or ''
  feed(('%s<Plug>(copilot-server-%s)'):format(close_menu, name))
end

--- For another plug-in's key: accept the suggestion, and say whether there was one.
function M.accept()
  local showing = ghost.follow() ~= nil
  if showing then
    run('accept')
  end
  return showing
end

--- With nothing on screen, the key does what it did before; only `next` is always ours. Two actions may share a key.
local function map(key, name)
  local theirs, description = ('<Plug>(copilot-server-not-%s)'):format(name), 'copilot-server: ' .. name
  local earlier = vim.fn.maparg(key, 'i', false, true)
  local is_mapped = M.keys[name] == key and vim.startswith(earlier.desc or '', 'copilot-server: ')
  M.keys[name] = key
  if is_mapped or earlier.desc == description then
    return
  elseif earlier.lhs and earlier.buffer == 0 then
    earlier.lhs, earlier.lhsraw, earlier.lhsrawalt = theirs, vim.keycode(theirs), nil
    vim.fn.mapset('i', false, earlier)
  else
    vim.keymap.set('i', theirs, key)
  end
  -- Not an expression map: after fast typing, those run before the previous key is in the buffer.
  local either = ('<Plug>(copilot-server-maybe-%s)'):format(name)
  vim.keymap.set('i', either, function()
    if has_work(name) then
      run(name)
    else
      feed(theirs)
    end
  end)
  -- To keys, not to the function: blink.cmp's fallback would call that only after the keys that follow.
  vim.keymap.set('i', key, either, { desc = description })
end

local function map_keys(keys)
  vim.keymap.set('i', '<Plug>(copilot-server-close-menu)', '<C-x><C-z>') -- left open, it would undo an accept
  for name, action in pairs(actions) do
    vim.keymap.set('i', ('<Plug>(copilot-server-%s)'):format(name), action)
  end
  for name, key in pairs(keys) do
    if next_edit.keys[name] ~= nil then
      next_edit.keys[name] = key
    elseif not actions[name] then
      vim.notify('copilot-server: no key action is called ' .. name, vim.log.levels.ERROR)
    end
  end
  -- The later of two actions on one key is tried first, and `accept` before `edit`.
  for _, name in ipairs({ 'edit', 'all_edits', 'dismiss', 'next', 'line', 'word', 'accept' }) do
    local key = keys[name] or (next_edit.keys.edit and next_edit.keys[name])
    if key then
      map(key, name)
    end
  end
end

local function set_highlights()
  -- Struck through, since a colour scheme's DiffDelete alone may be hard to tell from code.
  local removed = vim.api.nvim_get_hl(0, { name = 'DiffDelete', link = false })
  local struck = { strikethrough = true, cterm = { strikethrough = true }, default = true }
  vim.api.nvim_set_hl(0, 'CopilotServerRemoved', vim.tbl_deep_extend('force', removed, struck))
  local hint = vim.api.nvim_get_hl(0, { name = 'ComplHint', link = false })
  local faint = { dim = true, italic = true, cterm = { dim = true, italic = true }, default = true }
  vim.api.nvim_set_hl(0, 'CopilotServerUnsure', vim.tbl_deep_extend('force', hint, faint))
  vim.api.nvim_set_hl(0, 'CopilotServerAdded', { link = 'DiffAdd', default = true })
  vim.api.nvim_set_hl(0, 'CopilotServerHint', { link = 'ComplHintMore', default = true })
end

local function watch()
  local group = vim.api.nvim_create_augroup(lsp.name, {})
  local function on(events, callback, pattern)
    vim.api.nvim_create_autocmd(events, { group = group, callback = callback, pattern = pattern })
  end
  on({ 'CursorMovedI', 'TextChangedI', 'TextChangedP' }, suggest.update)
  on({ 'ModeChanged', 'BufEnter', 'LspAttach' }, vim.schedule_wrap(suggest.update)) -- once the cursor has settled
  on('ModeChanged', vim.schedule_wrap(status.give_warning), '*:n')
  on('User', suggest.retry, 'CopilotServerLoaded')
  on({ 'CursorMoved', 'BufEnter', 'LspAttach' }, suggest.moved)
  on({ 'TextChanged', 'TextChangedI', 'TextChangedP', 'BufEnter', 'LspAttach' }, next_edit.update)
  on('ModeChanged', next_edit.reconsider, '[iR]*:n')
  on({ 'BufLeave', 'LspDetach' }, next_edit.clear)
  on({ 'CursorMoved', 'CursorMovedI', 'WinScrolled' }, next_edit.draw)
  on('ModeChanged', vim.schedule_wrap(next_edit.draw), '*:i*')
  on('DiagnosticChanged', function(event)
    servers.report(event.buf)
    next_edit.reconsider()
  end)
  on('ColorScheme', set_highlights)
end

---@param config { cmd: string[], cmd_env: table?, keys: table<string, string|false>?, options: table? }
function M.setup(config)
  if vim.fn.has('nvim-0.12') == 0 then
    return vim.notify('copilot-server needs Neovim 0.12 or later', vim.log.levels.ERROR)
  end
  map_keys(config.keys or { accept = '<Tab>' })
  local abilities = { copilotInlineEdit = true, longMessages = true, members = true }
  for _, name in ipairs({ 'editDetails', 'editsInOtherDocuments', 'languageServers' }) do
    abilities[name] = next_edit.keys.edit and true -- another plug-in that asks through this client has none of them
  end
  vim.lsp.config(lsp.name, {
    cmd = config.cmd,
    cmd_env = config.cmd_env,
    root_markers = { '.git' },
    init_options = vim.tbl_extend('keep', config.options or {}, { replaceClosers = true }),
    capabilities = { experimental = abilities },
    handlers = vim.tbl_extend('error', status.handlers, servers.handlers),
    on_init = function(client)
      vim.lsp.inline_completion.enable(false, { client_id = client.id }) -- or both would draw
    end,
  })
  vim.lsp.enable(lsp.name)
  set_highlights()
  watch()
  require('copilot_server.commands').create()
end

return M
