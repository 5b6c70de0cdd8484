--- Unsent text, kept from a prompt that goes away for the next one in the same directory.
local M = {}

local PRIVATE = tonumber("700", 8)

---@return string
local function path()
  return vim.fs.joinpath(vim.fn.stdpath("state"), "rouse-drafts", vim.fn.sha256(vim.fn.getcwd()))
end

--- Adds to what other prompts have left.
---@param text string
function M.keep(text)
  if text ~= "" then
    vim.fn.mkdir(vim.fn.stdpath("state"), "p")
    vim.uv.fs_mkdir(vim.fs.dirname(path()), PRIVATE)
    local file = assert(io.open(path(), "ab"))
    file:write(text, "\n\n")
    file:close()
  end
end

---@return string
function M.take()
  local file = io.open(path(), "rb")
  if not file then
    return ""
  end
  local text = file:read("*a")
  file:close()
  os.remove(path())
  return (text:gsub("\n\n$", ""))
end

return M
