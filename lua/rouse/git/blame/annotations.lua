--- Asks git where the lines of a file came from, and where they went.
local objects = require("rouse.git.objects")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")

local M = {}

--- See `Origin` in `src/rpc/git.rs`.
---@alias rouse.Origin { hash?: string, author: string, date: string, path: string, boundary: boolean }

---@class rouse.Annotations
---@field commits rouse.Origin[]
---@field origins rouse.Origin[] By line of the file.
---@field original_lines integer[] Where each line is in its origin.

--- Awaits a blame, in a task.
---@param place rouse.Place
---@param words string[]
---@param contents? string
---@return rouse.Annotations
function M.read(place, words, contents)
  local blame = repo.ask(place, { op = "blame", words = words, path = place.path, contents = contents })
  local commits, origins, original_lines = {}, {}, {}
  task.each(blame.origins, function(origin)
    commits[#commits + 1] = origin
  end)
  task.each(blame.spans, function(span)
    for offset = 0, span.count - 1 do
      origins[span.line + offset], original_lines[span.line + offset] =
        commits[span.origin], span.original_line + offset
    end
  end)
  return { commits = commits, origins = origins, original_lines = original_lines }
end

--- The patch in which a line was added, or the file itself where history was cut off.
---@param dir string
---@param origin rouse.Origin
---@param line integer
---@return rouse.Subject
function M.subject(dir, origin, line)
  local file = { dir = dir, path = origin.path, line = line }
  if not origin.hash or origin.boundary then
    return vim.tbl_extend("error", file, { revision = origin.hash, commit = origin.hash })
  end
  return { dir = dir, revision = origin.hash, commit = origin.hash, focus = file }
end

---@param place rouse.Place
---@param line integer
---@param ... string
---@return rouse.Origin, integer
local function blame_line(place, line, ...)
  local found = M.read(place, { ("-L%d,%d"):format(line, line), ... })
  return found.origins[line], found.original_lines[line]
end

--- Awaits the patch that added a line of a file in a commit.
---@param place rouse.Place
---@param line integer
---@return rouse.Subject
function M.addition(place, line)
  return M.subject(place.dir, blame_line(place, line, place.revision))
end

--- Awaits the patch that removed a line of a file in a commit, or the line in the worktree if it is still in `HEAD`.
---@param place rouse.Place
---@param line integer
---@return rouse.Subject
function M.removal(place, line)
  local head = repo.line(place, { "rev-parse", "HEAD" })
  local last = { dir = place.dir, revision = place.revision, path = place.path, line = line }
  if place.revision ~= head then
    local origin, original_line = blame_line(place, line, "--reverse", place.revision .. "..HEAD")
    last.revision, last.path, last.line = origin.hash, origin.path, original_line
  end
  if last.revision == head then
    local committed = objects.lines(objects.read(last).contents)
    return { dir = place.dir, path = last.path, line = (objects.follow(committed, objects.file_lines(last), last.line)) }
  end
  local after = repo.read(place, { "rev-list", "--ancestry-path", "--reverse", last.revision .. "..HEAD" })
  return {
    dir = place.dir,
    revision = task.need(after:match("%x+"), "this commit is not in HEAD's history"),
    focus = last,
  }
end

return M
