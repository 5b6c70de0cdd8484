--- The host's calls about language servers. The calling side is `src/tools/language.rs`.
local diagnostics = require("rouse.editor.language.diagnostics")
local query = require("rouse.editor.language.query")
local servers = require("rouse.editor.language.servers")

local M = {}

--- How long to wait for a server to attach to a file that was just loaded.
local ATTACH_TIMEOUT_MS = 3000
--- Old watches are dropped, because the host never collects the watch of an edit that failed.
local MAX_WATCHES = 50

--- A watch holds the diagnostics that existed before an edit. Diagnostics are counted by message and not by position,
--- because the edit moves them.
---@type table<integer, { buf: integer, wait: integer, known: table<string, integer> }>
local watches = {}
local last_number = 0

---@param diagnostic vim.Diagnostic
---@return string
local function identity(diagnostic)
  return ("%d %d %s"):format(diagnostic.bufnr, diagnostic.severity, diagnostic.message)
end

--- Records the current diagnostics before an edit, and answers with the number of the watch. Answers with nil if no
--- language server handles the file.
---@param request { path: string, wait: integer }
---@param done fun(number?: integer)
function M.watch(request, done)
  local buf = servers.find(request.path)
  if #(buf and servers.clients({ bufnr = buf }) or servers.serving(request.path)) == 0 then
    return done()
  end
  local needs_baseline = not buf and vim.uv.fs_stat(request.path)
  buf = buf or servers.load(request.path)
  diagnostics.await(buf, needs_baseline and #diagnostics.get(buf) == 0 and request.wait or 0, function()
    local known = {}
    for _, diagnostic in ipairs(diagnostics.get()) do
      known[identity(diagnostic)] = (known[identity(diagnostic)] or 0) + 1
    end
    last_number = last_number + 1
    watches[last_number], watches[last_number - MAX_WATCHES] = { buf = buf, wait = request.wait, known = known }, nil
    done(last_number)
  end)
end

--- Answers with the diagnostics that are new since a watch began. Every buffer is checked, because an edit may break
--- a caller in another file.
---@param request { number: integer, cwd: string }
---@param done fun(text?: string)
function M.introduced(request, done)
  local watch = assert(watches[request.number])
  watches[request.number] = nil
  diagnostics.await(watch.buf, watch.wait, function()
    local new = vim.tbl_filter(function(diagnostic)
      watch.known[identity(diagnostic)] = (watch.known[identity(diagnostic)] or 0) - 1
      return watch.known[identity(diagnostic)] < 0
    end, diagnostics.get())
    done(#new > 0 and diagnostics.describe(new, request.cwd) or nil)
  end)
end

---@param request rouse.Query
---@param done fun(answer?: string, problem?: string)
function M.query(request, done)
  local open = request.path and servers.find(request.path)
  local buf, started = open or request.path and servers.load(request.path), vim.uv.now()
  local function list()
    local found = diagnostics.get(buf)
    if #found == 0 and #servers.clients({ bufnr = buf }) == 0 then
      return done(nil, "No language server is running for that in the editor.")
    end
    done(#found > 0 and diagnostics.describe(found, request.cwd) or "No errors or warnings.")
  end
  servers.await(buf and not open and ATTACH_TIMEOUT_MS or 0, function()
    return #servers.clients({ bufnr = buf }) > 0
  end, function()
    request.limit = request.limit - (vim.uv.now() - started)
    if request.action ~= "diagnostics" then
      query.ask(request, buf, done)
    elseif buf and #servers.clients({ bufnr = buf }) > 0 then
      diagnostics.await(buf, math.min(request.wait, request.limit), list)
    else
      list()
    end
  end)
end

return M
