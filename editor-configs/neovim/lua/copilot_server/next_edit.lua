-- The next edit: when to ask for it, the hint that leads to it, and its keys.

local api = vim.api
local ghost = require('copilot_server.ghost')
local lsp = require('copilot_server.lsp')
local spans = require('copilot_server.spans')
local namespace = api.nvim_create_namespace('copilot_server.next_edit')

local SETTLE_MS, TYPING_MS, WAIT_MS = 50, 300, 3000
local INVOKED, AUTOMATIC = 1, 2
local BORROWED = 'copilot-server: next edit'

-- With no `edit` key nothing is asked or drawn, which leaves next edits to another plug-in.
local M = { keys = { edit = '<Tab>', all_edits = '<S-Tab>', dismiss_edit = '<Esc>', recall_edit = '<M-]>' } }

---@class copilot_server.EditRequest
---@field buf integer
---@field lines string[] the buffer when it was asked
---@field client vim.lsp.Client?
---@field is_dismissed boolean? so nothing is asked until the text changes
---@field id integer? while it is open
---@field edit table? while its answer is on offer
---@field spans copilot_server.Span[]? unless the edit is in another file

local asked ---@type copilot_server.EditRequest?
--- The line on which the last edit left the cursor, until it is known that none follows. `hole` is its text, if the
--- user has yet to write a part of it.
local run ---@type { buf: integer, line: integer, hole: string|false }?
local borrowed = {} ---@type table<string, { buf: integer, own: table }> the buffers' own mappings, by key
local settling = assert(vim.uv.new_timer())

local function inserting()
  return api.nvim_get_mode().mode:match('^i') ~= nil
end

--- By the text itself: writing the file changes b:changedtick too.
local function is_fresh(request)
  local is_here = request and request.buf == api.nvim_get_current_buf()
  return is_here and vim.deep_equal(request.lines, api.nvim_buf_get_lines(0, 0, -1, false))
end

local function in_run()
  return run and run.buf == api.nvim_get_current_buf() and run.line == vim.fn.line('.')
end

local function in_empty_hole()
  return in_run() and inserting() and run.hole == api.nvim_get_current_line()
end

--- In Insert mode, ghost text, the menu and indenting have first call on Tab.
local function has_the_keys()
  local spot = ghost.spot()
  return not inserting() or (not ghost.follow() and vim.fn.pumvisible() == 0 and spot.before:match('%S') ~= nil)
end

--- A key that has been mapped anew meanwhile, by the user or another plug-in, keeps that mapping.
local function return_keys()
  for key, each in pairs(borrowed) do
    pcall(api.nvim_buf_call, each.buf, function() -- the buffer may have gone
      if vim.fn.maparg(key, 'n', false, true).desc ~= BORROWED then
        return
      end
      vim.keymap.del('n', key, { buffer = 0 })
      if each.own.lhs then
        vim.fn.mapset(each.own)
      end
    end)
  end
  borrowed = {}
end

--- Normal mode's keys are ours only while they have work, so no mapping of the user's is lost, whenever it was made.
local function borrow(...)
  return_keys()
  for _, name in ipairs({ ... }) do
    local key = M.keys[name]
    if key then
      local own = vim.fn.maparg(key, 'n', false, true)
      borrowed[key] = { buf = api.nvim_get_current_buf(), own = own.buffer == 1 and own or {} }
      vim.keymap.set('n', key, function()
        if M.wants(name) then
          return M[name]()
        end
        M.update() -- fast typing has changed the text ahead of its event
        return_keys()
        api.nvim_feedkeys(vim.keycode(key), 'im', false)
      end, { buffer = true, nowait = true, desc = BORROWED })
    end
  end
end

function M.clear()
  settling:stop()
  if asked and asked.id then
    asked.client:cancel_request(asked.id)
  end
  if asked and api.nvim_buf_is_valid(asked.buf) then
    api.nvim_buf_clear_namespace(asked.buf, namespace, 0, -1)
  end
  asked = nil
  borrow(in_run() and 'edit' or nil)
end

