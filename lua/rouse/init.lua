--- The public Lua API. See `:help rouse-api`.
--- Each function requires its module when called, because a user's config loads this file during start-up.
local M = {}

--- Merges options into `vim.g.rouse`. Calling `setup()` is optional.
---@param options? rouse.Options
function M.setup(options)
  vim.g.rouse = vim.tbl_deep_extend("force", vim.g.rouse or {}, options or {})
  if vim.g.rouse.fugitive_commands == true then
    require("rouse.fugitive").enable()
  end
end

---@class rouse.StatuslineOptions
---@field narrow? integer The width below which the short form is used. The default is 60.
---@field reset? string The item that restores the highlight after a coloured part. The default is `%*`.

--- Escaped text for 'statusline'. The text is cached, so a redraw never calls the host.
---@param options? rouse.StatuslineOptions
---@return string
function M.statusline(options)
  return require("rouse.work.statusline").render(options or {})
end

--- The branch of a buffer's repository as plain text, or a short hash if there is none. Empty outside a repository.
---@param buf? integer
---@return string
function M.git_branch(buf)
  return require("rouse.git.branch").name(buf)
end

--- Completes the arguments of a user command that wraps `:AgentGit`.
---@param lead string
---@param line string
---@return string[]
function M.complete_git(lead, line)
  return require("rouse.git.complete").complete(lead, line)
end

--- The usage figures last read, by source.
---@return rouse.Limits[]
function M.usage()
  require("rouse.work.announce")
  return vim.deepcopy(require("rouse.work.usage").limits())
end

--- The agents and jobs known to this Neovim, oldest first, with the fields of `rouse ls --json`.
---@return table<string, any>[]
function M.list()
  require("rouse.work.announce")
  require("rouse.host.connection").connect_soon()
  return vim.tbl_map(require("rouse.host.public").row, require("rouse.host.store").list())
end

---@class rouse.Addition
---@field path? string A file, an image or a directory.
---@field text? string Text to attach instead.
---@field label? string What the chat shows for `text`.

--- Collects context for the next message of this tab page's chat, without sending anything.
---@param addition rouse.Addition
function M.add(addition)
  vim.validate("addition", addition, "table")
  vim.validate("path", addition.path, "string", addition.text ~= nil)
  vim.validate("text", addition.text, addition.path and "nil" or "string")
  vim.validate("label", addition.label, "string", true)
  local text = addition.text and { kind = "text", text = addition.text, label = addition.label or "text" }
  require("rouse.chat").collect({ text or require("rouse.chat.collected").path(addition.path) })
end

---@class rouse.SendOptions
---@field agent? string An id or name. The default is this tab page's agent.
---@field new? boolean Start a new conversation.
---@field worktree? boolean Start a new conversation, in a worktree of its own.
---@field follow_up? boolean Wait for the end of the turn instead of steering the turn.
---@field open? boolean Show the chat. The default is true, unless `agent` is given.

--- Sends a message as if the user had typed the text in the prompt.
---@param text string
---@param options? rouse.SendOptions
function M.send(text, options)
  vim.validate("text", text, "string")
  vim.validate("options", options, "table", true)
  require("rouse.chat").send(text, options or {})
end

return M
