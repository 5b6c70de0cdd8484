--- Completion for `:AgentGit`. Git's commands, options and refs are fetched while the line is typed.
local commands = require("rouse.git.commands")
local install = require("rouse.host.install")
local names = require("rouse.git.names")
local objects = require("rouse.git.objects")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local words = require("rouse.git.words")

local M = {}

--- The subcommands that complete before git has answered.
local DEFAULT_SUBCOMMANDS =
  "add blame branch checkout cherry-pick commit diff difftool fetch log merge mergetool pull push rebase reset restore revert show stash status switch tag worktree"

---@type table<string, { commands: string[], refs: string[], flags: string[] }>
local known = {}

--- Reads a command line as far as it has been typed.
---@param line string
---@return string? name That of one of rouse's own commands.
---@return string? command Git's, once that is complete.
local function parse(line)
  local arguments = line:gsub("^.*%s|", ""):match("%u%a*!?%s+(.*)") or ""
  local name, rest = arguments:match("^:(%l+)!?%s+(.*)")
  local form = commands.FORMS[name] or commands.FORMS.git
  return name, form.takes == "git" and (form.command or (rest or arguments):match("^(%S+)%s")) or nil
end

---@param command? string
---@return string
local function cache_key(command)
  return places.of().dir .. "\0" .. (command or "")
end

---@param line string The command line so far.
function M.prepare(line)
  local _, command = parse(line)
  local key = cache_key(command)
  local place = places.of()
  install.if_ready(function()
    repo.call(place, { op = "words", command = command }, function(found)
      known[key] = found
    end)
  end)
end

--- The entries of the directory that a name has reached, in the worktree or in a revision.
---@param lead string
---@param start? string Where a relative path starts, instead of at the top.
---@return string[]
local function paths(lead, start)
  local typed = lead:match("^.*[/:]") or ""
  local place, found = names.parse((words.name(typed))), {}
  local function add(name, is_directory)
    found[#found + 1] = name ~= ".git" and typed .. words.escape(name) .. (is_directory and "/" or "") or nil
  end
  if places.commit(place) then
    for kind, name in objects.read(place).contents:gmatch("%d+ (%l+) %x+\t(%Z+)%z") do
      add(name, kind == "tree")
    end
  else
    for name, kind in vim.fs.dir(start and start .. "/" .. words.name(typed).text or places.file(place)) do
      add(name, kind == "directory")
    end
  end
  return found
end

---@param found? { commands: string[] }
---@return string[]
local function subcommands(found)
  local all = vim.list_extend(vim.split(DEFAULT_SUBCOMMANDS, " "), found and found.commands or {})
  vim.list_extend(all, vim.tbl_keys(commands.BARE))
  for name in pairs(commands.FORMS) do
    table.insert(all, ":" .. name)
  end
  return vim.fn.uniq(vim.fn.sort(all)) --[=[@as string[]]=]
end

---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  local name, command = parse(line)
  local takes = (commands.FORMS[name] or commands.FORMS.git).takes
  local found = known[cache_key(command)] or known[cache_key()]
  if not known[cache_key(command)] then
    M.prepare(line)
  end
  local candidates
  if takes == "git" and not command then
    candidates = subcommands(found)
  elseif takes == "git" and vim.startswith(lead, "-") then
    candidates = found and found.flags or {}
  else
    local ok, entries = pcall(paths, lead, name == "rename" and vim.fs.dirname(places.file(places.of())) or nil)
    local refs = takes ~= "path" and vim.list_extend({ "HEAD" }, found and found.refs or {}) or {}
    candidates = vim.list_extend(refs, ok and entries or {})
  end
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, candidates)
end

return M
