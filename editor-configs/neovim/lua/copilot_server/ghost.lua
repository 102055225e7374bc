-- The suggestion on screen: drawing it, keeping it in step with typing, and inserting it.
--
-- vim.lsp.inline_completion is not used: it waits a fixed 200 ms after every key, cannot ask for other choices,
-- and inserts the wrong text once the user has typed along a suggestion.

local api = vim.api
local namespace = api.nvim_create_namespace('copilot_server')

local M = {}

---@class copilot_server.Choice
---@field text string
---@field replaces string the closers after the cursor that the text writes through
---@field report function to call when it is accepted
---@field rest { text: string, replaces: string }? the unsure rest of the line, which the next accept takes
---@field is_unsure boolean? it was such a rest

local shown ---@type { spot: table, choices: copilot_server.Choice[], index: integer }?

--- Where the cursor is, and the line on either side of it.
function M.spot()
  local row, col = unpack(api.nvim_win_get_cursor(0))
  local line = api.nvim_get_current_line()
  return {
    buf = api.nvim_get_current_buf(),
    lines = api.nvim_buf_line_count(0),
    row = row - 1,
    before = line:sub(1, col),
    after = line:sub(col + 1),
  }
end

function M.clear()
  if shown and api.nvim_buf_is_valid(shown.spot.buf) then
    api.nvim_buf_clear_namespace(shown.spot.buf, namespace, 0, -1)
  end
  shown = nil
end

--- As much of a text as fits in a width, padded to it, and the rest.
local function split_at_width(text, width)
  local head = vim.fn.strcharpart(text, 0, width, true)
  while api.nvim_strwidth(head) > width do
    head = vim.fn.slice(head, 0, -1)
  end
  return head .. (' '):rep(width - api.nvim_strwidth(head)), text:sub(#head + 1)
end

--- Scroll to lines that hang below the window, as Enter would. Otherwise Tab would insert text that nobody has seen.
local function make_room(lines)
  local hidden = vim.fn.winline() + lines - vim.fn.winheight(0)
  if hidden > 0 and vim.fn.pumvisible() == 0 then
    vim.fn.winrestview({ topline = math.min(vim.fn.line('w0') + hidden, vim.fn.line('.')) })
  end
end

--- A choice and its rest as one.
local function joined(choice)
  local text, replaces = choice.text .. choice.rest.text, choice.replaces .. choice.rest.replaces
  return { text = text, replaces = replaces, report = choice.report, is_unsure = true }
end

local function without_tabs(text)
  return (text:gsub('\t', (' '):rep(vim.bo.tabstop)))
end

--- Virtual text of which so many bytes are sure.
local function chunks(text, sure)
  sure = math.min(math.max(sure, 0), #text)
  return { { text:sub(1, sure), 'ComplHint' }, { text:sub(sure + 1), 'CopilotServerUnsure' } }
end

--- Show one of several choices at the cursor.
function M.show(choices, index)
  M.clear()
  local choice = choices[index]
  if not choice or choice.text == '' then
    return
  end
  shown = { spot = M.spot(), choices = choices, index = index }
  local sure = choice.rest and #without_tabs(choice.text) or math.huge
  choice = choice.rest and joined(choice) or choice
  local texts = vim.split(without_tabs(choice.text), '\n', { plain = true })
  -- So that it reads as it will once accepted, the start is drawn over the closers, and over text that will move down.
  local covered = #texts > 1 and shown.spot.after or choice.replaces
  local width = vim.fn.strdisplaywidth(covered, vim.fn.strdisplaywidth(shown.spot.before))
  local cover, first = split_at_width(texts[1], width)
  texts[1] = first
  local lines = vim.tbl_map(function(text)
    return chunks(text, sure - #cover)
  end, texts)
  table.insert(lines[#lines], { covered:sub(#choice.replaces + 1) })
  if #choices > 1 then
    table.insert(lines[#lines], { (' (%d/%d)'):format(index, #choices), 'ComplHintMore' })
  end
  local row, col = shown.spot.row, #shown.spot.before
  api.nvim_buf_set_extmark(0, namespace, row, col, {
    virt_text = chunks(cover, sure),
    virt_text_pos = 'overlay',
  })
  api.nvim_buf_set_extmark(0, namespace, row, col + #covered, {
    virt_text = lines[1],
    virt_text_pos = 'inline',
    virt_lines = vim.list_slice(lines, 2),
    hl_mode = 'combine',
  })
  make_room(#lines - 1)
end

--- What was typed since, and how many bytes have gone from after the cursor, as when typing steps over a closer.
local function typed_since(spot)
  local now = M.spot()
  local same_place = now.buf == spot.buf and now.row == spot.row and now.lines == spot.lines
  if same_place and vim.endswith(spot.after, now.after) and vim.startswith(now.before, spot.before) then
    return now.before:sub(#spot.before + 1), #spot.after - #now.after
  end
end

--- The choice that is in play after this much of it: its rest joins it once the sure part is used up.
local function reached(choice, typed)
  return choice.rest and #typed >= #choice.text and joined(choice) or choice
end

local function show_remainder(choice, typed, passed)
  local left = { text = choice.text:sub(#typed + 1), replaces = choice.replaces:sub(passed + 1) }
  M.show({ vim.tbl_extend('force', choice, left) }, 1)
end

--- Take what has been typed off the suggestion, or drop it if the two differ.
--- Returns the choice that is left and the number of choices, or nothing.
function M.follow()
  if not shown then
    return
  end
  local choice, typed, passed = shown.choices[shown.index], typed_since(shown.spot)
  choice = reached(choice, typed or '')
  if not typed or not vim.startswith(choice.text, typed) or passed > #choice.replaces then
    M.clear()
  elseif typed ~= '' or passed > 0 then
    show_remainder(choice, typed, passed)
  end
  if shown then
    return shown.choices[shown.index], #shown.choices
  end
end

function M.add_rest(rest)
  M.show({ vim.tbl_extend('force', shown.choices[shown.index], { rest = rest }) }, 1)
end

function M.cycle()
  M.show(shown.choices, shown.index % #shown.choices + 1)
end

--- How many of the closers have been written, given the text that is still to come.
local function written(closers, rest)
  local left, to_come = vim.fn.str2list(closers), vim.fn.str2list(rest)
  for index = #to_come, 1, -1 do
    if to_come[index] == left[#left] then
      table.remove(left)
    end
  end
  return #left
end

--- Insert the start of the suggestion that a Vim pattern matches, or all that is sure; what is left stays on screen.
function M.accept(pattern)
  local choice = M.follow()
  if not choice then
    return
  end
  local part = pattern and vim.fn.matchstr(choice.text, pattern) or ''
  part = part == '' and choice.text or part
  local row, col = shown.spot.row, #shown.spot.before
  local lines = vim.split(part, '\n', { plain = true })
  -- Unlike setting the buffer's text, pasting and pressing Delete are repeated by `.`
  api.nvim_paste(part, false, -1)
  api.nvim_win_set_cursor(0, { row + #lines, (#lines == 1 and col or 0) + #lines[#lines] })
  api.nvim_feedkeys(vim.keycode('<Del>'):rep(written(choice.replaces, choice.text:sub(#part + 1))), 'in', false)
  show_remainder(reached(choice, part), part, 0)
  choice.report()
end

return M
