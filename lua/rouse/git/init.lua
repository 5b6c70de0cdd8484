--- `:AgentGit`, and the buffers that it opens.
---
--- The chat is required only where something is handed to it, so that the first status does not wait for its modules.
local buffers = require("rouse.git.buffers")
local commands = require("rouse.git.commands")
local disk = require("rouse.editor.buffers.disk")
local handlers = require("rouse.host.handlers")
local notify = require("rouse.ui.notify")
local prompts = require("rouse.git.prompts")
local run = require("rouse.git.run")
local task = require("rouse.git.task")
local unsaved = require("rouse.git.unsaved")
local views = require("rouse.git.views")

local M = {}

M.load = buffers.load

---@param arguments rouse.Arguments
function M.command(arguments)
  notify.config_problems()
  unsaved.remind()
  task.try_command(function()
    commands.run(arguments)
  end)
end

handlers.register("git.prompts.edit", prompts.edit)
handlers.register("git.prompts.secret", prompts.secret)
handlers.register("git.run.progress", run.progress)
handlers.register("git.run.wants_terminal", run.wants_terminal)

local function refresh()
  views.refresh("is_live")
end
disk.observe(refresh)
local group = vim.api.nvim_create_augroup("rouse.git", {})
vim.api.nvim_create_autocmd(
  { "BufWritePost", "FocusGained", "ShellCmdPost", "TermLeave" },
  { group = group, callback = refresh }
)
vim.api.nvim_create_autocmd(
  "User",
  { group = group, pattern = { "FugitiveChanged", "GitSignsChanged" }, callback = refresh }
)

return M
