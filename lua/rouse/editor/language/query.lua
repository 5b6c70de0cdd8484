--- Sends the `lsp` tool's requests to language servers, and formats the responses as text.
local servers = require("rouse.editor.language.servers")

local M = {}

local MAX_LINES = 100

---@class rouse.Query
---@field action "diagnostics"|"definition"|"references"|"hover"|"symbols"
---@field path? string
---@field line? integer
---@field symbol? string
---@field cwd string
---@field limit integer The timeout for the whole query, in milliseconds.
---@field wait integer How long to wait for diagnostics, in milliseconds.

--- Finds the symbol on `query.line`, or else its first occurrence in the file. Returns the zero-based row, and the
--- text before the symbol on that row.
---@param buf integer
---@param query rouse.Query
---@return integer?, string?
local function locate(buf, query)
  local first = query.line or 1
  -- For a qualified name such as `a.b`, the position is that of the last part.
  local lead, name = query.symbol:match("^(.-)([%w_\128-\255]*)[^%w_\128-\255]*$")
  local whole = vim.pesc(lead) .. "%f[%w_\128-\255]()" .. vim.pesc(name) .. "%f[^%w_\128-\255]"
  for index, line in ipairs(vim.api.nvim_buf_get_lines(buf, math.max(first - 1, 0), query.line or -1, false)) do
    local column = name ~= "" and line:match(whole) or name == "" and line:find(query.symbol, 1, true)
    if column then
      return first + index - 2, line:sub(1, column - 1)
    end
  end
end

---@param result lsp.Location|lsp.Location[]|lsp.LocationLink[]
---@param client vim.lsp.Client
---@param query rouse.Query
---@return string[]
local function locations(result, client, query)
  local items = vim.lsp.util.locations_to_items(vim.islist(result) and result or { result }, client.offset_encoding)
  return vim.tbl_map(function(item)
    return ("%s:%d: %s"):format(servers.relative(item.filename, query.cwd), item.lnum, vim.trim(item.text):sub(1, 200))
  end, items)
end

---@param symbols (lsp.DocumentSymbol|lsp.SymbolInformation)[]
---@param query rouse.Query
---@param indent string
---@param lines string[]
---@return string[]
local function outline(symbols, query, indent, lines)
  for _, symbol in ipairs(symbols) do
    local kind, location = vim.lsp.protocol.SymbolKind[symbol.kind] or "Symbol", symbol.location or {}
    local range = symbol.selectionRange or location.range
    local path = location.uri and not query.path and servers.relative(vim.uri_to_fname(location.uri), query.cwd) .. ":"
    table.insert(
      lines,
      ("%s%s%s: %s %s"):format(indent, path or "", range and range.start.line + 1 or "", kind, symbol.name)
    )
    -- Leave out the local symbols of functions, which would swamp the outline.
    if kind ~= "Function" and kind ~= "Method" then
      outline(symbol.children or {}, query, indent .. "  ", lines)
    end
  end
  return lines
end

--- Since Neovim 0.12, a null inside a reply is `vim.NIL`, which is true.
---@param value any
---@return any
local function without_nulls(value)
  if type(value) ~= "table" then
    return value ~= vim.NIL and value or nil
  end
  return vim.tbl_map(without_nulls, value)
end

---@type table<string, fun(result: any, client: vim.lsp.Client, query: rouse.Query): string[]>
local FORMATS = {
  definition = locations,
  references = locations,
  hover = function(result)
    return vim.lsp.util.convert_input_to_markdown_lines(result.contents)
  end,
  symbols = function(result, _, query)
    return outline(result, query, "", {})
  end,
}

---@param query rouse.Query
---@return string
local function method_of(query)
  if query.action == "symbols" then
    return query.path and "textDocument/documentSymbol" or "workspace/symbol"
  end
  return "textDocument/" .. query.action
end

---@param query rouse.Query
---@param buf? integer
---@param done fun(answer?: string, problem?: string)
function M.ask(query, buf, done)
  local method = method_of(query)
  local clients = servers.clients({ bufnr = buf, method = method })
  if #clients == 0 then
    return done(nil, ("No language server in the editor offers %s here."):format(query.action))
  end
  local row, before
  if buf and query.action ~= "symbols" then
    row, before = locate(buf, query)
    if not row then
      return done(
        nil,
        ("`%s` is not %s."):format(query.symbol, query.line and "on line " .. query.line or "in the file")
      )
    end
  end

  local lines, problems, unanswered = {}, {}, #clients
  for _, client in ipairs(clients) do
    local params = buf and { textDocument = { uri = vim.uri_from_bufnr(buf) } } or { query = query.symbol }
    params.position = before and { line = row, character = vim.str_utfindex(before, client.offset_encoding) }
    params.context = query.action == "references" and { includeDeclaration = true } or nil
    client:request(method, params, function(problem, result)
      unanswered, problems[#problems + 1] = unanswered - 1, problem and problem.message
      vim.list_extend(lines, result and FORMATS[query.action](without_nulls(result), client, query) or {})
    end, buf)
  end
  servers.await(query.limit, function()
    return unanswered == 0
  end, function()
    if #lines == 0 and (unanswered > 0 or #problems > 0) then
      return done(nil, problems[1] or "The language server did not answer in time.")
    end
    local more = #lines > MAX_LINES and ("\n[And %d more lines.]"):format(#lines - MAX_LINES) or ""
    done(#lines == 0 and "Nothing was found." or table.concat(lines, "\n", 1, math.min(#lines, MAX_LINES)) .. more)
  end)
end

return M