--- The line at which the edit on offer starts, and whether the user can see the edit.
local function place()
  local first, last = spans.rows(asked.spans[1]) + 1, select(2, spans.rows(asked.spans[#asked.spans])) + 1
  local is_visible = vim.fn.line('w0') <= first and last <= vim.fn.line('w$')
  local is_reached = first <= vim.fn.line('.') and vim.fn.line('.') <= last
  return first, (is_visible or is_reached) and vim.fn.foldclosed(first) == -1
end

local function key_name(name)
  return (M.keys[name]:gsub('^<(.+)>$', '%1'))
end

--- After the cursor has moved, the window has scrolled, or ghost text has come or gone.
function M.draw()
  if not (asked and asked.edit and asked.buf == api.nvim_get_current_buf()) then
    return
  end
  api.nvim_buf_clear_namespace(0, namespace, 0, -1)
  if not (is_fresh(asked) and has_the_keys()) then
    return
  end
  local edit, line, hint = asked.edit, vim.fn.line('.'), asked.edit.summary
  if asked.spans then
    local first, is_seen = place()
    local where = ('at line %d %s'):format(first, first < line and '↑' or '↓')
    line, hint = is_seen and first or line, is_seen and 'apply' or (edit.cursor and 'edit' or hint) .. ' ' .. where
    spans.draw(namespace, asked.spans)
  end
  hint = key_name('edit') .. ': ' .. hint
  if asked.spans and edit.hasMore and M.keys.all_edits then
    hint = ('%s, %s: all'):format(hint, key_name('all_edits'))
  end
  local window, text = vim.fn.getwininfo(vim.fn.win_getid())[1], { { hint, 'CopilotServerHint' } }
  local fits = vim.fn.strdisplaywidth(vim.fn.getline(line) .. ' ' .. hint) <= window.width - window.textoff
  local is_below = not fits and vim.fn.winline() < window.height -- or it would be off screen there too
  api.nvim_buf_set_extmark(0, namespace, line - 1, 0, is_below and { virt_lines = { text } } or { virt_text = text })
end

local function receive(request, edit)
  request.id = nil
  if not (request == asked and is_fresh(request)) then
    return
  elseif not edit then
    run = inserting() and run or nil -- the rest of a hole may still be typed
    return return_keys()
  end
  request.edit = edit
  if #edit.spans > 0 and vim.uri_to_bufnr(edit.textDocument.uri) == request.buf then
    request.spans = spans.read(request.client, edit.spans)
  end
  borrow('edit', 'dismiss_edit', edit.hasMore and 'all_edits' or nil)
  M.draw()
end

local function ask(context)
  local client = lsp.client()
  if asked or not client or not vim.bo.modifiable or api.nvim_get_mode().mode:match('^R') or in_empty_hole() then
    return
  end
  local request = { buf = api.nvim_get_current_buf(), lines = api.nvim_buf_get_lines(0, 0, -1, false), client = client }
  local params = lsp.position(client)
  params.textDocument.version = vim.lsp.util.buf_versions[request.buf]
  params.context = context or { triggerKind = AUTOMATIC }
  local _, id = client:request('textDocument/copilotInlineEdit', params, function(_, result)
    receive(request, result and result.edits[1])
  end, request.buf)
  request.id, asked = id, request
end

--- It blocks, so that the keys which follow go where the edit leaves the cursor.
local function ask_and_wait(all_certain)
  M.clear()
  vim.cmd.redraw()
  vim.wait(WAIT_MS, function()
    ask({ triggerKind = INVOKED, allCertain = all_certain })
    return asked and not asked.id
  end, 5)
  return asked and asked.edit
end

--- After the text or the buffer has changed. With `anew`, after anything else that may change the answer.
function M.update(anew)
  if M.keys.edit and (anew == true or not is_fresh(asked)) then
    M.clear()
    settling:start(inserting() and TYPING_MS or SETTLE_MS, 0, vim.schedule_wrap(ask))
  end
end

--- After the mode or the errors have changed. An edit that shows stays, but a jump to an error may be out of date.
function M.reconsider()
  M.update(not (asked and (asked.is_dismissed or asked.edit and #asked.edit.spans > 0)))
  M.draw()
end

--- Whether a key's action has something to do.
function M.wants(name)
  local edit = is_fresh(asked) and asked.edit
  if name == 'recall_edit' then
    return true
  elseif not (M.keys.edit and has_the_keys()) then
    return false
  elseif name == 'edit' and not edit then
    return in_run() and not (is_fresh(asked) and not asked.id)
  end
  return edit and (name ~= 'all_edits' or edit.hasMore)
end

local function move_to(client, position, is_hole)
  local row, col = spans.place(client, position)
  api.nvim_win_set_cursor(0, { math.min(row + 1, vim.fn.line('$')), col })
  vim.fn.execute(vim.fn.foldclosed('.') == -1 and '' or 'foldopen!')
  if is_hole and not inserting() then
    vim.cmd(col < #api.nvim_get_current_line() and 'startinsert' or 'startinsert!')
  end
end

local function run_from_here(is_hole)
  run = { buf = api.nvim_get_current_buf(), line = vim.fn.line('.'), hole = is_hole and api.nvim_get_current_line() }
  M.update(true)
end

local function apply(request)
  local edit = request.edit
  spans.apply(request.spans)
  lsp.reporter(request.client, edit)()
  if edit.cursor then
    move_to(request.client, edit.cursor, edit.hasHole)
  end
  run_from_here(edit.hasHole)
end

--- Apply the edit if the user can see it, and else go to it. Just after another, wait for it.
function M.edit()
  if in_empty_hole() or not (is_fresh(asked) and asked.edit or ask_and_wait()) then
    return
  end
  local request, edit = asked, asked.edit
  if edit.cursor or not request.spans then
    vim.cmd("normal! m'") -- for CTRL-O
  end
  if request.spans and (select(2, place()) or not edit.cursor) then
    return apply(request)
  end
  local buf = vim.uri_to_bufnr(edit.textDocument.uri)
  if buf ~= request.buf then
    vim.bo[buf].buflisted = true
    vim.cmd('hide buffer ' .. buf) -- hidden, so that nothing is saved or lost
  end
  local is_hole = edit.hasHole and #edit.spans == 0
  move_to(request.client, edit.start, is_hole)
  if request.spans then
    return M.draw()
  end
  run_from_here(is_hole)
end

function M.all_edits()
  if ask_and_wait(true) and asked.spans then
    apply(asked)
  end
end

function M.dismiss_edit()
  asked.client:notify('$/copilot-server/dismiss', { textDocument = { uri = vim.uri_from_bufnr(asked.buf) } })
  run = nil
  M.clear()
  asked = { buf = api.nvim_get_current_buf(), lines = api.nvim_buf_get_lines(0, 0, -1, false), is_dismissed = true }
  borrow('recall_edit')
end

function M.recall_edit()
  lsp.execute('recall', function()
    return vim.uri_from_bufnr(0)
  end, function(is_recalled)
    if not is_recalled then
      vim.notify('copilot-server: no next edit was dismissed')
    end
    M.update(true)
  end)
end

return M
