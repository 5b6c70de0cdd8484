--- Runs any git command without blocking, shows its progress in the statusline, and shows its output at the
--- end.
local attach = require("rouse.work.attach")
local attention = require("rouse.ui.attention")
local connection = require("rouse.host.connection")
local notify = require("rouse.ui.notify")
local repo = require("rouse.git.repo")
local results = require("rouse.git.results")
local statusline = require("rouse.work.statusline")
local views = require("rouse.git.views")

local M = {}

--- The commands that hold a dialogue on their terminal, and the options with which they do.
local DIALOGUES = {
  add = { "-p", "--patch", "-i", "--interactive" },
  checkout = { "-p", "--patch" },
  clean = { "-i", "--interactive" },
  commit = { "-p", "--patch", "--interactive" },
  reset = { "-p", "--patch" },
  restore = { "-p", "--patch" },
  stash = { "-p", "--patch" },
}

---@class rouse.RunOptions
---@field line? string The command as it was typed.
---@field modifiers? rouse.Modifiers Where the command's output, or its message to edit, opens.
---@field keep? string[] Files that the command destroys, of which a copy is kept.
---@field output? "buffer"|"window"|"failure" Always a buffer; one in the current window; or only a failure's output.
---@field captures? boolean The result has the standard output by itself, byte for byte.
---@field in_background? boolean The output never takes the focus.
---@field edit_todo? fun(buf: integer) Prepares the todo of a rebase for the user.
---@field accepts_todo? boolean Leaves the todo of a rebase as git has written it.
---@field on_success? fun(is_awaited: boolean, result: rouse.GitResult)

---@class rouse.GitCommand: rouse.RunOptions
---@field name string
---@field is_awaited fun(): boolean Whether the user has done nothing else since starting the command.
---@field is_dialogue boolean
---@field release fun() Lets Neovim exit, once the command is a job that will outlive it.
---@field job? string
---@field on_lost? fun() Called if the host does not tell how the command ended.

--- The running commands, by the key that the host uses for them.
---@type table<integer, rouse.GitCommand>
M.running = {}

local next_key = 1

---@param key integer
local function open_terminal(key)
  local command = M.running[key]
  connection.request("find", { target = command.job }, function(row)
    if M.running[key] and command.is_awaited() then
      local modifiers = command.modifiers or {}
      -- Answering git is not moving on.
      command.is_awaited = function()
        return vim.b.rouse_agent == command.job
      end
      modifiers = vim.tbl_extend("force", modifiers, { horizontal = not modifiers.vertical })
      attach.open(row, require("rouse.chat").show, modifiers)
    else
      command.is_dialogue = false
    end
  end)
end

---@param job string
local function close_terminal(job)
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.b[buf].rouse_agent == job then
      vim.api.nvim_buf_delete(buf, { force = true })
    end
  end
end

--- Called by the host with the latest line of a running command's output.
---@param update { key: integer, job: string, line: string }
function M.progress(update)
  local command = M.running[update.key]
  if not command then
    return
  elseif not command.job then
    command.job = update.job
    command.release()
    if command.is_dialogue then
      open_terminal(update.key)
    end
  end
  local text = update.line == "" and command.name .. "…" or ("%s: %s"):format(command.name, update.line)
  statusline.set("git" .. update.key, text)
  if not statusline.is_used() and vim.fn.mode() == "n" then
    notify.progress(text)
  end
end

--- Called by the host when a command waits for input on its terminal.
---@param update { key: integer, job: string }
function M.wants_terminal(update)
  local command = M.running[update.key]
  if command and not command.is_dialogue then
    notify.warn(("%s wants input: :AgentAttach %s"):format(command.name, update.job))
  end
end

---@param command rouse.GitCommand
---@param result rouse.GitResult
local function finish(command, result)
  local is_awaited = command.is_awaited()
  if command.is_dialogue and result.job then
    close_terminal(result.job)
    command.output = "failure"
  end
  if result.job then
    repo.changed()
    views.refresh("follows_commands")
  end
  results.present(command, result)
  if result.code == 0 and command.on_success then
    command.on_success(is_awaited, result)
  end
  if result.code == 0 and result.recovery then
    vim.notify(result.recovery)
  end
end

---@param place rouse.Place
---@param words string[]
---@param options? rouse.RunOptions
function M.run(place, words, options)
  local key = next_key
  next_key = key + 1
  ---@type rouse.GitCommand
  local command = vim.tbl_extend("keep", options or {}, {
    line = table.concat(words, " "),
    name = "git " .. (words[1] or ""),
    is_awaited = attention.mark(),
    is_dialogue = vim.iter(DIALOGUES[words[1]] or {}):any(function(option)
      return vim.list_contains(words, option)
    end),
    release = connection.hold(function() end),
  })
  M.running[key] = command
  statusline.set("git" .. key, command.name .. "…")
  local op = { op = "run", words = words, key = key, keep = command.keep, captures = command.captures }
  repo.call(place, op, function(result, problem)
    M.running[key] = nil
    command.release()
    statusline.set("git" .. key, nil)
    if problem then
      notify.error(problem)
      if command.on_lost then
        command.on_lost()
      end
    else
      finish(command, result)
    end
    result = result or {}
    local data = { args = command.line, code = result.code or -1, top = result.top, job = result.job }
    vim.api.nvim_exec_autocmds("User", { pattern = "RouseGitDone", data = data, modeline = false })
  end)
end

return M
