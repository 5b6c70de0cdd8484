--- Tracks typing, so that a late result does not take the focus or the keys of a user who has moved on.
local M = {}

local IDLE_MS = 1000

local keys, last_key = 0, 0

vim.on_key(function(_, typed)
  if typed ~= "" then
    keys, last_key = keys + 1, vim.uv.now()
  end
end, vim.api.nvim_create_namespace("rouse.attention"))

--- Returns a function that tells whether the user is still waiting: in Normal mode, in the same window, and with no
--- key typed since this call.
---@return fun(): boolean
function M.mark()
  local count, win = keys, vim.api.nvim_get_current_win()
  return function()
    return keys == count and vim.api.nvim_get_current_win() == win and vim.fn.mode() == "n"
  end
end

--- Calls back as soon as `ready` returns true or the user pauses in Normal mode, but never while the command-line
--- window is open.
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
