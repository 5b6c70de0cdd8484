-- Nothing is loaded or started here until a command is used, apart from the table of Fugitive's names if it is wanted.
if vim.g.loaded_rouse then
  return
end
vim.g.loaded_rouse = true

--- Declares a command. By default `rouse.commands` holds its behaviour and its completion, under the same name.
---@param name string
---@param options vim.api.keyset.user_command
---@param run? fun(arguments: rouse.Arguments)
local function command(name, options, run)
  if options.nargs and not options.complete then
    options.complete = function(lead, line)
      return require("rouse.commands").complete(name, lead, line)
    end
  end
  vim.api.nvim_create_user_command(name, function(arguments)
    if vim.fn.has("nvim-0.11") == 0 then
      return vim.notify("rouse needs Neovim 0.11 or newer", vim.log.levels.ERROR)
    elseif run then
      return run(arguments)
    end
    require("rouse.commands").run(name, arguments)
  end, options)
end

command("Agent", { nargs = "?", range = true, desc = "Open the chat, or send a message" })
command("AgentNew", { nargs = "?", range = true, desc = "Start a new conversation" })
command("AgentAdd", { nargs = "?", range = true, desc = "Attach lines or a file to the next message" })
command("AgentEdit", { nargs = "?", range = true, desc = "Have the model rewrite lines" })
command("AgentResume", { nargs = "?", desc = "Resume a conversation, or search for one" })
command("AgentStop", { bang = true, desc = "Stop the turn; with !, its background work too" })
command("AgentTree", { desc = "Go back in the conversation, or fork it" })
command("AgentAnswer", { desc = "Answer a waiting question" })
command("AgentBoard", { desc = "Show all agents, live" })
command("AgentList", { desc = "Pick among agents and jobs" })
command("AgentAttach", { nargs = "?", desc = "Open an agent or job in a terminal" })
command("AgentPanel", { desc = "Follow the children of this tab's agent" })
-- Git and the agents' views each have many modules, and neither waits for the other's.
command("AgentGit", {
  nargs = "*",
  bang = true,
  range = -1,
  desc = "Run git, or show the status",
  complete = function(lead, line)
    return require("rouse.git.complete").complete(lead, line)
  end,
}, function(arguments)
  require("rouse.git").command(arguments)
end)
command("AgentReview", {
  nargs = "?",
  bang = true,
  desc = "Review what changed since the last message; with !, in the whole conversation",
})
command("AgentUndo", { desc = "Take back the agent's last changes; again, the ones before" })
command("AgentRedo", { desc = "Bring back what the last undo took" })
command("AgentUsage", { desc = "Show plan usage, tokens and cost" })
command("AgentModel", { nargs = "*", desc = "Pick the model and thinking level" })
command("AgentReload", { desc = "Load extensions, skills, prompts and settings afresh" })
command("AgentBuild", { desc = "Build the rouse executable" })

vim.keymap.set({ "n", "x" }, "<Plug>(rouse-edit)", function()
  vim.o.operatorfunc = "v:lua.require'rouse.commands'.edit_operator"
  return "g@"
end, { expr = true, desc = "Have the model rewrite lines" })

local group = vim.api.nvim_create_augroup("rouse", {})

-- Completion cannot wait for git, so the candidates are fetched while `:AgentGit` is being typed.
vim.api.nvim_create_autocmd("CmdlineChanged", {
  group = group,
  pattern = ":",
  callback = function()
    if vim.fn.getcmdline():find("^AgentG%a*.* $") then
      require("rouse.git.complete").prepare(vim.fn.getcmdline())
    end
  end,
})

vim.api.nvim_create_autocmd("BufReadCmd", {
  group = group,
  pattern = "rouse-git://*",
  nested = true,
  callback = function(event)
    require("rouse.git").load(event.buf)
  end,
})

if type(vim.g.rouse) == "table" and vim.g.rouse.fugitive_commands == true then
  require("rouse.fugitive").enable()
end

-- A session restores the names of rouse's buffers but not their contents, so the restored buffers are deleted.
vim.api.nvim_create_autocmd("SessionLoadPost", {
  group = group,
  pattern = "rouse://*",
  callback = vim.schedule_wrap(function(event)
    if vim.api.nvim_buf_is_valid(event.buf) and not vim.b[event.buf].rouse then
      vim.api.nvim_buf_delete(event.buf, { force = true })
    end
  end),
})
