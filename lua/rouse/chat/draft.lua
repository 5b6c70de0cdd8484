--- Unsent text, kept for the next prompt in the same project.
local M = {}

local PRIVATE = tonumber("700", 8)

---@param dir string
---@return string
local function path(dir)
  return vim.fs.joinpath(vim.fn.stdpath("state"), "rouse-drafts", vim.fn.sha256(vim.fs.root(dir, ".git") or dir))
end

--- Appends text to the project's saved draft.
---@param dir string
---@param text string
function M.save(dir, text)
  if text ~= "" then
    vim.fn.mkdir(vim.fn.stdpath("state"), "p")
    vim.uv.fs_mkdir(vim.fs.dirname(path(dir)), PRIVATE)
    local file = assert(io.open(path(dir), "ab"))
    file:write(text, "\n\n")
    file:close()
  end
end

---@param dir string
---@return string
function M.take(dir)
  local file = io.open(path(dir), "rb")
  if not file then
    return ""
  end
  local text = file:read("*a")
  file:close()
  os.remove(path(dir))
  return (text:gsub("\n\n$", ""))
end

return M
