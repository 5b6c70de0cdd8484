--- The menu that applies, shows or deletes the changes in a child's worktree.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")

local M = {}

local APPLY, APPLY_AND_KEEP = "Apply its changes, and remove the worktree", "Apply its changes, and keep the worktree"
local LOOK, DISCARD = "Show its changes", "Delete its changes and the worktree"

---@param child rouse.Row
---@param on_applied fun()
function M.offer(child, on_applied)
  ---@param method string
  ---@param on_result fun(result: any)
  local function request(method, on_result)
    connection.request(method, { child = child.id }, on_result)
  end
  request("worktree_diff", function(diff)
    local options = { prompt = format.printable(child.name), kind = "rouse.worktree" }
    vim.ui.select({ APPLY, APPLY_AND_KEEP, LOOK, DISCARD }, options, function(choice)
      if choice == LOOK then
        local shown = { name = "changes of " .. child.name, top = child.project, filetype = "diff", focus = true }
        output.show(vim.tbl_extend("error", shown, { lines = vim.split(diff, "\n") }))
      elseif choice == DISCARD then
        request("discard_worktree", function()
          notify.info(("deleted the worktree of %s"):format(child.name))
        end)
      elseif choice then
        request("apply_worktree", function()
          if choice == APPLY then
            request("discard_worktree", on_applied)
          else
            on_applied()
          end
        end)
      end
    end)
  end)
end

return M
