--- The terminal's own notifications, for a user who is in another window. Requiring this module starts to track
--- the focus.
local config = require("rouse.config")
local format = require("rouse.ui.format")

local M = {}

local WIDEST = 200

local has_focus = true

vim.api.nvim_create_autocmd({ "FocusGained", "FocusLost" }, {
  group = vim.api.nvim_create_augroup("rouse.desktop", {}),
  callback = function(event)
    has_focus = event.event == "FocusGained"
  end,
})

---@return boolean
function M.has_focus()
  return has_focus
end

--- Notifies through OSC 9 and rings the bell, unless Neovim has the focus.
---@param text string
function M.notify(text)
  if has_focus or not config.get().terminal_notifications then
    return
  end
  -- A C1 control character could end the sequence, as the ones that `format.fit` removes could.
  local sequence = ("\27]9;rouse: %s\7"):format((format.fit(text, WIDEST):gsub("\194[\128-\159]", " ")))
  if vim.env.TMUX then
    sequence = "\27Ptmux;\27" .. sequence .. "\27\\"
  end
  if vim.fn.has("nvim-0.12") == 1 then
    vim.api.nvim_ui_send(sequence .. "\7")
  else
    vim.api.nvim_chan_send(vim.v.stderr, sequence .. "\7")
  end
end

return M
