--- Completion for `:AgentGit`, from words that were fetched beforehand.
local install = require("rouse.host.install")
local places = require("rouse.git.place")

local M = {}

--- The subcommands that complete before git has answered, including those that rouse adds.
local DEFAULT_SUBCOMMANDS =
  "add blame branch checkout cherry-pick commit diff diffsplit fetch log merge pull push read rebase reset restore revert show stash status switch tag worktree write"

---@type table<string, { top: string, commands: string[], refs: string[], flags: string[] }>
local known = {}

---@param line string
---@return string key, string? command
local function cache_key(line)
  local command = line:match("^%s*%S+%s+(%S+)%s")
  return places.here().dir .. "\0" .. (command or ""), command
end

---@param line string The command line so far.
function M.prepare(line)
  local key, command = cache_key(line)
  if install.ready() then
    places.call(places.here(), { op = "words", command = command }, function(words)
      known[key] = words
    end)
  end
end

--- Completes paths relative to the top of the worktree, where commands run.
---@param top string
---@param lead string
---@return string[]
local function paths(top, lead)
  local dir, found = lead:match("^.*/") or "", {}
  for name, kind in vim.fs.dir(vim.fs.joinpath(top, dir)) do
    found[#found + 1] = name ~= ".git" and dir .. name:gsub("[%s'\"\\]", "\\%0") .. (kind == "directory" and "/" or "")
      or nil
  end
  return found
end

---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  local key, command = cache_key(line)
  local words = known[key] or known[places.here().dir .. "\0"]
  if not known[key] then
    M.prepare(line)
  end
  local candidates
  if not command then
    candidates =
      vim.fn.uniq(vim.fn.sort(vim.list_extend(vim.split(DEFAULT_SUBCOMMANDS, " "), words and words.commands or {})))
  elseif words and vim.startswith(lead, "-") then
    candidates = words.flags
  else
    candidates = words and vim.list_extend(vim.list_slice(words.refs), paths(words.top, lead)) or {}
  end
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, candidates --[=[@as string[]]=])
end

return M
