--- Whether the user is still waiting for a command, or has turned to something else.
local M = {}

local IDLE_MS = 1000

local keys, last_key = 0, 0

vim.on_key(function(_, typed)
  if typed ~= "" then
    keys, last_key = keys + 1, vim.uv.now()
  end
end, vim.api.nvim_create_namespace("rouse.attention"))

--- Returns a function that says whether nothing has been typed or moved since.
---@return fun(): boolean
function M.mark()
  local count, win = keys, vim.api.nvim_get_current_win()
  return function()
    return keys == count and vim.api.nvim_get_current_win() == win and vim.fn.mode() == "n"
  end
end

--- Calls back at once if `ready` says so, and otherwise when the user pauses in Normal mode.
---@param ready fun(): boolean
---@param callback fun()
function M.when(ready, callback)
  local is_idle = vim.fn.mode(1) == "n" and vim.uv.now() - last_key > IDLE_MS
  if vim.fn.getcmdwintype() == "" and (is_idle or ready()) then
    return callback()
  end
  vim.defer_fn(function()
    M.when(ready, callback)
  end, IDLE_MS / 5)
end

return M
