--- `ga`: hands the agent a hunk, a commit, a line of a blame or a failure.
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- The patch is left out, because it can be of any size and may hold secrets. The agent can ask git for it.
---@param subject rouse.Subject
---@return rouse.Collected
local function commit_item(subject)
  local show = { "show", "--format=medium", "--no-abbrev-commit", "--date=iso", "--stat", "--stat-count=100" }
  local summary = repo.read(subject, vim.list_extend(show, { subject.commit, "--" }))
  local text = ("In %s:\n%s"):format(subject.dir, summary)
  return { kind = "text", label = "commit " .. subject.commit:sub(1, 8), text = text }
end

--- Attaches what the cursor is on to the next message, and enters the prompt. Only the user knows what to ask about it.
---@param subject rouse.Subject
---@param more? rouse.Collected
function M.attach(subject, more)
  local items = { more }
  if subject.hunk then
    local text = ("A hunk of %s, in %s:\n%s"):format(subject.path, subject.dir, table.concat(subject.hunk, "\n"))
    table.insert(items, { kind = "text", label = "hunk of " .. subject.path, text = text })
  end
  table.insert(items, subject.commit and commit_item(subject))
  task.need(items[1], "there is no commit, hunk or failure here")
  require("rouse.chat").compose(items)
end

---@param view rouse.GitView
function M.hand_over(view)
  if not (view.hand_over and view.hand_over()) then
    M.attach(views.subject())
  end
end

return M
