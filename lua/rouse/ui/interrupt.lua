--- Makes a mapping of CTRL-C dependable. If the key arrives while Neovim is between two events, such as two pieces of
--- a reply, Neovim takes it as an interrupt and skips the mapping.
local M = {}

local CTRL_C = vim.keycode("<C-c>")

--- The watched buffer in which Neovim awaits the start of a command. Later on in one, as after `f`, CTRL-C is
--- meant to cancel that command.
---@type integer?
local waiting

vim.on_key(function(key)
  local buf = waiting
  waiting = nil
  if key ~= CTRL_C or buf ~= vim.api.nvim_get_current_buf() then
    return
  end
  local mode = vim.api.nvim_get_mode().mode
  local mapping = (mode == "n" or mode == "i") and vim.fn.maparg("<C-c>", mode, false, true) or {}
  if mapping.buffer == 1 and mapping.callback then
    vim.schedule(mapping.callback)
  end
end, vim.api.nvim_create_namespace("rouse.interrupt"))

--- Runs the buffer's mapping of CTRL-C when Neovim has skipped it.
---@param buf integer
function M.watch(buf)
  vim.api.nvim_create_autocmd("SafeState", {
    buffer = buf,
    callback = function()
      waiting = buf
    end,
  })
end

return M
