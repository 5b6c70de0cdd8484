--- Reports to the host which files are loaded and modified, so that the host need not ask before each read. Also
--- reports the user's saves, so that a review does not attribute them to an agent.
local disk = require("rouse.editor.buffers.disk")

local M = {}

---@alias rouse.BufferState { number: integer, name?: string, modified?: boolean }

---@type table<integer, rouse.BufferState>
local reported = {}
---@type table<integer, true>, table<integer, true>
local attached, due = {}, {}
--- The file that is being written, and its contents before the write.
---@type { path: string, before?: string }?
local writing

---@class rouse.ReportTarget
---@field tell fun(method: string, params: table) Sends the host a notification.
---@field has_active_agent fun(path: string): boolean Whether an agent is at work in the project of a file.

--- Reports are dropped until `M.start` supplies a real host.
---@type rouse.ReportTarget
local host = {
  tell = function() end,
  has_active_agent = function()
    return false
  end,
}

---@param buf integer
function M.now(buf)
  due[buf] = nil
  local is_file, last = disk.is_file(buf), reported[buf] or {}
  local state = { number = buf }
  if is_file then
    state.name, state.modified = vim.api.nvim_buf_get_name(buf), vim.bo[buf].modified
  end
  if state.name ~= last.name or state.modified ~= last.modified then
    reported[buf] = is_file and state or nil
    host.tell("buffer", { state = state })
  end
  -- Attach to the buffer, because no autocommand fires when a plugin changes a buffer other than the current buffer.
  if is_file and not attached[buf] then
    attached[buf] = true
    vim.api.nvim_buf_attach(buf, false, {
      on_lines = function()
        M.soon(buf)
      end,
      on_reload = function()
        M.soon(buf)
      end,
      on_detach = function()
        attached[buf] = nil
        M.soon(buf)
      end,
    })
  end
end

---@param buf integer
function M.soon(buf)
  if not due[buf] then
    due[buf] = true
    vim.schedule(function()
      M.now(buf)
    end)
  end
end

---@param file string
local function before_write(file)
  local path = vim.uv.fs_realpath(file) or vim.fs.abspath(file)
  local is_watched = host.has_active_agent(path)
  local before = is_watched and disk.read(path) or nil
  writing = is_watched and (before or not vim.uv.fs_stat(path)) and { path = path, before = before } or nil
end

local function after_write()
  local after = writing and disk.read(writing.path)
  if writing and after then
    host.tell("wrote", { path = writing.path, before = writing.before, after = after })
  end
  writing = nil
end

--- Writes a buffer without running the user's autocommands, which might reformat the text.
---@param buf integer
function M.write_noautocmd(buf)
  before_write(vim.api.nvim_buf_get_name(buf))
  vim.api.nvim_buf_call(buf, function()
    local fixes = vim.bo.fixendofline
    vim.bo.fixendofline = false
    local ok, problem = pcall(vim.api.nvim_command, "silent noautocmd write")
    vim.bo.fixendofline = fixes
    assert(ok, problem)
  end)
  disk.stamps[buf] = disk.stamp(buf)
  after_write()
  M.now(buf)
end

--- Reports every buffer to a newly connected host, and then each change.
---@param target rouse.ReportTarget
function M.start(target)
  reported, host = {}, target
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if disk.is_file(buf) and not disk.stamps[buf] and not (vim.bo[buf].modified and disk.has_changed(buf)) then
      disk.stamps[buf] = disk.stamp(buf)
    end
    M.now(buf)
  end
  local group = vim.api.nvim_create_augroup("rouse.buffers", {})
  vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufFilePost", "BufWritePost", "BufEnter" }, {
    group = group,
    callback = function(event)
      if event.event ~= "BufEnter" and event.match == vim.api.nvim_buf_get_name(event.buf) then
        disk.stamps[event.buf] = disk.stamp(event.buf)
      end
      M.soon(event.buf)
    end,
  })
  vim.api.nvim_create_autocmd("BufWritePre", {
    group = group,
    callback = function(event)
      before_write(event.match)
    end,
  })
  vim.api.nvim_create_autocmd("BufWritePost", { group = group, callback = after_write })
end

return M
