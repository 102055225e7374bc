-- The suggestion on screen: drawing it, keeping it in step with typing, and inserting it.
--
-- vim.lsp.inline_completion is not used: it waits a fixed 200 ms after every key, cannot ask for other choices,
-- and inserts the wrong text once the user has typed along a suggestion.

local api = vim.api
local namespace = api.nvim_create_namespace('copilot_server')

local M = {}

local shown ---@type { spot: table, texts: string[], index: integer }?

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

--- Show one of several texts at the cursor.
function M.show(texts, index)
  M.clear()
  if not texts[index] or texts[index] == '' then
    return
  end
  shown = { spot = M.spot(), texts = texts, index = index }
  local lines = {}
  for line in vim.gsplit((texts[index]:gsub('\t', (' '):rep(vim.bo.tabstop))), '\n', { plain = true }) do
    table.insert(lines, { { line, 'ComplHint' } })
  end
  if #texts > 1 then
    table.insert(lines[#lines], { (' (%d/%d)'):format(index, #texts), 'ComplHintMore' })
  end
  api.nvim_buf_set_extmark(0, namespace, shown.spot.row, #shown.spot.before, {
    virt_text = lines[1],
    virt_text_pos = 'inline',
    virt_lines = vim.list_slice(lines, 2),
    hl_mode = 'combine',
  })
end

local function typed_since(spot)
  local now = M.spot()
  local same_place = now.buf == spot.buf and now.row == spot.row and now.lines == spot.lines
  if same_place and now.after == spot.after and vim.startswith(now.before, spot.before) then
    return now.before:sub(#spot.before + 1)
  end
end

--- Take what has been typed off the suggestion, or drop it if the two differ.
--- Returns the text that is left and the number of choices, or nothing.
function M.follow()
  local typed = shown and typed_since(shown.spot)
  local text = shown and shown.texts[shown.index]
  if not typed or not vim.startswith(text, typed) then
    M.clear()
  elseif typed ~= '' then
    M.show({ text:sub(#typed + 1) }, 1)
  end
  if shown then
    return shown.texts[shown.index], #shown.texts
  end
end

function M.cycle()
  M.show(shown.texts, shown.index % #shown.texts + 1)
end

--- Insert the start of the suggestion that a Vim pattern matches, or all of it; the rest stays on screen.
function M.accept(pattern)
  local text = M.follow()
  if not text then
    return
  end
  local part = pattern and vim.fn.matchstr(text, pattern) or ''
  part = part == '' and text or part
  local row, col = shown.spot.row, #shown.spot.before
  local lines = vim.split(part, '\n', { plain = true })
  api.nvim_paste(part, false, -1) -- unlike setting the buffer's text, this is repeated by `.`
  api.nvim_win_set_cursor(0, { row + #lines, (#lines == 1 and col or 0) + #lines[#lines] })
  M.show({ text:sub(#part + 1) }, 1)
end

return M
