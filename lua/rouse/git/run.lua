--- Runs any git command without blocking, shows its progress in the statusline, and shows its output at the
--- end.
local attention = require("rouse.ui.attention")
local chats = require("rouse.chat")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local statusline = require("rouse.work.statusline")

local M = {}

local MESSAGE_LINES = 5
local FAILURE_TAIL_LINES = 150

---@alias rouse.GitResult { top: string, code?: integer, lines: string[], filetype?: string, job?: string, log?: string }

---@class rouse.GitCommand
---@field name string
---@field is_awaited fun(): boolean Whether the user has done nothing else since starting the command.
---@field modifiers? rouse.Modifiers Where the command's output, or its message to edit, opens.
---@field on_lost? fun() Called if the host does not tell how the command ended.

--- The running commands, by the key that the host uses for them.
---@type table<integer, rouse.GitCommand>
M.running = {}

--- For each repository whose last job failed, a function that sends the failure to the agent.
---@type table<string, fun()>
M.failures = {}

local next_key = 1

--- The key that shows the commit whose hash is the first on the cursor's line.
---@return rouse.Binding
function M.open_commit_binding()
  return keys.action("git_open_commit", "Open the commit", function()
    local hash = vim.api.nvim_get_current_line():match("%f[%w]%x%x%x%x%x%x%x+%f[%W]")
    if hash and not hash:find("^0+$") then
      M.show_commit(vim.b.rouse_git, hash)
    end
  end)
end

--- Called by the host with the latest line of a running command's output.
---@param update { key: integer, line: string }
function M.progress(update)
  local command = M.running[update.key]
  if command then
    local text = update.line == "" and command.name .. "…" or ("%s: %s"):format(command.name, update.line)
    statusline.set("git" .. update.key, text)
    if not statusline.is_used() and vim.fn.mode() == "n" then
      notify.progress(text)
    end
  end
end

--- Called by the host when a command waits for input on its terminal.
---@param update { key: integer, job: string }
function M.wants_terminal(update)
  local command = M.running[update.key]
  if command then
    notify.warn(("%s wants input: :AgentAttach %s"):format(command.name, update.job))
  end
end

---@param line string
---@param result rouse.GitResult
local function send_failure_to_agent(line, result)
  local tail = table.concat(result.lines, "\n", math.max(#result.lines - FAILURE_TAIL_LINES, 1))
  local failure = ("`git %s` failed in %s.\n\n````\n%s\n````\nLog: %s"):format(line, result.top, tail, result.log)
  chats.send_task("Find the cause of this, and fix it.", failure)
end

---@param line string
---@param result rouse.GitResult
---@param command rouse.GitCommand
local function present(line, result, command)
  local failed, name = result.code ~= 0, command.name
  local text = table.concat(vim.tbl_map(vim.trim, vim.list_slice(result.lines, 1, MESSAGE_LINES)), " · ")
  local fits = vim.api.nvim_strwidth(format.printable(text)) + #"rouse: " <= vim.v.echospace
  local bindings = { M.open_commit_binding() }
  if result.job then
    M.failures[result.top] = failed and function()
      send_failure_to_agent(line, result)
    end or nil
    if failed then
      table.insert(bindings, keys.action("git_ask_agent", "Hand this failure to the agent", M.failures[result.top]))
    end
  end

  -- Choose between a message and a buffer. A read-only command is run for its output, so more than one line
  -- gets a buffer. A failed job always gets a buffer, which has the key that sends the failure to the agent.
  local longest = result.job and (failed and 0 or MESSAGE_LINES) or 1
  if #result.lines == 0 then
    return (failed and notify.warn or notify.info)(name .. (failed and " failed" or ": done"))
  elseif #result.lines <= longest and (fits or result.job) then
    return (failed and notify.error or notify.info)(text)
  end
  attention.when(function()
    return true
  end, function()
    local focus = command.is_awaited() and (failed or not result.job)
    local win = output.show({
      name = "git " .. line,
      top = result.top,
      lines = result.lines,
      filetype = result.filetype,
      focus = focus,
      bindings = bindings,
      modifiers = command.modifiers,
    })
    if failed and result.job then
      local hints = keys.hints({ "git_ask_agent", "hands it to the agent" }, { "git_close", "closes" })
      vim.wo[win][0].winbar = format.bar((" %s failed · %s"):format(name, hints), "RouseError")
      notify.warn(("%s failed: %s"):format(name, result.lines[#result.lines]))
    end
  end)
end

---@param place rouse.Place
---@param line string
---@param modifiers? rouse.Modifiers
function M.run(place, line, modifiers)
  local key = next_key
  next_key = key + 1
  M.running[key] = { name = "git " .. line:match("%S*"), is_awaited = attention.mark(), modifiers = modifiers }
  statusline.set("git" .. key, M.running[key].name .. "…")
  places.call(place, { op = "run", line = line, file = place.file, key = key }, function(result, problem)
    local command = M.running[key]
    M.running[key] = nil
    statusline.set("git" .. key, nil)
    if problem then
      notify.error(problem)
      if command.on_lost then
        command.on_lost()
      end
    else
      if result.job then
        places.changed()
      end
      present(line, result, command)
    end
    local data =
      { args = line, code = result and result.code or -1, top = result and result.top, job = result and result.job }
    vim.api.nvim_exec_autocmds("User", { pattern = "RouseGitDone", data = data, modeline = false })
  end)
end

---@param place rouse.Place
---@param hash string
function M.show_commit(place, hash)
  M.run(place, "show --stat --patch --diff-merges=first-parent " .. hash)
end

return M
