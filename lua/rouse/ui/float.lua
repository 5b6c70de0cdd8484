--- Floating windows.
local config = require("rouse.config")
local format = require("rouse.ui.format")
local scratch = require("rouse.ui.scratch")

local M = {}

--- The configuration of a centred window, shrunk if necessary to fit the screen.
---@param width integer
---@param height integer
---@return vim.api.keyset.win_config
function M.centred(width, height)
  width = math.max(math.min(width, vim.o.columns - 4), 1)
  height = math.max(math.min(height, vim.o.lines - vim.o.cmdheight - 3), 2)
  return {
    relative = "editor",
    width = width,
    height = height,
    col = math.floor((vim.o.columns - width - 2) / 2),
    row = math.floor((vim.o.lines - vim.o.cmdheight - height - 3) / 2),
    style = "minimal",
    border = vim.o.winborder == "" and "rounded" or nil,
  }
end

--- Shows lines in a popup, until the user presses a `float_close` key or leaves the window.
---@param title string
---@param lines string[]
---@return integer buf
function M.show(title, lines)
  local buf = scratch.create()
  scratch.set_lines(buf, 0, -1, lines)
  vim.bo[buf].bufhidden = "wipe"
  title = " " .. format.printable(title) .. " "
  local width = vim.api.nvim_strwidth(title)
  for _, line in ipairs(lines) do
    width = math.max(width, vim.fn.strdisplaywidth((line:gsub("%z", " "))))
  end
  local height, room = 0, M.centred(width, 1).width
  for _, line in ipairs(lines) do
    height = height + math.max(math.ceil(vim.api.nvim_strwidth(format.printable(line)) / room), 1)
  end
  local win = vim.api.nvim_open_win(buf, true, vim.tbl_extend("force", M.centred(width, height), { title = title }))
  vim.wo[win].wrap = true
  vim.cmd.stopinsert()

  local function close()
    pcall(vim.api.nvim_buf_delete, buf, { force = true })
  end
  for _, key in ipairs(config.keys("float_close")) do
    vim.keymap.set("n", key, close, { buffer = buf, nowait = true, desc = "Close" })
  end
  vim.api.nvim_create_autocmd("WinLeave", { buffer = buf, once = true, callback = vim.schedule_wrap(close) })
  return buf
end

return M
