--- Keeping clean buffers in step with what agents and git do on disk.
local text = require("rouse.editor.buffers.text")

local M = {}

local DEBOUNCE_MS = 30
local RETRY_MS = 500
--- Neovim reloads a larger file itself. Checkpoints leave it out too.
local MAX_FILE_BYTES = 5 * 2 ^ 20

local timer = assert(vim.uv.new_timer())
---@type fun()[]
local observers = {}

--- Calls back whenever files may have changed.
---@param observer fun()
function M.observe(observer)
  table.insert(observers, observer)
end

--- By buffer, the stamp of the file that its text stems from.
---@type table<integer, string>
M.stamps = {}

---@param buf integer
---@return boolean
function M.is_file(buf)
  local name = vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].buftype == "" and vim.api.nvim_buf_get_name(buf)
  return name and vim.startswith(name, "/") or false
end

--- Nothing for a file that is missing or too large.
---@param path string
---@return string?
function M.read(path)
  local stat = vim.uv.fs_stat(path)
  local file = stat and stat.type == "file" and stat.size <= MAX_FILE_BYTES and io.open(path, "rb")
  if not file then
    return nil
  end
  local contents = file:read("*a")
  file:close()
  return contents
end

--- The same as `stamp` in `src/files/disk.rs`.
---@param buf integer
---@return string
function M.stamp(buf)
  local stat = vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf))
  return stat and ("%d %d %d"):format(stat.size, stat.mtime.sec, stat.mtime.nsec) or ""
end

--- Has Neovim take the file as it is now for the one that it read, so that it asks nothing about it.
--- Only a write does that, so this is a write that writes nothing.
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
  -- Inside an autocommand that is not nested, such as a formatter's, the write would be a real one.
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

--- Some servers, such as rust-analyzer, check a file only when it is saved.
---@param buf integer
local function send_did_save(buf)
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = buf, method = "textDocument/didSave" })) do
    client:notify("textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(buf) } })
  end
end

--- Asks Neovim whether the file is another than it read or wrote, without letting it act on that.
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

--- Whether a plugin, such as one for gzip or GnuPG, stands between the file and its buffer.
---@param name string
---@return boolean
local function is_filtered(name)
  return vim.iter(vim.api.nvim_get_autocmds({ event = { "BufReadCmd", "BufReadPre" } })):any(function(autocmd)
    return autocmd.pattern ~= "*" and vim.fn.match(name, vim.fn.glob2regpat(autocmd.pattern)) >= 0
  end)
end

--- Gives a clean buffer its file's text, keeping the marks and folds that a reload would lose.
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
  -- It is large or filtered, or has changed its encoding.
  vim.api.nvim_buf_call(buf, function()
    local view = vim.fn.winsaveview()
    vim.cmd("silent edit!")
    vim.fn.winrestview(view)
  end)
end

--- Modified buffers are left alone, without a question.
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
