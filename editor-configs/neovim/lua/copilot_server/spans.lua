-- The spans of a next edit in the current buffer: drawing and applying them.

local api = vim.api
local lsp = require('copilot_server.lsp')

local LINE_ENDS = { unix = '\n', dos = '\r?\n', mac = '[\r\n]' }

local M = {}

--- `lines` in place of the bytes from `row` and `col` to `end_row` and `end_col`.
---@alias copilot_server.Span { row: integer, col: integer, end_row: integer, end_col: integer, lines: string[] }

local function line_at(row)
  return api.nvim_buf_get_lines(0, row, row + 1, false)[1]
end

--- The row and byte of an LSP position.
function M.place(client, position)
  return position.line, lsp.column(client, line_at(position.line) or '', position)
end

---@return copilot_server.Span[]
function M.read(client, spans)
  return vim.tbl_map(function(span)
    local row, col = M.place(client, span.range.start)
    local end_row, end_col = M.place(client, span.range['end'])
    local lines = vim.split(span.text, LINE_ENDS[vim.bo.fileformat])
    return { row = row, col = col, end_row = end_row, end_col = end_col, lines = lines }
  end, spans)
end

local function is_inline(span)
  return span.row == span.end_row and #span.lines == 1 and line_at(span.row)
end

--- The row up to which a span replaces whole lines, and the lines that take their place.
local function as_lines(span)
  local lines, last = vim.deepcopy(span.lines), line_at(span.end_row)
  lines[1] = (line_at(span.row) or ''):sub(1, span.col) .. lines[1]
  if span.end_col == 0 and lines[#lines] == '' then
    return span.end_row, vim.list_slice(lines, 1, #lines - 1)
  end
  lines[#lines] = lines[#lines] .. (last or ''):sub(span.end_col + 1)
  return span.end_row + (last and 1 or 0), lines
end

--- The first and last rows that a span is drawn on. Lines that are only added hang from the row above.
function M.rows(span)
  local last = is_inline(span) and span.row or math.max(as_lines(span) - 1, 0)
  return math.min(span.row, last), last
end

local function added(text)
  return { { (text:gsub('\t', (' '):rep(vim.bo.tabstop))), 'CopilotServerAdded' } }
end

function M.draw(namespace, spans)
  local function mark(row, col, options)
    api.nvim_buf_set_extmark(0, namespace, row, col, options)
  end
  for _, span in ipairs(spans) do
    if is_inline(span) then
      mark(span.row, span.col, { end_col = span.end_col, hl_group = 'CopilotServerRemoved' })
      mark(span.row, span.end_col, { virt_text = added(span.lines[1]), virt_text_pos = 'inline' })
    else
      local end_row, lines = as_lines(span)
      for row = span.row, end_row - 1 do
        mark(row, 0, { line_hl_group = 'CopilotServerRemoved' })
      end
      mark(select(2, M.rows(span)), 0, { virt_lines = vim.tbl_map(added, lines), virt_lines_above = end_row == 0 })
    end
  end
end

--- They make one step of undo, in Insert mode too.
function M.apply(spans)
  vim.cmd('let &g:undolevels = &g:undolevels')
  for span in vim.iter(spans):rev() do
    if is_inline(span) then
      api.nvim_buf_set_text(0, span.row, span.col, span.row, span.end_col, span.lines)
    else
      local end_row, lines = as_lines(span)
      api.nvim_buf_set_lines(0, span.row, end_row, true, lines)
    end
  end
  vim.cmd('let &g:undolevels = &g:undolevels')
end

return M
