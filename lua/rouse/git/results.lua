--- Tells the user how a git command ended: in a message, or in a buffer with its output.
local attention = require("rouse.ui.attention")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local open = require("rouse.git.open")
local output = require("rouse.git.output")
local views = require("rouse.git.views")

local M = {}

local MESSAGE_LINES = 5
local FAILURE_TAIL_LINES = 150

--- See `Ran` in `src/rpc/git.rs`.
---@class rouse.GitResult
---@field top string
---@field code? integer
---@field lines string[]
---@field stdout? string
---@field filetype? string
---@field job? string
---@field log? string
---@field conflicts? integer
---@field recovery? string

--- For each repository whose last job failed, a function that sends the failure to the agent.
---@type table<string, fun()>
M.failures = {}

---@param line string
---@param result rouse.GitResult
local function send_failure_to_agent(line, result)
  local tail = table.concat(result.lines, "\n", math.max(#result.lines - FAILURE_TAIL_LINES, 1))
  local failure = ("`git %s` failed in %s.\n\n````\n%s\n````\nLog: %s"):format(line, result.top, tail, result.log)
  require("rouse.chat").send_task("Find the cause of this, and fix it.", failure)
end

--- The message that says it all, or nil if the output needs a buffer. A read-only command is run for its output, so
--- more than one line gets a buffer. A failed job always gets one, which has the key that hands it to the agent.
---@param command rouse.GitCommand
---@param result rouse.GitResult
---@return string?
local function message(command, result)
  local failed = result.code ~= 0
  local text = table.concat(vim.tbl_map(vim.trim, vim.list_slice(result.lines, 1, MESSAGE_LINES)), " · ")
  local longest = result.job and (failed and 0 or MESSAGE_LINES) or 1
  if #result.lines == 0 then
    return command.name .. (failed and " failed" or ": done")
  elseif #result.lines <= longest and (result.job or notify.fits(text)) and (failed or not command.output) then
    return text
  end
end

---@param command rouse.GitCommand
---@param result rouse.GitResult
---@param shown rouse.GitOutput
local function show(command, result, shown)
  local is_wanted = result.code ~= 0 or not result.job or command.output ~= nil
  shown.focus = is_wanted and not command.in_background and command.is_awaited()
  if command.output == "window" and shown.focus then
    open.buffer(views.buffer(output.keep(shown)), "edit")
    return
  end
  local win = output.show(shown)
  if shown.hand_over then
    local hints = keys.hints({ "git_ask_agent", "hands it to the agent" }, { "git_close", "closes" })
    vim.wo[win][0].winbar = format.bar((" %s failed · %s"):format(command.name, hints), "RouseError")
    local cause = vim.iter(result.lines):find(function(line)
      return line:find("^fatal: ") or line:find("^error: ")
    end)
    notify.warn(("%s failed: %s"):format(command.name, cause or result.lines[#result.lines]))
  end
end

---@param command rouse.GitCommand
---@param result rouse.GitResult
function M.present(command, result)
  local failed = result.code ~= 0 and not result.conflicts
  if result.job then
    M.failures[result.top] = failed and function()
      send_failure_to_agent(command.line, result)
    end or nil
  end
  ---@type rouse.GitOutput
  local shown = {
    name = "git " .. command.line,
    top = result.top,
    lines = result.lines,
    filetype = result.filetype,
    modifiers = command.modifiers,
    hand_over = result.job and M.failures[result.top],
  }
  local text = message(command, result)
  if result.conflicts then
    output.keep(shown)
    notify.warn(("%s stopped at a conflict in %s"):format(command.name, format.count(result.conflicts, "file")))
  elseif command.output == "failure" and not failed then
    output.keep(shown)
  elseif text then
    output.keep(shown)
    local tell = failed and (result.lines[1] and notify.error or notify.warn) or notify.info
    tell(text)
  else
    attention.when(function()
      return true
    end, function()
      show(command, result, shown)
    end)
  end
end

return M
