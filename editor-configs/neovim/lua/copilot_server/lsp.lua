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
