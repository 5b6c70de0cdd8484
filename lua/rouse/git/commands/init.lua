--- Reads the line of `:AgentGit`, runs what it names, and then the rest of its chain.
---
--- rouse's own commands begin with a colon, as in `:AgentGit :edit`, which no command or alias of git's can.
local browse = require("rouse.git.commands.browse")
local edit = require("rouse.git.commands.edit")
local files = require("rouse.git.commands.files")
local git = require("rouse.git.commands.git")
local grep = require("rouse.git.commands.grep")
local history = require("rouse.git.commands.history")
local notify = require("rouse.ui.notify")
local places = require("rouse.git.place")
local read = require("rouse.git.commands.read")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local words = require("rouse.git.words")
local write = require("rouse.git.commands.write")

local M = {}

---@class rouse.GitCall
---@field name rouse.GitWord The argument of a command that takes a name.
---@field words string[] The arguments of a command that takes git's.
---@field line string Those as they were typed.
---@field bang boolean
---@field range? [integer, integer]
---@field modifiers rouse.Modifiers
---@field proceed fun(is_awaited: boolean) Runs the rest of the chain, for a command that ends later.

---@class rouse.GitForm
---@field run fun(call: rouse.GitCall)
---@field takes "object"|"path"|"git" A name, completed in one of two ways, or git's arguments.
---@field command? string The git command that gets the arguments.
---@field ends_later? boolean
---@field quits? boolean Its chain begins with `:quit`.

---@type table<string, rouse.GitForm>
M.FORMS = {
  git = { run = git.run, takes = "git", ends_later = true },
  edit = { run = edit.opening("edit"), takes = "object" },
  split = { run = edit.opening("split"), takes = "object" },
  vsplit = { run = edit.opening("vsplit"), takes = "object" },
  tabedit = { run = edit.opening("tab"), takes = "object" },
  pedit = { run = edit.opening("preview"), takes = "object" },
  diffsplit = { run = edit.comparing(), takes = "object" },
  vdiffsplit = { run = edit.comparing(true), takes = "object" },
  hdiffsplit = { run = edit.comparing(false), takes = "object" },
  cd = { run = edit.changing_directory("cd"), takes = "path" },
  lcd = { run = edit.changing_directory("lcd"), takes = "path" },
  read = { run = read.object, takes = "object" },
  write = { run = write.write, takes = "path", ends_later = true },
  wq = { run = write.write, takes = "path", ends_later = true, quits = true },
  move = { run = files.moving(false), takes = "path", ends_later = true },
  rename = { run = files.moving(true), takes = "path", ends_later = true },
  delete = { run = files.deleting(false), takes = "path", ends_later = true },
  remove = { run = files.deleting(true), takes = "path", ends_later = true },
  clog = { run = history.listing(false), takes = "git", command = "log", ends_later = true },
  llog = { run = history.listing(true), takes = "git", command = "log", ends_later = true },
  grep = { run = grep.listing(false), takes = "git", command = "grep", ends_later = true },
  lgrep = { run = grep.listing(true), takes = "git", command = "grep", ends_later = true },
  browse = { run = browse.browse, takes = "object", ends_later = true },
}

---@type rouse.GitForm
local READ_OUTPUT = {
  run = function(call)
    read.output(call.words, call)
  end,
  takes = "git",
  ends_later = true,
}

--- The commands that also go without their colon, unless git has one of that name.
M.BARE = { diffsplit = ":vdiffsplit!", read = ":read", write = ":write" }

--- Returns the function that runs the rest of a chain. Once the user has moved on, keys and windows are no longer those
--- that the chain was typed for, so only another git command still runs.
---@param rest? string
---@return fun(is_awaited: boolean)
local function continuation(rest)
  local buf = vim.api.nvim_get_current_buf()
  local function run()
    task.try_command(function()
      vim.cmd(rest --[[@as string]])
    end)
  end
  return function(is_awaited)
    local command = rest and rest:match("^%s*(%a+)!?%s+[%a-]")
    if not rest or not rest:find("%S") then
      return
    elseif is_awaited then
      run()
    elseif vim.list_contains({ "G", "Git", "AgentGit" }, command) and vim.api.nvim_buf_is_valid(buf) then
      vim.api.nvim_buf_call(buf, run)
    else
      notify.warn(("you have moved on, so :%s was not run"):format(vim.trim(rest)))
    end
  end
end

---@param line string
---@return string
local function with_colon(line)
  local word, rest = line:match("^(%l+)(.*)")
  if M.BARE[word] and rest:find("^[%s|]") or M.BARE[word] and rest == "" then
    local commands = repo.read(places.of(), { "--list-cmds=others,alias" })
    return not vim.list_contains(vim.split(commands, "\n"), word) and M.BARE[word] .. rest or line
  end
  return line
end

---@param arguments rouse.Arguments
function M.run(arguments)
  local line = with_colon(arguments.args)
  local name, bang, rest = line:match("^:(%l+)(!?)(.*)")
  local form = task.need(M.FORMS[name or "git"], ("there is no command :%s; see :help rouse-git"):format(name))
  local range = arguments.range > 0 and { arguments.line1, arguments.line2 } or nil
  local call = { bang = arguments.bang or bang == "!", range = range, modifiers = arguments.smods }
  form = name == "read" and call.bang and READ_OUTPUT or form
  local chain
  if form.takes == "git" then
    local typed
    typed, call.line, chain = words.split(rest or line)
    call.words = words.for_git(typed, form.command)
  else
    call.name, chain = words.name(rest)
  end
  if form.quits then
    chain = (call.bang and "quit!" or "quit") .. (chain and " |" .. chain or "")
  end
  call.proceed = continuation(chain)
  form.run(call)
  if not form.ends_later then
    call.proceed(true)
  end
end

return M
