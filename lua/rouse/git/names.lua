--- The names that commands take for objects, such as `HEAD~2:%`, `:2:file` and `!^`.
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local views = require("rouse.git.views")
local words = require("rouse.git.words")

local M = {}

--- A path as typed starts at the top of the worktree, unless it begins as a shell's would.
---@param dir string
---@param path string
---@return string
local function from_top(dir, path)
  if path:find("^%.?%.?/") or path:find("^~/") or path == "." or path == ".." then
    return places.relative(dir, vim.fs.normalize(vim.fs.abspath(path), { expand_env = false }))
  end
  return (path:gsub("/+$", ""))
end

--- Replaces a leading `!` or `!3` with the commit that the current or numbered buffer is in.
---@param revision string
---@return string
local function with_owner(revision)
  return (
    revision:gsub("^!(%d*)", function(number)
      return places.commit(words.place_of(number == "" and "%" or "#" .. number)) or "HEAD"
    end)
  )
end

--- Splits at the first colon that is not in braces, as in `@{12:00}:file`.
---@param name string
---@return string? revision, string? path
local function split(name)
  local stage = name:match("^:[0-3]:") or name:match("^:")
  local masked = name:gsub("%b{}", function(braces)
    return ("_"):rep(#braces)
  end)
  local colon = stage and #stage or masked:find(":", 1, true)
  if colon then
    return colon == 1 and ":0" or with_owner(name:sub(1, colon - 1)), name:sub(colon + 1)
  end
end

--- What a name stands for, without asking git.
---@param word rouse.GitWord
---@return rouse.Place
function M.parse(word)
  local dir, name = places.of().dir, word.text
  local head, path = words.expand(word)
  if head then
    return { dir = dir, revision = split(head), path = (path:gsub("^%.$", ""):gsub("^%./", "")) }
  elseif name == "<cfile>" then
    local subject = views.subject()
    local is_known = subject.revision or subject.path
    return is_known and subject or M.parse({ text = vim.fn.expand(name), quoted = math.huge })
  elseif name:find("^:%(top%)") then
    return { dir = dir, path = name:sub(#":(top)" + 1) }
  elseif name:find("^:/") then
    return { dir = dir, revision = name }
  elseif name:find("^[.~]?%.?/") or name:find("^%.%.?$") then
    return { dir = dir, path = from_top(dir, name) }
  end
  local revision, within = split(name)
  if within then
    return { dir = dir, revision = revision, path = from_top(dir, within) }
  end
  return { dir = dir, path = with_owner(name), may_be_revision = true }
end

--- Asks git what is left open about a name.
---@param named rouse.Place
---@return rouse.Place
function M.resolve(named)
  if not named.may_be_revision then
    return named
  end
  local name = assert(named.path)
  local in_git_dir = name:match("^%.git/(.+)")
  if in_git_dir then
    local file = repo.line(named, { "rev-parse", "--path-format=absolute", "--git-path", in_git_dir })
    return { dir = named.dir, path = file }
  end
  local found = repo.ask(named, { op = "object", revision = name, is_brief = true })
  if found then
    return { dir = found.top, revision = found.revision }
  end
  local file = { dir = named.dir, path = from_top(named.dir, name) }
  task.need(vim.uv.fs_lstat(places.file(file)), ("there is no revision or file `%s`"):format(name))
  return file
end

--- What a command acts on when it is given no name: the index's version of a file, and from anywhere else the file.
---@return rouse.Place
function M.counterpart()
  local place = places.of()
  task.need(place.path, "this buffer is not a file")
  return { dir = place.dir, path = place.path, revision = not place.revision and ":0" or nil }
end

return M
