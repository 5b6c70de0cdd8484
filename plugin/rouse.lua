-- Nothing is loaded or started until a command is used.
if vim.g.loaded_rouse then
  return
end
vim.g.loaded_rouse = true

---@param name string
---@param module string
---@param action string A function of the module, which is given the command's arguments.
---@param options vim.api.keyset.user_command
local function command(name, module, action, options)
  vim.api.nvim_create_user_command(name, function(arguments)
    if vim.fn.has("nvim-0.11") == 0 then
      return vim.notify("rouse needs Neovim 0.11 or newer", vim.log.levels.ERROR)
    end
    require("rouse." .. module)[action](arguments)
  end, options)
end

---@param action string
---@return fun(lead: string, line: string): string[]
local function completion(action)
  return function(lead, line)
    return require("rouse.cmdline")[action](lead, line)
  end
end

command("Agent", "chat", "talk", {
  nargs = "?",
  range = true,
  complete = completion("mentions"),
  desc = "Open the chat, or send a message",
})
command("AgentNew", "chat", "start", {
  nargs = "?",
  range = true,
  complete = completion("mentions"),
  desc = "Start a new conversation",
})
command(
  "AgentResume",
  "chat",
  "resume",
  { nargs = "?", complete = completion("agents"), desc = "Resume a conversation" }
)
command("AgentStop", "chat", "stop", { bang = true, desc = "Stop the turn; with !, its background work too" })
command("AgentTree", "chat.tree", "open", { desc = "Go back in the conversation, or fork it" })
command("AgentAnswer", "work.questions", "pick", { desc = "Answer a waiting question" })
command("AgentList", "work.picker", "open", { desc = "Pick among agents and jobs" })
command("AgentAttach", "work.attach", "command", {
  nargs = "?",
  complete = completion("work"),
  desc = "Open an agent or job in a terminal",
})
command("AgentPanel", "work.panel", "toggle", { desc = "Follow the children of this tab's agent" })
command(
  "AgentGit",
  "git",
  "command",
  { nargs = "*", complete = completion("git"), desc = "Run git, or show the status" }
)
command("AgentReview", "review", "command", {
  nargs = "?",
  bang = true,
  complete = completion("agents"),
  desc = "Review what changed since the last message; with !, in the whole conversation",
})
command("AgentUndo", "review", "undo", { desc = "Restore the files to before the last message" })
command("AgentUsage", "work.usage", "show", { desc = "Show plan usage, tokens and cost" })
command(
  "AgentModel",
  "models",
  "command",
  { nargs = "*", complete = completion("models"), desc = "Pick the model and thinking level" }
)
command("AgentReload", "chat", "reload", { desc = "Load extensions, skills, prompts and settings afresh" })
command("AgentBuild", "host.connection", "rebuild", { desc = "Build the rouse executable" })

local group = vim.api.nvim_create_augroup("rouse", {})

-- Completion cannot wait for git, so what it needs is fetched while the command is being typed.
vim.api.nvim_create_autocmd("CmdlineChanged", {
  group = group,
  pattern = ":",
  callback = function()
    if vim.fn.getcmdline():find("^AgentG%a*.* $") then
      require("rouse.git.complete").prepare(vim.fn.getcmdline())
    end
  end,
})

-- A session restores the names of rouse's buffers, but not what was in them.
vim.api.nvim_create_autocmd("SessionLoadPost", {
  group = group,
  pattern = "rouse://*",
  callback = vim.schedule_wrap(function(event)
    if vim.api.nvim_buf_is_valid(event.buf) and not vim.b[event.buf].rouse then
      vim.api.nvim_buf_delete(event.buf, { force = true })
    end
  end),
})
