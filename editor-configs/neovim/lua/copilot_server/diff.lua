-- An LSP edit as the small changes that it makes to the current buffer: finding, drawing and applying them.

local api = vim.api
local lsp = require('copilot_server.lsp')

local LINE_ENDS = { unix = '\n', dos = '\r?\n', mac = '[\r\n]' }

local M = {}

--- Either `text` for the bytes from `col` to `end_col` of a row, or `lines` for the rows from `row` up to `end_row`.
---@alias copilot_server.Change { row: integer, col: integer, end_col: integer, text: string }
---| { row: integer, end_row: integer, lines: string[] }

--- Where two lists differ: how many old items come before, the items removed there, and the items added.
local function hunks(old, new)
  local function joined(items)
    return #items == 0 and '' or table.concat(items, '\n') .. '\n'
  end
  return vim.tbl_map(function(hunk)
    local old_start, removed, new_start, added = unpack(hunk)
    return {
      before = removed == 0 and old_start or old_start - 1,
      removed = vim.list_slice(old, old_start, old_start + removed - 1),
      added = vim.list_slice(new, new_start, new_start + added - 1),
    }
  end, vim.text.diff(joined(old), joined(new), { result_type = 'indices' }))
end

local function words(line)
  local found, at = {}, 1
  while at <= #line do
    table.insert(found, line:match('^[%w_\128-\255]+', at) or line:sub(at, at))
    at = at + #found[#found]
  end
  return found
end

local function changes_in_line(row, old, new)
  local old_words = words(old)
  return vim.tbl_map(function(hunk)
    local col = #table.concat(old_words, '', 1, hunk.before)
    return { row = row, col = col, end_col = col + #table.concat(hunk.removed), text = table.concat(hunk.added) }
  end, hunks(old_words, words(new)))
end

--- The whole lines that an edit touches, before and after it.
local function rewritten(client, edit)
  local from, to = edit.range.start, edit.range['end']
  local old = api.nvim_buf_get_lines(0, from.line, to.line + 1, false)
  local first, last = old[1] or '', old[to.line - from.line + 1] -- no last line: it ends after the final line end
  local head, tail = first:sub(1, lsp.column(client, first, from)), last and last:sub(lsp.column(client, last, to) + 1)
  local new = vim.split(head .. edit.text .. (tail or ''), LINE_ENDS[vim.bo.fileformat])
  if not last and new[#new] == '' then
    table.remove(new)
  end
  return old, new
end

---@return copilot_server.Change[] from top to bottom
function M.changes(client, edit)
  local changes = {}
  for _, hunk in ipairs(hunks(rewritten(client, edit))) do
    local row = edit.range.start.line + hunk.before
    if #hunk.removed == #hunk.added then
      for index, line in ipairs(hunk.removed) do
        vim.list_extend(changes, changes_in_line(row + index - 1, line, hunk.added[index]))
      end
    else
      table.insert(changes, { row = row, end_row = row + #hunk.removed, lines = hunk.added })
    end
  end
  return changes
end

--- The first and last rows that a change is drawn on. Lines that are only added hang from the row above.
function M.rows(change)
  local last = change.lines and math.max(change.end_row - 1, 0) or change.row
  return math.min(change.row, last), last
end

local function added(text)
  return { { (text:gsub('\t', (' '):rep(vim.bo.tabstop))), 'CopilotServerAdded' } }
end

function M.draw(namespace, changes)
  local function mark(row, col, options)
    api.nvim_buf_set_extmark(0, namespace, row, col, options)
  end
  for _, change in ipairs(changes) do
    if change.lines then
      local _, last = M.rows(change)
      for row = change.row, change.end_row - 1 do
        mark(row, 0, { line_hl_group = 'CopilotServerRemoved' })
      end
      mark(last, 0, { virt_lines = vim.tbl_map(added, change.lines), virt_lines_above = change.end_row == 0 })
    else
      mark(change.row, change.col, { end_col = change.end_col, hl_group = 'CopilotServerRemoved' })
      mark(change.row, change.end_col, { virt_text = added(change.text), virt_text_pos = 'inline' })
    end
  end
end

function M.apply(changes)
  for change in vim.iter(changes):rev() do
    if change.lines then
      api.nvim_buf_set_lines(0, change.row, change.end_row, true, change.lines)
    else
      api.nvim_buf_set_text(0, change.row, change.col, change.row, change.end_col, { change.text })
    end
  end
end

return M
