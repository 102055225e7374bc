-- The buffer's other language servers: their errors go to copilot-lsp, and its questions go to them.

local api = vim.api
local lsp = require('copilot_server.lsp')

local WAIT_MS = 10000

local M = { handlers = {} }

--- After a buffer's diagnostics have changed.
function M.report(buf)
  if not api.nvim_buf_is_valid(buf) or api.nvim_buf_get_name(buf) == '' then
    return
  end
  local errors = vim.tbl_map(function(each)
    local start, stop = { line = each.lnum, character = each.col }, { line = each.end_lnum, character = each.end_col }
    return { range = { start = start, ['end'] = stop }, message = each.message }
  end, vim.diagnostic.get(buf, { severity = vim.diagnostic.severity.ERROR }))
  for _, client in ipairs(vim.lsp.get_clients({ name = lsp.name })) do
    client:notify('$/copilot-server/errors', { uri = vim.uri_from_bufnr(buf), errors = errors, encoding = 'utf-8' })
  end
end

--- A server's result. Neovim runs handlers of requests as coroutines, so the editor goes on meanwhile.
local function ask(server, method, params, buf)
  local waiting = coroutine.running()
  local function resume(_, result)
    local thread = waiting
    waiting = nil
    return thread and coroutine.resume(thread, result)
  end
  vim.defer_fn(resume, WAIT_MS)
  return server:request(method, params, vim.schedule_wrap(resume), buf) and coroutine.yield()
end

--- The buffer that a question is about, the other servers there that offer a method, and a converter of positions.
local function others(params, context, method)
  local buf, own = vim.uri_to_bufnr(params.textDocument.uri), vim.lsp.get_client_by_id(context.client_id)
  local servers = vim.tbl_filter(function(each)
    return each.name ~= lsp.name
  end, vim.lsp.get_clients({ bufnr = buf, method = method }))
  return buf, servers, function(server, at)
    local line = api.nvim_buf_get_lines(buf, at.line, at.line + 1, false)[1] or ''
    return { line = at.line, character = vim.str_utfindex(line, server.offset_encoding, lsp.column(own, line, at), false) }
  end
end

M.handlers['$/copilot-server/references'] = function(_, params, context)
  local buf, servers, converted = others(params, context, 'textDocument/references')
  for _, server in ipairs(servers) do
    local question = { textDocument = params.textDocument, position = converted(server, params.position) }
    question.context = { includeDeclaration = false }
    local locations = ask(server, 'textDocument/references', question, buf)
    if locations and #locations > 0 then
      return { locations = locations, encoding = server.offset_encoding }
    end
  end
  return vim.NIL
end

--- A field that may be absent or null.
local function given(value)
  return value ~= vim.NIL and value
end

--- The first place of a result, which may be one location, or a list of locations or links.
local function first_place(result)
  local place = result and (result.uri and result or result[1])
  return place and { uri = place.targetUri or place.uri, range = place.targetSelectionRange or place.range }
end

local Kind = vim.lsp.protocol.CompletionItemKind
local NO_MEMBERS = { [Kind.Keyword] = true, [Kind.Snippet] = true, [Kind.Text] = true }

M.handlers['$/copilot-server/members'] = function(_, params, context)
  local buf, servers, converted = others(params, context, 'textDocument/completion')
  for _, server in ipairs(servers) do
    local function at(method, position)
      local question = { textDocument = params.textDocument, position = converted(server, position) }
      return server:supports_method(method) and given(ask(server, method, question, buf)) or nil
    end
    local list, names = at('textDocument/completion', params.position) or {}, {}
    for _, item in ipairs(list.items or list) do
      names[#names + 1] = not NO_MEMBERS[item.kind or 0] and item.label:match('^[%w_$\128-\255]+') or nil
    end
    if #names > 0 then
      local definition = first_place(at('textDocument/typeDefinition', params.receiver))
      return { names = names, definition = definition or first_place(at('textDocument/definition', params.receiver)) }
    end
  end
  return vim.NIL
end

--- An action's edits, if they all lie in one buffer.
local function edits_in(action, buf)
  local edit = given(action.edit) or {}
  local changes = vim.list_slice(given(edit.documentChanges) or {})
  for uri, edits in pairs(#changes == 0 and given(edit.changes) or {}) do
    table.insert(changes, { textDocument = { uri = uri }, edits = edits })
  end
  local only = #changes == 1 and changes[1]
  return only and only.textDocument and vim.uri_to_bufnr(only.textDocument.uri) == buf and only.edits
end

M.handlers['$/copilot-server/quickFixes'] = function(_, params, context)
  local buf, servers, converted = others(params, context, 'textDocument/codeAction')
  local errors = vim.diagnostic.get(buf, { lnum = params.range.start.line, severity = vim.diagnostic.severity.ERROR })
  for _, server in ipairs(servers) do
    local range = { start = converted(server, params.range.start), ['end'] = converted(server, params.range['end']) }
    local about = { diagnostics = vim.lsp.diagnostic.from(errors), only = { 'quickfix' } }
    local question, fixes = { textDocument = params.textDocument, range = range, context = about }, {}
    for _, action in ipairs(ask(server, 'textDocument/codeAction', question, buf) or {}) do
      if given(action.isPreferred) and not given(action.edit) and server:supports_method('codeAction/resolve') then
        action = ask(server, 'codeAction/resolve', action, buf) or action
      end
      local edits = given(action.isPreferred) and edits_in(action, buf)
      fixes[#fixes + 1] = edits and { title = action.title, edits = edits } or nil
    end
    if #fixes > 0 then
      return { fixes = fixes, encoding = server.offset_encoding }
    end
  end
  return vim.NIL
end

return M
