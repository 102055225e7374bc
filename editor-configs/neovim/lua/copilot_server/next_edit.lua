-- The next edit, outside insert mode: when to ask for it, the hint that leads to it, and its two keys.

local api = vim.api
local diff = require('copilot_server.diff')
local lsp = require('copilot_server.lsp')
local namespace = api.nvim_create_namespace('copilot_server.next_edit')

local SETTLE_MS = 50

-- With no `edit` key nothing is asked or drawn, which leaves next edits to another plug-in.
local M = { keys = { edit = '<Tab>', dismiss_edit = '<Esc>' } }

---@class copilot_server.EditRequest
---@field buf integer
---@field lines string[] the buffer when it was asked
---@field client vim.lsp.Client
---@field id integer? while it is open
---@field edit table? while its answer is on offer
---@field changes copilot_server.Change[]?

local asked ---@type copilot_server.EditRequest?
local borrowed = {} ---@type table<string, table> the buffer's own mapping, or an empty table, by key
local settling = assert(vim.uv.new_timer())

local function buffer_lines()
  return api.nvim_buf_get_lines(0, 0, -1, false)
end

--- By the text itself: writing the file changes b:changedtick too.
local function is_fresh(request)
  return request.buf == api.nvim_get_current_buf() and vim.deep_equal(request.lines, buffer_lines())
end

local function return_keys()
  for key, own in pairs(borrowed) do
    pcall(vim.keymap.del, 'n', key, { buffer = 0 }) -- the buffer's mappings may have been cleared meanwhile
    if own.lhs then
      vim.fn.mapset(own)
    end
  end
end

function M.clear()
  settling:stop()
  if asked and asked.id then
    asked.client:cancel_request(asked.id)
  elseif asked and asked.edit and api.nvim_buf_is_valid(asked.buf) then
    api.nvim_buf_clear_namespace(asked.buf, namespace, 0, -1)
    api.nvim_buf_call(asked.buf, return_keys)
  end
  asked, borrowed = nil, {}
end

--- The first line of the edit on offer, and whether the cursor has reached the edit.
local function place()
  local first = diff.rows(asked.changes[1]) + 1
  local last = select(2, diff.rows(asked.changes[#asked.changes])) + 1
  local cursor = vim.fn.line('.')
  return first, first <= cursor and cursor <= last and vim.fn.foldclosed(first) == -1
end

--- After the cursor has moved or the window has scrolled.
function M.draw()
  if not (asked and asked.edit and is_fresh(asked)) then
    return
  end
  local line, reached = place()
  local hint = reached and 'apply' or 'jump'
  if line < vim.fn.line('w0') or line > vim.fn.line('w$') or vim.fn.foldclosed(line) ~= -1 then
    hint = ('edit at line %d %s'):format(line, line < vim.fn.line('.') and '↑' or '↓')
    line = vim.fn.line('.')
  end
  api.nvim_buf_clear_namespace(0, namespace, 0, -1)
  diff.draw(namespace, asked.changes)
  hint = M.keys.edit:gsub('^<(.+)>$', '%1') .. ': ' .. hint
  api.nvim_buf_set_extmark(0, namespace, line - 1, 0, { virt_text = { { hint, 'CopilotServerHint' } } })
end

local actions = {}

function actions.edit()
  local line, reached = place()
  local request = asked
  if reached then
    M.clear()
    diff.apply(request.changes)
    lsp.reporter(request.client, request.edit)()
  else
    vim.cmd("normal! m'")
    api.nvim_win_set_cursor(0, { line, request.changes[1].col or 0 })
    vim.cmd('normal! zv')
  end
end

function actions.dismiss_edit()
  asked.client:notify('$/copilot-server/dismiss', { textDocument = { uri = asked.edit.textDocument.uri } })
  M.clear()
end

--- The keys are ours only while an edit shows, so no mapping of the user's is lost, whenever it was made.
local function borrow(key, action)
  local own = vim.fn.maparg(key, 'n', false, true)
  borrowed[key] = own.buffer == 1 and own or {}
  vim.keymap.set('n', key, function()
    if is_fresh(asked) then
      return action()
    end
    M.update() -- fast typing has changed the text ahead of its event
    api.nvim_feedkeys(vim.keycode(key), 'im', false)
  end, { buffer = true, nowait = true, desc = 'copilot-server: next edit' })
end

local function receive(request, edit)
  request.id = nil
  if not (edit and request == asked and is_fresh(request)) then
    return
  end
  request.changes = vim.uri_to_bufnr(edit.textDocument.uri) == request.buf and diff.changes(request.client, edit) or {}
  if #request.changes == 0 then
    return
  end
  request.edit = edit
  for name, key in pairs(M.keys) do
    if key then
      borrow(key, actions[name])
    end
  end
  M.draw()
end

local function ask()
  local client = lsp.client()
  if asked or not client or not vim.bo.modifiable or api.nvim_get_mode().mode:match('^n?[iR]') then
    return
  end
  local request = { buf = api.nvim_get_current_buf(), lines = buffer_lines(), client = client }
  local params = lsp.position(client)
  params.textDocument.version = vim.lsp.util.buf_versions[request.buf]
  local _, id = client:request('textDocument/copilotInlineEdit', params, function(_, result)
    receive(request, result and result.edits[1])
  end, request.buf)
  request.id, asked = id, request
end

--- After the text or the buffer has changed, or insert mode has ended.
function M.update()
  if M.keys.edit and not (asked and is_fresh(asked)) then
    M.clear()
    settling:start(SETTLE_MS, 0, vim.schedule_wrap(ask))
  end
end

return M
