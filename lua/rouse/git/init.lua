--- `:AgentGit`.
local M = {}

--- With these, `log` has a shape or a length of the user's own, so it is shown as git prints it.
local OWN_LOG_SHAPE = {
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
    return vim.iter(OWN_LOG_SHAPE):any(function(pattern)
      return word:find(pattern) ~= nil
    end)
  end)
end

---@param arguments rouse.Arguments
function M.command(arguments)
  local place = require("rouse.git.place").here()
  local name, rest = arguments.args:match("^(%S*)%s*(.*)$")
  local revision = rest ~= "" and rest or nil
  if name == "" then
    require("rouse.git.status").open(place)
  elseif name == "blame" and rest == "" then
    require("rouse.git.blame").open(place)
  elseif name == "log" and is_plain_log(arguments.fargs) then
    require("rouse.git.log").open(place, rest)
  elseif name == "diffsplit" then
    require("rouse.git.versions").diffsplit(place, { revision }, not arguments.smods.horizontal)
  elseif name == "read" then
    require("rouse.git.versions").read(place, revision)
  elseif name == "write" then
    require("rouse.git.versions").write(place)
  else
    require("rouse.git.run").run(place, arguments.args)
  end
end

return M
