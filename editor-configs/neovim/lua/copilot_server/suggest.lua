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

--- The text that a range covers on the line of a request.
local function covered(request, range)
  local line = request.spot.before .. request.spot.after
  return line:sub(lsp.column(request.client, line, range.start) + 1, lsp.column(request.client, line, range['end']))
end

---@return copilot_server.Choice
local function choice_of(request, item)
  return { text = item.insertText, replaces = covered(request, item.range), report = lsp.reporter(request.client, item) }
end

local rest_asked ---@type { spot: table, client: vim.lsp.Client, choice: copilot_server.Choice }?

--- Ask for the unsure rest of the line on screen. A key ends the model's work on it, so each asks again until it is here.
local function ask_rest()
  local client, choice, choices = lsp.client(), ghost.follow()
  if not client or choices ~= 1 or choice.rest or (rest_asked and rest_asked.choice == choice) then
    return
  end
  local request = { spot = ghost.spot(), client = client, choice = choice }
  rest_asked = request
  client:request('$/copilot-server/rest', lsp.position(client), function(_, edits)
    if edits and edits[1] and ghost.follow() == choice then
      ghost.add_rest({ text = edits[1].newText, replaces = covered(request, edits[1].range) })
    end
  end, request.spot.buf)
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
  local is_same = on_screen and choices[1] and choices[1].text == on_screen.text
  local index = is_same and request.explicit and 2 or 1
  if choices[index] then
    choices[index].is_unsure = is_same and index == 1 and on_screen.is_unsure
    ghost.show(choices, index)
    ask_rest()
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
--- It asks along an unsure rest too, since the model may get sure of a part of it.
function M.update()
  local choice = ghost.follow()
  if not inserting() then
    M.dismiss()
    asked = nil
  elseif choice and not choice.is_unsure then
    if asked and not vim.deep_equal(asked.spot, ghost.spot()) then
      cancel()
      asked.spot = {} -- so that deleting back to where it was asked asks again
    end
    ask_rest()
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
