--- Messages to the user.
local config = require("rouse.config")
local format = require("rouse.ui.format")

local M = {}

--- The mistakes in `vim.g.rouse` that the user has been warned about.
---@type table<string, true>
local reported = {}

--- Truncates a message to the command line. A message that wraps causes a hit-enter prompt, which takes the next key.
---@param text string
---@return string
local function one_line(text)
  return format.fit("rouse: " .. text, math.max(vim.v.echospace, 20))
end

--- Whether `M.info` would show all of a message.
---@param text string
---@return boolean
function M.fits(text)
  return one_line(text) == "rouse: " .. text
end

---@param text string
function M.info(text)
  vim.notify(one_line(text), vim.log.levels.INFO)
end

---@param text string
function M.warn(text)
  vim.notify(one_line(text), vim.log.levels.WARN)
end

--- Like `M.warn`, but whole, for warnings that answer something that the user just did.
---@param text string
function M.warn_in_full(text)
  vim.notify("rouse: " .. text, vim.log.levels.WARN)
end

--- Errors are not truncated, because an error answers something that the user just did.
---@param text string
function M.error(text)
  vim.notify("rouse: " .. text, vim.log.levels.ERROR)
end

--- Shows a message that replaces the previous progress message, and is not added to `:messages`.
---@param text string
function M.progress(text)
  vim.api.nvim_echo({ { one_line(text) } }, false, {})
end

--- Warns about each mistake in `vim.g.rouse`, once.
function M.config_problems()
  local _, problems = config.get()
  for _, problem in ipairs(problems) do
    if not reported[problem] then
      reported[problem] = true
      M.warn(problem)
    end
  end
end

return M
