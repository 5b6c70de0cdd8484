--- Messages to the user.
local format = require("rouse.ui.format")

local M = {}

--- A message that wraps would bring up the hit-enter prompt, which takes the next key.
---@param text string
---@return string
local function one_line(text)
  return format.fit("rouse: " .. text, math.max(vim.v.echospace, 20))
end

---@param text string
function M.info(text)
  vim.notify(one_line(text), vim.log.levels.INFO)
end

---@param text string
function M.warn(text)
  vim.notify(one_line(text), vim.log.levels.WARN)
end

--- Given in full, since it answers something that the user just did.
---@param text string
function M.error(text)
  vim.notify("rouse: " .. text, vim.log.levels.ERROR)
end

--- Replaces the last progress message, and stays out of the history.
---@param text string
function M.progress(text)
  vim.api.nvim_echo({ { one_line(text) } }, false, {})
end

return M
