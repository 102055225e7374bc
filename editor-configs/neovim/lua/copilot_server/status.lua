-- What the user is told: the adapter's messages and state, and whether a suggestion is awaited or there is none.

local api = vim.api
local lsp = require('copilot_server.lsp')
local namespace = api.nvim_create_namespace('copilot_server.status')
local warnings = api.nvim_create_namespace('copilot_server.warnings')

local SIGNS = { waiting = '…', nothing = 'no suggestion' }
local SLOW_MS = 1000

local M = { handlers = {} }

local reported = {} ---@type table<integer, { state: string, detail: string, warnings: string[] }> by client
local activity ---@type { name: string, explicit: boolean?, slow: boolean? }?
local signed ---@type integer? the buffer that shows a sign
local held ---@type { text: string, buf: integer }? a warning that came in insert mode
local slow = assert(vim.uv.new_timer())

--- A message wider than the window would stop the typing until Enter is pressed.
function M.fitted(text, cut_mark)
  local room, mark = vim.v.echospace, cut_mark or '…'
  return vim.fn.strchars(text) > room and vim.fn.strcharpart(text, 0, room - vim.fn.strchars(mark)) .. mark or text
end

local function take_held()
  local taken = held
  held = nil
  if taken and api.nvim_buf_is_valid(taken.buf) then
    api.nvim_buf_clear_namespace(taken.buf, warnings, 0, -1)
  end
  return taken and taken.text
end

--- In insert mode the mode's name covers any message. So there it stands in the text, and is held until that ends.
local function warn(text)
  if not api.nvim_get_mode().mode:match('^[iR]') then
    return vim.notify(M.fitted(text, '… see :CopilotServer'), vim.log.levels.WARN)
  end
  take_held()
  held = { text = text, buf = api.nvim_get_current_buf() }
  api.nvim_buf_set_extmark(0, warnings, vim.fn.line('.') - 1, 0, { virt_text = { { text, 'WarningMsg' } } })
end

--- After insert mode.
function M.give_warning()
  if held then
    warn(take_held())
  end
end

M.handlers['window/showMessage'] = function(_, params)
  if params.type <= vim.lsp.protocol.MessageType.Warning then
    warn(params.message)
  else
    vim.notify(M.fitted(params.message))
  end
end

--- What an adapter last said of itself.
function M.of(client)
  return reported[client.id] or { state = 'loading', detail = 'Starting', warnings = {} }
end

local function draw_sign()
  if signed and api.nvim_buf_is_valid(signed) then
    api.nvim_buf_clear_namespace(signed, namespace, 0, -1)
  end
  signed = nil
  if activity and (activity.explicit or activity.slow) then
    signed = api.nvim_get_current_buf()
    local client = lsp.client()
    local now = client and M.of(client)
    local cause = now and now.state ~= 'ready' and now.detail -- such as how far a download is
    local sign = { { cause or SIGNS[activity.name], 'CopilotServerHint' } }
    api.nvim_buf_set_extmark(signed, namespace, vim.fn.line('.') - 1, 0, { virt_text = sign })
  end
end

M.handlers['$/copilot-server/status'] = function(_, status, context)
  local before = reported[context.client_id] or {}
  local was_loading = before.state == 'loading'
  if held and before.state == 'error' and status.state ~= 'error' and vim.endswith(held.text, before.detail) then
    take_held() -- that trouble is over
  end
  reported[context.client_id] = status
  -- Neovim's default interface does not show LSP progress.
  if status.state == 'loading' or (was_loading and status.state == 'ready') then
    api.nvim_echo({ { M.fitted('copilot-server: ' .. status.detail) } }, false, {})
  end
  draw_sign()
  vim.cmd.redrawstatus()
  if was_loading and status.state == 'ready' then
    api.nvim_exec_autocmds('User', { pattern = 'CopilotServerLoaded' })
  end
end

--- The status line always shows it. A sign in the text is for a request made by key, and for a long wait.
---@param name 'waiting'|'nothing'|nil
function M.set_activity(name, explicit)
  if not (name or activity) then
    return
  end
  local current = name and { name = name, explicit = explicit }
  activity = current
  slow:stop()
  if name == 'waiting' then
    slow:start(SLOW_MS, 0, function()
      current.slow = true
      vim.schedule(draw_sign)
    end)
  end
  draw_sign()
  vim.cmd.redrawstatus()
end

function M.line()
  local client = lsp.client()
  if not client then
    return ''
  end
  local state = M.of(client).state
  return 'copilot: ' .. (state == 'ready' and activity and activity.name or state)
end

return M
