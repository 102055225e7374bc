-- :CopilotServer

local lsp = require('copilot_server.lsp')
local next_edit = require('copilot_server.next_edit')
local status = require('copilot_server.status')

local execute = lsp.execute

local M = {}

--- Leaving insert mode steps back from the place that the user is wondering about.
local function where_typing_stopped(client)
  local params, line = lsp.position(client), vim.api.nvim_get_current_line()
  local row, col = unpack(vim.api.nvim_win_get_cursor(0))
  local past_cursor = col + #vim.fn.matchstr(line, '.', col)
  if vim.fn.mode() == 'n' and vim.deep_equal(vim.api.nvim_buf_get_mark(0, '^'), { row, past_cursor }) then
    params.position.character = vim.str_utfindex(line, client.offset_encoding, past_cursor)
  end
  return params
end

local commands = { recall = next_edit.recall_edit }

function commands.toggle()
  local enabled = vim.lsp.config[lsp.name].init_options.enabled == false
  vim.lsp.config(lsp.name, { init_options = { enabled = enabled } }) -- for projects opened later
  for _, client in ipairs(vim.lsp.get_clients({ name = lsp.name })) do
    client:notify('workspace/didChangeConfiguration', { settings = { enabled = enabled } })
  end
  next_edit.clear()
  vim.notify('copilot-server: suggestions are ' .. (enabled and 'on' or 'off'))
end

function commands.status()
  execute('status', nil, function(result)
    local said = 'copilot-server: ' .. result.detail
    if status.fitted(said) ~= said or #result.warnings > 0 then -- the adapter's own message does not hold it all
      vim.cmd.redraw()
      vim.notify(table.concat({ said, unpack(result.warnings) }, '\n'))
    end
  end)
end

function commands.restart()
  if lsp.client() then
    execute('restart')
  else
    vim.lsp.enable(lsp.name) -- the adapter itself has ended
  end
end

function commands.why()
  vim.api.nvim_echo({ { 'copilot-server: asking…' } }, false, {})
  execute('explain', where_typing_stopped, function(result)
    vim.notify('copilot-server: ' .. result.message)
  end)
end

function M.create()
  local names = vim.fn.sort(vim.tbl_keys(commands))
  vim.api.nvim_create_user_command('CopilotServer', function(given)
    local run = commands[given.args == '' and 'status' or given.args]
    if not run then
      return vim.notify(('usage: :CopilotServer [%s]'):format(table.concat(names, '|')), vim.log.levels.ERROR)
    end
    run()
  end, {
    nargs = '?',
    complete = function(typed)
      return vim.tbl_filter(function(name)
        return vim.startswith(name, typed)
      end, names)
    end,
  })
end

return M
