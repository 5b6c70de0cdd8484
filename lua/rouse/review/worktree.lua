--- The menu that applies, shows or deletes the changes in a child's worktree.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")

local M = {}

local APPLY, APPLY_AND_KEEP = "Apply its changes, and remove the worktree", "Apply its changes, and keep the worktree"
local LOOK, DISCARD = "Show its changes", "Delete its changes and the worktree"
local KEEP, LOSE = "Keep the worktree", "Delete it, and lose:"

--- Something that is in a worktree and not in the project.
---@class rouse.Loss
---@field name string
---@field mark string

--- Asks whether the losses may go. Each is a line of the menu, because pickers show only one line of a prompt.
--- Picking such a line keeps the worktree.
---@param child rouse.Row
---@param losses rouse.Loss[]
---@param on_answer fun(agreed: boolean)
local function confirm(child, losses, on_answer)
  local items = { KEEP, LOSE }
  for _, loss in ipairs(losses) do
    table.insert(items, "    " .. format.printable(loss.name))
  end
  local prompt = ("The worktree of %s holds what the project lacks"):format(format.printable(child.name))
  vim.ui.select(items, { prompt = prompt, kind = "rouse.worktree" }, function(choice)
    on_answer(choice == LOSE)
  end)
end

--- Removes the worktree, after a question if anything would be lost. The host gets the list that the user saw, and
--- refuses if the worktree holds more by then.
---@param child rouse.Row
---@param on_done? fun() Called whether or not the worktree was removed.
local function remove(child, on_done)
  ---@param problem? string
  local function finish(problem)
    if problem then
      notify.error(problem)
    end
    if on_done then
      on_done()
    end
  end
  ---@param agreed rouse.Loss[]
  local function discard(agreed)
    connection.call("discard_worktree", { child = child.id, agreed = agreed }, function(_, problem)
      if not problem then
        notify.info(("deleted the worktree of %s"):format(child.name))
      end
      finish(problem)
    end)
  end
  connection.call("worktree_losses", { child = child.id }, function(losses, problem)
    if problem then
      finish(problem)
    elseif #losses == 0 then
      discard(losses)
    else
      confirm(child, losses, function(agreed)
        if agreed then
          discard(losses)
        else
          finish()
        end
      end)
    end
  end)
end

---@param child rouse.Row
---@param on_applied fun()
---@param should_remove boolean
local function apply(child, on_applied, should_remove)
  connection.request("apply_worktree", { child = child.id }, function(left_out)
    if left_out ~= "" then
      notify.info("not applied: " .. left_out)
    end
    if should_remove then
      remove(child, on_applied)
    else
      on_applied()
    end
  end)
end

---@param child rouse.Row
---@param on_applied fun()
function M.offer(child, on_applied)
  connection.request("worktree_diff", { child = child.id }, function(diff)
    local options = { prompt = format.printable(child.name), kind = "rouse.worktree" }
    vim.ui.select({ APPLY, APPLY_AND_KEEP, LOOK, DISCARD }, options, function(choice)
      if choice == LOOK then
        local shown = { name = "changes of " .. child.name, top = child.project, filetype = "diff", focus = true }
        output.show(vim.tbl_extend("error", shown, { lines = vim.split(diff, "\n") }))
      elseif choice == DISCARD then
        remove(child)
      elseif choice then
        apply(child, on_applied, choice == APPLY)
      end
    end)
  end)
end

return M
