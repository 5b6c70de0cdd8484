--- The output of recent commands, and the window that shows one.
local format = require("rouse.ui.format")
local split = require("rouse.ui.split")
local views = require("rouse.git.views")

local M = {}

local MOST_KEPT = 10

---@class rouse.GitOutput
---@field name string
---@field top string The top of the worktree.
---@field lines string[]
---@field filetype? string
---@field focus? boolean
---@field modifiers? rouse.Modifiers
---@field hand_over? fun() Hands a failed command to the agent.

---@type { address: rouse.Address, output: rouse.GitOutput }[]
local recent = {}
local count = 0

--- Keeps an output, so that the jump list can bring its buffer back.
---@param output rouse.GitOutput
---@return rouse.Address
function M.keep(output)
  count = count + 1
  -- With the process id, a name from an old session never finds the output of another command.
  local id = ("%d.%d"):format(vim.uv.os_getpid(), count)
  local address = { view = "output", dir = output.top, id = id, title = format.fit(output.name, 60) }
  table.insert(recent, 1, { address = address, output = output })
  recent[MOST_KEPT + 1] = nil
  return address
end

---@param id string
---@return rouse.GitOutput?
function M.find(id)
  local found = vim.iter(recent):find(function(kept)
    return kept.address.id == id
  end)
  return found and found.output
end

---@return rouse.Address?
function M.last()
  return recent[1] and recent[1].address
end

---@param output rouse.GitOutput
---@return integer win
function M.show(output)
  local height = math.min(#output.lines + 1, math.floor(vim.o.lines / 2))
  local placement = { side = "below", height = height, enter = output.focus }
  return split.open(views.buffer(M.keep(output)), placement, output.modifiers)
end

return M
