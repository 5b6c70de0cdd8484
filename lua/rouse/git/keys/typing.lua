--- Keys that start a command line for the user to finish.
local places = require("rouse.git.place")
local views = require("rouse.git.views")
local words = require("rouse.git.words")

local M = {}

--- Types a command with the cursor between `before` and `after`.
---@param before string
---@param after? string
function M.start(before, after)
  after = after or ""
  -- The line is set, not typed, because a file's name may have characters that would act as keys.
  vim.api.nvim_create_autocmd("CmdlineEnter", {
    once = true,
    callback = function()
      vim.fn.setcmdline(before .. after, #before + 1)
    end,
  })
  vim.api.nvim_feedkeys(":", "ni", false)
end

--- Starts a git command.
---@param arguments string
---@param after? string
function M.git(arguments, after)
  M.start("AgentGit " .. arguments, after)
end

--- Starts a command that ends with the file or commit under the cursor.
function M.with_subject()
  local subject = views.subject()
  local place = (subject.path or subject.revision) and subject or places.of()
  local name = place.path and "./" .. place.path or place.revision
  M.git("", name and " " .. words.escape(name))
end

return M
