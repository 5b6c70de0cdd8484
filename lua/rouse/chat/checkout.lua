--- Asking where a new agent is to work, while another is editing the checkout.
local format = require("rouse.ui.format")
local menu = require("rouse.ui.menu")

local M = {}

local CHOICES = { "Work in a worktree of its own", "Work in the same files" }

---@param reason string
---@param on_answer fun(checkout?: "worktree"|"shared") Gets nil if the user closes the menu.
function M.ask(reason, on_answer)
  menu.select(CHOICES, { prompt = format.printable(reason), kind = "rouse.checkout" }, function(choice)
    on_answer(choice and (choice == CHOICES[1] and "worktree" or "shared"))
  end)
end

return M
