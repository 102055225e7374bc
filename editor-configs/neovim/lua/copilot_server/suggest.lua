-- When to ask copilot-lsp for a suggestion.

local ghost = require('copilot_server.ghost')
local lsp = require('copilot_server.lsp')
local next_edit = require('copilot_server.next_edit')
local status = require('copilot_server.status')

local INVOKED, AUTOMATIC = 1, 2
local REST_MS = 400

local M = {}

--- The latest request; it has an `id` while it is open.
local asked ---@type { spot: table, client: vim.lsp.Client, explicit: boolean, id: integer?, empty: boolean? }?

local function inserting()
  return vim.startswith(vim.api.nvim_get_mode().mode, 'i')
end

local function cancel()
  if asked and asked.id then
    asked.client:cancel_request(asked.id)
    asked.id = nil
  end
  status.set_activity(nil)
end

---@return copilot_server.Choice
local function choice_of(request, item)
  local before, after = request.spot.before, request.spot.after
  local ends = lsp.column(request.client, before .. after, item.range['end'])
  return { text = item.insertText, replaces = after:sub(1, ends - #before), report = lsp.reporter(request.client, item) }
end

local function receive(request, items)
  if request ~= asked or not request.id then
    return
  end
  request.id, request.empty = nil, #items == 0
  if not (inserting() and vim.deep_equal(request.spot, ghost.spot())) then
    return status.set_activity(nil)
  end
  local choices = vim.tbl_map(function(item)
    return choice_of(request, item)
  end, items)
  -- Asked for another choice, the adapter repeats the one on screen first.
  local on_screen = ghost.follow()
  local index = on_screen and choices[1] and choices[1].text == on_screen.text and 2 or 1
  if choices[index] then
    ghost.show(choices, index)
    next_edit.draw()
  end
  status.set_activity(not choices[index] and 'nothing' or nil, request.explicit)
end

local function ask(kind)
  local client = lsp.client()
  if not client then
    return
  end
  cancel()
  local request = { spot = ghost.spot(), client = client, explicit = kind == INVOKED }
  local params = lsp.position(client)
  params.context = { triggerKind = kind }
  local _, id = client:request('textDocument/inlineCompletion', params, function(_, result)
    receive(request, result and result.items or {})
  end, request.spot.buf)
  request.id, asked = id, request
  status.set_activity(id and 'waiting', request.explicit)
end

--- Drop the suggestion and any open request; none is asked for until the cursor or the line changes.
function M.dismiss()
  cancel()
  ghost.clear()
  next_edit.draw()
  if asked then
    asked.spot = ghost.spot()
  end
end

--- After anything that may have moved the cursor. The adapter debounces, so this does not.
function M.update()
  if not inserting() then
    M.dismiss()
    asked = nil
  elseif ghost.follow() then
    if asked and not vim.deep_equal(asked.spot, ghost.spot()) then
      cancel()
      asked.spot = {} -- so that deleting back to where it was asked asks again
    end
  elseif not (asked and vim.deep_equal(asked.spot, ghost.spot())) then
    ask(AUTOMATIC)
  end
end

--- Once the model has loaded. The adapter does not keep a request waiting for a long load.
function M.retry()
  if asked and asked.empty and inserting() then
    ask(asked.explicit and INVOKED or AUTOMATIC)
  end
end

local resting = assert(vim.uv.new_timer())

local function tell_cursor()
  local client = lsp.client()
  if client and not inserting() then
    client:notify('$/copilot-server/cursor', lsp.position(client))
  end
end

--- Outside insert mode. Once the cursor rests, the server computes the text above it, ahead of the first key.
function M.moved()
  resting:start(REST_MS, 0, vim.schedule_wrap(tell_cursor))
end

--- The next choice; with none on screen, a suggestion even if the model is unsure of it.
function M.next()
  local _, choices = ghost.follow()
  if choices and choices > 1 then
    ghost.cycle()
  else
    ask(INVOKED)
  end
end

return M
