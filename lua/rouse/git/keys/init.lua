--- Binds the keys that git's buffers share, and a view's own. The default keys follow Fugitive.
local commits = require("rouse.git.keys.commits")
local compare = require("rouse.git.compare")
local handover = require("rouse.git.keys.handover")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local open = require("rouse.git.open")
local task = require("rouse.git.task")
local typing = require("rouse.git.keys.typing")
local views = require("rouse.git.views")

local M = {}

--- The action's name in `vim.g.rouse.keys`, its description, its function, and whether it also works on a Visual
--- selection.
---@alias rouse.GitAction [string, string, fun(view: any), boolean?]

--- Opens what the cursor is on.
---@param how rouse.Opening
function M.open_subject(how)
  local subject = views.subject()
  if subject.old and how ~= "preview" then
    compare.pair(subject.old, subject)(how)
  elseif subject.revision or subject.path then
    open.subject(subject, how)
  end
end

--- The keys that open something, each in its kind of window.
---@param enter string The action that has `<CR>`.
---@param open_in? fun(how: rouse.Opening, view: any)
---@return rouse.GitAction[]
function M.openers(enter, open_in)
  local function opening(how)
    return function(view)
      (open_in or M.open_subject)(how, view)
    end
  end
  return {
    { enter, "Open", opening("edit") },
    { "git_split", "Open in a split", opening("split") },
    { "git_vsplit", "Open in a vertical split", opening("vsplit") },
    { "git_tab", "Open in a tab page", opening("tab") },
    { "git_preview", "Open in the preview window", opening("preview") },
  }
end

---@type rouse.GitAction
M.CLOSE = {
  "git_close",
  "Close",
  function()
    if vim.bo.modified then
      return notify.warn("these edits are not staged; :w stages them, and :q! drops them")
    end
    open.close()
  end,
}

---@type rouse.GitAction
M.END_COMPARISON = { "git_diffoff", "End the comparison", compare.close }

--- The keys of every buffer that cannot be edited.
---@type rouse.GitAction[]
M.SHARED = vim.list_extend({
  { "git_ask_agent", "Hand this to the agent", handover.hand_over },
  { "git_cmdline", "Start a command line with this", typing.with_subject },
  M.END_COMPARISON,
}, commits.ACTIONS)

---@param view rouse.GitView
---@param ... rouse.GitAction[]
function M.bind(view, ...)
  local bindings = {}
  for _, actions in ipairs({ ... }) do
    for _, action in ipairs(actions) do
      local name, desc, act, is_visual = unpack(action)
      local function run()
        task.try(function()
          act(view)
        end)
      end
      table.insert(bindings, keys.action(name, desc, run, is_visual and { "n", "x" } or nil))
    end
  end
  if not vim.bo[view.buf].modifiable then
    local family
    family = keys.action("git_help_family", "Show the keys that begin like this", function(index)
      keys.show(bindings, family.keys[index]:sub(1, -2))
    end)
    table.insert(bindings, family)
  end
  keys.bind(view.buf, bindings)
end

return M
