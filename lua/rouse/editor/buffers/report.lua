--- Reports to the host which files are loaded and modified, so that the host need not ask before each read. Also
--- reports the user's saves, so that review and undo do not attribute them to an agent.
local disk = require("rouse.editor.buffers.disk")
local text = require("rouse.editor.buffers.text")

local M = {}

---@alias rouse.BufferState { number: integer, name?: string, modified?: boolean }

--- A modified buffer's file, as it was before the unsaved changes. A save that fires no autocommand, such as
--- `:noautocmd write` or an `:update` inside an autocommand, is noticed only afterwards, when the old bytes are gone.
---@class rouse.Original
---@field contents? string Nil if the file was missing or too large.
---@field stamp string The file's stamp.
---@field synced? string The buffer's entry in `disk.stamps`. A reload, a merge or an ordinary save changes that entry.
---@field writes integer How often the buffer had been written.

---@type table<integer, rouse.BufferState>
local reported = {}
---@type table<integer, rouse.Original>
local originals = {}
---@type table<integer, true>, table<integer, true>
local attached, due = {}, {}
--- The file that is being written, and its contents before the write.
---@type { path: string, before?: string }?
local writing

---@class rouse.ReportTarget
---@field tell fun(method: string, params: table) Sends the host a notification.
---@field has_live_work fun(path: string): boolean Whether an agent or a job has not ended in the checkout of a file.

--- Reports are dropped until `M.start` supplies a real host.
---@type rouse.ReportTarget
local host = {
  tell = function() end,
  has_live_work = function()
    return false
  end,
}

---@param file string
---@return string
local function resolve(file)
  return vim.uv.fs_realpath(file) or vim.fs.abspath(file)
end

--- Returns nil if the buffer has been reloaded, merged or saved since its original was read.
---@param buf integer
---@return rouse.Original?
local function original_of(buf)
  local original = originals[buf]
  return original and original.synced == disk.stamps[buf] and original or nil
end

---@param buf integer
local function remember_original(buf)
  if not original_of(buf) and disk.is_file(buf) then
    originals[buf] = {
      stamp = disk.stamp(buf),
      contents = disk.read(vim.api.nvim_buf_get_name(buf)),
      synced = disk.stamps[buf],
      writes = vim.fn.undotree(buf).save_last,
    }
  end
end

--- Reports a save that fired no autocommand, if there has been one.
---@param buf integer
local function report_silent_save(buf)
  local original = disk.is_file(buf) and original_of(buf)
  -- The count of writes tells a save from another program's change, which also gives the file a new stamp.
  if not original or disk.stamp(buf) == original.stamp or vim.fn.undotree(buf).save_last == original.writes then
    return
  end
  originals[buf] = nil
  local path = resolve(vim.api.nvim_buf_get_name(buf))
  local after = disk.read(path)
  local saved = not vim.bo[buf].modified and text.contents(buf)
  -- 'fixendofline' may have added a line ending. Any other difference is a change that came after the save.
  if after and saved and not vim.list_contains({ saved, saved .. "\n", saved .. "\r\n" }, after) then
    after = saved
  else
    disk.stamps[buf] = disk.stamp(buf)
  end
  if after and (original.contents or original.stamp == "") and host.has_live_work(path) then
    host.tell("wrote", { path = path, before = original.contents, after = after })
  end
end

--- Attaches to a buffer, because no autocommand fires when a plugin changes a buffer other than the current buffer.
---@param buf integer
local function attach(buf)
  if attached[buf] or not disk.is_file(buf) then
    return
  end
  attached[buf] = true
  vim.api.nvim_buf_attach(buf, false, {
    on_lines = function()
      -- This cannot be deferred, because the same command may go on to save the buffer.
      remember_original(buf)
      M.soon(buf)
    end,
    on_reload = function()
      originals[buf] = nil
      M.soon(buf)
    end,
    on_detach = function()
      report_silent_save(buf)
      attached[buf], originals[buf] = nil, nil
      M.soon(buf)
    end,
  })
end

---@param buf integer
function M.now(buf)
  due[buf] = nil
  local is_file, last = disk.is_file(buf), reported[buf] or {}
  local state = { number = buf }
  if is_file then
    state.name, state.modified = vim.api.nvim_buf_get_name(buf), vim.bo[buf].modified
  end
  report_silent_save(buf)
  if state.modified then
    remember_original(buf)
  else
    originals[buf] = nil
  end
  if state.name ~= last.name or state.modified ~= last.modified then
    reported[buf] = is_file and state or nil
    host.tell("buffer", { state = state })
  end
  attach(buf)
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

--- Reports every save that the host has not heard of.
function M.flush()
  for _, buf in ipairs(vim.tbl_keys(originals)) do
    M.now(buf)
  end
end

---@param buf integer
---@param file string
local function before_write(buf, file)
  report_silent_save(buf)
  local path = resolve(file)
  local is_watched = host.has_live_work(path)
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
  before_write(buf, vim.api.nvim_buf_get_name(buf))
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
    if disk.is_file(buf) and not disk.stamps[buf] then
      disk.adopt(buf)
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
      attach(event.buf)
      M.soon(event.buf)
    end,
  })
  vim.api.nvim_create_autocmd("BufWritePre", {
    group = group,
    callback = function(event)
      before_write(event.buf, event.match)
    end,
  })
  vim.api.nvim_create_autocmd("BufWritePost", { group = group, callback = after_write })
  -- When Neovim exits, this fires and `on_detach` does not.
  vim.api.nvim_create_autocmd("BufUnload", {
    group = group,
    callback = function(event)
      report_silent_save(event.buf)
    end,
  })
  -- A silent save turns 'modified' off with no event of its own.
  vim.api.nvim_create_autocmd("SafeState", {
    group = group,
    callback = function()
      for buf in pairs(originals) do
        if not (vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].modified) then
          M.now(buf)
        end
      end
    end,
  })
end

return M
