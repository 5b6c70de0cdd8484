--- Formats the editor's diagnostics as text, and waits for language servers to publish them.
local servers = require("rouse.editor.language.servers")

local M = {}

--- Diagnostics count as complete after this long without an update. Servers often publish in several batches, and the
--- first batch may describe the previous text.
local QUIET_MS = 400
local MAX_SHOWN = 50

--- For each buffer, the time at which diagnostics were last set, and `b:changedtick` at that time.
---@type table<integer, { at: number, tick: integer }>
local published = {}

vim.api.nvim_create_autocmd("DiagnosticChanged", {
  group = vim.api.nvim_create_augroup("rouse.diagnostics", {}),
  callback = function(event)
    local tick = vim.api.nvim_buf_is_loaded(event.buf) and vim.b[event.buf].changedtick or 0
    published[event.buf] = { at = vim.uv.now(), tick = tick }
  end,
})

--- When the buffer's diagnostics were last set, by `vim.uv.now()`, or 0 if they never were.
---@param buf integer
---@return number
function M.published_at(buf)
  return published[buf] and published[buf].at or 0
end

--- Calls back when diagnostics for the current text of all the buffers have arrived. Gives up after `ms`, because a
--- server with nothing new to report may publish nothing.
---@param bufs integer[]
---@param ms number
---@param callback fun()
function M.await(bufs, ms, callback)
  local ticks = {}
  for _, buf in ipairs(vim.tbl_filter(vim.api.nvim_buf_is_loaded, bufs)) do
    -- Request diagnostics explicitly, because Neovim pulls them only for buffers that are shown in a window.
    for _, client in ipairs(servers.clients({ bufnr = buf, method = "textDocument/diagnostic" })) do
      client:request("textDocument/diagnostic", { textDocument = { uri = vim.uri_from_bufnr(buf) } }, nil, buf)
    end
    ticks[buf] = vim.b[buf].changedtick
  end
  servers.await(ms, function()
    return vim.iter(pairs(ticks)):all(function(buf, tick)
      local last = published[buf]
      return last and last.tick >= tick and vim.uv.now() - last.at >= QUIET_MS
    end)
  end, callback)
end

--- The errors and warnings of a buffer, or of all buffers.
---@param buf? integer
---@return vim.Diagnostic[]
function M.get(buf)
  return vim.diagnostic.get(buf, { severity = { min = vim.diagnostic.severity.WARN } })
end

--- Formats one line for each diagnostic, with errors first.
---@param diagnostics vim.Diagnostic[]
---@param cwd string
---@return string
function M.describe(diagnostics, cwd)
  table.sort(diagnostics, function(a, b)
    if a.severity ~= b.severity then
      return a.severity < b.severity
    end
    return a.bufnr ~= b.bufnr and a.bufnr < b.bufnr or a.bufnr == b.bufnr and a.lnum < b.lnum
  end)
  local lines = vim.tbl_map(function(diagnostic)
    return ("%s:%d:%d: %s: %s%s"):format(
      servers.relative(vim.api.nvim_buf_get_name(diagnostic.bufnr), cwd),
      diagnostic.lnum + 1,
      diagnostic.col + 1,
      diagnostic.severity == vim.diagnostic.severity.ERROR and "error" or "warning",
      vim.fn.strcharpart((diagnostic.message:gsub("[%s%z]+", " ")), 0, 400),
      diagnostic.code and diagnostic.code ~= vim.NIL and (" [%s]"):format(diagnostic.code) or ""
    )
  end, vim.list_slice(diagnostics, 1, MAX_SHOWN))
  if #diagnostics > MAX_SHOWN then
    table.insert(lines, ("[And %d more.]"):format(#diagnostics - MAX_SHOWN))
  end
  return table.concat(lines, "\n")
end

return M
