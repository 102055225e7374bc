-- The language client that runs copilot-lsp.

local M = { name = 'copilot_server' }

--- The current buffer's.
---@return vim.lsp.Client?
function M.client()
  return vim.lsp.get_clients({ name = M.name, bufnr = 0 })[1]
end

function M.position(client)
  return vim.lsp.util.make_position_params(0, client.offset_encoding)
end

--- The byte at which a position's column lies in its line.
function M.column(client, line, position)
  return vim.str_byteindex(line, client.offset_encoding, position.character, false)
end

--- Run one of the adapter's commands. `arguments` makes its argument from the client.
function M.execute(name, arguments, on_result)
  local client = M.client()
  if not client then
    return vim.notify('copilot-server: not attached to this buffer; see :checkhealth copilot_server')
  end
  local params = { command = 'copilot-server.' .. name, arguments = arguments and { arguments(client) } }
  client:request('workspace/executeCommand', params, function(failure, result)
    if failure then
      vim.notify('copilot-server: ' .. failure.message, vim.log.levels.ERROR)
    elseif on_result then
      on_result(result)
    end
  end)
end

--- A function that tells the adapter that an item was accepted, once however often it is called.
function M.reporter(client, item)
  local command = item.command
  return function()
    if command then
      local params = { command = command.command, arguments = command.arguments }
      client:request('workspace/executeCommand', params, function() end)
      command = nil
    end
  end
end

return M
