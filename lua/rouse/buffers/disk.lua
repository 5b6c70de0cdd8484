--- Keeping clean buffers in step with what agents and git do on disk.
local text = require("rouse.buffers.text")

local M = {}

local DEBOUNCE_MS = 30
local RETRY_MS = 500
--- Neovim reloads a larger file itself. Checkpoints leave it out too.
local LARGEST_FILE = 5 * 2 ^ 20

local timer = assert(vim.uv.new_timer())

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
  local file = stat and stat.type == "file" and stat.size <= LARGEST_FILE and io.open(path, "rb")
  if not file then
    return nil
  end
  local contents = file:read("*a")
  file:close()
  return contents
end

--- Has Neovim take the file as it is now for the one that it read, so that it asks nothing about it.
--- Only a write does that, so this is a write that writes nothing.
---@param buf integer
---@param modified boolean
function M.adopt(buf, modified)
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    once = true,
    callback = function()
      vim.bo[buf].modified = false
    end,
  })
  vim.api.nvim_buf_call(buf, function()
    vim.cmd("silent lockmarks write!")
  end)
  vim.bo[buf].modified = modified
end

--- Some servers, such as rust-analyzer, check a file only when it is saved.
---@param buf integer
local function tell_servers(buf)
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = buf, method = "textDocument/didSave" })) do
    client:notify("textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(buf) } })
  end
end

--- Asks Neovim whether the file is another than it read or wrote, without letting it act on that.
---@param buf integer
---@return boolean
local function has_changed(buf)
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

--- Gives a clean buffer its file's text, keeping the marks and folds that a reload would lose.
---@param buf integer
function M.follow(buf)
  local contents = M.read(vim.api.nvim_buf_get_name(buf))
  if contents then
    text.fill(buf, contents)
  end
  if contents == text.contents(buf) then
    M.adopt(buf, false)
    return package.loaded["vim.lsp"] and tell_servers(buf)
  end
  -- It is large, or has changed its encoding.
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
    if is_clean and vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf)) and has_changed(buf) then
      M.follow(buf)
    end
  end
  for _, view in ipairs({ "rouse.git.status", "rouse.review" }) do
    if package.loaded[view] then
      require(view).refresh_all()
    end
  end
end

--- Reloads soon if any of the events may have changed a file.
---@param events rouse.Event[]
function M.notice(events)
  for _, event in ipairs(events) do
    local job_ended = event.row and event.row.kind == "job" and event.row.ended
    if (event.type == "files_changed" or job_ended) and not timer:is_active() then
      timer:start(DEBOUNCE_MS, 0, vim.schedule_wrap(M.reload))
    end
  end
end

return M
