--- `:AgentGit`.
local blame = require("rouse.git.blame")
local handlers = require("rouse.host.handlers")
local log = require("rouse.git.log")
local places = require("rouse.git.place")
local prompts = require("rouse.git.prompts")
local run = require("rouse.git.run")
local status = require("rouse.git.status")
local unsaved = require("rouse.git.unsaved")
local versions = require("rouse.git.versions")

local M = {}

--- These options change the format or length of `git log`, so its output is shown as printed and not as a
--- paged list.
local CUSTOM_LOG_OPTIONS = {
  "^%-[pnuL%d]",
  "^%-%-patch",
  "^%-%-%a*stat",
  "^%-%-name",
  "^%-%-graph",
  "^%-%-format",
  "^%-%-pretty",
  "^%-%-oneline",
  "^%-%-max%-count",
  "^%-%-reverse",
  "^%-%-raw",
  "^%-%-skip",
}

---@param words string[]
---@return boolean
local function is_plain_log(words)
  return not vim.iter(words):any(function(word)
    return vim.iter(CUSTOM_LOG_OPTIONS):any(function(pattern)
      return word:find(pattern) ~= nil
    end)
  end)
end

---@param arguments rouse.Arguments
function M.command(arguments)
  local place = places.here()
  unsaved.remind()
  local name, rest = arguments.args:match("^(%S*)%s*(.*)$")
  local revision = rest ~= "" and rest or nil
  if name == "" then
    status.open(place, arguments.smods)
  elseif name == "blame" and rest == "" then
    blame.open(place)
  elseif name == "log" and is_plain_log(arguments.fargs) then
    log.open(place, rest, arguments.smods)
  elseif name == "diffsplit" then
    versions.diffsplit(place, { revision }, not arguments.smods.horizontal)
  elseif name == "read" then
    versions.read(place, revision)
  elseif name == "write" then
    versions.write(place)
  else
    run.run(place, arguments.args, arguments.smods)
  end
end

handlers.register("git.prompts.edit", prompts.edit)
handlers.register("git.prompts.secret", prompts.secret)
handlers.register("git.run.progress", run.progress)
handlers.register("git.run.wants_terminal", run.wants_terminal)

return M
