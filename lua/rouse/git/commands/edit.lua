--- The commands that show something: `:edit` and its splits, the comparisons, and `:cd`.
local compare = require("rouse.git.compare")
local names = require("rouse.git.names")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

---@param name rouse.GitWord
---@return integer buf, rouse.Subject|rouse.Place
local function find(name)
  local here = places.of()
  if name.quoted == 0 and name.text == "-" then
    return views.buffer(task.need(output.last(), "no git command has run yet")), here
  elseif name.text == ":" or (name.text == "" and not here.path) then
    return views.buffer({ view = "status", dir = here.dir }), here
  elseif name.text ~= "" then
    local place = names.resolve(names.parse(name))
    return open.buffer_of(place), place
  end
  -- Going to the other version of the same file keeps the cursor on its line.
  local place, lines = names.counterpart(), vim.api.nvim_buf_get_lines(0, 0, -1, false)
  local object = place.revision and objects.existing(place)
  local other = object and objects.lines(object.contents) or objects.file_lines(place)
  place.line = objects.follow(lines, other, vim.fn.line("."))
  return object and objects.buffer(object) or objects.file_buffer(place), place
end

---@param how rouse.Opening
---@return fun(call: rouse.GitCall)
function M.opening(how)
  return function(call)
    local line, rest = call.name.text:match("^%+(%d+)%s+(.*)")
    local buf, subject =
      find(rest and { text = rest, quoted = call.name.quoted - #call.name.text + #rest } or call.name)
    open.go_to(open.buffer(buf, how, call.modifiers, call.bang), tonumber(line) or subject.line)
  end
end

--- Awaits the file's versions in the parents of its commit.
---@param place rouse.Place
---@return rouse.Object[]
local function parent_versions(place)
  local commit = places.commit(place)
  local parents = commit and vim.split(repo.read(place, { "rev-parse", commit .. "^@" }), "\n", { trimempty = true })
  task.need(not parents or parents[1], "this commit has no parent")
  return vim.tbl_map(function(parent)
    return objects.across_renames(place, parent)
  end, vim.list_slice(parents or { "HEAD" }, 1, 2))
end

---@param call rouse.GitCall
---@return rouse.Version[]
local function versions(call)
  local here = places.of()
  task.need(here.path, "this buffer is not a file")
  if call.name.text == "" and not here.revision then
    return compare.staged_versions(here)
  elseif call.name.text == "" then
    return call.bang and parent_versions(here) or { names.counterpart() }
  end
  local other = names.resolve(names.parse(call.name))
  if other.revision and not other.path then
    return { objects.across_renames(here, other.revision) }
  end
  return { other.revision and objects.existing(other) or other }
end

---@param vertical? boolean
---@return fun(call: rouse.GitCall)
function M.comparing(vertical)
  return function(call)
    local rest = call.name.text:match("^%+%+novertical%s*(.*)")
    call.name.text = rest or call.name.text
    local options = { vertical = vertical, modifiers = call.modifiers, keeps_focus = call.bang }
    compare.beside(versions(call), vim.tbl_extend("force", options, rest and { vertical = false } or {}))
  end
end

---@param command "cd"|"lcd"
---@return fun(call: rouse.GitCall)
function M.changing_directory(command)
  return function(call)
    local directory = places.file(names.parse(call.name))
    vim.cmd({ cmd = command, args = { directory }, magic = { file = false } })
  end
end

return M
