--- Reading objects, and finding a file or a line again in another version.
local disk = require("rouse.editor.buffers.disk")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")
local views = require("rouse.git.views")

local M = {}

--- See `Object` in `src/rpc/git.rs`.
---@class rouse.Object
---@field top string
---@field revision string
---@field path? string
---@field kind? "blob"|"tree"|"commit"|"tag"
---@field hash? string
---@field contents string
---@field is_utf8 boolean
---@field is_link boolean
---@field is_conflicted boolean

--- Awaits an object. One whose revision lacks the path is empty, and has no kind.
---@param place rouse.Place
---@return rouse.Object
function M.read(place)
  local object = repo.ask(place, { op = "object", revision = place.revision, path = place.path })
  return task.need(object, ("there is no revision `%s`"):format(place.revision))
end

--- Like `read`, but the object must exist.
---@param place rouse.Place
---@return rouse.Object
function M.existing(place)
  local object = M.read(place)
  if not object.kind then
    task.need(not object.is_conflicted or object.revision ~= ":0", place.path .. " has a conflict; name stage :2 or :3")
    task.fail(("%s is not in %s"):format(place.path, place.revision == ":0" and "the index" or place.revision))
  end
  return object
end

---@param object rouse.Object
---@return rouse.Place
function M.place(object)
  return { dir = object.top, revision = object.revision, path = object.path }
end

---@param object rouse.Object
---@return integer
function M.buffer(object)
  return views.buffer(M.place(object) --[[@as rouse.Address]], object)
end

--- The buffer of a file in the worktree.
---@param place rouse.Place
---@return integer
function M.file_buffer(place)
  local buf = vim.fn.bufadd(vim.fn.fnamemodify(places.file(place), ":."))
  vim.bo[buf].buflisted = true
  return buf
end

--- The lines that a buffer would have. As for Vim, a carriage return is text unless every line ends in one.
---@param contents string
---@return string[]
function M.lines(contents)
  local ending = text.is_dos(contents) and "\r\n" or "\n"
  return vim.split(contents:sub(1, vim.endswith(contents, ending) and -#ending - 1 or -1), ending, { plain = true })
end

--- The bytes of a file on disk, or nil if there is none.
---@param place rouse.Place
---@return string?
function M.on_disk(place)
  return disk.read_any_size(places.file(place))
end

--- The lines of a file in the worktree, as the user sees them.
---@param place rouse.Place
---@return string[]
function M.file_lines(place)
  local buf = places.loaded(place)
  return buf and vim.api.nvim_buf_get_lines(buf, 0, -1, false) or M.lines(M.on_disk(place) or "")
end

--- Where a line of one text is in another.
---@param from string[]
---@param to string[]
---@param line integer
---@return integer line The nearest one, if the line has changed.
---@return boolean is_same
function M.follow(from, to, line)
  local shift = 0
  for _, hunk in ipairs(text.hunks(from, to, 0)) do
    local first, count, new_first, new_count = unpack(hunk)
    if line < first + (count == 0 and 1 or 0) then
      break
    elseif line < first + count then
      return math.max(new_first + math.min(line - first, math.max(new_count - 1, 0)), 1), false
    end
    shift = shift + new_count - count
  end
  return line + shift, true
end

--- Awaits a file or a directory as it is in another commit, under the name that it has there. It may be empty.
---@param place rouse.Place In a commit, or else in the worktree.
---@param revision string
---@return rouse.Object
function M.across_renames(place, revision)
  local object = M.read({ dir = place.dir, revision = revision, path = place.path })
  if object.kind then
    return object
  end
  local diff = { "diff", "--find-renames", "--diff-filter=R", "--name-status", "-z", object.revision }
  table.insert(diff, places.commit(place))
  for old, new in repo.read(place, vim.list_extend(diff, { "--" })):gmatch("R%d*%z(%Z+)%z(%Z+)%z") do
    if new == object.path then
      return M.read({ dir = place.dir, revision = object.revision, path = old })
    end
  end
  return object
end

--- Like `across_renames`, but the object must exist.
---@param place rouse.Place
---@param revision string
---@return rouse.Object
function M.in_revision(place, revision)
  local object = M.across_renames(place, revision)
  task.need(object.kind, ("%s is not in %s"):format(place.path, revision:gsub("^(%x%x%x%x%x%x%x%x)%x+", "%1")))
  return object
end

return M
