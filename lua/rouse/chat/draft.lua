--- Unsent text, kept for the next prompt in the same project.
local disk = require("rouse.editor.buffers.disk")
local notify = require("rouse.ui.notify")

local M = {}

local PRIVATE = tonumber("700", 8)

--- The directory that holds all unsent text.
---@return string
function M.root()
  return vim.fs.joinpath(vim.fn.stdpath("state"), "rouse-drafts")
end

--- A file name that stands for a directory's project.
---@param dir string Empty if Neovim's directory has been deleted. The one that it started in then stands for it.
---@return string
function M.project_key(dir)
  dir = dir ~= "" and dir or vim.env.PWD or "/"
  return vim.fn.sha256(vim.fs.root(dir, ".git") or dir)
end

---@param dir string
---@return string
local function path(dir)
  return vim.fs.joinpath(M.root(), M.project_key(dir))
end

--- Writes text to a file at any depth below `M.root()`.
---@param file string
---@param mode "wb"|"ab"
---@param text string
function M.write_or_raise(file, mode, text)
  vim.fn.mkdir(vim.fn.stdpath("state"), "p")
  vim.uv.fs_mkdir(M.root(), PRIVATE)
  vim.fn.mkdir(vim.fs.dirname(file), "p")
  local output = assert(io.open(file, mode))
  local written = output:write(text)
  assert(output:close() and written)
end

--- Writes text to a file at any depth below `M.root()`. If that fails, the text goes to the unnamed register, which
--- 'shada' keeps.
---@param file string
---@param mode "wb"|"ab"
---@param text string
---@return boolean
function M.write(file, mode, text)
  local ok = pcall(M.write_or_raise, file, mode, text)
  if not ok then
    vim.fn.setreg('"', vim.split(text, "\n"))
    notify.error(("cannot write %s; the text is in the unnamed register"):format(file))
  end
  return ok
end

--- Returns what a file holds, and removes the file.
---@param file string
---@return string?
function M.take_file(file)
  local contents = disk.read_any_size(file)
  if contents then
    os.remove(file)
  end
  return contents
end

--- Appends text to the project's saved draft.
---@param dir string
---@param text string
function M.save(dir, text)
  if text ~= "" then
    M.write(path(dir), "ab", text .. "\n\n")
  end
end

---@param dir string
---@return string
function M.take(dir)
  return ((M.take_file(path(dir)) or ""):gsub("\n\n$", ""))
end

return M
