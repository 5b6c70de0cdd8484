--- Reloads unmodified buffers after agents or git change files on disk.
local text = require("rouse.editor.buffers.text")

local M = {}

local DEBOUNCE_MS = 30
local RETRY_MS = 500
--- A larger file is reloaded with `:edit` instead of being diffed. Checkpoints have the same limit.
local MAX_FILE_BYTES = 5 * 2 ^ 20

local timer = assert(vim.uv.new_timer())
---@type fun()[]
local observers = {}

--- Calls back whenever files may have changed.
---@param observer fun()
function M.observe(observer)
  table.insert(observers, observer)
end

--- For each buffer, the stamp that its file had when the buffer was last read or written.
---@type table<integer, string>
M.stamps = {}

---@param buf integer
---@return boolean
function M.is_file(buf)
  local name = vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].buftype == "" and vim.api.nvim_buf_get_name(buf)
  return name and vim.startswith(name, "/") or false
end

--- Returns a file's bytes, or nil if the file cannot be read.
---@param path string
---@return string?
function M.read_any_size(path)
  local file = io.open(path, "rb")
  if not file then
    return nil
  end
  local contents = file:read("*a")
  file:close()
  return contents
end

--- Returns a file's bytes, or nil if the file is missing or too large.
---@param path string
---@return string?
function M.read(path)
  local stat = vim.uv.fs_stat(path)
  return stat and stat.type == "file" and stat.size <= MAX_FILE_BYTES and M.read_any_size(path) or nil
end

--- The size and modification time of a buffer's file. The format must match `stamp` in `src/files/disk.rs`.
---@param buf integer
---@return string
function M.stamp(buf)
  local stat = vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf))
  return stat and ("%d %d %d"):format(stat.size, stat.mtime.sec, stat.mtime.nsec) or ""
end

--- Makes Neovim record the file's current timestamp, so that Neovim does not warn that the file has changed. Only
--- `:write` updates that record, so this function runs `:write` with a `BufWriteCmd` that writes nothing.
---@param buf integer
---@param modified boolean
function M.mark_in_sync(buf, modified)
  local group = vim.api.nvim_create_augroup("rouse.mark_in_sync", {})
  local function write()
    local ignored, ignored_here = vim.o.eventignore, vim.wo.eventignorewin
    vim.o.eventignore, vim.wo.eventignorewin = "", ""
    pcall(vim.api.nvim_command, "silent lockmarks write!")
    vim.o.eventignore, vim.wo.eventignorewin = ignored, ignored_here
  end
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    group = group,
    buffer = buf,
    callback = function()
      vim.bo[buf].modified, M.stamps[buf] = false, M.stamp(buf)
    end,
  })
  -- Write from a nested autocommand. If this function runs inside an autocommand that is not nested, such as a
  -- formatter's, `BufWriteCmd` would not fire and `:write` would really write the file.
  vim.api.nvim_create_autocmd("User", {
    group = group,
    nested = true,
    callback = function()
      vim.api.nvim_buf_call(buf, write)
    end,
  })
  vim.api.nvim_exec_autocmds("User", { group = group, pattern = "rouse.mark_in_sync", modeline = false })
  vim.api.nvim_del_augroup_by_id(group)
  vim.bo[buf].modified = modified
end

--- Tells language servers that the file was saved, because some, such as rust-analyzer, check a file only then.
---@param buf integer
local function send_did_save(buf)
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = buf, method = "textDocument/didSave" })) do
    client:notify("textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(buf) } })
  end
end

--- Whether the file has changed since Neovim last read or wrote it. Neovim neither reloads the buffer nor prompts.
---@param buf integer
---@return boolean
function M.has_changed(buf)
  local changed, autoread = false, vim.go.autoread
  local listener = vim.api.nvim_create_autocmd("FileChangedShell", {
    buffer = buf,
    callback = function()
      changed, vim.v.fcs_choice = true, ""
    end,
  })
  vim.go.autoread = false
  pcall(vim.cmd.checktime, { args = { tostring(buf) }, mods = { silent = true } })
  vim.go.autoread = autoread
  vim.api.nvim_del_autocmd(listener)
  return changed
end

--- Whether a plugin, such as gzip or GnuPG support, transforms the file as it is read.
---@param name string
---@return boolean
local function is_filtered(name)
  return vim.iter(vim.api.nvim_get_autocmds({ event = { "BufReadCmd", "BufReadPre" } })):any(function(autocmd)
    return autocmd.pattern ~= "*" and vim.fn.match(name, vim.fn.glob2regpat(autocmd.pattern)) >= 0
  end)
end

--- Updates an unmodified buffer from its file. Only changed lines are replaced, because `:edit` would lose marks and
--- folds.
---@param buf integer
function M.reload_buffer(buf)
  local name = vim.api.nvim_buf_get_name(buf)
  local contents = not is_filtered(name) and M.read(name)
  if contents then
    text.fill(buf, contents)
  end
  if contents == text.contents(buf) then
    M.mark_in_sync(buf, false)
    return package.loaded["vim.lsp"] and send_did_save(buf)
  end
  -- Fall back to `:edit`: the file is too large, is transformed by a plugin, or has a new encoding.
  vim.api.nvim_buf_call(buf, function()
    local view = vim.fn.winsaveview()
    -- A plugin's autocommand can fail on a file that a command is still writing. The next reload tries again.
    if not pcall(vim.api.nvim_command, "silent edit!") then
      M.stamps[buf] = ""
    end
    vim.fn.winrestview(view)
  end)
end

--- Stamps a buffer that was read before rouse began to watch. Its file may have changed since then, and unsaved edits
--- to an older version get no stamp.
---@param buf integer
function M.adopt(buf)
  local stamp, has_changed, is_modified = M.stamp(buf), M.has_changed(buf), vim.bo[buf].modified
  if has_changed and not is_modified and stamp ~= "" then
    M.reload_buffer(buf)
  elseif not (has_changed and is_modified) then
    M.stamps[buf] = stamp
  end
end

--- Reloads every unmodified buffer whose file has changed. Modified buffers are skipped without a prompt.
function M.reload()
  if vim.fn.getcmdwintype() ~= "" then
    return timer:start(RETRY_MS, 0, vim.schedule_wrap(M.reload))
  end
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    local is_clean = M.is_file(buf) and not vim.bo[buf].modified
    if is_clean and vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf)) and M.has_changed(buf) then
      M.reload_buffer(buf)
    end
  end
  for _, observer in ipairs(observers) do
    observer()
  end
end

--- Reloads after a short delay, so that a burst of changes causes a single reload.
function M.reload_soon()
  if not timer:is_active() then
    timer:start(DEBOUNCE_MS, 0, vim.schedule_wrap(M.reload))
  end
end

return M
